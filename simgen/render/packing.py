"""From a `World` to the arrays that the kernels read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from simgen.render import layout
from simgen.render.lanes import LANES, aligned
from simgen.render.layout import ATTRIBUTES, CENTRE, COLUMNS, PACK, PACK_ROWS, RADIUS, SIZE, TINT, Geometry
from simgen.worlds.materials import CLOUDS, SNOW
from simgen.worlds.mesh import Material, Mesh, Model, Texture, join
from simgen.worlds.particles import FALLS, particles
from simgen.worlds.world import World
from trajectories.errors import InputError
from trajectories.simulator import CLASSES

CHUNK = 128  # triangles of a world's own meshes that are culled together
MAX_TEXELS = 2**27
MAX_TRIANGLES = 10_000_000
MAX_INSTANCED = 500_000_000  # triangles, counted once for each instance: their ids must fit 31 bits


@dataclass(frozen=True)
class Packed:
    geometry: Geometry
    classes: np.ndarray  # uint8, by triangle
    particles: dict[str, tuple[int, int]]  # first pack and number of packs, by condition
    source: World
    numbers: dict[Model, int]  # each model's row in the geometry's tables
    spheres: np.ndarray  # (models, 4): centre and radius


@dataclass(frozen=True)
class _Triangles:
    """One mesh in whole packs."""

    packs: np.ndarray
    attributes: np.ndarray
    material: np.ndarray
    materials: tuple[Material, ...]


_MODELS: WeakKeyDictionary[Model, tuple[list[_Triangles | None], np.ndarray]] = WeakKeyDictionary()


def pack(world: World, texture_scale: float = 1, texture_contrast: float = 1, spare: Iterable[Model] = ()) -> Packed:
    """`spare` models are placed nowhere, and are there for movers to use."""
    falling = [particles(name) for name in FALLS]
    models = list(dict.fromkeys([*falling, *(model for model, _, _ in world.placed), *spare]))
    _check_size(world, models)
    for model in models:
        if model not in _MODELS:
            meshes = [model.mesh, *(mesh for _, mesh in model.simpler)]
            corners = np.concatenate([mesh.corners for mesh in meshes if mesh])
            _MODELS[model] = [_in_packs(mesh) if mesh else None for mesh in meshes], _spheres(corners[None])[0]
    own, spheres = _in_chunks(world.meshes)

    levels = np.zeros((len(models) + len(spheres), max(len(_MODELS[model][0]) for model in models), 2), np.int32)
    lod_thresholds = np.full(levels.shape[:2], np.inf, np.float32)
    parts, start = [], 0
    for number, model in enumerate(models):
        lod_thresholds[number, 1 : 1 + len(model.simpler)] = [threshold for threshold, _ in model.simpler]
        for level, part in enumerate(_MODELS[model][0]):
            if part:
                levels[number, level] = start, len(part.packs)
                parts.append(part)
                start += len(part.packs)
    if own:
        firsts = np.arange(len(spheres)) * (CHUNK // LANES)
        levels[len(models) :, 0] = np.column_stack([start + firsts, np.diff(firsts, append=len(own.packs))])
        lod_thresholds[len(models) :, 0] = 0
        parts.append(own)

    materials = list(dict.fromkeys([SNOW, CLOUDS, *(material for part in parts for material in part.materials)]))
    numbers = {material: number for number, material in enumerate(materials)}
    material = np.concatenate(
        [np.array([numbers[m] for m in part.materials], np.int32)[part.material] for part in parts]
    )
    packs = aligned(len(material) // LANES * PACK, np.float32)
    np.concatenate([part.packs.ravel() for part in parts], out=packs)
    attributes = np.concatenate([part.attributes for part in parts])
    if texture_scale != 1:
        attributes[:, layout.UVS :] /= texture_scale
    geometry = Geometry(
        packs,
        attributes,
        material,
        *_material_tables(materials, texture_contrast),
        levels,
        lod_thresholds,
        *_instances(world, models, spheres),
    )
    classes = np.array([CLASSES.index(one.category) for one in materials], np.uint8)[material]
    spans = {name: (int(levels[number, 0, 0]), int(levels[number, 0, 1])) for number, name in enumerate(FALLS)}
    rows = {model: number for number, model in enumerate(models)}
    return Packed(geometry, classes, spans, world, rows, np.array([_MODELS[model][1] for model in models]))


def _check_size(world: World, models: list[Model]) -> None:
    stored = sum(map(len, world.meshes)) + sum(len(model.mesh) for model in models)
    instanced = sum(len(model.mesh) * len(matrices) for model, matrices, _ in world.placed)
    if stored > MAX_TRIANGLES or instanced > MAX_INSTANCED:
        raise InputError(
            f"The world has {stored:,} triangles, and {instanced:,} in placed models. "
            f"The limits are {MAX_TRIANGLES:,} and {MAX_INSTANCED:,}."
        )


def _kind(material: Material) -> int:
    if material.texture.holed:
        return layout.TWINNED_CUT_OUT if material.twinned else layout.CUT_OUT
    if material.two_sided:
        return layout.TWINNED if material.twinned else layout.TWO_SIDED
    return layout.SOLID


def _in_packs(mesh: Mesh) -> _Triangles:
    count, padded = len(mesh), -(-len(mesh) // LANES) * LANES
    kinds = [_kind(material) for material in mesh.materials]
    rows = np.empty((padded, PACK_ROWS), np.float32)
    rows[:count, :9], rows[:count, 9] = mesh.corners.reshape(-1, 9), np.take(kinds, mesh.material)
    rows[count:] = [*np.tile(mesh.corners[-1, 0], 3), layout.TWO_SIDED]  # without area, so never drawn
    attributes = np.zeros((padded, ATTRIBUTES), np.float32)
    attributes[:count, layout.NORMALS : layout.COLOURS] = mesh.normals.reshape(-1, 9)
    attributes[:count, layout.COLOURS : layout.UVS] = mesh.colours.reshape(-1, 9)
    uv = mesh.uv - np.floor(mesh.uv[:, :1])
    attributes[:count, layout.UVS : layout.DENSITY] = uv.swapaxes(1, 2).reshape(-1, 6)
    if max(kinds) >= layout.CUT_OUT:
        in_texture, in_space = (np.linalg.norm(np.diff(one, axis=1), axis=2).sum(axis=1) for one in (uv, mesh.corners))
        attributes[:count, layout.DENSITY] = in_texture / (in_space + 1e-12)
    packs = np.ascontiguousarray(rows.reshape(-1, LANES, PACK_ROWS).swapaxes(1, 2))
    return _Triangles(packs, attributes, np.pad(mesh.material, (0, padded - count)), mesh.materials)


def _in_chunks(meshes: list[Mesh]) -> tuple[_Triangles | None, np.ndarray]:
    """Meshes as runs of `CHUNK` neighbouring triangles, and each run's bounding sphere."""
    if not any(meshes):
        return None, np.empty((0, 4))
    mesh = join(meshes)
    corners = mesh.corners.transpose(1, 2, 0)
    middles = np.ascontiguousarray(corners[0] + corners[1] + corners[2])  # or each `take` would copy them all
    order = np.concatenate(list(_halve(middles, np.arange(len(mesh)))))
    whole = np.pad(order, (0, -len(order) % CHUNK), "edge")
    return _in_packs(mesh[order]), _spheres(mesh.corners[whole].reshape(-1, CHUNK, 3, 3))


