"""The height of the ground along a walk, as a body feels it: on one storey, and with no corners."""

import math
from collections.abc import Callable

import numpy as np

from trajectories.simulator import Scene

PROBES_PER_HEIGHT = 4  # probes of the ground in a distance as long as the eye is high
MAX_PROBE_RATE = 50  # and in a second
SMOOTHING_SECONDS = 0.25  # the ground is averaged over twice this on each side, and over an eye's height at least
MAX_SLOPE = 1.0
MAX_STEP_UP = 0.7  # of the distance between probes: a stair is climbed, and a chair is not
DOWN = np.array([0.0, 0, 1])


def rise_along(
    scene: Scene,
    spot: np.ndarray,
    route: Callable[[np.ndarray], np.ndarray],
    metres: np.ndarray,
    height: float,
    speed: float,
) -> np.ndarray | None:
    """How far the smoothed ground is above a spot, some metres along a route from it. None at a cliff or a hole.

    `route` gives points (n, 3) for distances. The result is exact at the spot and on any even slope.
    """
    spacing = max(height / PROBES_PER_HEIGHT, speed / MAX_PROBE_RATE)
    width = max(2, round(speed * SMOOTHING_SECONDS / spacing))
    at = np.append(metres / spacing, 0)  # in probes
    first, last = math.floor(at.min()) - 2 * width + 1, math.floor(at.max()) + 2 * width
    heights = _follow(scene, route(np.arange(first, last + 1) * spacing)[:, :2], -first, -spot[2], spacing)
    if np.isnan(heights[math.ceil(at.min()) - first : math.floor(at.max()) - first + 1]).any():
        return None
    probes = np.floor(at).astype(int)[:, None] + np.arange(1 - 2 * width, 2 * width + 1)
    rises = _extended(heights)[probes - first] + spot[2]
    smooth = (_b_spline((probes - at[:, None]) / width) * rises).sum(axis=1) / width
    return (smooth - smooth[-1] * np.exp(-((at / width) ** 2) / 2))[:-1]


def _follow(scene: Scene, locations: np.ndarray, start: int, level: float, spacing: float) -> np.ndarray:
    """Heights at positions (n, 2), going both ways from one that is known. They are NaN from where the floor ends."""
    highest, heights = scene.ground(*locations.T), np.full(len(locations), np.nan)
    heights[start] = level
    for way, end in (1, len(locations)), (-1, -1):
        for probe in range(start + way, end, way):
            before, found = heights[probe - way], highest[probe]
            if not abs(found - before) <= MAX_SLOPE * spacing:  # that is another storey, so look down from the knee
                knee = before + MAX_STEP_UP * spacing
                found = knee - scene.raycast([*locations[probe], -knee], DOWN)
                if found < before - MAX_SLOPE * spacing:
                    break
            heights[probe] = found
    return heights


def _extended(heights: np.ndarray) -> np.ndarray:
    """With the ground's mean slope carried on past its ends, since a walk may stop short of a wall or an edge."""
    first, last = np.flatnonzero(~np.isnan(heights))[[0, -1]]
    probes, slope = np.arange(len(heights)), (heights[last] - heights[first]) / max(last - first, 1)
    nearest = probes.clip(first, last)
    return heights[nearest] + slope * (probes - nearest)


def _b_spline(x: np.ndarray) -> np.ndarray:
    """The cubic one. As a kernel it keeps straight lines, and leaves no jump in acceleration."""
    return (np.maximum(2 - np.abs(x), 0) ** 3 - 4 * np.maximum(1 - np.abs(x), 0) ** 3) / 6
