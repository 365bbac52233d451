"""An alpine valley: a meadow with boulders and firs, under rocky ridges and snowy peaks."""

from typing import Annotated

import numpy as np
from pydantic import Field

from simgen.worlds import plants, trees
from simgen.worlds.materials import GRASS, ROCK, paint
from simgen.worlds.mesh import Mesh
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.terrain import Terrain, sprinkle, waves
from simgen.worlds.world import World

WALKED, MEADOW, WOODED, REACH = 40.0, 62.0, 260.0, 2200.0
LINES = REACH * np.sinh(np.linspace(-5, 5, 97)) / np.sinh(5)  # 3 m apart in the middle, and a tenth of the way out
PEAKS = 900.0

_SLOPES = paint("ground", "crags", (0.6, 0.6, 0.6), 90.0)
_CRAGS = paint("rock", "crags", (0.6, 0.6, 0.6), 520.0, snow_from=0.7)


def mountains(
    rng: np.random.Generator,
    density: Density = 1,
    height: Height = 1,
    relief: Relief = 1,
    snow_line: Annotated[float, Field(ge=0, le=5000, description="Metres above the meadow")] = 480,
) -> World:
    """`height` is that of the peaks, and `relief` that of the meadow."""
    world = World(haze=0.14)
    x, y = np.meshgrid(LINES, LINES)
    distance = np.hypot(x, y)
    ridges = sum(share * (1 - np.abs(waves(rng, x, y, 1900 * share))) for share in (1, 0.45, 0.2, 0.09))
    rise = np.clip((distance - MEADOW) / 1150, 0, 1) ** 1.35
    knolls = 2.2 * waves(rng, x, y, 110) + 0.55 * waves(rng, x, y, 28) + rng.normal(0, 0.1, x.shape)
    terrain = Terrain(
        world, LINES, LINES, relief * knolls + height * PEAKS * rise * np.maximum(0.72 + 0.36 * ridges, 0.15)
    )
    scree = waves(rng, x, y, 35) + rng.normal(0, 0.3, x.shape) > 1.45
    cells = np.select([distance > 420, distance > 110, scree], [3, 2, 1])[1:, 1:]
    ground = terrain.mesh(rng, [GRASS, ROCK, _SLOPES, _CRAGS], cells)
    world.add(ground.tinted(np.where(ground.material[:, None, None] < 2, 1, _zones(rng, ground, snow_line))))
    world.stand_on(ground, WALKED)

    firs, boulders = [trees.conifer(number) for number in range(4)], [plants.boulder(number) for number in range(5)]
    woods = sprinkle(rng, WOODED, 0.005 * density, beyond=MEADOW)
    terrain.scatter(rng, firs, woods[waves(rng, woods[:, 0], woods[:, 1], 170) > 0.2], size=(0.9, 1.7))
    terrain.scatter(rng, firs, sprinkle(rng, MEADOW, 0.007 * density), size=(0.25, 0.95))
    for models, per_square_metre, least, most in (
        (boulders, 0.008, 1.8, 4.5),
        (boulders, 0.07, 0.35, 1.5),
        ([plants.bush(3)], 0.015, 0.5, 1.2),
        ([plants.tufts(number) for number in range(3)], 0.03, 0.9, 1.5),
        ([plants.fallen_log(0)], 0.002, 0.7, 1.2),
    ):
        terrain.scatter(rng, models, sprinkle(rng, MEADOW, per_square_metre * density), size=(least, most), lean=True)
    return world


def _zones(rng: np.random.Generator, ground: Mesh, snow_line: float) -> np.ndarray:
    """The tints of a mountainside's corners: pasture, then woods, rock and snow."""
    x, y, z = ground.corners.transpose(2, 0, 1)
    ragged = z * (1 + 0.13 * np.sin(x / 47 + rng.uniform(0, 7)) + 0.13 * np.sin(y / 61 + rng.uniform(0, 7)))
    levels, colours = [10, 70, 190, 280], [(0.6, 0.74, 0.38), (0.36, 0.52, 0.3), (0.52, 0.6, 0.38), (0.66, 0.63, 0.62)]
    bare = np.dstack([np.interp(ragged, levels, part) for part in np.transpose(colours)])
    snow = np.clip((ragged - snow_line) / 50 + 5 * (ground.normals[..., 2] - 0.75), 0, 1)[..., None]
    return bare + (1.65 - bare) * snow
