"""What a real sensor does to frames: motion blur, a rolling shutter, drifting exposure and noise.

Blur and the shutter are drawn, and not filtered in, so they show parallax, occlusion and movers as they are.
"""

import math
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from simgen.render.shot import Shot
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.rotations import turns_between

GAMMA = 2.2
LIGHT = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)  # of each grey level
MIN_MOMENTS, MAX_MOMENTS = 4, 64  # that are drawn from one frame's time to the next
STEP = 0.7  # pixels that the image should move from one moment to the next
NEAR = 1.0  # metres: the distance of things, for the purpose of that step

Images = Iterator[np.ndarray]
"""For each frame, every eye's image: uint8 (eyes, H, W, 3)."""


def record(shot: Shot, draw: Callable[[Shot], Images]) -> Images:
    """A shot's frames as its camera records them. `draw` gives those of a shot as an ideal camera would."""
    camera, times = shot.camera, shot.trajectory.times
    rng = stream(zlib.crc32(shot.trajectory.poses.tobytes()), "sensor")
    steps = rng.standard_normal(len(times) - 1) * np.sqrt(np.diff(times))
    stops = camera.effect("exposure_drift") * np.append(0, steps.cumsum())
    noise, shown = camera.effect("noise"), np.isfinite(camera.lens.rays[..., :1])
    frames = _exposed(shot, draw) if camera.takes_time else (LIGHT[images] for images in draw(shot))
    for light, gain in zip(frames, 2 ** (stops - stops[len(times) // 2]), strict=True):
        levels = 255 * (light * np.float32(gain)) ** (1 / GAMMA)
        if noise:
            levels += noise * shown * rng.standard_normal(levels.shape, np.float32)
        yield levels.round().clip(0, 255).astype(np.uint8)


def _exposed(shot: Shot, draw: Callable[[Shot], Images]) -> Iterator[np.ndarray]:
    """The mean light that each row of each frame gathers."""
    camera, times = shot.camera, shot.trajectory.times
    count = _count_moments(shot)
    offsets, weights = row_weights(camera, count)
    wanted = np.arange(len(times))[:, None] * count + offsets
    moments = np.unique(wanted)
    drawn = zip(moments, draw(shot.at(times[0] + moments / (count * camera.fps))), strict=True)
    latest: deque[tuple[int, np.ndarray]] = deque(maxlen=len(offsets))  # neighbouring frames can share moments
    for own in wanted:
        while not latest or latest[-1][0] < own[-1]:
            latest.append(next(drawn))
        parts = (LIGHT[images] * rows[:, None, None] for (_, images), rows in zip(latest, weights, strict=True))
        yield reduce(np.add, parts)


def row_weights(camera: Camera, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The moments that a frame gathers light from, counted from its own, and their weights (moments, H) in each row.

    There are `count` moments to a frame, and light changes linearly between them.
    """
    exposure, readout = (camera.effect(key) * camera.fps * count for key in ("exposure_time", "readout_time"))
    middles = readout * ((np.arange(camera.height) + 0.5) / camera.height - 0.5)
    reach = math.ceil(middles[-1] + exposure / 2)
    offsets, half = np.arange(-reach, reach + 1), max(exposure / 2, 1e-6)
    start, end = ((middles - offsets[:, None] + side).clip(-1, 1) for side in (-half, half))
    weights = (end - end * np.abs(end) / 2) - (start - start * np.abs(start) / 2)
    return offsets, (weights / weights.sum(0)).astype(np.float32)


def _count_moments(shot: Shot) -> int:
    camera, path = shot.camera, shot.trajectory
    turns = np.linalg.norm(turns_between(path.rotations[:-1], path.rotations[1:]), axis=1)
    radians = (turns + np.linalg.norm(np.diff(path.positions, axis=0), axis=1) / NEAR).max()
    at_edge = 1 + (camera.width / 2 / camera.focal) ** 2 * (camera.projection == "pinhole")
    return min(max(math.ceil(radians * camera.focal * at_edge / STEP), MIN_MOMENTS), MAX_MOMENTS)
