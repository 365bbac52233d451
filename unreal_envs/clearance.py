"""How near a path comes to a map, from looking all around at stations along it.

Unreal draws no back faces, so from inside a solid the solid is unseen. It shows only to a camera that looks back in.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import cv2
import numpy as np
from scipy.spatial import KDTree

from trajectories.trajectory import distances_along
from unreal_envs.capture import Rig
from unreal_envs.probes import DOWN, View, look_along, look_around

MIN_SIGHT, MAX_SIGHT = 0.05, 1.5  # metres of path that a station answers for, either way
HALF_POINTS = 64  # along half a stretch
LOOK_BACK = 30.0  # metres: from this far away, or from the nearest surface
HIGH = 3.0  # metres above what is below, which is more than a walker's eye
CLOSE, MAX_SURFACES = 0.2, 4  # metres from which a surface is examined, and how many are
ROOM, WALLED = 12.0, 0.9  # in a room, this share of all that is above the eye lies within so many metres


def clearance(rig: Rig, path: np.ndarray, body: float, reach: float, indoors: Callable[[], bool]) -> float:
    """The distance from a path through points (T, 3) to the map, or `reach` if that is less.

    The search ends at the first distance of `body` or less. It is 0 under the ground and inside a solid, and also in a
    room unless the map is recorded `indoors`. With no body, only the ground counts.
    """
    lowest = path[path[:, 2].argmax()]
    drop = rig.drop(lowest[:2], lowest[2])
    if not np.isfinite(drop):
        return 0
    if drop > HIGH and _behind_surface(rig, lowest, -DOWN, min(look_along(rig, lowest, -DOWN), LOOK_BACK)):
        return 0  # what it saw lies under the ground, as a lake's plane does
    least = min(drop, reach)
    if least <= body or not body:
        return least
    sight = min(max(body * rig.probe.focal / 2, MIN_SIGHT), MAX_SIGHT)  # there a pixel is half as wide as the body
    for number, (station, stretch) in enumerate(_stretches(path, sight, body)):
        views, nearest = [], KDTree(stretch)
        for view in look_around(rig, station):
            views.append(view)
            least = nearest.query(view.points(sight + reach), distance_upper_bound=reach)[0].min(initial=least)
            if least <= body:
                return float(least)
        if (in_room(views) and not indoors()) or (number == 0 and _in_solid(rig, views)):
            return 0
    return float(least)


def in_room(views: list[View]) -> bool:
    above = np.concatenate([view.distances[view.rays[..., 2] < 0] for view in views])
    return bool((above < ROOM).mean() > WALLED)


def _in_solid(rig: Rig, views: list[View]) -> bool:
    """Judged along the freest line of sight."""
    free = np.stack([cv2.erode(np.minimum(view.distances, LOOK_BACK), np.ones((3, 3))) for view in views])
    rays = np.stack([view.rays for view in views])
    falls = rays[..., 2] / views[0].ray_lengths
    best = np.unravel_index((free - 0.1 * falls).argmax(), free.shape)  # of equals, the one that rises most
    return _behind_surface(rig, views[0].pose[:3, 3], rays[best] / np.linalg.norm(rays[best]), float(free[best]))


def _behind_surface(rig: Rig, eye: np.ndarray, ray: np.ndarray, free: float) -> bool:
    """Goes out along a ray that seems free for so far, and looks back for a surface that shows only its outer side.

    Each is looked at again from close by, since leaves come and go with the level of detail.
    """
    distance = 0.95 * free
    for _ in range(MAX_SURFACES):
        surface = distance - look_along(rig, eye + distance * ray, -ray)
        if surface <= 0.002 * distance + 0.01:
            return False
        outside, inside = (look_along(rig, eye + (surface + side * CLOSE) * ray, -side * ray) for side in (1, -1))
        if outside < 1.5 * CLOSE < inside:
            return True
        if (distance := surface - CLOSE) <= 0:
            return False
    return True


def _stretches(path: np.ndarray, sight: float, body: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stations, each with close points along its stretch of the path.

    A stretch is so straight that whatever hides part of it from its station is itself too near the path.
    """
    along = distances_along(path)
    ends = np.linspace(0, along[-1], 2 + int(along[-1] / (2 * sight)))
    waiting = list(pairwise(ends))
    while waiting:
        start, end = waiting.pop()
        lengths = np.linspace(start, end, 2 * HALF_POINTS + 1)
        stretch = _interpolate(lengths, along, path)
        station = stretch[HALF_POINTS]
        chords = _interpolate(lengths, lengths[::HALF_POINTS], stretch[::HALF_POINTS])
        if end - start > MIN_SIGHT and np.linalg.norm(stretch - chords, axis=1).max() > body / 2:
            waiting += [(start, lengths[HALF_POINTS]), (lengths[HALF_POINTS], end)]
        else:
            yield station, stretch


def _interpolate(lengths: np.ndarray, along: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(lengths, along, axis) for axis in points.T])
