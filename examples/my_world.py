"""A world of your own: an orchard in rows, with crates between them.

simgen preview orchard.png --world examples/my_world.py --set parameters.spacing=4
"""

import numpy as np

from simgen.worlds import Model, World, box, hollow, materials, sprinkle, trees

CRATE = Model(box(0.9, 0.6, 0.5, materials.paint("object", "boards", (0.7, 0.5, 0.3), repeat=2)))


def world(rng: np.random.Generator, spacing: float = 6.0, crates: float = 0.02) -> World:
    """Draw everything random from `rng`. Each further argument is a key of `parameters`."""
    orchard = World()
    terrain = hollow(rng, orchard, reach=50, relief=0.5)
    ground = terrain.mesh(rng, [materials.GRASS])
    orchard.add(ground)
    orchard.stand_on(ground, within=30)

    rows = np.mgrid[-70:70:spacing, -70 : 70 : spacing * 1.5].reshape(2, -1).T
    terrain.scatter(rng, [trees.broadleaf(number) for number in range(3)], rows, size=(0.4, 0.55))
    terrain.scatter(rng, [CRATE], sprinkle(rng, 50, per_square_metre=crates), lean=True)
    return orchard
