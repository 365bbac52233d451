"""One storey of furnished rooms along corridors, with windows onto a garden.

The plan is a grid of square bays, each of which belongs to a room. Where two rooms meet, each has half of the wall.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from simgen.worlds import furniture, plants, trees
from simgen.worlds.materials import GRASS, ROOF, paint
from simgen.worlds.mesh import Mesh, Model, join
from simgen.worlds.parameters import Density
from simgen.worlds.shapes import box, sheet, tube
from simgen.worlds.terrain import hollow, sprinkle
from simgen.worlds.world import World

OUTSIDE, CORRIDOR = -1, 0  # the rooms are numbered from 1
HALF_WALL, OUTER_WALL = 0.08, 0.45
SIDES = {0: (0, 1), 90: (-1, 0), 180: (0, -1), 270: (1, 0)}  # a wall's turn, and the way to the bay behind it
PAINTS = np.array([(1, 0.97, 0.9), (0.74, 0.86, 0.98), (1.02, 0.88, 0.66), (0.76, 0.9, 0.76), (1, 0.76, 0.68)])

_WALLS = [paint("wall", name, (0.68, 0.68, 0.68), size) for name, size in (("plaster", 3), ("paper", 2), ("bricks", 3))]
_FLOORS = [
    paint("floor", "slabs", (0.56, 0.55, 0.52), 2.4),
    paint("floor", "boards", (0.58, 0.42, 0.27), 4.0),
    paint("floor", "boards", (0.42, 0.29, 0.21), 4.0),
    paint("floor", "cloth", (0.36, 0.4, 0.47), 3.0),
]
_CEILING = paint("ceiling", "panels", (0.86, 0.86, 0.85), 3.0, two_sided=True)
_TRIM = paint("wall", "bark", (0.42, 0.33, 0.27), 3.0)


def indoor(
    rng: np.random.Generator,
    density: Density = 1,
    room_size: Annotated[float, Field(ge=4.5, le=20, description="A room's shorter side, in metres")] = 5.5,
    ceiling: Annotated[float, Field(ge=2.4, le=10, description="Its height, in metres")] = 3.1,
) -> World:
    world, plan, bay = World("indoors"), _plan(rng), room_size / 2
    bays = np.argwhere(plan != OUTSIDE)
    rooms = plan[tuple(bays.T)]
    middles = np.column_stack([(bays - (np.array(plan.shape) - 1) / 2) * bay, np.zeros(len(bays))])
    width, depth = (np.array(plan.shape) - 2) * bay
    world.limits = width / 2, depth / 2, ceiling
    world.stand_on(sheet(width, depth, _FLOORS[0]))
    world.add(box(width + 1.2, depth + 1.2, 1.5, ROOF).moved(z=ceiling + 0.02))

    floors = np.where(rooms == CORRIDOR, 0, rng.integers(1, len(_FLOORS), plan.max() + 1)[rooms])
    for number in range(len(_FLOORS)):
        world.place(_bay(number, bay, ceiling), middles[floors == number])
    finishes, paints = rng.integers(len(_WALLS), size=plan.max() + 1)[rooms], rng.choice(PAINTS, plan.max() + 1)[rooms]
    doors = _doors(rng, plan)
    for turn, step in SIDES.items():
        behind, at = plan[tuple((bays + step).T)], middles + np.array([*step, 0]) * (bay / 2 - HALF_WALL)
        door = np.array([tuple(edge) in doors for edge in (2 * bays + step).tolist()])
        kinds = {"window": behind == OUTSIDE, "door": door, "plain": (behind != rooms) & (behind != OUTSIDE) & ~door}
        for kind, here in kinds.items():
            for finish in range(len(_WALLS)):
                mine = here & (finishes == finish)
                world.place(_wall(kind, finish, bay, ceiling), at[mine], turn=turn, tint=paints[mine])
        _furnish_walls(rng, world, at[kinds["plain"]], rooms[kinds["plain"]] == CORRIDOR, turn, density)
    _furnish_floors(rng, world, middles, rooms, bay, density)
    _garden(rng, world, np.array([width, depth]) / 2 + 4)
    return world


def _plan(rng: np.random.Generator) -> np.ndarray:
    """The room of each bay (x, y): four rows of rooms, two corridors between them, and one across."""
    plan, room = np.full((15, 10), CORRIDOR), CORRIDOR
    for y in (0, 3, 5, 8):
        for x in (0, 8):
            for length in rng.permutation([2, 2, 3]):
                room += 1
                plan[x : x + length, y : y + 2] = room
                x += length
    return np.pad(plan, 1, constant_values=OUTSIDE)


def _doors(rng: np.random.Generator, plan: np.ndarray) -> set[tuple[int, int]]:
    """Each as the sum of the two bays that it joins. Every room opens onto a corridor, and some onto each other."""
    edges: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for (x, y), room in np.ndenumerate(plan[:-1, :-1]):
        for east, north in (1, 0), (0, 1):
            first, second = sorted((room, plan[x + east, y + north]))
            if OUTSIDE < first < second:
                edges.setdefault((first, second), []).append((2 * x + east, 2 * y + north))
    return {
        shared[rng.integers(len(shared))]
        for (first, _), shared in edges.items()
        if first == CORRIDOR or rng.random() < 0.5
    }


@lru_cache(32)
def _bay(floor: int, bay: float, ceiling: float) -> Model:
    """Floor, ceiling and lamp. The pool of light is in the tints."""

    def lit(mesh: Mesh, fall: float) -> Mesh:
        return mesh.tinted(1.1 - fall * np.linalg.norm(mesh.corners, axis=2, keepdims=True) / bay)

    whole = [replace(one, repeat=bay / max(round(bay / one.repeat), 1)) for one in (_FLOORS[floor], _CEILING)]
    below, above = (sheet(bay, bay, material, cells=2) for material in whole)
    lamp = tube([[0, 0, ceiling - 0.09], [0, 0, ceiling + 0.01]], [0.2, 0.27], furniture.GLOW, 10)
    return Model(join([lit(below, 0.3), lit(above, 0.42).moved(z=ceiling), lamp]))


@lru_cache(64)
def _wall(kind: str, finish: int, bay: float, ceiling: float) -> Model:
    """A bay's north wall, whose face is at y = 0."""
    thickness = OUTER_WALL if kind == "window" else HALF_WALL
    gap, sill, lintel = {"plain": (0, 0, 0), "door": (0.62, 0, 2.2), "window": (bay * 0.3, 0.85, 2.2)}[kind]

    def part(left: float, right: float, low: float, high: float, trim: bool = False) -> Mesh:
        deep = thickness + 0.025 if trim else thickness
        mesh = box(right - left, deep, high - low, _TRIM if trim else _WALLS[finish])
        mesh = mesh.moved((left + right) / 2, thickness - deep / 2, low)
        return Mesh.of(mesh.corners, mesh.materials[0])  # so that the texture runs on from part to part

    def skirting(left: float, right: float) -> Mesh:
        return box(right - left, 0.02, 0.13, _TRIM).moved((left + right) / 2, -0.01)

    parts = []
    for left, right in (-bay / 2, -gap), (gap, bay / 2):
        parts += [part(left, right, 0, 1.6), part(left, right, 1.6, ceiling), skirting(left, right)]
    if gap:
        parts += [part(-gap, gap, lintel, ceiling), part(-gap - 0.05, gap + 0.05, lintel - 0.02, lintel + 0.08, True)]
        parts += [part(x - 0.05, x + 0.05, sill, lintel - 0.02, True) for x in (-gap, gap)]
    if sill:
        parts += [part(-gap, gap, 0, sill), skirting(-gap, gap), part(0.05 - gap, gap - 0.05, sill, sill + 0.05, True)]
        parts += [box(0.06, 0.06, lintel - sill, _TRIM).moved(0, 0.3, sill)]
        parts += [box(2 * gap, 0.05, 0.05, _TRIM).moved(0, 0.3, 1.75)]
    wall = join(parts)
    return Model(wall.tinted(np.interp(wall.corners[..., 2:], [0, 1.6, ceiling], [0.78, 1.05, 0.8])))


