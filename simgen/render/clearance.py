"""How near a path comes to a world's triangles. This catches what depth in the view misses: walking backwards or
sideways into things, and standing inside a house or under the ground."""

import math
from typing import Any

import numpy as np

from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, PACK, RADIUS, SOLID, DrawList, Geometry
from simgen.render.selection import distance_to_path
from simgen.render.shading import corner
from simgen.render.vectors import Vector, add, affine, cross, dot, move, scale, subtract, triple

f32 = np.float32


@kernel
def clearance(geometry: Geometry, items: DrawList, half_path: np.ndarray, reach: Any) -> Any:
    """The distance from the path about the origin to the nearest triangle, or `reach` if that is less.

    It is 0 inside a solid, which is where a ray going straight up leaves more solids than it enters.
    """
    path = triple(half_path, 0)
    least, left = reach, 0
    for item in range(len(items.places)):
        place = items.places[item]
        centre, radius = triple(place, CENTRE), place[RADIUS]
        close = distance_to_path(centre, path) < radius + reach
        if not (close or centre[0] * centre[0] + centre[1] * centre[1] < radius * radius):
            continue
        matrix, first = affine(place), items.spans[item, 0] * LANES
        box = abs(path[0]) + reach, abs(path[1]) + reach, abs(path[2]) + reach
        for triangle in range(first, first + items.spans[item, 1] * LANES):
            a = move(matrix, corner(geometry, triangle, 0))
            b = move(matrix, corner(geometry, triangle, 1))
            c = move(matrix, corner(geometry, triangle, 2))
            if _beside(a[0], b[0], c[0], box[0]) | _beside(a[1], b[1], c[1], box[1]):
                continue
            normal = cross(subtract(b, a), subtract(c, a))
            solid = geometry.packs[(triangle >> 4) * PACK + 9 * LANES + (triangle & 15)] == SOLID
            if solid and _over(a, b, c, (f32(0), f32(0), f32(1))) and dot(normal, a) * normal[2] > 0:
                left += 1 if normal[2] > 0 else -1
            if not _beside(a[2], b[2], c[2], box[2]) and dot(normal, normal) > 0:
                least = min(least, _distance(a, b, c, normal, path))
    return f32(0) if left > 0 else least


@inline
def _beside(a: Any, b: Any, c: Any, half: Any) -> Any:
    return (min(a, b, c) > half) | (max(a, b, c) < -half)


@inline
def _over(a: Vector, b: Vector, c: Vector, direction: Vector) -> bool:
    """Whether the line through the origin in some direction passes through a triangle."""
    turns = dot(cross(a, b), direction), dot(cross(b, c), direction), dot(cross(c, a), direction)
    return min(turns) > 0 or max(turns) < 0


@inline
def _distance(a: Vector, b: Vector, c: Vector, normal: Vector, path: Vector) -> Any:
    """Between a triangle and the path: 0 if they cross, else from an end to the face or from the path to an edge."""
    if abs(dot(normal, a)) <= abs(dot(normal, path)) and _over(a, b, c, path):
        return f32(0)
    least = min(_between_segments(a, b, path), _between_segments(b, c, path), _between_segments(c, a, path))
    for end in (path, scale(path, f32(-1))):
        if _over(subtract(a, end), subtract(b, end), subtract(c, end), normal):
            least = min(least, abs(dot(normal, subtract(a, end))) / math.sqrt(dot(normal, normal)))
    return least


@inline
def _between_segments(start: Vector, end: Vector, path: Vector) -> Any:
    """The edge's nearest point to the path's line; the path's nearest to that; and the edge's nearest to that."""
    edge, tiny = subtract(end, start), f32(1e-20)
    ee, ep, pp = dot(edge, edge) + tiny, dot(edge, path), dot(path, path) + tiny
    along = (ep * dot(start, path) - pp * dot(start, edge)) / max(ee * pp - ep * ep, tiny)
    point = add(start, scale(edge, min(max(along, f32(0)), f32(1))))
    on_path = scale(path, min(max(dot(point, path) / pp, f32(-1)), f32(1)))
    along = dot(subtract(on_path, start), edge) / ee
    return distance_to_path(add(start, scale(edge, min(max(along, f32(0)), f32(1)))), path)
