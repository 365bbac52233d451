"""A scene file as a world."""

import logging
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from simgen.worlds.materials import GRASS
from simgen.worlds.mesh import Mesh, Model, join, unit
from simgen.worlds.parameters import Parameters
from simgen.worlds.scenes.footholds import LEVEL, Footholds, find_footholds
from simgen.worlds.scenes.gltf import Gltf
from simgen.worlds.scenes.looks import Textures
from simgen.worlds.scenes.obj import Obj
from simgen.worlds.scenes.parts import MAX_TRIANGLES, Files, Look, Part, Reader, check_size
from simgen.worlds.scenes.pieces import BATCH, Piece, pieces_of
from simgen.worlds.scenes.ply import Ply
from simgen.worlds.scenes.rays import Triangles
from simgen.worlds.scenes.survey import Survey, frame, measure
from simgen.worlds.scenes.upright import find_up
from simgen.worlds.shapes import grid_triangles
from simgen.worlds.world import World
from trajectories.errors import InputError

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Files], Reader]] = {".glb": Gltf, ".gltf": Gltf, ".obj": Obj, ".ply": Ply}
MAX_COPIED = 4_000_000  # triangles that copying out instances may add. The rest stay models, which vanish far away
MAX_LISTED = 20  # materials in one message
SPOT = np.array([[0, 0, 0], [1e-4, 0, 0], [0, 1e-4, 0]])  # a floor that is as good as a point


class SceneParameters(Parameters):
    scale: Annotated[float, Field(ge=1e-6, le=1e6)] | None = Field(
        None, description="Metres in a unit of the file. By default 1, if the size is then plausible"
    )
    up: Literal["auto", "x", "y", "z", "-x", "-y", "-z"] = Field("auto", description="The file's upward axis")
    ground: bool | None = Field(
        None,
        description="true lays a lawn under the scene, and false keeps to its own floors. By default a single "
        "object gets a lawn",
    )
    headroom: float = Field(
        2.0,
        ge=0.01,
        le=500,
        description="Metres of free height that a location needs. Keep it at or above the highest motion.height",
    )
    floor: str = Field("", description="Stand only on meshes or materials with this in their name")
    grain: bool | None = Field(
        None, description="Give plain surfaces a texture, so that they show motion. By default, if all are plain"
    )
    unlit: bool | None = Field(None, description="Show surfaces in their own colours. By default, as the file says")
    min_opacity: float = Field(0.5, ge=0, le=1, description="What is clearer is left out, and the rest is drawn solid")


def open_scene(path: Path) -> Reader:
    with _blaming(path):
        return READERS[path.suffix.lower()](Files(path))


def build_scene(reader: Reader, settings: SceneParameters) -> World:
    path = reader.files.scene
    parts, textures, left_out = _drawn(reader, settings)
    survey = Survey.of(parts)
    if not survey.areas.any():
        raise InputError(f"{path} has no triangles with any area. Check its nodes' scales.")
    up: str = settings.up
    if up == "auto":
        up = find_up(str(path), survey, settings.scale, declared=isinstance(reader, Gltf))
    to_world = frame(path, survey, settings.scale, up)
    survey, grain = survey.moved(to_world), settings.grain
    if grain is None:
        grain = not any(part.look.picture or part.colours is not None for part in parts)
    parts.sort(key=lambda part: part.placed - len(part.faces))
    room = min(MAX_COPIED, MAX_TRIANGLES - sum(len(part.faces) for part in parts))
    copied = np.cumsum([part.placed - len(part.faces) for part in parts]) <= room
    pieces = [
        piece
        for part, copy in zip(parts, copied, strict=True)
        for piece in pieces_of(part, to_world, textures, grain=grain, copy=copy)
        if len(piece.mesh)
    ]
    footholds, lawn = _stand(path, pieces, survey, settings)
    unlit = any(part.look.unlit for part in parts)
    indoors = footholds.indoors or (footholds.hollow and unlit)  # a scan often lacks its ceiling

    view = "on its own ground" if not (indoors or footholds.hollow) else "from inside"
    choices = [
        f"seen {'from outside, on a lawn' if lawn else view} (parameters.ground)",
        f"{up} is up (parameters.up)",
        f"{measure(np.ptp(survey.bounds, axis=0))} m at a scale of {settings.scale or 1:g} (parameters.scale)",
        *["unlit, in its own colours (parameters.unlit)"] * unlit,
        *["plain surfaces have a grain, so that they show motion (parameters.grain)"] * grain,
        f"left out as too clear: {_listed(left_out)} (parameters.min_opacity)" if left_out else "nothing left out",
    ]
    log.log(logging.WARNING if left_out else logging.INFO, "%s: %s.", path.name, "; ".join(choices))

    floors = _named_floors(path, pieces, settings.floor) if settings.floor else [footholds.points[:, None] + SPOT]
    ground = floors if settings.floor else [] if footholds.ground is None else [footholds.ground]
    world = World("indoors" if indoors else "outdoors", floors=floors, ground=ground, ceiling=footholds.ceiling)
    for piece in pieces:
        (material,) = piece.mesh.materials
        material = replace(material, snow_from=2 if indoors else material.snow_from)
        mesh = replace(piece.mesh, materials=(material,))
        if footholds.in_a_shell and not material.two_sided:
            mesh = replace(mesh, materials=(replace(material, two_sided=True, twinned=len(pieces) > 1),))
        if piece.matrices is None:
            world.add(mesh)
        else:
            world.placed.append((Model(mesh), piece.matrices, np.ones((len(piece.matrices), 3))))
    return world