def _furnish_walls(
    rng: np.random.Generator, world: World, at: np.ndarray, in_corridor: np.ndarray, turn: float, density: float
) -> None:
    low = [*map(furniture.sofa, range(4)), *map(furniture.sideboard, range(2)), furniture.desk()]
    tall = [furniture.bookcase(number) for number in (0, 1, 2)]
    furnished = rng.random(len(at)) < np.where(in_corridor, 0.2, 0.7) * density
    chosen = np.where(furnished, rng.integers(np.where(in_corridor, 4, 0), len(low + tall)), -1)
    for number, model in enumerate(low + tall):
        world.place(model, at[chosen == number], turn=turn)
    hung = np.where((chosen < len(low)) & (rng.random(len(at)) < 0.75 * density), rng.integers(6, size=len(at)), -1)
    for number in range(6):
        world.place(furniture.picture(number), at[hung == number], turn=turn)


def _furnish_floors(
    rng: np.random.Generator, world: World, middles: np.ndarray, rooms: np.ndarray, bay: float, density: float
) -> None:
    pieces = [*map(furniture.dining_table, range(3)), *map(furniture.rug, range(3))]
    for room in range(CORRIDOR + 1, rooms.max() + 1):
        if rng.random() < 0.9 * density:
            world.place(pieces[rng.integers(len(pieces))], middles[rooms == room].mean(axis=0), turn=rng.normal(0, 8))
    corners = middles[:, None] + np.array([(1, 1, 0), (1, -1, 0), (-1, 1, 0), (-1, -1, 0)]) * (bay / 2 - 0.5)
    spots = rng.permutation(corners.reshape(-1, 3))[: round(0.6 * density * len(middles))]
    loose = [
        furniture.pot_plant(),
        furniture.pot_plant(),
        furniture.floor_lamp(),
        furniture.chair(),
        furniture.cartons(),
    ]
    for model, mine in zip(loose, np.array_split(spots, len(loose)), strict=True):
        world.place(model, mine, turn=rng.uniform(0, 360, len(mine)), size=rng.uniform(0.9, 1.15, len(mine)))


def _garden(rng: np.random.Generator, world: World, clear: np.ndarray) -> None:
    level = clear.max()
    terrain = hollow(rng, world, level * 1.5, relief=0, cell=level / 2)
    world.add(terrain.mesh(rng, [GRASS]).moved(z=-0.05))
    for plant, count, sizes in (trees.broadleaf, 110, (0.7, 1.3)), (plants.bush, 200, (0.8, 1.6)):
        points = sprinkle(rng, level + 18, count / (2 * level + 36) ** 2)
        outside = points[(np.abs(points) > clear).any(axis=1)]
        terrain.scatter(rng, [plant(number) for number in range(2)], outside, size=sizes)
