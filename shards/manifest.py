"""`manifest.json`: how a corpus was made, and the shards that it consists of."""

import builtins
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self, cast, get_args

from pydantic import BaseModel, Field, InstanceOf, ValidationError, computed_field, field_validator, model_validator

from shards.fields import OUTPUTS, Array, Codec, clip_arrays
from shards.store import Store
from trajectories.camera import Camera
from trajectories.errors import InputError, suggest
from trajectories.projections import Depth
from trajectories.settings import explain, tidy
from trajectories.simulator import CLASSES

VERSION = "0.2.0.dev0"
FORMATS = 1, 2
"""A corpus has the lowest that describes it. Format 2 adds projections, eyes, movers, outputs and other motions."""
FORMAT_1_OUTPUTS = {"depth", "flow", "segmentation"}
MANIFEST = "manifest.json"
MAX_BYTES = 2**28  # 100,000 shards take about 50 MB
EXTENSION = "extension.json"  # the manifest of the larger corpus, while a finished one is being extended
STAGED = ".new"  # ends the name of a longer shard that waits to replace a finished corpus's short one
LOST = "unknown"  # in place of a first checksum that 0.1.0 dropped when it began an extension
# So that a stranger's manifest can name nothing outside its corpus
SHARD_NAME = rf"^(train|val|test)-[0-9]{{6}}\.tar(\{STAGED})?$"

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


def shard_name(split: Split, number: int) -> str:
    return f"{split}-{number:06d}.tar"


def parse_split(name: str) -> Split:
    if (split := tidy(name)) not in SPLITS:
        raise InputError(f"There is no split {name!r}. {suggest(split, SPLITS)}")
    return cast(Split, split)


class Shard(BaseModel):
    name: str = Field(pattern=SHARD_NAME)
    split: Split
    clips: int = Field(ge=1)
    bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    first_sha256: str | None = None
    """The checksum that it was first made with, if a repair gave the same clips in other bytes."""
    environments: dict[str, int] = {}
    """Clips, by environment."""
    rejections: dict[str, int] = {}
    """Locations refused for a collision, by environment."""
    drops: dict[str, int] = {}
    """Motions that found no free location and were drawn again, by environment."""
    movers: dict[str, int] = {}
    movers_left_out: dict[str, int] = {}
    """Movers that were placed, and that found no free location in view, by environment."""
    rows: InstanceOf[builtins.bytes] = Field(b"", exclude=True, repr=False)
    """Its rows of the index, packed, on their way from its writer to `write_index`. No manifest stores them."""

    @property
    def final_name(self) -> str:
        return self.name.removesuffix(STAGED)

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if not self.name.startswith(self.split):
            raise ValueError(f"{self.name} is listed in the split {self.split}")
        return self