def as_one_mesh(reader: Reader, to_world: np.ndarray, max_triangles: int) -> Mesh:
    """All that a file draws, moved by a matrix (4, 4)."""
    path, (parts, textures, left_out) = reader.files.scene, _drawn(reader, SceneParameters.model_validate({}))
    if (count := sum(part.placed for part in parts)) > max_triangles:
        raise InputError(f"{path} has {count:,} triangles, and the limit is {max_triangles:,}. Decimate it.")
    if left_out:
        log.warning("%s: left out as too clear: %s.", path.name, _listed(left_out))
    return join(piece.mesh for part in parts for piece in pieces_of(part, to_world, textures, grain=False, copy=True))


def _drawn(reader: Reader, settings: SceneParameters) -> tuple[list[Part], Textures, list[str]]:
    """The parts that show, their textures, and the names of the materials that are too clear to."""
    files, path = reader.files, reader.files.scene
    with _blaming(path):
        parts = [replace(part, look=_settled(part.look, settings)) for part in reader.parts() if part.placed]
        for part in parts:
            _check(part)
    check_size(path, sum(len(part.faces) for part in parts), sum(part.placed for part in parts))
    if files.missing:
        log.warning(
            "%s: missing %s. What they cover is drawn plain. Put them in %s, with textures as PNG or JPEG.",
            *(path.name, ", ".join(dict.fromkeys(files.missing)), path.parent),
        )
    for remark in files.remarks:
        log.warning("%s: %s.", path.name, remark)
    textures = Textures(path, parts)
    shows = [part.solidity().max() >= 0 and not textures.of(part).clear for part in parts]
    left_out = [part.look.name or part.name.strip() for part, shown in zip(parts, shows, strict=True) if not shown]
    if not any(shows):
        cause = (
            f"All is too clear: {_listed(left_out)}. Lower parameters.min_opacity."
            if parts
            else "Points and lines are left out."
        )
        raise InputError(f"{path} has no triangles to draw. {cause}")
    return list(compress(parts, shows)), textures, left_out


def _settled(look: Look, settings: SceneParameters) -> Look:
    cutoff = settings.min_opacity if look.cutoff is None else look.cutoff
    return replace(look, cutoff=cutoff, unlit=look.unlit if settings.unlit is None else settings.unlit)


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:MAX_LISTED]) + (f" and {len(names) - MAX_LISTED} more" if names[MAX_LISTED:] else "")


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


def _stand(path: Path, pieces: list[Piece], survey: Survey, settings: SceneParameters) -> tuple[Footholds, bool]:
    """Finds places to stand, and adds a lawn to `pieces` if one is wanted. Also says whether it did."""

    def batches() -> Iterator[Triangles]:
        waiting: list[Triangles] = [(np.zeros((1, 3, 3), np.float32), np.zeros(1, bool))]
        count = 0
        for piece in pieces:
            (material,) = piece.mesh.materials
            for corners in () if piece.airy else piece.triangles():
                waiting.append((corners, np.full(len(corners), not material.two_sided)))
                if (count := count + len(corners)) > BATCH:
                    yield _joined(waiting)
                    waiting, count = waiting[:1], 0
        yield _joined(waiting)

    if not settings.ground:
        footholds = find_footholds(batches, survey, settings.headroom, lawn=False)
    if lawn := settings.ground or (settings.ground is None and not footholds.enough and not settings.floor):
        pieces.append(Piece("lawn", _lawn(pieces, survey)))
        footholds = find_footholds(batches, survey, settings.headroom, lawn=True)
    if not (len(footholds.points) or settings.floor):
        raise InputError(
            f"{path} has no place to stand: no level floor with {settings.headroom:g} m of room above it. Check "
            "parameters.scale and parameters.up, lower parameters.headroom, or add --set parameters.ground=true."
        )
    return footholds, lawn


def _named_floors(path: Path, pieces: list[Piece], word: str) -> list[np.ndarray]:
    floors = []
    for corners in (some for piece in pieces if word.casefold() in piece.name.casefold() for some in piece.triangles()):
        floors.append(
            corners[unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, 2] > LEVEL]
        )
    if not any(map(len, floors)):
        names = ", ".join(dict.fromkeys(name for piece in pieces for name in piece.name.split()))
        raise InputError(f"parameters.floor: nothing level in {path} has {word!r} in its name. It has: {names:.600}.")
    return floors


def _joined(batches: list[Triangles]) -> Triangles:
    corners, solid = map(np.concatenate, zip(*batches, strict=True))
    return corners, solid


def _lawn(pieces: list[Piece], survey: Survey) -> Mesh:
    """Level ground just under the scene, out to the horizon."""
    lowest = min(float(corners[..., 2].min()) for piece in pieces for corners in piece.triangles())
    lines = np.sinh(np.linspace(-1, 1, 17) * 5) * (15 + np.ptp(survey.bounds, axis=0).max() / 30)
    x, y = np.meshgrid(*(lines + middle for middle in survey.bounds.mean(axis=0)[:2]))
    return Mesh.of(grid_triangles(np.dstack([x, y, np.full_like(x, lowest - 0.005)])), replace(GRASS, two_sided=True))
