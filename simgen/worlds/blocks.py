"""Piles of concrete blocks, with balls, cones and pillars between them, on a paved plain."""

from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from simgen.worlds.materials import paint
from simgen.worlds.mesh import Model, join
from simgen.worlds.parameters import Density, Height
from simgen.worlds.shapes import blob, box, tube
from simgen.worlds.terrain import Terrain, sprinkle, widened
from simgen.worlds.world import World
from trajectories.distributions import stream

WALKED, CLUTTERED, BUILT, SKYLINE = 40.0, 65.0, 110.0, 420.0
COLOURS = np.array([(1.5, 0.8, 0.25), (0.4, 0.7, 1.3), (1.35, 0.4, 0.35), (1.45, 1.25, 0.4), (0.45, 1.0, 0.7)])

_PLAIN = paint("ground", "flags", (0.5, 0.47, 0.42), 6.0)
_CONCRETE = paint("building", "blocks", (0.58, 0.58, 0.59), 4.0)
_PAINTED = paint("object", "concrete", (0.6, 0.6, 0.6), 2.5)


def blocks(
    rng: np.random.Generator,
    density: Density = 1,
    height: Height = 1,
    coloured: Annotated[float, Field(ge=0, le=1, description="The share of things that are not grey")] = 0.4,
) -> World:
    world = World(haze=1.5, limits=(BUILT, BUILT, 2 * BUILT))
    lines = widened(np.linspace(-WALKED, WALKED, 11), 5000, 10)
    terrain = Terrain(world, lines, lines, np.zeros((len(lines), len(lines))))
    ground = terrain.mesh(rng, [_PLAIN])
    world.add(ground)
    world.stand_on(ground, WALKED)

    piles = [_pile(number) for number in range(8)]
    for models, points, least, most in (
        (piles, sprinkle(rng, BUILT, 0.004 * density), 0.8, 1.7),
        (piles, sprinkle(rng, SKYLINE, 0.0003 * density, beyond=BUILT), 2, 6),
        (_solids(), sprinkle(rng, CLUTTERED, 0.035 * density), 0.5, 1.7),
    ):
        count = len(points)
        tint = np.where(rng.random((count, 1)) < coloured, rng.choice(COLOURS, count), 1)
        size = rng.uniform(least, most, (count, 1)) * [1, 1, height]
        terrain.scatter(rng, models, points, size=size, tint=tint * rng.uniform(0.7, 1.15, (count, 1)))
    return world


@cache
def _pile(number: int) -> Model:
    """Up to 3 x 3 stacks of cubes, each 2 m wide."""
    rng = stream("pile", number)
    stacks = rng.integers(0, 4, (3, rng.integers(1, 4)))
    stacks[1, 0] += 1
    cube = box(1.94, 1.94, 2, _CONCRETE)
    return Model(
        join(
            cube.turned(rng.normal(0, 3)).moved(2 * x - 2, 2 * y - 2, 2 * z).tinted(rng.uniform(0.75, 1.2))
            for (x, y), cubes in np.ndenumerate(stacks)
            for z in range(cubes)
        )
    )


@cache
def _solids() -> list[Model]:
    fine, rough = (blob(np.full(3, 0.7), _PAINTED, detail=detail).moved(z=0.65) for detail in (3, 1))
    cube = box(1, 1, 1, _PAINTED)
    return [
        Model(fine, [(0.25, rough)]),
        Model(tube([[0, 0, 0], [0, 0, 1.8]], [0.7, 0.01], _PAINTED, 14)),
        Model(tube([[0, 0, 0], [0, 0, 3]], 0.32, _PAINTED, 12)),
        Model(cube),
        Model(cube + box(0.7, 0.7, 0.7, _PAINTED).turned(30).moved(z=1).tinted(0.8)),
        Model(box(0.5, 0.5, 2.6, _PAINTED)),
    ]
