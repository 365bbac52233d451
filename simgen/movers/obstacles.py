"""Whether a box meets any of a world's triangles, or two movers meet each other."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simgen.render.cpu.raster import pack_corner
from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES, load, true_lanes
from simgen.render.layout import CENTRE, PACK, RADIUS, Geometry
from simgen.render.vectors import Vector, affine, compose, cross, dot, move, scale, subtract, triple

# Columns of a footprint, which is an upright box: its middle, the unit vector of its length, and its extents
X, Y, EAST, NORTH, HALF_WIDTH, HALF_LENGTH, BOTTOM, TOP, FOOTPRINT = range(9)
MAX_STEPS = 64  # from one frame to the next
f32 = np.float32


class Obstacles(NamedTuple):
    instances: np.ndarray  # int32: those of the world that are near
    bounds: np.ndarray  # as `pack_bounds` gives them


def pack_bounds(geometry: Geometry) -> np.ndarray:
    """(6, packs + 16): the middle and the half sides of the box about each pack, in its model's axes."""
    bounds = np.zeros((6, len(geometry.packs) // PACK + LANES), f32)
    _bound(geometry.packs, bounds)
    return bounds


@kernel
def _bound(packs: np.ndarray, bounds: np.ndarray) -> None:
    for pack in range(len(packs) // PACK):
        for axis in range(3):
            low, high = f32(np.inf), f32(-np.inf)
            for corner in range(3):
                start = pack * PACK + (3 * corner + axis) * LANES
                for value in packs[start : start + LANES]:
                    low, high = min(low, value), max(high, value)
            bounds[axis, pack], bounds[3 + axis, pack] = (low + high) / 2, (high - low) / 2


@inline
def box_is_blocked(geometry: Geometry, obstacles: Obstacles, middle: Vector, u: Vector, v: Vector, w: Vector) -> bool:
    """Whether any triangle of some instances reaches into the box `middle` ± u ± v ± w, which may be sheared."""
    inverse = 1.0 / dot(u, cross(v, w))
    x, y, z = scale(cross(v, w), inverse), scale(cross(w, u), inverse), scale(cross(u, v), inverse)
    to_cube = (*x, -dot(x, middle)), (*y, -dot(y, middle)), (*z, -dot(z, middle))
    stretch = math.sqrt(dot(x, x)), math.sqrt(dot(y, y)), math.sqrt(dot(z, z))
    for instance in obstacles.instances:
        transform = geometry.instances[instance]
        centre, reach = move(to_cube, triple(transform, CENTRE)), scale(stretch, transform[RADIUS])
        if max(abs(centre[0]) - reach[0], abs(centre[1]) - reach[1], abs(centre[2]) - reach[2]) > 1:
            continue
        rows = compose(to_cube, affine(transform))
        matrix = _single(rows[0]), _single(rows[1]), _single(rows[2])
        first, count = geometry.levels[geometry.model[instance], 0]
        for start in range(first, first + count, LANES):
            waiting = (
                true_lanes(_may_meet(matrix, obstacles.bounds, start)) & (1 << min(first + count - start, LANES)) - 1
            )
            while waiting:
                pack = start + trailing_zeros(waiting)
                waiting &= waiting - 1
                a = move(matrix, pack_corner(geometry.packs, pack, 0))
                b = move(matrix, pack_corner(geometry.packs, pack, 1))
                c = move(matrix, pack_corner(geometry.packs, pack, 2))
                near = _spans(a[0], b[0], c[0], 1.0) & _spans(a[1], b[1], c[1], 1.0) & _spans(a[2], b[2], c[2], 1.0)
                if true_lanes(near) and true_lanes(near & _meets_cube(a, b, c)):
                    return True
    return False


@inline
def _may_meet(matrix: Any, bounds: np.ndarray, start: int) -> Any:
    """Which of 16 packs have bounds that may reach into the cube from -1 to 1."""
    row = bounds.shape[1]
    x, y, z = move(matrix, (load(bounds, start), load(bounds, row + start), load(bounds, 2 * row + start)))
    half = load(bounds, 3 * row + start), load(bounds, 4 * row + start), load(bounds, 5 * row + start)
    return (
        max(max(abs(x) - _reach(matrix[0], half), abs(y) - _reach(matrix[1], half)), abs(z) - _reach(matrix[2], half))
        <= 1.0
    )


@inline
def _reach(row: Any, half: Vector) -> Any:
    return dot((abs(row[0]), abs(row[1]), abs(row[2])), half)


@inline
def _single(row: Any) -> Any:
    return f32(row[0]), f32(row[1]), f32(row[2]), f32(row[3])


@inline
def _spans(a: Any, b: Any, c: Any, half: Any) -> Any:
    return (min(min(a, b), c) <= half) & (max(max(a, b), c) >= -half)


@inline
def _meets_cube(a: Vector, b: Vector, c: Vector) -> Any:
    """The separating axis test, for triangles whose bounding boxes meet the cube from -1 to 1."""
    normal = cross(subtract(b, a), subtract(c, a))
    crosses = abs(dot(normal, a)) < abs(normal[0]) + abs(normal[1]) + abs(normal[2])
    return crosses & _edge_meets(a, b, c) & _edge_meets(b, c, a) & _edge_meets(c, a, b)


@inline
def _edge_meets(a: Vector, b: Vector, c: Vector) -> Any:
    edge = subtract(b, a)
    on, off, (x, y, z) = cross(edge, a), cross(edge, c), (abs(edge[0]), abs(edge[1]), abs(edge[2]))
    return (
        _spans(on[0], on[0], off[0], y + z) & _spans(on[1], on[1], off[1], z + x) & _spans(on[2], on[2], off[2], x + y)
    )


@inline
def meet(mine: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether two series of footprints (T, FOOTPRINT) overlap in some frame, or on the way to the next."""
    least = min(mine[0, HALF_WIDTH], mine[0, HALF_LENGTH]) + min(theirs[0, HALF_WIDTH], theirs[0, HALF_LENGTH])
    for frame in range(len(mine)):
        after = min(frame + 1, len(mine) - 1)
        a, b = mine[frame], theirs[frame]
        x, y = b[X] - a[X], b[Y] - a[Y]
        dx, dy = theirs[after, X] - mine[after, X] - x, theirs[after, Y] - mine[after, Y] - y
        steps = int(min(math.hypot(dx, dy) / (least + 1e-9), MAX_STEPS)) + 1
        if a[BOTTOM] < b[TOP] and b[BOTTOM] < a[TOP]:
            for step in range(steps):
                gap = x + dx * step / steps, y + dy * step / steps
                if _overlaps(a, b, gap) and _overlaps(b, a, gap):
                    return True
    return False


@inline
def _overlaps(a: np.ndarray, b: np.ndarray, gap: Any) -> bool:
    """Along both axes of the first."""
    cos, sin = abs(a[EAST] * b[EAST] + a[NORTH] * b[NORTH]), abs(a[EAST] * b[NORTH] - a[NORTH] * b[EAST])
    along, across = abs(gap[0] * a[EAST] + gap[1] * a[NORTH]), abs(gap[0] * a[NORTH] - gap[1] * a[EAST])
    lengthwise = along < a[HALF_LENGTH] + cos * b[HALF_LENGTH] + sin * b[HALF_WIDTH]
    return lengthwise and across < a[HALF_WIDTH] + sin * b[HALF_LENGTH] + cos * b[HALF_WIDTH]
