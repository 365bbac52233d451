"""An alpine valley: a meadow with boulders and firs, under rocky ridges and snowy peaks."""

from typing import Annotated

import numpy as np
from pydantic import Field

from simgen.worlds import plants, trees
from simgen.worlds.materials import GRASS, ROCK, paint
from simgen.worlds.mesh import Material
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.shapes import grid_triangles
from simgen.worlds.terrain import Terrain, sprinkle, waves
from simgen.worlds.textures import texture
from simgen.worlds.world import World

WALKED, MEADOW, VALLEY, WOODED, REACH = 40.0, 62.0, 130.0, 260.0, 2200.0
LINES = REACH * np.sinh(np.linspace(-5, 5, 97)) / np.sinh(5)  # 3 m apart in the middle, and a tenth of the way out
PEAKS, TREE_LINE = 900.0, 210.0

_TURNED = Material(colour=(1.3, 0.9, 0.7), texture=texture("woods"))
_SLOPES = Material("ground", texture=texture("woods"), repeat=400.0, autumn=_TURNED)
_CRAGS = paint("rock", "crags", (0.42, 0.41, 0.41), 600.0, snow_from=0.7)


def mountains(
    rng: np.random.Generator,
    density: Density = 1,
    height: Height = 1,
    relief: Relief = 1,
    snow_line: Annotated[float, Field(ge=TREE_LINE, le=5000, description="Metres above the meadow")] = 480,
) -> World:
    """`height` is that of the peaks, and `relief` that of the meadow."""
    world = World(haze=0.14, limits=(VALLEY, VALLEY, np.inf))
    x, y = np.meshgrid(LINES, LINES)
    distance = np.hypot(x, y)
    ridges = sum(share * (1 - np.abs(waves(rng, x, y, 1900 * share))) for share in (1, 0.45, 0.2, 0.09))
    rise = np.clip((distance - MEADOW) / 1150, 0, 1) ** 1.35
    knolls = 2.2 * waves(rng, x, y, 110) + 0.55 * waves(rng, x, y, 28) + rng.normal(0, 0.1, x.shape)
    terrain = Terrain(
        world, LINES, LINES, relief * knolls + height * PEAKS * rise * np.maximum(0.72 + 0.36 * ridges, 0.15)
    )
    ragged = terrain.heights * (1 + 0.14 * waves(rng, x, y, 300) + rng.normal(0, 0.05, x.shape))
    scree = waves(rng, x, y, 35) + rng.normal(0, 0.3, x.shape) > 1.45
    cells = np.select([ragged > TREE_LINE, distance > VALLEY, scree], [3, 2, 1])[1:, 1:]
    ground = terrain.mesh(rng, [GRASS, ROCK, _SLOPES, _CRAGS], cells)
    snow = np.clip((grid_triangles(ragged[..., None]) - snow_line) / 60 + 4 * (ground.normals[..., 2:] - 0.7), 0, 1)
    world.add(ground.tinted(1 + 1.3 * snow * (ground.material == 3)[:, None, None]))
    world.stand_on(ground, WALKED)

    firs, boulders = [trees.conifer(number) for number in range(4)], [plants.boulder(number) for number in range(5)]
    woods = sprinkle(rng, WOODED, 0.005 * density, beyond=MEADOW)
    terrain.scatter(rng, firs, woods[waves(rng, woods[:, 0], woods[:, 1], 170) > 0.2], size=(0.9, 1.7))
    terrain.scatter(rng, firs, sprinkle(rng, MEADOW, 0.006 * density), size=(0.25, 0.95))
    for models, per_square_metre, least, most in (
        (boulders, 0.008, 1.8, 4.5),
        (boulders, 0.055, 0.35, 1.5),
        ([plants.bush(3)], 0.015, 0.5, 1.2),
        ([plants.tufts(number) for number in range(3)], 0.03, 0.9, 1.5),
        ([plants.fallen_log(0)], 0.002, 0.7, 1.2),
    ):
        terrain.scatter(rng, models, sprinkle(rng, MEADOW, per_square_metre * density), size=(least, most), lean=True)
    return world
