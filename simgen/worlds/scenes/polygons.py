"""From polygons, as OBJ and PLY have them, to triangles."""

import mapbox_earcut
import numpy as np

from simgen.worlds.mesh import unit

BENT = 1e-4  # of a diagonal: a quad whose diagonals pass farther apart is not flat
TIE_BREAK = 1e-6 * np.array([0.3183, 0.4142, 0.2718])


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles (n, 3) as indices into `corners`, each wound as its polygon is, and the polygon of each.

    `corners` has the numbers of every polygon's vertices, one polygon after another, and `sizes` how many each has.
    """
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise ValueError("a face has a vertex that does not exist")
    if not np.isfinite(vertices).all():
        raise ValueError("it has positions that are not finite numbers")
    starts, found = np.cumsum(sizes) - sizes, [np.zeros((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        rings = starts[sizes == size, None] + np.arange(size)
        found += [rings] if size == 3 else _split(rings, vertices[corners[rings]].astype(float))
    triangles = np.concatenate(found)
    return triangles, np.repeat(np.arange(len(sizes)), sizes)[triangles[:, 0]]


def _split(rings: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """Polygons of one size. Most are convex, and make fans."""
    size, points = rings.shape[1], points - points[:, :1]
    following = np.roll(points, -1, axis=1)
    normals = unit(np.cross(points, following).sum(axis=1))
    fan = np.array([[0, k, k + 1] for k in range(1, size - 1)])
    turns = np.einsum("nkx,nx->nk", np.cross(points - np.roll(points, 1, axis=1), following - points), normals)
    if size == 4:
        return [
            np.where(_from_second(points, normals, turns)[:, None], np.roll(rings, -1, axis=1), rings)[:, fan].reshape(
                -1, 3
            )
        ]
    convex = (turns > 0).all(axis=1)
    others = zip(rings[~convex], points[~convex], normals[~convex], strict=True)
    return [rings[convex][:, fan].reshape(-1, 3), *(ring[_ears(*outline)] for ring, *outline in others)]


def _from_second(points: np.ndarray, normals: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Which quads to split from their second corner. A bent one is split alike whichever way round it is written."""
    first, second = points[:, 2], points[:, 3] - points[:, 1]
    lengths = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    bent = np.abs(np.einsum("nx,nx->n", points[:, 1], normals)) > BENT * lengths[0]
    shorter = lengths[1] + (points[:, 1] + points[:, 3]) @ TIE_BREAK < lengths[0] + first @ TIE_BREAK
    return np.where((turns < 0).any(axis=1), turns.argmin(axis=1) % 2 == 1, bent & shorter)


def _ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    axis = np.abs(normal).argmax()
    flat = np.ascontiguousarray(points[:, [(axis + 1) % 3, (axis + 2) % 3]])
    triangles = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(int)
    a, b, c = points[triangles].swapaxes(0, 1)
    return triangles if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else triangles[:, ::-1]


def strip(corners: np.ndarray) -> np.ndarray:
    """The triangles of a strip, all wound as its first is."""
    first = np.arange(len(corners) - 2)
    return corners[np.column_stack([first, first + 1 + first % 2, first + 2 - first % 2])]
