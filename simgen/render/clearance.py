"""How near a path comes to a world's triangles. This catches what depth in the view misses: walking backwards or
sideways into things, and standing inside a house or under the ground."""

import math
from typing import Any

import numpy as np

from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, RADIUS, SOLID, DrawList, Geometry
from simgen.render.selection import distance_to_path
from simgen.render.shading import corner, kind_of
from simgen.render.vectors import Vector, add, affine, cross, dot, move, scale, subtract, triple

f32 = np.float32


@kernel
def clearance(geometry: Geometry, items: DrawList, points: np.ndarray, box: np.ndarray, reach: Any) -> Any:
    """The distance from a path through points (n, 3) to the nearest triangle, or `reach` if that is less.

    `box` (2, 3) bounds all that is within reach. The distance is 0 inside a solid, which is where a ray going straight
    up leaves more solids than it enters. One such ray will do, since a path that crosses no surface keeps its side.
    """
    low, high, probe = triple(box[0], 0), triple(box[1], 0), _segment(points, 0)[0]
    least, left = reach, 0
    for item in range(len(items.transforms)):
        transform = items.transforms[item]
        centre, radius = triple(transform, CENTRE), transform[RADIUS]
        aside = subtract(centre, probe)
        overhead = aside[0] * aside[0] + aside[1] * aside[1] < radius * radius
        if not (overhead or _distance_to_box(centre, low, high) < radius):
            continue
        matrix, first = affine(transform), items.spans[item, 0] * LANES
        for triangle in range(first, first + items.spans[item, 1] * LANES):
            a = move(matrix, corner(geometry, triangle, 0))
            b = move(matrix, corner(geometry, triangle, 1))
            c = move(matrix, corner(geometry, triangle, 2))
            if _beside(a[0], b[0], c[0], low[0], high[0]) | _beside(a[1], b[1], c[1], low[1], high[1]):
                continue
            normal = cross(subtract(b, a), subtract(c, a))
            if kind_of(geometry, triangle) == SOLID and _above(a, b, c, normal, probe):
                left += 1 if normal[2] > 0 else -1
            if _beside(a[2], b[2], c[2], low[2], high[2]) or not dot(normal, normal) > 0:
                continue
            for start in range(len(points) - 1):
                middle, half = _segment(points, start)
                to_a, to_b, to_c = subtract(a, middle), subtract(b, middle), subtract(c, middle)
                if not _farther(to_a, to_b, to_c, half, least):
                    least = min(least, _distance(to_a, to_b, to_c, normal, half))
    return f32(0) if left > 0 else least


@inline
def _segment(points: np.ndarray, start: int) -> tuple[Vector, Vector]:
    """Its middle, and the way from there to its end."""
    first, second = triple(points[start], 0), triple(points[start + 1], 0)
    return scale(add(first, second), 0.5), scale(subtract(second, first), 0.5)


@inline
def _distance_to_box(point: Vector, low: Vector, high: Vector) -> Any:
    under, over = subtract(low, point), subtract(point, high)
    gap = max(under[0], over[0], 0.0), max(under[1], over[1], 0.0), max(under[2], over[2], 0.0)
    return math.sqrt(dot(gap, gap))


@inline
def _beside(a: Any, b: Any, c: Any, low: Any, high: Any) -> Any:
    return (min(a, b, c) > high) | (max(a, b, c) < low)


@inline
def _farther(a: Vector, b: Vector, c: Vector, half: Vector, distance: Any) -> Any:
    """A quick proof that a triangle is farther than some distance from the segment about the origin."""
    x, y, z = abs(half[0]) + distance, abs(half[1]) + distance, abs(half[2]) + distance
    return _beside(a[0], b[0], c[0], -x, x) | _beside(a[1], b[1], c[1], -y, y) | _beside(a[2], b[2], c[2], -z, z)


@inline
def _above(a: Vector, b: Vector, c: Vector, normal: Vector, point: Vector) -> bool:
    """Whether a ray going straight up from a point hits a triangle."""
    a, b, c = subtract(a, point), subtract(b, point), subtract(c, point)
    side = _left_of(a, b)
    return side == _left_of(b, c) and side == _left_of(c, a) and dot(normal, a) * normal[2] > 0


@inline
def _left_of(start: Vector, end: Vector) -> bool:
    """Whether the origin is left of an edge, seen from above. On the edge, it is in just one of its two triangles."""
    turn = np.float64(start[0]) * end[1] - np.float64(start[1]) * end[0]  # exact, so both triangles agree
    if turn != 0:
        return turn > 0
    return start[1] > end[1] if start[1] != end[1] else end[0] > start[0]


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
