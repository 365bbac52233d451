"""A scene file as a world."""

import logging
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from simgen.worlds.materials import GRASS, paint
from simgen.worlds.mesh import WHITE, Material, Mesh, Model, join, unit
from simgen.worlds.parameters import Parameters
from simgen.worlds.scenes.gltf import Gltf
from simgen.worlds.scenes.looks import Textures, category
from simgen.worlds.scenes.obj import Obj
from simgen.worlds.scenes.parts import MAX_TRIANGLES, Files, Part, Reader, check_size
from simgen.worlds.scenes.places import LEVEL, Places, find_places
from simgen.worlds.scenes.rays import Batch
from simgen.worlds.scenes.survey import Survey, frame
from simgen.worlds.shapes import grid_triangles
from simgen.worlds.world import World
from trajectories.errors import InputError

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Files], Reader]] = {".glb": Gltf, ".gltf": Gltf, ".obj": Obj}
MAX_COPIED = 4_000_000  # triangles that copying out instances may add. The rest stay models, which vanish far away
BATCH = 200_000  # triangles
SPOT = np.array([[0, 0, 0], [1e-4, 0, 0], [0, 1e-4, 0]])  # a floor that is as good as a point


class SceneParameters(Parameters):
    scale: Annotated[float, Field(ge=1e-6, le=1e6)] | None = Field(None, description="Metres in a unit of the file")
    up: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = Field("auto", description="The file's upward axis")
    ground: bool | None = Field(None, description="Lay a lawn under the scene. By default, if it has no floor")
    headroom: float = Field(2.0, ge=0.01, le=500, description="Metres of free height that a place to stand needs")
    floor: str = Field("", description="Stand only on meshes or materials with this in their name")
    grain: bool | None = Field(None, description="Give plain surfaces a texture. By default, if all are plain")


