"""A forest: trunks, low branches and undergrowth on rough ground, in a hollow."""

import numpy as np

from simgen.worlds import plants
from simgen.worlds.materials import LITTER
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.terrain import Terrain, sprinkle, waves, widened
from simgen.worlds.world import World

WALKED, UNDERGROWTH, WOODED = 32.0, 50.0, 85.0


def forest(rng: np.random.Generator, density: Density = 1, height: Height = 1, relief: Relief = 1) -> World:
    world = World(haze=3.5, exposure=1.9)
    lines = widened(np.linspace(-45, 45, 46), 900)
    x, y = np.meshgrid(lines, lines)
    rough = 0.8 * waves(rng, x, y, 45) + 0.2 * waves(rng, x, y, 12) + rng.normal(0, 0.05, x.shape)
    hills = np.clip((np.hypot(x, y) - 55) / 200, 0, 1) * (30 + 6 * waves(rng, x, y, 300))
    terrain = Terrain(world, lines, lines, relief * rough + hills)
    ground = terrain.mesh(rng, [LITTER])
    world.add(ground)
    world.stand_on(ground, WALKED)

    tall, conifers = np.array([1, 1, height]), [plants.conifer(number) for number in range(2)]
    trees = [plants.woodland_tree(number) for number in range(6)]
    for models, points, least, most in (
        (trees, sprinkle(rng, UNDERGROWTH, 0.06 * density), 0.75, 1.3),
        (conifers, sprinkle(rng, UNDERGROWTH, 0.003 * density), 0.6, 1.3),
        (trees + conifers * 3, sprinkle(rng, WOODED, 0.02 * density, beyond=UNDERGROWTH), 1.1, 1.8),
        ([plants.sapling(number) for number in range(3)], sprinkle(rng, UNDERGROWTH, 0.05 * density), 0.6, 1.3),
    ):
        terrain.scatter(rng, models, points, size=rng.uniform(least, most, (len(points), 1)) * tall)
    for plant, per_square_metre in (
        (plants.bush, 0.035),
        (plants.fern, 0.06),
        (plants.fallen_log, 0.012),
        (plants.boulder, 0.012),
    ):
        points = sprinkle(rng, UNDERGROWTH, per_square_metre * density)
        terrain.scatter(rng, [plant(number) for number in range(3)], points, size=(0.6, 1.3), lean=True)
    return world
