"""Cutting triangles along a line."""

import numpy as np

from simgen.worlds.mesh import Mesh, join


def cut(mesh: Mesh, values: np.ndarray) -> tuple[Mesh, Mesh]:
    """The parts of a mesh where values (n, 3), which are given at its corners, are under 0, and where they are not."""
    under = values < 0
    count = under.sum(axis=1)
    one, two = (_around(mesh[count == n], values[count == n], under[count == n] == (n == 1)) for n in (1, 2))
    return join([mesh[count == 3], one[0], *two[1:]]), join([mesh[count == 0], two[0], *one[1:]])


def _around(mesh: Mesh, values: np.ndarray, alone: np.ndarray) -> list[Mesh]:
    """Triangles that have one corner alone on its side: the tips at those corners, and two triangles of each rest."""
    rows = np.arange(len(mesh))
    tip = alone.argmax(axis=1)
    left, right = (tip + 1) % 3, (tip + 2) % 3

    def crossing(array: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Always measured from the end that is under 0, so that neighbours agree to the last bit."""
        start, end = np.where(values[rows, tip] < 0, [tip, other], [other, tip])
        share = values[rows, start] / (values[rows, start] - values[rows, end])
        return array[rows, start] + share[:, None].astype(np.float32) * (array[rows, end] - array[rows, start])

    def split(array: np.ndarray) -> list[np.ndarray]:
        a, b, c, ab, ac = (
            array[rows, tip],
            array[rows, left],
            array[rows, right],
            crossing(array, left),
            crossing(array, right),
        )
        return [np.stack(corners, axis=1) for corners in ((a, ab, ac), (ab, b, c), (ab, c, ac))]

    pieces = zip(split(mesh.corners), split(mesh.normals), split(mesh.colours), split(mesh.uv), strict=True)
    return [Mesh(*arrays, mesh.material, mesh.materials) for arrays in pieces]
