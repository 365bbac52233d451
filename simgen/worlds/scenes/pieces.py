"""From a file's parts to meshes in metres, with the renderer's materials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simgen.worlds.materials import paint
from simgen.worlds.mesh import WHITE, Material, Mesh, unit
from simgen.worlds.scenes.cutting import cut
from simgen.worlds.scenes.looks import Textures, category, wrapped
from simgen.worlds.scenes.parts import Part

BATCH = 200_000  # triangles


@dataclass(frozen=True)
class Piece:
    """A mesh in metres, either where it belongs or with the matrices (n, 3, 4) of its instances."""

    name: str
    mesh: Mesh
    matrices: np.ndarray | None = None

    @cached_property
    def airy(self) -> bool:
        """Whether much of it is holes, as leaves are, so that it makes no floor, wall or ceiling."""
        texture, rng = self.mesh.materials[0].texture, np.random.default_rng(0)
        if not texture.holed:
            return False
        uv = np.einsum("nk,nkx->xn", rng.dirichlet([1, 1, 1], 1000), rng.choice(self.mesh.uv, 1000)) % 1
        column, row = (uv * (np.array(texture.image.shape[1::-1])[:, None] - 1)).round().astype(int)
        return bool(np.mean(texture.image[row, column, 3] < 128) > 0.15)

    def triangles(self) -> Iterator[np.ndarray]:
        if self.matrices is None:
            yield self.mesh.corners
            return
        for some in np.array_split(
            self.matrices, min(len(self.matrices) * len(self.mesh) // BATCH + 1, len(self.matrices))
        ):
            yield _moved(self.mesh.corners, some)


def pieces_of(part: Part, to_world: np.ndarray, textures: Textures, *, grain: bool, copy: bool) -> Iterator[Piece]:
    texture = textures.of(part)
    kind, two_sided = (
        category(part, holed=texture.holed),
        texture.holed or bool(part.solidity().min() < 0) or not _encloses(part),
    )
    material = Material(kind, part.look.colour, texture, two_sided=two_sided, translucency=0.5 * texture.holed)
    if grain and texture is WHITE:
        material = paint(kind, "plaster", part.look.colour, 3.0, two_sided=two_sided)
    material = replace(material, unlit=part.look.unlit, twinned=True)
    name, matrices = f"{part.name} {part.look.name}", (to_world @ part.matrices)[:, :3]
    handedness = np.sign(np.linalg.det(matrices[..., :3]))
    for sign in np.unique(handedness):
        faces, mine = part.faces[:, ::-1] if sign < 0 else part.faces, matrices[handedness == sign]
        if sign and not copy:
            # The first instance is the model, so that it is in metres and the others' matrices are nearly rotations
            first = np.column_stack([mine[0, :, :3], np.zeros(3)])[None]
            mesh = _mesh(part, faces, first, material)
            yield Piece(name, mesh, np.dstack([mine[..., :3] @ np.linalg.inv(first[0, :, :3]), mine[..., 3]]))
        else:
            yield Piece(name, _mesh(part, faces, mine, material))


def _mesh(part: Part, faces: np.ndarray, matrices: np.ndarray, material: Material) -> Mesh:
    def at_corners(values: np.ndarray) -> np.ndarray:
        return np.tile(np.nan_to_num(values).astype(np.float32)[faces], (len(matrices), 1, 1))

    def placed(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)[:, faces].reshape(-1, 3, 3)

    linear, textured = matrices[..., :3], part.look.textured
    mesh = Mesh.of(
        placed(part.vertices @ linear.swapaxes(1, 2) + matrices[:, None, :, 3]),
        material,
        colours=1.0 if part.colours is None else at_corners(part.colours[:, :3]),
        uv=at_corners(part.uv) if part.uv is not None and textured else None,
    )
    if part.normals is not None:
        given = placed(unit(np.nan_to_num(part.normals) @ np.linalg.pinv(linear)))
        agrees = np.einsum("ijk,ijk->ij", given, mesh.normals)[..., None] > 0.1
        mesh = replace(mesh, normals=np.where(agrees, given, mesh.normals))
    if (part.solidity() < 0).any():
        mesh = cut(mesh, at_corners(part.solidity()[:, None])[..., 0])[1]
    return wrapped(mesh, part) if textured else mesh


def _moved(corners: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return (corners.reshape(-1, 3) @ matrices[..., :3].swapaxes(1, 2) + matrices[:, None, :, 3]).reshape(-1, 3, 3)


def _encloses(part: Part) -> bool:
    """Whether a mesh is the outside of a solid: each edge is also walked the other way, and its volume is positive.

    Each vertex gets two hashes of its position. A product of them that changes sign with an edge's direction then sums
    to zero over a closed mesh, with no need to weld or sort.
    """
    bits = (part.vertices.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    mixed = bits @ np.random.default_rng(0).integers(2**63, size=(3, 2), dtype=np.uint64)
    first, second = (mixed ^ (mixed >> np.uint64(29))).T
    start, end = part.faces, np.roll(part.faces, 1, axis=1)
    if (first[start] * second[end] - first[end] * second[start]).sum():
        return False
    a, b, c = (part.vertices - part.vertices[0].astype(float))[part.faces].swapaxes(0, 1)
    return bool(np.einsum("ij,ij", a, np.cross(b, c)) > 0)
