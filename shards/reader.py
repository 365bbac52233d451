"""Reading any clip of a corpus by its number. Every byte that is used is held against a checksum."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest as checksum

from shards.clip import Clip, decode_array, with_omega
from shards.fields import JSON, split_member
from shards.index import read_index
from shards.manifest import Manifest, Shard
from shards.store import Store
from shards.tar import DamagedShard, blaming, open_shard
from trajectories.errors import InputError
from trajectories.flow import flow_from_depth
from trajectories.labels import LABELS
from trajectories.simulator import array_name

MAX_GAP = 2**16  # members that lie closer are fetched together: in a bucket, each read is a request
REQUESTS = 32  # at once, as a bucket answers each one slowly
EXTENT = "offset", "size", "xxh3"

_FOLLOWING = threading.Lock()


class ClipReader:
    """The clips of some shards, numbered in order. Threads may share it. Damage raises `DamagedShard`."""

    def __init__(self, store: Store, manifest: Manifest, shards: Sequence[Shard]) -> None:
        self.store, self.shards, self.arrays = store, list(shards), manifest.arrays
        _check_sizes(store, shards)
        table = read_index(store, shards)
        self._starts = np.cumsum([0] + [shard.clips for shard in shards])
        members = [name.removesuffix(".xxh3") for name in table.column_names if name.endswith(".xxh3")]
        self._members = {split_member(member)[0]: member for member in members}
        self._extents = {name: _extents(table, member) for name, member in self._members.items()}
        self.table = table.drop_columns([f"{member}.{part}" for member in members for part in EXTENT])
        """Each clip's key, split and shard, and its JSON's single values by dotted names."""
        self.computed, self._camera = manifest.computed_arrays, manifest.camera
        """The flow, where it is not stored. It is read like any other array."""
        counts = table["mover_count"] if "mover_count" in table.column_names else pa.array([0])
        self.has_movers = bool(counts.fill_null(0).to_numpy().any())

    def __len__(self) -> int:
        return int(self._starts[-1])

    def shard(self, number: int) -> Shard:
        return self.shards[self._starts.searchsorted(number, "right") - 1]

    def key(self, number: int) -> str:
        return self.table["key"][int(number)].as_py()

    def blaming(self, number: int) -> AbstractContextManager[None]:
        return blaming(self.store, self.shard(number))

    def check_computable(self, names: Iterable[str]) -> None:
        if self.has_movers and self.computed.keys() & names:
            raise InputError(
                f"{self.store} stores no flow, and it has movers, whose flow does not follow from depth. Generate a "
                "corpus with --set outputs=depth,flow."
            )

    def info(self, number: int) -> dict[str, Any]:
        """A clip's JSON."""
        return self.read(number, [JSON])[JSON]

    def clip(self, number: int, names: Iterable[str] | None = None) -> Clip:
        """A clip with some of its arrays, or all that are stored."""
        found = self.read(number, [JSON, *(self.arrays if names is None else names)])
        return Clip(self.key(number), found.pop(JSON), found)

    def read(self, number: int, names: Sequence[str], checked: Sequence[str] = ()) -> dict[str, Any]:
        """Some of a clip's members, decoded, by names such as "json" and "rgb". Those in `checked` are only checked."""
        shard = self.shard(number)
        try:
            with blaming(self.store, shard):
                return self._read(partial(self.store.read, shard.name), number, names, checked)
        except DamagedShard:
            with _FOLLOWING:
                if self.shard(number) is shard and not self._follow(shard):
                    raise
        return self.read(number, names, checked)

    def read_through(self, at: int, names: Sequence[str]) -> Iterator[Clip]:
        """The clips of one of `shards`, in order. In a bucket this takes a few large requests."""
        with open_shard(self.store, self.shards[at]) as file:

            def read(start: int, size: int) -> bytes:
                file.seek(start)
                return file.read(size)

            for number in range(*self._starts[at : at + 2]):
                found = self._read(read, number, [JSON, *names])
                yield Clip(self.key(number), found.pop(JSON), found)

    def _follow(self, old: Shard) -> bool:
        """Find a shard's clips again, if a repair or an extension has replaced it with one that has the same clips."""
        listed = Manifest.read(self.store, unfinished_ok=True).shards
        new = next((shard for shard in listed if shard.final_name == old.final_name), old)
        if (new.name, new.sha256) == (old.name, old.sha256):
            return False
        at, table = self.shards.index(old), read_index(self.store, [new])
        start, before = self._starts[at], self.table.slice(self._starts[at], old.clips)
        rows = {key: row for row, key in enumerate(table["key"].to_pylist())}
        table = table.take(pa.array([rows.get(key) for key in before["key"].to_pylist()], pa.int64()))
        if not all(np.allclose(table[name].to_numpy(), before[name].to_numpy()) for name in LABELS):
            return False
        for name, member in self._members.items():
            self._extents[name][start : start + old.clips] = _extents(table, member)
        self.shards[at] = new
        return True

    def _read(
        self, read: Callable[[int, int], bytes], number: int, names: Sequence[str], checked: Sequence[str] = ()
    ) -> dict[str, Any]:
        self.check_computable(names)
        eyes = {name: name.rpartition(".")[0] for name in names if name in self.computed}
        stored = {*names, *(part for eye in eyes.values() for part in (JSON, array_name(eye, "depth")))} - eyes.keys()
        members = self._fetch(read, number, stored.union(checked))
        found = {name: self._decode(name, members[name]) for name in stored}
        for name, eye in eyes.items():
            poses = np.array((found[JSON]["eyes"][eye] if eye else found[JSON])["poses"])
            lens = self._camera.intrinsics if self._camera.projection == "pinhole" else self._camera.lens
            found[name] = flow_from_depth(found[array_name(eye, "depth")], poses, lens)
        return {name: found[name] for name in names}

    def _fetch(self, read: Callable[[int, int], bytes], number: int, names: Iterable[str]) -> dict[str, memoryview]:
        runs: list[list[tuple[int, int, int, str]]] = []
        end, found = 0, {}
        for name in sorted(names, key=lambda name: self._extents[name][number, 0]):
            offset, size, expected = self._extents[name][number].tolist()
            if not runs or offset > end + MAX_GAP:
                runs.append([])
            runs[-1].append((offset, size, expected, name))
            end = offset + size
        for run in runs:
            start, end = run[0][0], run[-1][0] + run[-1][1]
            data = memoryview(read(start, end - start))
            if len(data) < end - start:
                raise ValueError("it has been cut short")
            for offset, size, expected, name in run:
                found[name] = data[offset - start : offset - start + size]
                if checksum(found[name]) != expected:
                    raise ValueError(f"the checksum of {self.key(number)}.{self._members[name]} is wrong")
        return found

    def _decode(self, name: str, data: memoryview) -> Any:
        if name == JSON:
            return with_omega(json.loads(bytes(data)))
        shape = self.arrays[name].shape
        array = decode_array(data, split_member(self._members[name])[1], shape[0])
        if array.shape != shape:
            raise ValueError(f"a clip's {name} has the shape {array.shape}, not {shape}")
        return array


def _extents(table: pa.Table, member: str) -> np.ndarray:
    """Each clip's offset, size and checksum (N, 3) of one member. Zeros, which fail the check, where it has none."""
    return np.column_stack([table[f"{member}.{part}"].fill_null(0).to_numpy().astype(np.uint64) for part in EXTENT])


def _check_sizes(store: Store, shards: Sequence[Shard]) -> None:
    """Notice a missing or torn shard at once. A listing settles most, but does not give the size behind a link."""

    def check(shard: Shard) -> None:
        with open_shard(store, shard):
            pass

    listed = store.sizes()
    with ThreadPoolExecutor(REQUESTS) as pool:
        list(pool.map(check, [shard for shard in shards if listed.get(shard.name) != shard.bytes]))
