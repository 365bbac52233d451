"""Falling rain, snow and leaves: one cube of particles, repeated through space and moving as a whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, COLUMNS, RADIUS, TINT, VELOCITY, DrawList
from simgen.render.packing import Packed
from simgen.worlds.particles import CUBE, FALLS
from trajectories.trajectory import distances_along

REACH = 7.0  # metres from the path; farther particles are far smaller than a pixel


def falling(world: Packed, conditions: Mapping[str, Any]) -> list[str]:
    return [name for name in FALLS if conditions[name] > 0 and world.source.setting == "outdoors"]


def with_weather(
    items: DrawList,
    world: Packed,
    conditions: Mapping[str, Any],
    origin: np.ndarray,
    now: float,
    times: np.ndarray,
    points: np.ndarray,
    margin: float,
) -> DrawList:
    """A draw list, followed by whatever falls near a path, or within `margin` more. It is from `origin` and `now`."""
    for name in falling(world, conditions):
        (first, packs), velocity = world.particles[name], np.array(FALLS[name].velocity)
        centres = _cubes_along(origin - velocity * now, points - np.outer(times, velocity), REACH + margin)
        transforms = np.zeros((len(centres), COLUMNS), np.float32)
        transforms[:, [0, 5, 10]] = transforms[:, TINT : TINT + 3] = 1
        transforms[:, 3:12:4] = transforms[:, CENTRE : CENTRE + 3] = centres
        transforms[:, RADIUS], transforms[:, VELOCITY:] = CUBE, velocity
        count, numbers = max(1, round(packs * conditions[name])), np.arange(len(centres))
        spans = np.column_stack(np.broadcast_arrays(first, count, (len(items.owner) + numbers * count) * LANES))
        owner = np.repeat(len(items.transforms) + numbers, count)
        added = transforms, spans.astype(np.int32), owner.astype(np.int32)
        items = DrawList(*map(np.concatenate, zip(items, added, strict=True)))
    return items


def _cubes_along(origin: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """The centres, from `origin`, of the cubes within reach of a path through the falling air."""
    travelled = distances_along(points)
    stops = np.linspace(0, travelled[-1], 2 + int(travelled[-1] / CUBE))
    steps = np.column_stack([np.interp(stops, travelled, axis) for axis in points.T])
    around = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T
    centres = (np.round((origin + steps) / CUBE)[:, None] + around) * CUBE - origin
    return np.unique(centres[np.linalg.norm(centres - steps[:, None], axis=2) < reach], axis=0)
