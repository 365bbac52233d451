"""A split of one corpus, or of several, as a torch dataset."""

import hashlib
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shards.clip import flatten
from shards.fields import JSON, OUTPUTS, VELOCITIES
from shards.index import join_tables
from shards.manifest import Manifest, parse_split
from shards.reader import ClipReader
from shards.store import Location, Store
from shards.table import Columns, as_array, clip_columns
from trajectories.camera import ALL_EYES
from trajectories.errors import InputError, suggest
from trajectories.labels import LABELS, OMEGA, velocities
from trajectories.settings import tidy
from trajectories.simulator import array_name
from trajectories.trajectory import Trajectory

log = logging.getLogger(__name__)

Batch = dict[str, Tensor]
"""Tensors by name. Only words that were asked for, such as "environment", are a `str` or a list of them."""
Corpora = Location | Sequence[Location]
LENS = "camera.fov_deg"
"""In every item of a corpus that draws a lens for each clip."""


class ClipDataset(torch.utils.data.Dataset[Batch]):
    """The clips of one split, by index. Those of several corpora follow one another.

    An item holds `rgb` (uint8, T x H x W x 3), the labels by name, `index`, and whatever `outputs` names: the corpus's
    arrays, such as "depth"; entries of a clip's JSON, such as "poses", "conditions" or "conditions.fog"; and
    "linear_velocity" or "angular_velocity". If only depth is stored, "flow" is computed from it. Any order of reading
    costs the same. Damage raises `DamagedShard`.

    With eyes, an item has every eye's arrays, as `left.rgb` and so on. If `eye` names one, it has that eye's under
    their plain names. With `eye="all"`, `rgb` has three channels for each eye in turn.
    """

    def __init__(
        self, corpus: Corpora, split: str = "train", outputs: Iterable[str] = (), eye: str | None = None
    ) -> None:
        self.split = parse_split(split)
        self.locations = locations(corpus)
        self._corpora = corpora = [(store, Manifest.read(store)) for store in map(Store, self.locations)]
        _check_alike(corpora)
        self.store, self.manifest = corpora[0]
        self.camera = self.manifest.camera.through(tidy(eye), self.store)
        """With only the eyes that are read."""
        self.eye = self.camera.eye_names[0] if eye and len(self.camera.eyes) == 1 else tidy(eye)
        self.splits = tuple(dict.fromkeys(shard.split for _, manifest in corpora for shard in manifest.shards))
        """The splits that the corpora have."""
        self._readers = [
            ClipReader(store, manifest, shards)
            for store, manifest in corpora
            if (shards := [shard for shard in manifest.shards if shard.split == self.split])
        ]
        if not self._readers:
            raise InputError(f"{self.store} has no {self.split} clips. Generate it with more clips.")
        self.shards = [shard for reader in self._readers for shard in reader.shards]
        self.remote = any(reader.store.remote for reader in self._readers)
        self._starts = np.cumsum([0, *map(len, self._readers)])
        self._table = join_tables([reader.table for reader in self._readers])

        self.labels = {name: self._label(name) for name in (*LABELS, *OMEGA)}
        """Every clip's labels (N,), in rad, rad/s and m/s."""
        self.arrays: dict[str, tuple[tuple[int, ...], torch.dtype]] = {}
        """The shape and type of each array of an item."""
        self._sources: dict[str, list[str]] = {}  # the stored arrays that make up each
        self.entries: dict[str, Tensor | np.ndarray] = {}
        """Every clip's value (N,) of each single number or word that was asked for."""
        self._choose([outputs] if isinstance(outputs, str) else list(outputs))
        if self.camera.min_fov_deg:
            self.entries[LENS] = _as_entry(self.column(LENS))

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: int) -> Batch:
        index = range(len(self))[index]
        arrays = {name: torch.from_numpy(array).to(self.arrays[name][1]) for name, array in self.read(index).items()}
        values: dict[str, Any] = {name: column[index] for name, column in (self.labels | self.entries).items()}
        return arrays | values | {"index": torch.tensor(index)}

    @cached_property
    def keys(self) -> np.ndarray:
        """Every clip's key, as bytes. Corpora use the same keys, so among several they start with "0/", "1/"..."""
        keys = self._table["key"].to_numpy().astype(bytes)
        if len(self.locations) == 1:
            return keys
        numbers = [f"{self.locations.index(reader.store.location)}/".encode() for reader in self._readers]
        return np.char.add(np.repeat(numbers, np.diff(self._starts)), keys)

    @cached_property
    def environments(self) -> np.ndarray:
        """Every clip's environment, by name."""
        return self.column("environment")

    def column(self, name: str) -> np.ndarray:
        """Every clip's value (N,) of a number or word such as "conditions.fog". Where it has none, NaN or ""."""
        if name not in self._table.column_names:
            raise InputError(f"The clips of {self.store} have no {name!r}. {suggest(name, self._table.column_names)}")
        return as_array(self._table[name])

    def columns(self) -> Columns:
        """Every `column`, with each angle also in degrees, as `NAME_deg`."""
        return clip_columns(self._table) | {"key": self.keys.astype(str)}

    def info(self, index: int) -> dict[str, Any]:
        """One clip's JSON."""
        reader, number = self._find(index)
        return reader.info(number)

    def read(self, index: int, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Decode one clip's arrays, or some of them. Threads may call this at once."""
        reader, number = self._find(index)
        chosen = list(names or self.arrays)
        sources = {
            name: parts for name in chosen if (parts := self._sources.get(name) or {name} & reader.arrays.keys())
        }
        stored = list(chain.from_iterable(sources.values()))
        if len(sources) == len(chosen):
            return _joined(reader.read(number, stored, checked=[] if names else [JSON]), sources)
        found = reader.read(number, [JSON, *stored])
        found |= _joined(found, sources)
        with reader.blaming(number):
            found |= self._lists(found[JSON], chosen)
            for name in chosen:
                shape, kind = self.arrays[name]
                if name not in found:
                    found[name] = np.zeros(shape, bool) if kind == torch.bool else np.full(shape, np.nan, np.float32)
                if shape != found[name].shape:
                    raise InputError(f"{name} has the shape {found[name].shape} in {reader.key(number)}, not {shape}.")
        return {name: found[name] for name in chosen}

    def identity(self) -> dict[str, Any]:
        """What the corpora are, wherever they have been moved to."""
        each = [manifest.identity() for _, manifest in self._corpora]
        if len(each) == 1:
            return each[0]
        digest = hashlib.sha256(" ".join(one["sha256"] for one in each).encode()).hexdigest()
        corpora = [{"location": location} | one for location, one in zip(self.locations, each, strict=True)]
        return {"sha256": digest, "clips": sum(one["clips"] for one in each), "corpora": corpora}

    def _find(self, index: int) -> tuple[ClipReader, int]:
        index = range(len(self))[index]
        at = self._starts.searchsorted(index, "right") - 1
        return self._readers[at], index - self._starts[at]

    def _label(self, name: str) -> Tensor:
        values = self.column(name).astype(np.float32)
        if not (finite := np.isfinite(values)).all():
            reader, number = self._find(int(finite.argmin()))
            with reader.blaming(number):
                raise ValueError(f"the {name} of {reader.key(number)} is not a finite number")
        return torch.from_numpy(values)

    def _choose(self, outputs: list[str]) -> None:
        """Fill in `arrays` and `entries`."""
        stored = [name for name in outputs if name in OUTPUTS]
        for store, manifest in self._corpora:
            for name, array in manifest.chosen_arrays(store, stored).items():
                eye, shape = name.rpartition(".")[0], array.shape
                if eye and eye not in self.camera.eye_names:
                    continue
                item, parts = array.kind if eye == self.eye else name, [name]
                if self.eye == ALL_EYES and array.kind == "rgb":
                    item, parts = "rgb", [array_name(one, "rgb") for one in self.camera.eye_names]
                    shape = *shape[:-1], 3 * len(parts)
                self.arrays[item], self._sources[item] = (shape, getattr(torch, array.field.dtype)), parts
        for reader in self._readers:
            reader.check_computable(chain.from_iterable(self._sources.values()))
        if not (wanted := [name for name in outputs if name not in ("rgb", *stored)]):
            return
        # Where gaze is a factor only some clips have fixation's lists, and those have its single values too
        examples = {0} | {int(one.is_valid().to_numpy().argmax()) for one in self._table.columns if one.null_count}
        first = {name: value for index in sorted(examples) for name, value in self.info(index).items()}
        if "movers" in wanted:
            raise InputError("Clips have different numbers of movers, which do not stack. Read them from info(index).")
        lists = [*VELOCITIES, *(name for name, value in flatten(first).items() if isinstance(value, list))]
        known = [*self._table.column_names, *lists]
        for output in wanted:
            names = [name for name in known if name == output or name.startswith(f"{output}.")]
            if not names and output not in first:  # an imported corpus's conditions are an empty table
                raise InputError(f"{self.store} has no {output!r}. {suggest(output, [*OUTPUTS, *first, *known])}")
            for name, values in self._lists(first, names).items():
                self.arrays[name] = values.shape, torch.from_numpy(values).dtype
            self.entries |= {name: _as_entry(self.column(name)) for name in names if name not in lists}

    def _lists(self, info: dict[str, Any], names: list[str]) -> dict[str, np.ndarray]:
        """Those of the named arrays that a clip's JSON holds or implies."""
        lists: dict[str, Any] = {name: value for name, value in flatten(info).items() if isinstance(value, list)}
        if VELOCITIES.keys() & names:
            lists |= zip(VELOCITIES, velocities(Trajectory(self.camera.times, np.array(info["poses"]))), strict=True)
        arrays = {name: np.array(lists[name]) for name in names if name in lists}
        return {name: array if array.dtype == bool else array.astype(np.float32) for name, array in arrays.items()}


def locations(corpus: Corpora) -> list[str]:
    found = [os.fspath(corpus)] if isinstance(corpus, str | os.PathLike) else [os.fspath(one) for one in corpus]
    if not found:
        raise InputError("The list of corpora is empty. Name at least one.")
    return found


def _joined(found: Mapping[str, np.ndarray], sources: Mapping[str, Iterable[str]]) -> dict[str, np.ndarray]:
    parts = {name: [found[part] for part in names] for name, names in sources.items()}
    return {name: np.concatenate(arrays, -1) if len(arrays) > 1 else arrays[0] for name, arrays in parts.items()}


def _as_entry(column: np.ndarray) -> Tensor | np.ndarray:
    if column.dtype == object:
        return column
    return torch.tensor(column, dtype=torch.float32 if column.dtype.kind == "f" else None)


def _check_alike(corpora: list[tuple[Store, Manifest]]) -> None:
    for (one, first), (other, second) in combinations(corpora, 2):
        if first.identity()["sha256"] == second.identity()["sha256"]:
            raise InputError(f"{one} and {other} are the same corpus. Name it once.")
        for key, value in first.camera:
            if value != (found := getattr(second.camera, key)):
                raise InputError(
                    f"{one} has camera.{key} = {value} and {other} has {found}. Corpora that are read together need "
                    "the same camera."
                )
        if (seed := first.config.get("seed")) is not None and seed == second.config.get("seed"):
            log.warning(
                "%s and %s were both made with seed %s, so their clips draw the same motions. For new ones, generate "
                "each corpus with its own --seed.", one, other, seed,
            )  # fmt: skip
