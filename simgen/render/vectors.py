"""Vectors as tuples of three numbers or lanes, and affine maps as tuples of three rows of four."""

from typing import Any

from simgen.render.jit import inline

Vector = tuple[Any, Any, Any]


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def mix(a: Vector, b: Vector, share: Any) -> Vector:
    return add(a, scale(subtract(b, a), share))


@inline
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def triple(array: Any, at: int) -> Vector:
    """Three numbers of a flat array."""
    return array[at], array[at + 1], array[at + 2]


@inline
def affine(m: Any) -> Any:
    """The map in the first 12 numbers of a flat array."""
    return (m[0], m[1], m[2], m[3]), (m[4], m[5], m[6], m[7]), (m[8], m[9], m[10], m[11])


@inline
def turn(m: Any, direction: Vector) -> Vector:
    return dot(m[0], direction), dot(m[1], direction), dot(m[2], direction)


@inline
def move(m: Any, point: Vector) -> Vector:
    return add(turn(m, point), (m[0][3], m[1][3], m[2][3]))


@inline
def _row_times(row: Any, m: Any) -> Any:
    x, y, z = m
    return (
        dot(row, (x[0], y[0], z[0])),
        dot(row, (x[1], y[1], z[1])),
        dot(row, (x[2], y[2], z[2])),
        dot(row, (x[3], y[3], z[3])) + row[3],
    )


@inline
def compose(second: Any, first: Any) -> Any:
    return _row_times(second[0], first), _row_times(second[1], first), _row_times(second[2], first)
