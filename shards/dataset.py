"""A split of a corpus as a torch dataset."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import numpy as np
import torch
from torch import Tensor

from shards.clip import decode_array
from shards.fields import clip_arrays
from shards.manifest import SPLITS, Manifest, Shard
from shards.store import Location, Store
from shards.tar import DamagedShard
from trajectories.errors import InputError, suggest
from trajectories.labels import LABELS
from trajectories.settings import tidy

Batch = dict[str, Tensor]


class ClipDataset(torch.utils.data.Dataset[Batch]):
    """The clips of one split, by index.

    An item holds `rgb` (uint8, T x H x W x 3), the five labels by name, `index`, and any of the corpus's `outputs`
    that are asked for. Opening it reads the labels and notes where each clip lies, so any order costs the same and
    memory grows by about 100 bytes a clip. A missing or torn shard raises `DamagedShard`.
    """

    def __init__(self, corpus: Location, split: str = "train", outputs: Iterable[str] = ()) -> None:
        self.store, self.split = Store(corpus), tidy(split)
        if self.split not in SPLITS:
            raise InputError(f"There is no split {split!r}. {suggest(self.split, SPLITS)}")
        self.manifest = Manifest.read(self.store)
        self.camera = self.manifest.camera
        self.shards = [shard for shard in self.manifest.shards if shard.split == self.split]
        self.splits = tuple(dict.fromkeys(shard.split for shard in self.manifest.shards))
        """The splits that the corpus has."""
        if not self.shards:
            raise InputError(f"{self.store} has no {self.split} clips. Generate it with more clips.")

        outputs = list(outputs)
        if lacking := [output for output in outputs if output not in self.manifest.config.get("outputs", ())]:
            raise InputError(
                f"{self.store} has no {lacking[0]}. Generate a corpus with --set 'outputs={json.dumps(outputs)}'."
            )
        stored = clip_arrays(self.camera, outputs)
        self.arrays = {name: (array.shape, getattr(torch, array.field.dtype)) for name, array in stored.items()}
        """The shape and type of each array of a clip."""

        self._starts = np.cumsum([0] + [shard.clips for shard in self.shards])
        self._codecs: dict[str, str] = {}
        self._environments: dict[str, int] = {}
        self.keys, spans, labels, environments = map(np.concatenate, zip(*map(self._index, self.shards), strict=True))
        self._spans = spans  # (clips, members, 2): offset and size
        self.labels = {name: torch.tensor(labels[:, i], dtype=torch.float32) for i, name in enumerate(LABELS)}
        """Every clip's labels (N,), in rad, rad/s and m/s."""
        self.environments = np.array(list(self._environments), object)[environments]
        """Every clip's environment, by name."""

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: int) -> Batch:
        index = range(len(self))[index]
        arrays = {name: torch.from_numpy(array).to(self.arrays[name][1]) for name, array in self.read(index).items()}
        return arrays | {name: labels[index] for name, labels in self.labels.items()} | {"index": torch.tensor(index)}

    def read(self, index: int, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Decode one clip's arrays, or some of them. Threads may call this at once."""
        shard = self.shards[np.searchsorted(self._starts, index, "right") - 1]
        spans = dict(zip(self.arrays, self._spans[index].tolist(), strict=True))
        spans, arrays = {name: spans[name] for name in names or spans}, {}
        start, end = min(spans.values())[0], sum(max(spans.values()))
        with self._blaming(shard):
            data = self.store.read(shard.name, start, end - start)  # at once: in a bucket, each read is a request
            if len(data) < end - start:
                raise ValueError("it has been cut short")
            for name, (at, size) in spans.items():
                arrays[name] = decode_array(
                    data[at - start : at - start + size], self._codecs[name], self.camera.frames
                )
                if (found := arrays[name].shape) != (shape := self.arrays[name][0]):
                    raise ValueError(f"a clip's {name} has the shape {found}, not {shape}")
        return arrays

    def identity(self) -> dict[str, Any]:
        """What the corpus is, wherever it has been moved to."""
        return self.manifest.identity()

    def _index(self, shard: Shard) -> tuple[np.ndarray, ...]:
        """Each clip's key, where its members lie, its labels and its environment's number."""
        clips: dict[str, dict[str, Any]] = {}
        labels, environments = [], []
        with self._open(shard) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                key, _, field = member.name.partition(".")
                name, _, codec = field.partition(".")
                self._codecs[name] = codec
                clips.setdefault(key, {})[name] = member.offset_data, member.size
                if name == "json":
                    info = json.load(cast(IO[bytes], tar.extractfile(member)))
                    labels.append([float(info[label]) for label in LABELS])
                    environments.append(self._environments.setdefault(info["environment"], len(self._environments)))
            if not len(clips) == len(labels) == shard.clips:
                raise ValueError(f"it has {len(labels)} clips, not {shard.clips}")
            if not np.isfinite(labels).all():
                raise ValueError("a label is not a finite number")
            spans = [[members[name] for name in self.arrays] for members in clips.values()]
        return np.array([key.encode() for key in clips]), np.array(spans), np.array(labels), np.array(environments)

    @contextmanager
    def _open(self, shard: Shard) -> Iterator[IO[bytes]]:
        with self._blaming(shard), self.store.open(shard.name) as file:
            if (size := file.seek(0, io.SEEK_END)) != shard.bytes:
                raise ValueError(f"it has {size:,} bytes, not {shard.bytes:,}")
            file.seek(0)
            yield file

    @contextmanager
    def _blaming(self, shard: Shard) -> Iterator[None]:
        """Blame a shard for whatever cannot be read from it."""
        try:
            yield
        except FileNotFoundError:
            raise DamagedShard(self.store, shard, "it is missing") from None
        except KeyError as error:
            raise DamagedShard(self.store, shard, f"a clip lacks {error}") from None
        except (ValueError, TypeError, EOFError, tarfile.TarError) as error:
            raise DamagedShard(self.store, shard, error) from None
