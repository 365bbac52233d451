"""Reading a sample of a corpus: the labels of a few whole shards, and the frames of a few clips."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from shards.manifest import Manifest
from shards.reader import REQUESTS, ClipReader
from shards.store import Store
from simgen.reports.motion import StoredMotion, read_motion


@dataclass(frozen=True)
class Entry:
    """A clip's JSON, and where to find its arrays."""

    reader: ClipReader
    number: int
    key: str
    environment: str
    conditions: dict[str, Any]
    motion: StoredMotion
    block: str | None
    """With factors, what tells its block from the others."""


def read_sample(store: Store, manifest: Manifest, size: int) -> list[Entry]:
    """About `size` clips, or all. Shards are taken whole, since the clips in one are grouped by environment."""
    shards, order = [], np.random.default_rng(0).permutation(len(manifest.shards))
    count = 0
    for number in order:
        if count < size:
            shards.append(manifest.shards[number])
            count += shards[-1].clips
    if not shards:
        return []
    reader = ClipReader(store, manifest, shards)

    def entry(number: int) -> Entry:
        info = reader.info(number)
        with reader.blaming(number):
            return _entry(reader, number, info)

    # At random, since evenly spaced clips could all be of the same cell of the factors
    chosen = np.sort(np.random.default_rng(0).permutation(count)[: count // max(count // size, 1)])
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(entry, chosen.tolist()))


def _entry(reader: ClipReader, number: int, info: dict[str, Any]) -> Entry:
    key = reader.key(number)
    environment, conditions = str(info["environment"]), dict(info.get("conditions") or {})
    block = f"{reader.shard(number).split} {info['block']}" if "block" in info else None
    return Entry(reader, number, key, environment, conditions, read_motion(info), block)
