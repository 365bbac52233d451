"""Basic meshes."""

from itertools import pairwise
from typing import Any

import numpy as np

from simgen.worlds.mesh import Material, Mesh, unit

_HALVES = np.array([[0, 1, 2], [0, 2, 3]])
_BOX_FACES = np.array([[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7], [3, 2, 1, 0]])
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def quads(corners: Any, material: Material) -> Mesh:
    """Flat four-sided faces (n, 4, 3), each given anticlockwise."""
    return Mesh.of(np.asarray(corners).reshape(-1, 4, 3)[:, _HALVES], material)


def panel(width: float, height: float, material: Material) -> Mesh:
    """An upright rectangle that stands on the origin and faces south."""
    x = width / 2
    return quads([[-x, 0, 0], [x, 0, 0], [x, 0, height], [-x, 0, height]], material)


def sheet(width: float, depth: float, material: Material, cells: int = 1) -> Mesh:
    """A level rectangle about the origin that faces up, cut into `cells` along each side."""
    x, y = np.meshgrid(*(np.linspace(-side / 2, side / 2, cells + 1) for side in (width, depth)))
    return Mesh.of(grid_triangles(np.dstack([x, y, np.zeros_like(x)])), material)


def box(width: float, depth: float, height: float, material: Material, top: tuple[float, float] = (1, 1)) -> Mesh:
    """A closed box that stands on the origin. `top` scales its upper face: (1, 0) makes a gable, (0, 0) a pyramid."""
    base = _SQUARE * [width, depth]
    points = np.vstack([np.column_stack([base, np.zeros(4)]), np.column_stack([base * top, np.full(4, height)])])
    corners = points[_BOX_FACES[:, _HALVES]].reshape(-1, 3, 3)
    return Mesh.of(corners[(corners != np.roll(corners, 1, axis=1)).any(axis=2).all(axis=1)], material)


def tube(points: Any, radii: Any, material: Material, sides: int = 6) -> Mesh:
    """A smooth, closed tube through points (n, 3), with a radius at each."""
    points = np.asarray(points, float)
    radii = np.broadcast_to(radii, len(points))
    along = unit(points[-1] - points[0])
    across = unit(np.cross(along, [0.31, 0.95, 0.02]))
    angles = np.arange(sides + 1) % sides * 2 * np.pi / sides
    outward = np.outer(np.cos(angles), across) + np.outer(np.sin(angles), np.cross(along, across))
    rings = points[:, None] + radii[:, None, None] * outward
    lengths = np.cumsum([0, *(np.linalg.norm(b - a) for a, b in pairwise(points))])
    around = np.linspace(0, 2 * np.pi * radii.mean(), sides + 1)
    uv = np.dstack(np.meshgrid(around, lengths)) / material.repeat
    normals = np.broadcast_to(outward, rings.shape)
    mesh = Mesh.of(grid_triangles(rings), material, normals=grid_triangles(normals), uv=grid_triangles(uv))
    fan = np.array([[0, k, k + 1] for k in range(1, sides - 1)])
    return mesh + Mesh.of(np.concatenate([rings[0][fan[:, ::-1]], rings[-1][fan]]), material)


def blob(radii: Any, material: Material, rng: np.random.Generator | None = None, detail: int = 1) -> Mesh:
    """An ellipsoid about the origin, of 8 x 4^detail triangles. With `rng` it is lumpy."""
    x, y, z = np.eye(3)
    corners = np.array([[a, b, z] for a, b in pairwise([x, y, -x, -y, x])])
    corners = np.concatenate([corners, corners[:, ::-1] * [1, 1, -1]])
    for _ in range(detail):
        middles = unit(corners + np.roll(corners, -1, axis=1))
        corners = np.concatenate([corners, middles], axis=1)[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]]
        corners = corners.reshape(-1, 3, 3)
    lumps = 1.0 if rng is None else 1 + 0.11 * np.sin(corners @ rng.normal(0, 3, (3, 4)) + 1).sum(axis=2, keepdims=True)
    return Mesh.of(corners * lumps * radii, material, normals=unit(corners / radii))


def grid_triangles(values: np.ndarray) -> np.ndarray:
    """Values on a grid (rows, columns, k) as those of its cells' triangles (n, 3, k), two to a cell, row by row."""
    cell = values[:-1, :-1], values[:-1, 1:], values[1:, 1:], values[1:, :-1]
    return np.stack([cell[k] for k in _HALVES.ravel()], axis=2).reshape(-1, 3, values.shape[2])