class Manifest(BaseModel):
    format: int = FORMATS[0]
    version: str = VERSION
    complete: bool = False
    config: dict[str, Any]
    """The resolved configuration. Every corpus has `camera` and `outputs` in it."""
    fingerprint: str = ""
    """A digest of the AirSim maps that drew the frames, since those cannot be checked by drawing them again."""
    classes: tuple[str, ...] = CLASSES
    shards: list[Shard] = []

    @field_validator("config")
    @classmethod
    def _check_config(cls, config: dict[str, Any]) -> dict[str, Any]:
        """The keys that readers rely on. The rest is only ever compared and shown."""
        outputs = config.get("outputs", [])
        if not (isinstance(outputs, list | tuple) and all(output in OUTPUTS for output in outputs)):
            raise ValueError(f"outputs should be a list of any of {', '.join(OUTPUTS)}")
        if config.get("codec", "png") not in get_args(Codec):
            raise ValueError(f"codec should be one of {', '.join(get_args(Codec))}")
        if not isinstance(config.get("compress", False), bool):
            raise ValueError("compress should be true or false")
        if not isinstance(config.get("clips", 0), int):
            raise ValueError("clips should be a whole number")
        if not all(isinstance(config.get(key) or {}, dict) for key in ("motion", "factors")):
            raise ValueError("motion and factors should be tables")
        Camera.parse(config.get("camera", {}))
        return config

    @model_validator(mode="after")
    def _raise_format(self) -> Self:
        """A reader of format 1 rebuilds a clip's poses from its five labels, as its `export` does."""
        glides = not self.labels_are_measured and self._motion_has(roll_deg=0, roll_rate_deg=0, curvature=0)
        ideal = self.camera.plain and not self.camera.effects
        first = glides and ideal and FORMAT_1_OUTPUTS.issuperset(self.config.get("outputs", ()))
        first = first and not self.config.get("compress")
        self.format = max(self.format, FORMATS[not first or any(shard.movers for shard in self.shards)])
        return self

    @computed_field  # type: ignore[prop-decorator]
    @property
    def depth(self) -> Depth:
        """How depth is measured."""
        return self.camera.lens.depth

    @field_validator("shards")
    @classmethod
    def _check_shards(cls, shards: list[Shard]) -> list[Shard]:
        for name, count in Counter(shard.final_name for shard in shards).most_common(1):
            if count > 1:
                raise ValueError(f"{name} is listed {count} times")
        return shards

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rejections(self) -> dict[str, int]:
        return _totals(shard.rejections for shard in self.shards)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def drops(self) -> dict[str, int]:
        return _totals(shard.drops for shard in self.shards)

    @property
    def mover_warnings(self) -> list[str]:
        """A sentence for each environment in which some found no location."""
        placed = _totals(shard.movers for shard in self.shards)
        return [
            f"In {name}, {count:,} of {count + placed.get(name, 0):,} movers found no free location in view and were "
            "left out. Each clip's mover_count says how many it has."
            for name, count in _totals(shard.movers_left_out for shard in self.shards).items()
        ]

    @property
    def camera(self) -> Camera:
        return Camera.parse(self.config.get("camera", {}))

    @property
    def arrays(self) -> dict[str, Array]:
        """What each clip holds, beside its JSON."""
        codec, compress = self.config.get("codec", "png"), self.config.get("compress", False)
        return clip_arrays(self.camera, self.config.get("outputs", ()), codec, compress)

    @property
    def computed_arrays(self) -> dict[str, Array]:
        """The flow, if only depth is stored. Readers compute it, which is right for clips without movers."""
        outputs = self.config.get("outputs", ())
        if "flow" in outputs or "depth" not in outputs or self.camera.frames < 2:
            return {}
        return {name: array for name, array in clip_arrays(self.camera, ["flow"]).items() if array.kind == "flow"}

    @property
    def clips(self) -> int:
        return sum(shard.clips for shard in self.shards)

    @property
    def wanted(self) -> int:
        """The clips that the whole corpus has."""
        return self.config.get("clips", self.clips)

    @property
    def finished(self) -> bool:
        return self.complete and self.clips == self.wanted

    def chosen_arrays(self, store: Store, outputs: list[str]) -> dict[str, Array]:
        """The frames and some outputs, which the corpus must store or imply."""
        arrays = self.arrays | self.computed_arrays
        if lacking := set(outputs) - {array.kind for array in arrays.values()}:
            raise InputError(
                f"{store} has no {min(lacking)}. Generate a corpus with --set 'outputs={json.dumps(outputs)}'."
            )
        return {name: array for name, array in arrays.items() if array.kind in ("rgb", *outputs)}

    def identity(self) -> dict[str, Any]:
        """What the corpus is, wherever it has been moved to and whichever of its shards have been repaired."""
        checksums = [shard.first_sha256 or shard.sha256 for shard in self.shards]
        digest = hashlib.sha256(" ".join(checksums).encode()).hexdigest()
        restored = {"restored": True} if LOST in checksums else {}
        return {"sha256": digest, "clips": self.clips, "version": self.version, "config": self.config} | restored

    @classmethod
    def read(cls, store: Store, *, unfinished_ok: bool = False, name: str = MANIFEST) -> Self:
        table = _read_table(store, name)
        if isinstance(table, dict) and (found := table.get("format", FORMATS[0])) not in FORMATS:
            raise InputError(
                f"{store} has format {found!r:.20}, and this simgen reads up to {FORMATS[-1]}. Upgrade simgen."
            )
        try:
            manifest = cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: {explain(error)}") from None
        if not (manifest.finished or unfinished_ok):
            raise InputError(
                f"{store} is unfinished, with {manifest.clips:,} clips so far. Rerun the command that began it."
            )
        return manifest

    @property
    def labels_are_measured(self) -> bool:
        """Whether the labels come from each clip's poses, and not from the configured distributions."""
        return not self._motion_has(path="straight", gaze="turn")

    def _motion_has(self, **defaults: Any) -> bool:
        """Whether some keys of `motion` have these values, or are left out, in every cell of the factors."""
        motion, factors = self.config.get("motion") or {}, self.config.get("factors") or {}
        return all(factors.get(f"motion.{key}", [motion.get(key, one)]) == [one] for key, one in defaults.items())

    def sort(self) -> None:
        self.shards.sort(key=lambda shard: (SPLITS.index(shard.split), shard.name))

    def write(self, store: Store, name: str = MANIFEST) -> None:
        self.sort()
        self._raise_format()  # type: ignore[operator]
        with store.create(name) as file:
            file.write(self.model_dump_json(indent=1, exclude_none=True).encode() + b"\n")


def differences(there: Any, here: Any, key: str = "") -> Iterator[str]:
    """A phrase for each key in which two configurations differ."""
    if isinstance(there, list) and isinstance(here, list) and all(isinstance(one, dict) for one in there + here):
        if len(there) != len(here):
            yield f"{key} has {len(there)} entries there and {len(here)} here"
            return
        there, here = dict(enumerate(there)), dict(enumerate(here))
    if isinstance(there, dict) and isinstance(here, dict) and (not key or there.keys() & here.keys()):
        for part in there | here:
            yield from differences(there.get(part), here.get(part), f"{key}.{part}" if key else part)
    elif there != here:
        yield f"{key} is {json.dumps(there):.120} there and {json.dumps(here):.120} here"


def _totals(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(sorted(total.items()))


def _read_table(store: Store, name: str) -> Any:
    try:
        with store.open(name) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            data = file.read(min(size, MAX_BYTES + 1))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{store} is not a corpus: it has no {MANIFEST}. `simgen generate` makes one.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {MANIFEST} in {store}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: it is over {MAX_BYTES >> 20} MB.")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {MANIFEST} in {store} is not a corpus's manifest: it is not JSON ({error}).") from None
