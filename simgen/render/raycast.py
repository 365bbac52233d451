"""Single rays against a world at its finest detail. A ray is a view of one sample, so it hits what a camera shows."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simgen.render.cpu.raster import pack_corner
from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES, true_lanes
from simgen.render.layout import CENTRE, CUT_OUT, RADIUS, Geometry
from simgen.render.shading import corner, kind_of
from simgen.render.triangles import FAR_OUT, cover, set_up, uncut
from simgen.render.vectors import affine, compose, cross, dot, move, scale, triple

FINEST = np.float32(1e-6)  # metres: a sample so narrow reads a cut-out texture at its full size
f32 = np.float32


def raycast(geometry: Geometry, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The distances (n,) along rays with unit directions (n, 3), or +inf."""
    views = np.empty((len(origins), 12), f32)
    _aim(np.array(origins, float, order="C"), np.array(directions, float, order="C"), views)
    inverse_depths = np.empty(len(views), f32)
    spheres = np.ascontiguousarray(geometry.instances[:, CENTRE : RADIUS + 1])
    _cast(geometry, spheres, views, inverse_depths)
    with np.errstate(divide="ignore"):
        return 1 / inverse_depths.astype(float)


@kernel
def _aim(origins: np.ndarray, directions: np.ndarray, views: np.ndarray) -> None:
    """A view along each ray. In NumPy this would take longer than casting one."""
    for ray in range(len(views)):
        origin, along = triple(origins[ray], 0), triple(directions[ray], 0)
        x, y, z = abs(along[0]), abs(along[1]), abs(along[2])
        least = 0 if x <= min(y, z) else 1 if y <= z else 2
        across = cross(along, (1.0 * (least == 0), 1.0 * (least == 1), 1.0 * (least == 2)))
        across = scale(across, 1 / math.sqrt(dot(across, across)))
        for row, axis in enumerate((across, cross(along, across), along)):
            for column in range(3):
                views[ray, 4 * row + column] = axis[column]
            views[ray, 4 * row + 3] = -dot(axis, origin)


@kernel
def _cast(geometry: Geometry, spheres: np.ndarray, views: np.ndarray, inverse_depths: np.ndarray) -> None:
    for ray in range(len(views)):
        view, best = affine(views[ray]), f32(0)
        for instance in range(len(spheres)):
            (x, y, w), radius = move(view, triple(spheres[instance], 0)), spheres[instance, 3]
            if x * x + y * y < radius * radius and w > -radius and (w - radius) * best < 1:
                best = _hit(geometry, instance, compose(view, affine(geometry.instances[instance])), best)
        inverse_depths[ray] = best


@inline
def _hit(geometry: Geometry, instance: int, matrix: Any, best: Any) -> Any:
    """The greatest inverse depth among `best` and an instance's triangles."""
    first, count = geometry.levels[geometry.model[instance], 0]
    for pack in range(first, first + count):
        a, b = move(matrix, pack_corner(geometry.packs, pack, 0)), move(matrix, pack_corner(geometry.packs, pack, 1))
        c = move(matrix, pack_corner(geometry.packs, pack, 2))
        waiting = true_lanes(_straddles(a[0], b[0], c[0]) & _straddles(a[1], b[1], c[1]))
        while waiting:
            best = max(best, _hit_triangle(geometry, pack * LANES + trailing_zeros(waiting), matrix))
            waiting &= waiting - 1
    return best


@inline
def _straddles(a: Any, b: Any, c: Any) -> Any:
    return (min(min(a, b), c) <= 0.0) & (max(max(a, b), c) >= 0.0)


@inline
def _hit_triangle(geometry: Geometry, triangle: int, matrix: Any) -> Any:
    a, b = move(matrix, corner(geometry, triangle, 0)), move(matrix, corner(geometry, triangle, 1))
    kind = kind_of(geometry, triangle)
    shown, edges, plane = set_up(a, b, move(matrix, corner(geometry, triangle, 2)), kind)
    inside, inverse_depth = cover(edges, plane, FAR_OUT, 0.0, 0.0)
    if shown and inside and (kind < CUT_OUT or uncut(geometry, triangle, edges, 0.0, 0.0, FINEST)):
        return f32(inverse_depth)
    return 0.0
