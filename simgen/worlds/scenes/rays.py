"""Where a grid of parallel lines crosses a scene's triangles. Time grows with triangles plus crossings."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simgen.worlds.mesh import unit

SKIN = 1e-4  # metres: of two faces back to back, each is met first from the side that it faces
AT_ONCE = 20_000  # triangles

Triangles = tuple[np.ndarray, np.ndarray]
"""Triangles (n, 3, 3), and whether each bounds a solid."""


@dataclass(frozen=True)
class Grid:
    """The points `origin + step * (i, j, k)`, for whole numbers under `shape`."""

    origin: np.ndarray
    step: np.ndarray
    shape: np.ndarray


@dataclass(frozen=True)
class Crossings:
    """Sorted by line, and then along it. Lines are numbered row by row over the grid's other two axes."""

    line: np.ndarray
    at: np.ndarray  # the coordinate along the line
    normal: np.ndarray  # (n, 3)
    solid: np.ndarray


def cross_lines(batches: Iterable[Triangles], grid: Grid, axis: int) -> Crossings:
    found = [
        _cross(corners[start : start + AT_ONCE], solid[start : start + AT_ONCE], grid, axis)
        for corners, solid in batches
        for start in range(0, len(corners), AT_ONCE)
    ]
    line, at, normal, solid = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((at + SKIN * np.sign(normal[:, axis]), line))
    return Crossings(line[order], at[order], normal[order], solid[order])


def _cross(corners: np.ndarray, solid: np.ndarray, grid: Grid, axis: int) -> tuple[np.ndarray, ...]:
    """Scan conversion: each triangle's rows of lines, and then each row's lines. Shared edges count once."""
    across = [other for other in range(3) if other != axis]
    rows, columns = grid.shape[across]
    flat = (corners[..., across] - grid.origin[across]) / grid.step[across]
    a, b, c = flat.swapaxes(0, 1)
    first, last = (np.ceil(end(end(a, b), c)).clip(0, [rows, columns]) for end in (np.minimum, np.maximum))
    chosen = np.flatnonzero((first < last).all(axis=1))
    corners, flat = corners[chosen].astype(float), flat[chosen]
    normal = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    edge_on = np.abs(normal[:, axis]) < 1e-9
    triangle, row = _ranges(first[chosen, 0], np.where(edge_on, 0, last[chosen, 0]))
    top, middle, bottom = np.take_along_axis(flat, flat[..., :1].argsort(axis=1), axis=1)[triangle].swapaxes(0, 1)

    def edge(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return start[:, 1] + (row - start[:, 0]) * (end[:, 1] - start[:, 1]) / (end[:, 0] - start[:, 0])

    upper = row[:, None] < middle[:, :1]
    ends = np.sort([edge(top, bottom), edge(np.where(upper, top, middle), np.where(upper, middle, bottom))], axis=0)
    run, column = _ranges(*np.ceil(ends).clip(0, columns))
    triangle, row = triangle[run], row[run]
    normal, corner = normal[triangle], corners[triangle, 0]
    aside = grid.origin[across] + grid.step[across] * np.column_stack([row, column]) - corner[:, across]
    at = corner[:, axis] - (aside * normal[:, across]).sum(axis=1) / normal[:, axis]
    return row * columns + column, at, normal.astype(np.float32), solid[chosen][triangle]


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, after the index of its range."""
    counts = np.maximum(stops - starts, 0).astype(np.int64)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts.astype(np.int64) - np.cumsum(counts) + counts)[owner]