def _halve(middles: np.ndarray, triangles: np.ndarray) -> Iterator[np.ndarray]:
    """Split triangles across their longest extent, again and again, always at a whole number of chunks."""
    if len(triangles) <= CHUNK:
        yield triangles
        return
    mine = middles.take(triangles, axis=1)
    triangles = triangles[mine[np.ptp(mine, axis=1).argmax()].argsort(kind="stable")]
    half = -(-len(triangles) // (2 * CHUNK)) * CHUNK
    yield from _halve(middles, triangles[:half])
    yield from _halve(middles, triangles[half:])


def _spheres(groups: np.ndarray) -> np.ndarray:
    """Centre and radius (n, 4) about each group of triangles (n, m, 3, 3)."""
    points = np.ascontiguousarray(groups.reshape(len(groups), -1, 3).swapaxes(1, 2))
    centres = (points.min(axis=2) + points.max(axis=2)) / 2
    radii = np.sqrt(np.square(points - centres[..., None]).sum(axis=1).max(axis=1))
    return np.column_stack([centres, radii * 1.001 + 1e-4])


def _instances(world: World, models: list[Model], chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The placed models, followed by one instance for each chunk."""
    numbers = [np.full(len(matrices), models.index(model)) for model, matrices, _ in world.placed]
    model = np.concatenate([*numbers, len(models) + np.arange(len(chunks))]).astype(np.int32)
    matrices = np.concatenate([*(one[1] for one in world.placed), np.tile(np.eye(3, 4), (len(chunks), 1, 1))])
    spheres = np.vstack([*(_MODELS[one][1] for one in models), chunks])[model]
    linear = matrices[:, :, :3]
    stretch = np.abs(linear.swapaxes(1, 2) @ linear).sum(axis=2).max(axis=1) ** 0.5  # no less than the true stretch
    rows = np.zeros((len(model), COLUMNS), np.float32)
    rows[:, :CENTRE] = matrices.reshape(-1, 12)
    rows[:, CENTRE:RADIUS] = np.einsum("nij,nj->ni", linear, spheres[:, :3]) + matrices[:, :, 3]
    rows[:, RADIUS], rows[:, SIZE] = spheres[:, 3] * stretch, stretch
    rows[:, TINT:SIZE] = np.concatenate([*(one[2] for one in world.placed), np.ones((len(chunks), 3))])
    return rows, model


def _material_tables(materials: list[Material], contrast: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`materials`, `textures` and `texels` of a `Geometry`."""
    seasons = [materials, [one.autumn or one for one in materials], [one.winter or one for one in materials]]
    textures = list(dict.fromkeys(look.texture for season in seasons for look in season))
    texels = [_texels(texture, 1 if texture is CLOUDS.texture else contrast) for texture in textures]
    starts = list(accumulate(map(len, texels), initial=0))
    if starts[-1] > MAX_TEXELS:
        raise InputError(f"The world's textures have {starts[-1]:,} texels, and the limit is {MAX_TEXELS:,}.")
    words = {texture: start << 4 | len(texture.mips) - 1 for texture, start in zip(textures, starts, strict=False)}
    table = [
        [(*look.colour, one.snow_from, one.translucency) for one, look in zip(materials, season, strict=True)]
        for season in seasons
    ]
    located = [[words[look.texture] | layout.UNLIT * look.unlit for look in season] for season in seasons]
    return np.array(table, np.float32), np.array(located, np.int32), np.concatenate(texels)


def _texels(texture: Texture, contrast: float) -> np.ndarray:
    rgba = np.concatenate([level.reshape(-1, 4) for level in reversed(texture.mips)])
    if contrast != 1:
        mean = rgba[0, :3].astype(np.float32)
        rgba[:, :3] = (mean + contrast * (rgba[:, :3] - mean)).clip(0, 255).round()
    return rgba.view(np.int32).ravel()