@dataclass(frozen=True)
class _Piece:
    """A mesh in metres, either where it belongs or with the matrices (n, 3, 4) of its instances."""

    name: str
    mesh: Mesh
    matrices: np.ndarray | None = None

    def triangles(self) -> Iterator[np.ndarray]:
        if self.matrices is None:
            yield self.mesh.corners
            return
        for some in np.array_split(
            self.matrices, min(len(self.matrices) * len(self.mesh) // BATCH + 1, len(self.matrices))
        ):
            yield _moved(self.mesh.corners, some)


def open_scene(path: Path) -> Reader:
    with _blaming(path):
        return READERS[path.suffix.lower()](Files(path))


def build_scene(reader: Reader, settings: SceneParameters) -> World:
    path = reader.files.scene
    with _blaming(path):
        parts = [part for part in reader.parts() if part.placed and part.look.opacity >= part.look.cutoff]
        for part in parts:
            _check(part)
    if not parts:
        raise InputError(f"{path} has no triangles to draw. Points, lines and clear glass are left out.")
    check_size(path, sum(len(part.faces) for part in parts), sum(part.placed for part in parts))
    survey = Survey.of(parts)
    if not survey.areas.any():
        raise InputError(f"{path} has no triangles with any area. Check its nodes' scales.")
    to_world = frame(path, survey, settings.scale, settings.up)
    survey, textures = survey.moved(to_world), Textures(path, parts)
    grain = settings.grain
    if grain is None and (grain := not any(part.look.picture or part.colours is not None for part in parts)):
        log.info("%s is all plain, which shows no motion, so it gets a grain (parameters.grain).", path.name)
    parts.sort(key=lambda part: part.placed - len(part.faces))
    room = min(MAX_COPIED, MAX_TRIANGLES - sum(len(part.faces) for part in parts))
    copied = np.cumsum([part.placed - len(part.faces) for part in parts]) <= room
    pieces = [
        piece
        for part, copy in zip(parts, copied, strict=True)
        for piece in _pieces(part, to_world, textures, grain=bool(grain), copy=copy)
    ]
    places = _stand(path, pieces, survey, settings)

    floors = _named_floors(path, pieces, settings.floor) if settings.floor else [places.points[:, None] + SPOT]
    world = World("indoors" if places.indoors else "outdoors", floors=floors, ground=floors if settings.floor else [])
    for piece in pieces:
        (material,) = piece.mesh.materials
        material = replace(
            material,
            two_sided=material.two_sided or places.in_a_shell,
            snow_from=2 if places.indoors else material.snow_from,
        )
        mesh = replace(piece.mesh, materials=(material,))
        if piece.matrices is None:
            world.add(mesh)
        else:
            world.placed.append((Model(mesh), piece.matrices, np.ones((len(piece.matrices), 3))))
    return world


def as_one_mesh(reader: Reader, to_world: np.ndarray, max_triangles: int) -> Mesh:
    """All that a file draws, moved by a matrix (4, 4)."""
    path = reader.files.scene
    with _blaming(path):
        parts = [part for part in reader.parts() if part.placed and part.look.opacity >= part.look.cutoff]
        for part in parts:
            _check(part)
    if (count := sum(part.placed for part in parts)) > max_triangles:
        raise InputError(f"{path} has {count:,} triangles, and the limit is {max_triangles:,}. Decimate it.")
    textures = Textures(path, parts)
    meshes = [piece.mesh for part in parts for piece in _pieces(part, to_world, textures, grain=False, copy=True)]
    if not meshes:
        raise InputError(f"{path} has no triangles to draw. Points, lines and clear glass are left out.")
    return join(meshes)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """A file that breaks its format's rules trips its reader in one of these ways."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, struct.error) as error:
        problem = f"{type(error).__name__}: {error!s:.200}"
        raise InputError(f"{path} is not a valid {path.suffix} file ({problem}). Export it again.") from error


def _check(part: Part) -> None:
    name = part.name.strip()
    if not 0 <= part.faces.min() <= part.faces.max() < len(part.vertices):
        raise ValueError(f"a face of {name!r} has a vertex that does not exist")
    if part.vertices.shape[1:] != (3,) or not (np.isfinite(part.vertices).all() and np.isfinite(part.matrices).all()):
        raise ValueError(f"{name!r} has positions that are not three finite numbers")
    if any(
        values is not None and len(values) != len(part.vertices) for values in (part.normals, part.colours, part.uv)
    ):
        raise ValueError(f"{name!r} has not as many normals, colours or texture coordinates as vertices")


def _pieces(part: Part, to_world: np.ndarray, textures: Textures, *, grain: bool, copy: bool) -> Iterator[_Piece]:
    texture, uv = textures.on(part)
    if texture.holed and texture.image[..., 3].max() < 128:
        return
    kind, two_sided = category(part, holed=texture.holed), texture.holed or not _encloses(part)
    material = Material(kind, part.look.colour, texture, two_sided=two_sided, translucency=0.5 * texture.holed)
    if grain and texture is WHITE:
        material = paint(kind, "plaster", part.look.colour, 3.0, two_sided=two_sided)
    name, matrices = f"{part.name} {part.look.name}", (to_world @ part.matrices)[:, :3]
    handedness = np.sign(np.linalg.det(matrices[..., :3]))
    for sign in np.unique(handedness):
        faces, mine = part.faces[:, ::-1] if sign < 0 else part.faces, matrices[handedness == sign]
        if sign and not copy:
            # The first instance is the model, so that it is in metres and the others' matrices are nearly rotations
            first = np.column_stack([mine[0, :, :3], np.zeros(3)])[None]
            mesh = _mesh(part, faces, first, material, uv)
            yield _Piece(name, mesh, np.dstack([mine[..., :3] @ np.linalg.inv(first[0, :, :3]), mine[..., 3]]))
        else:
            yield _Piece(name, _mesh(part, faces, mine, material, uv))


def _mesh(part: Part, faces: np.ndarray, matrices: np.ndarray, material: Material, uv: np.ndarray | None) -> Mesh:
    def at_corners(values: np.ndarray) -> np.ndarray:
        return np.tile(np.nan_to_num(values).astype(np.float32)[faces], (len(matrices), 1, 1))

    def placed(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)[:, faces].reshape(-1, 3, 3)

    linear = matrices[..., :3]
    mesh = Mesh.of(
        placed(part.vertices @ linear.swapaxes(1, 2) + matrices[:, None, :, 3]),
        material,
        colours=1.0 if part.colours is None else at_corners(part.colours),
        uv=None if uv is None else at_corners(uv),
    )
    if part.normals is None:
        return mesh
    given = placed(unit(np.nan_to_num(part.normals) @ np.linalg.pinv(linear)))
    agrees = np.einsum("ijk,ijk->ij", given, mesh.normals)[..., None] > 0.1
    return replace(mesh, normals=np.where(agrees, given, mesh.normals))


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


def _stand(path: Path, pieces: list[_Piece], survey: Survey, settings: SceneParameters) -> Places:
    """Finds places to stand, and adds a lawn to `pieces` if one is wanted."""

    def batches() -> Iterator[Batch]:
        waiting: list[Batch] = [(np.zeros((1, 3, 3), np.float32), np.zeros(1, bool))]
        count = 0
        for piece in pieces:
            (material,) = piece.mesh.materials
            for corners in () if material.texture.holed else piece.triangles():
                waiting.append((corners, np.full(len(corners), not material.two_sided)))
                if (count := count + len(corners)) > BATCH:
                    yield _joined(waiting)
                    waiting, count = waiting[:1], 0
        yield _joined(waiting)

    if not settings.ground:
        places = find_places(batches, survey, settings.headroom)
    if settings.ground or (settings.ground is None and not places.enough and not settings.floor):
        if not settings.ground:
            log.info("%s has no floor to speak of, so it is set on a lawn.", path.name)
        pieces.append(_Piece("lawn", _lawn(pieces, survey)))
        places = find_places(batches, survey, settings.headroom)
    if not (len(places.points) or settings.floor):
        raise InputError(
            f"{path} has no place to stand: no level floor with {settings.headroom:g} m of room above it. Check "
            "parameters.scale and parameters.up, lower parameters.headroom, or add --set parameters.ground=true."
        )
    return places


def _named_floors(path: Path, pieces: list[_Piece], word: str) -> list[np.ndarray]:
    floors = []
    for corners in (some for piece in pieces if word.casefold() in piece.name.casefold() for some in piece.triangles()):
        floors.append(
            corners[unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, 2] > LEVEL]
        )
    if not any(map(len, floors)):
        names = ", ".join(dict.fromkeys(name for piece in pieces for name in piece.name.split()))
        raise InputError(f"parameters.floor: nothing level in {path} has {word!r} in its name. It has: {names:.600}.")
    return floors


def _joined(batches: list[Batch]) -> Batch:
    corners, solid = map(np.concatenate, zip(*batches, strict=True))
    return corners, solid


def _lawn(pieces: list[_Piece], survey: Survey) -> Mesh:
    """Level ground just under the scene, out to the horizon."""
    lowest = min(float(corners[..., 2].min()) for piece in pieces for corners in piece.triangles())
    lines = np.sinh(np.linspace(-1, 1, 17) * 5) * (15 + np.ptp(survey.bounds, axis=0).max() / 30)
    x, y = np.meshgrid(*(lines + middle for middle in survey.bounds.mean(axis=0)[:2]))
    return Mesh.of(grid_triangles(np.dstack([x, y, np.full_like(x, lowest - 0.005)])), replace(GRASS, two_sided=True))
