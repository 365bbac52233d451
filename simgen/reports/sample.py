"""Reading a sample of a corpus: the labels of a few whole shards, and the frames of a few clips."""

import io
import json
import math
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import IO, Any, cast

import numpy as np

from shards.clip import Clip, decode
from shards.manifest import Manifest, Shard
from shards.store import Store
from shards.tar import DamagedShard
from trajectories.errors import InputError
from trajectories.labels import LABELS
from trajectories.motion import Motion

READERS = 8  # a bucket answers slowly, but many requests at once
AGREES = 0.005  # metres, and radians


@dataclass(frozen=True)
class Entry:
    """A clip's JSON, and where its members lie."""

    shard: Shard
    key: str
    spans: dict[str, tuple[int, int]]
    environment: str
    conditions: dict[str, Any]
    motion: Motion
    """Its `height` is NaN if the corpus does not have it."""
    direction: np.ndarray
    """Of travel, in the world, according to the labels."""
    agrees: bool
    """Whether the labels imply the stored poses."""


def read_sample(store: Store, manifest: Manifest, size: int) -> list[Entry]:
    """About `size` clips, or all. Shards are taken whole, since the clips in one are grouped by environment."""
    shards, order = [], np.random.default_rng(0).permutation(len(manifest.shards))
    count = 0
    for number in order:
        if count < size:
            shards.append(manifest.shards[number])
            count += shards[-1].clips
    every = max(count // size, 1)
    with ThreadPoolExecutor(READERS) as pool:
        return [entry for some in pool.map(lambda shard: _entries(store, shard, every), shards) for entry in some]


def read_clip(store: Store, entry: Entry) -> Clip:
    members = {}
    with _opened(store, entry.shard) as file:
        for field, (offset, size) in entry.spans.items():
            file.seek(offset)
            members[field] = file.read(size)
        return decode(entry.key, members)


def _entries(store: Store, shard: Shard, every: int) -> list[Entry]:
    entries, count = [], 0
    with _opened(store, shard) as file, tarfile.open(fileobj=file, mode="r:") as tar:
        for key, members in groupby(filter(tarfile.TarInfo.isfile, tar), lambda one: one.name.partition(".")[0]):
            if count % every == 0:
                spans, info = {}, {}
                for member in members:
                    spans[member.name.partition(".")[2]] = member.offset_data, member.size
                    if member.name == f"{key}.json":
                        info = json.load(cast(IO[bytes], tar.extractfile(member)))
                entries.append(_entry(shard, key, spans, info))
            count += 1
        if count != shard.clips:
            raise ValueError(f"it has {count} clips, not {shard.clips}")
    return entries


def _entry(shard: Shard, key: str, spans: dict[str, tuple[int, int]], info: dict[str, Any]) -> Entry:
    labels, poses = {name: float(info[name]) for name in LABELS}, np.array(info["poses"], float).reshape(-1, 4, 4)
    if not (np.isfinite(list(labels.values())).all() and np.isfinite(poses).all()):
        raise ValueError(f"{key} has a label or a pose that is not a finite number")
    middle = len(poses) // 2  # gaze at t = 0 is that of this frame, turned back by the labelled rates
    times = (np.arange(len(poses)) - (len(poses) - 1) / 2) / info["fps"]
    right, down, forward = poses[middle, :3, :3].T
    yaw = math.atan2(-right[0], right[1]) - labels["yaw_rate"] * times[middle]
    pitch = math.atan2(-forward[2], down[2]) - labels["pitch_rate"] * times[middle]
    walking = Motion(**labels | {"speed": 1.0}, height=0, gaze_pitch=pitch)
    implied = walking.poses(np.zeros(3), yaw, np.append(times, 1))
    direction, implied = implied[-1, :3, 3].copy(), implied[:-1]
    implied[:, :3, 3] = poses[middle, :3, 3] + np.outer(times - times[middle], labels["speed"] * direction)
    height = math.nan if info.get("height") is None else float(info["height"])
    motion = Motion(**labels, height=height, gaze_pitch=pitch)
    environment, conditions = str(info["environment"]), dict(info.get("conditions") or {})
    return Entry(
        shard, key, spans, environment, conditions, motion, direction, bool(np.abs(implied - poses).max() < AGREES)
    )


@contextmanager
def _opened(store: Store, shard: Shard) -> Iterator[IO[bytes]]:
    try:
        with store.open(shard.name) as file:
            if (size := file.seek(0, io.SEEK_END)) != shard.bytes:
                raise ValueError(f"it has {size:,} bytes, not {shard.bytes:,}")
            file.seek(0)
            yield file
    except InputError:  # a bucket that cannot be reached
        raise
    except FileNotFoundError:
        raise DamagedShard(store, shard, "it is missing") from None
    except KeyError as error:
        raise DamagedShard(store, shard, f"a clip lacks {error}") from None
    except (ValueError, TypeError, EOFError, tarfile.TarError) as error:
        raise DamagedShard(store, shard, error) from None
