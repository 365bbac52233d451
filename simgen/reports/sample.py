"""Reading a sample of a corpus: the labels of a few whole shards, and the frames of a few clips."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from shards.manifest import Manifest
from shards.reader import REQUESTS, ClipReader
from shards.store import Store
from trajectories.labels import LABELS
from trajectories.motion import Motion

AGREES = 0.005  # metres, and radians


@dataclass(frozen=True)
class Entry:
    """A clip's JSON, and where to find its arrays."""

    reader: ClipReader
    number: int
    key: str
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
    if not shards:
        return []
    reader = ClipReader(store, manifest, shards)

    def entry(number: int) -> Entry:
        info = reader.info(number)
        with reader.blaming(number):
            return _entry(reader, number, info)

    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(entry, range(0, len(reader), every)))


def _entry(reader: ClipReader, number: int, info: dict[str, Any]) -> Entry:
    key = reader.key(number)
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
        reader, number, key, environment, conditions, motion, direction, bool(np.abs(implied - poses).max() < AGREES)
    )
