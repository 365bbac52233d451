"""Choosing what a stretch of a path draws, and at what level of detail. Within a stretch, no detail pops in."""

import math
from typing import Any

import numpy as np

from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, COLUMNS, RADIUS, SIZE, DrawList, Geometry
from simgen.render.vectors import Vector, dot, scale, subtract, triple

SMALLEST = 0.45  # pixels: the radius below which an instance is left out
LEFT_OUT = 2**16 - 1
f32 = np.float32


def select(geometry: Geometry, origin: np.ndarray, half_path: np.ndarray, bulge: float, focal: float) -> DrawList:
    """The draw list for an eye that keeps within `bulge` of the segment `origin` ± `half_path`."""
    ranks, levels = np.empty(len(geometry.model), np.uint16), np.empty(len(geometry.model), np.int32)
    count, packs = _rank(geometry, origin, half_path.astype(f32), f32(bulge), f32(focal), ranks, levels)
    items = DrawList(np.empty((count, COLUMNS), f32), np.empty((count, 3), np.int32), np.empty(packs, np.int32))
    _copy(geometry, np.argsort(ranks, kind="stable"), levels, origin, items)
    return items


@inline
def distance_to_path(point: Vector, half_path: Vector) -> Any:
    """From a point to the segment between `-half_path` and `half_path`."""
    along = dot(point, half_path) / (dot(half_path, half_path) + f32(1e-12))
    gap = subtract(point, scale(half_path, min(max(along, f32(-1)), f32(1))))
    return math.sqrt(dot(gap, gap))


@kernel
def _rank(
    geometry: Geometry,
    origin: np.ndarray,
    half_path: np.ndarray,
    bulge: Any,
    focal: Any,
    ranks: np.ndarray,
    levels: np.ndarray,
) -> tuple[int, int]:
    count = packs = 0
    eye, path = (f32(origin[0]), f32(origin[1]), f32(origin[2])), triple(half_path, 0)
    for instance in range(len(ranks)):
        transform, model = geometry.instances[instance], geometry.model[instance]
        distance = max(distance_to_path(subtract(triple(transform, CENTRE), eye), path) - bulge, f32(0))
        pixel = max(distance - transform[RADIUS] * f32(0.5), f32(0)) / focal
        level = 0
        for coarser in range(1, geometry.lod_thresholds.shape[1]):
            level += geometry.lod_thresholds[model, coarser] * transform[SIZE] < pixel
        size = geometry.levels[model, level, 1]
        chunk = geometry.lod_thresholds[model, 0] == 0  # without it, a larger surface would have a hole
        kept = size > 0 and (chunk or transform[RADIUS] > pixel * f32(SMALLEST))
        ranks[instance] = min(int(math.sqrt(distance) * 8), LEFT_OUT - 1) if kept else LEFT_OUT
        levels[instance] = level
        count, packs = count + kept, packs + kept * size
    return count, packs


@kernel
def _copy(geometry: Geometry, order: np.ndarray, levels: np.ndarray, origin: np.ndarray, items: DrawList) -> None:
    packs = 0
    for item in range(len(items.transforms)):
        instance = order[item]
        transform, source = items.transforms[item], geometry.instances[instance]
        for column in range(COLUMNS):
            transform[column] = source[column]
        for axis in range(3):
            transform[4 * axis + 3] -= origin[axis]
            transform[CENTRE + axis] -= origin[axis]
        first, count = geometry.levels[geometry.model[instance], levels[instance]]
        items.spans[item, 0], items.spans[item, 1], items.spans[item, 2] = first, count, packs * LANES
        for pack in range(packs, packs + count):
            items.owner[pack] = item
        packs += count
