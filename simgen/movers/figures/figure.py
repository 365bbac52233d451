"""What every kind of mover has, and the shapes that their bodies are made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simgen.worlds.mesh import Material, Mesh, Model, unit
from simgen.worlds.shapes import grid_triangles
from trajectories.distributions import Distribution

GRAVITY = 9.81


class Progress(NamedTuple):
    """How one mover goes. Lengths are in its figure's own units, which `scale` takes to metres."""

    travelled: np.ndarray  # (T,)
    times: np.ndarray  # (T,)
    speed: float
    bounce: float
    scale: float
    chances: Sequence[float]
    """Four uniform numbers of its own, for its colours and its phase."""


@dataclass(frozen=True)
class Figure:
    category: str
    models: Sequence[Model]
    """One for each rigid part. The first is the body, whose pose is the mover's."""
    extent: tuple[float, float, float]
    """The width, length and height of a box about its middle that holds it, however its limbs swing."""
    typical: Mapping[str, Distribution]
    """Its `size`, `speed` and `distance`, and any `bounce`."""
    animate: Callable[[Progress], tuple[np.ndarray, np.ndarray]]
    """Its parts' matrices (parts, T, 4, 4) and tints (parts, 3)."""
    upright: bool = False
    """Otherwise it leans with the ground."""
    on_roads: bool = False


def ranges(distance: tuple[float, float], **others: tuple[float, float]) -> dict[str, Distribution]:
    """Distances are log-uniform, so that most movers are near enough to be seen well. The others are uniform."""
    uniform = {key: Distribution("uniform", ends) for key, ends in others.items()}
    return uniform | {"distance": Distribution("log_uniform", distance)}


def pick(choices: Any, chance: float) -> Any:
    return choices[int(chance * len(choices))]


def hinged(angles: np.ndarray, across: Any, joints: Any) -> np.ndarray:
    """Matrices that turn about x, forward end upward, and then move by `across` in x and by `joints`, as y + iz."""
    matrices = np.zeros((*angles.shape, 4, 4))
    matrices[..., 0, 0] = matrices[..., 3, 3] = 1
    matrices[..., 1, 1] = matrices[..., 2, 2] = np.cos(angles)
    matrices[..., 2, 1] = sines = np.sin(angles)
    matrices[..., 1, 2] = -sines
    matrices[..., 0, 3], matrices[..., 1, 3], matrices[..., 2, 3] = across, joints.real, joints.imag
    return matrices


def without_snow(mesh: Mesh) -> Mesh:
    """Snow lies on whatever faces upward, so it would slide about on something that turns."""
    return replace(mesh, materials=tuple(replace(material, snow_from=2) for material in mesh.materials))


def lathe(rings: Any, material: Material, sides: int, *, lying: bool = False) -> Mesh:
    """A smooth body through oval rings, from the lowest up. Each is (z, radius in x, radius in y, y of its middle).

    A `lying` one runs forward instead, with rings (y, radius in x, radius in z, z of its middle). End rings have no
    radius. The texture wraps round it once.
    """
    along, wide, deep, middle = np.array(rings, float).T[..., None]
    angles = np.arange(sides + 1) % sides * 2 * np.pi / sides
    x, y = wide * np.sin(-angles), middle + deep * np.cos(angles)
    points = np.dstack([x, y, np.broadcast_to(along, x.shape)])
    around = np.dstack(np.broadcast_arrays(-(wide + 1e-9) * np.cos(angles), -(deep + 1e-9) * np.sin(angles), 0))
    normals = unit(np.cross(unit(around), np.gradient(points, axis=0)))
    normals[0], normals[-1] = (0, 0, -1), (0, 0, 1)
    uv = np.dstack(np.meshgrid(np.linspace(0, 1, sides + 1), (along[:, 0] - along[0]) / material.repeat))
    corners, normals, uv = (grid_triangles(one) for one in (points, normals, uv))
    if lying:
        corners, normals, uv = corners[:, ::-1, [0, 2, 1]], normals[:, ::-1, [0, 2, 1]], uv[:, ::-1]
    return Mesh.of(corners, material, normals=normals, uv=uv)[(corners != np.roll(corners, 1, 1)).any(2).all(1)]


def ovoid(radii: tuple[float, float, float], material: Material, sides: int) -> Mesh:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, (sides + 1) // 2 + 1)
    girth = np.cos(latitudes).round(12)
    return lathe(
        np.column_stack([radii[2] * np.sin(latitudes), *np.outer(radii[:2], girth), 0 * girth]), material, sides
    )


def limb(length: float, top: float, bottom: float, material: Material, sides: int) -> Mesh:
    """It hangs from the origin, and is rounded at both ends. `top` and `bottom` are its radii there."""
    rings = [(-length - 0.7 * bottom, 0), (-length, bottom), (0, top), (0.7 * top, 0)]
    if sides > 6:
        rings[1:3] = [(-length - 0.45 * bottom, 0.72 * bottom), rings[1], (-0.35 * length, top * 0.97), rings[2]]
        rings.insert(-1, (0.45 * top, 0.72 * top))
    return lathe([(z, radius, radius, 0) for z, radius in rings], material, sides)


def in_detail(build: Callable[[int], Mesh], sides: int, *simpler: tuple[float, int]) -> Model:
    """A round thing with so many sides, and with fewer once so many metres cover less than a pixel."""
    return Model(without_snow(build(sides)), [(threshold, without_snow(build(fewer))) for threshold, fewer in simpler])
