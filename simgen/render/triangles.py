"""Triangle set-up and coverage, as plain functions of one triangle.

Corners are homogeneous: (x, y, w) is the pixel (x/w, y/w) from the image's centre, at planar depth w. Edge functions in
these coordinates need no clipping against a near plane.
"""

import math
from typing import Any

import numpy as np

from simgen.render.jit import inline
from simgen.render.lanes import floor, like, where
from simgen.render.layout import CENTRE, DENSITY, RADIUS, SOLID, TWINNED, TWINNED_CUT_OUT, UVS, VELOCITY, Geometry
from simgen.render.texturing import log2, opaque
from simgen.render.vectors import Vector, add, affine, cross, dot, move, scale, subtract, triple

AT_THE_EYE = np.float32(1e-5)  # metres of depth
FAR_OUT = np.float32(1e9)
BEHIND_ITS_TWIN = np.float32(1 - 8e-5)  # scales the 1/depth of a face's back, by well over its rounding error


@inline
def placed(transform: Any, time: Any) -> Any:
    """An item's matrix at some time. Only what falls from the sky has a velocity."""
    x, y, z = affine(transform)
    shift = scale(triple(transform, VELOCITY), time)
    return (*x[:3], x[3] + shift[0]), (*y[:3], y[3] + shift[1]), (*z[:3], z[3] + shift[2])


@inline
def sphere_in_view(transform: Any, time: Any, view: Any, focal: Any, half_width: Any, half_height: Any) -> Any:
    """Whether an item's bounding sphere reaches into the view, and its homogeneous centre."""
    x, y, w = centre = move(view, add(triple(transform, CENTRE), scale(triple(transform, VELOCITY), time)))
    radius = transform[RADIUS]
    across = abs(x) - w * half_width < radius * math.sqrt(focal * focal + half_width * half_width)
    down = abs(y) - w * half_height < radius * math.sqrt(focal * focal + half_height * half_height)
    return across & down & (w > -radius), centre


@inline
def _extent(a: Any, b: Any, c: Any, corners: Any, inverses: Any, half: Any, spacing: Any) -> Any:
    """The first and last line of samples, `spacing` pixels apart, that a triangle may cover along one axis."""
    wa, wb, wc = corners
    ahead = min(min(wa, wb), wc) > AT_THE_EYE
    before = max(max(a + wa * half, b + wb * half), c + wc * half) < 0.0
    after = min(min(a - wa * half, b - wb * half), c - wc * half) > 0.0
    pa, pb, pc = a * inverses[0], b * inverses[1], c * inverses[2]
    low = where(ahead, max(min(min(pa, pb), pc), -half), -half)
    high = where(before | after, -FAR_OUT, where(ahead, min(max(max(pa, pb), pc), half), half))
    return floor((low + half) / spacing + 0.49), floor((high + half) / spacing - 0.49)


@inline
def bound(a: Vector, b: Vector, c: Vector, half_width: Any, half_height: Any, spacing: Any) -> Any:
    """Whether a triangle may cover a sample; its box in lines of samples; and the most that its 1/depth can be."""
    depths = a[2], b[2], c[2]
    inverses = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    left, right = _extent(a[0], b[0], c[0], depths, inverses, half_width, spacing)
    top, bottom = _extent(a[1], b[1], c[1], depths, inverses, half_height, spacing)
    ahead = min(min(a[2], b[2]), c[2]) > AT_THE_EYE
    nearest = where(ahead, max(max(inverses[0], inverses[1]), inverses[2]), FAR_OUT)
    seen = (left <= right) & (top <= bottom) & (max(max(a[2], b[2]), c[2]) > 0.0)
    return seen, (left, right, top, bottom), nearest


@inline
def set_up(a: Vector, b: Vector, c: Vector, kind: Any) -> Any:
    """Whether a triangle shows a side that is drawn, and the rows that give its edges and 1/depth from (x, y, 1)."""
    normal = cross(subtract(b, a), subtract(c, a))
    volume = dot(normal, a)
    shown = (volume < 0.0) | ((volume > 0.0) & (kind != SOLID))
    # On a GPU `inward` is a double. That makes the products exact, so that fused multiply-add opens no cracks.
    inward = where(volume < 0.0, np.float64(-1), np.float64(1))
    edges = cross(scale(b, inward), c), cross(scale(c, inward), a), cross(scale(a, inward), b)
    yields = (volume > 0.0) & ((kind == TWINNED) | (kind == TWINNED_CUT_OUT))
    return shown, edges, scale(normal, where(yields, BEHIND_ITS_TWIN, 1.0) / volume)


@inline
def at(row: Vector, x: Any, y: Any) -> Any:
    return row[0] * x + (row[1] * y + row[2])


@inline
def cover(edges: Any, plane: Vector, nearest: Any, x: Any, y: Any) -> Any:
    """Whether a sample lies in a triangle, and 1/depth there."""
    inside = min(min(at(edges[0], x, y), at(edges[1], x, y)), at(edges[2], x, y)) >= 0.0
    return inside, min(at(plane, x, y), nearest)


@inline
def uncut(geometry: Geometry, triangle: int, edges: Any, x: Any, y: Any, metres: Any) -> Any:
    """Whether a sample that is `metres` wide hits the opaque part of a cut-out triangle."""
    weights = at(edges[0], x, y), at(edges[1], x, y), at(edges[2], x, y)
    weights = scale(weights, 1.0 / (weights[0] + weights[1] + weights[2]))
    row = geometry.attributes[triangle]
    u, v = dot(weights, triple(row, UVS)), dot(weights, triple(row, UVS + 3))
    texture = geometry.textures[0, geometry.material[triangle]]
    return opaque(geometry.texels, like(x, texture), u, v, log2(metres * row[DENSITY]))
