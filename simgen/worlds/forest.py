"""A forest: trunks, low branches and undergrowth on rough ground, in a hollow."""

import numpy as np

from simgen.worlds import plants, trees
from simgen.worlds.materials import LITTER
from simgen.worlds.parameters import Density, Height, Relief
from simgen.worlds.terrain import hollow, sprinkle
from simgen.worlds.world import World

WALKED, UNDERGROWTH, WOODED = 32.0, 50.0, 85.0


def forest(rng: np.random.Generator, density: Density = 1, height: Height = 1, relief: Relief = 1) -> World:
    world = World(haze=1.5, exposure=1.45, limits=(WOODED, WOODED, 2 * WOODED))
    terrain = hollow(rng, world, 45, relief)
    ground = terrain.mesh(rng, [LITTER])
    world.add(ground)
    world.stand_on(ground, WALKED)

    tall, conifers = np.array([1, 1, height]), [trees.conifer(number) for number in range(2)]
    kinds = [trees.woodland_tree(number) for number in range(6)]
    for models, points, least, most in (
        (kinds, sprinkle(rng, UNDERGROWTH, 0.03 * density), 0.75, 1.3),
        ([trees.snag(number) for number in range(4)], sprinkle(rng, UNDERGROWTH, 0.018 * density), 0.7, 1.3),
        (conifers, sprinkle(rng, UNDERGROWTH, 0.003 * density), 0.6, 1.3),
        (kinds + conifers * 3, sprinkle(rng, WOODED, 0.009 * density, beyond=UNDERGROWTH), 1.0, 1.5),
        ([trees.sapling(number) for number in range(3)], sprinkle(rng, UNDERGROWTH, 0.018 * density), 0.6, 1.3),
    ):
        terrain.scatter(rng, models, points, size=rng.uniform(least, most, (len(points), 1)) * tall)
    for plant, per_square_metre in (
        (plants.bush, 0.03),
        (plants.fern, 0.09),
        (plants.fallen_log, 0.012),
        (plants.boulder, 0.02),
    ):
        points = sprinkle(rng, UNDERGROWTH, per_square_metre * density)
        terrain.scatter(rng, [plant(number) for number in range(3)], points, size=(0.6, 1.3), lean=True)
    return world
