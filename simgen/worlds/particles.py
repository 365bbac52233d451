"""What falls from the sky, by the name of its condition."""

from functools import cache
from typing import NamedTuple

import numpy as np

from simgen.worlds.mesh import Colour, Material, Mesh, Model, unit
from trajectories.distributions import stream

CUBE = 4.0  # metres


class Fall(NamedTuple):
    velocity: tuple[float, float, float]  # m/s east, north, up
    number: int  # in a cube, when the condition is 1
    width: float
    streak: float  # a drop is as long as its fall while a shutter is open
    colour: Colour


FALLS = {
    "rain": Fall((0.8, 0.3, -7.0), 1536, 0.004, 0.22, (0.85, 0.89, 0.95)),
    "snow": Fall((0.35, -0.2, -1.1), 1024, 0.03, 0, (1.45, 1.45, 1.5)),
    "leaves": Fall((-0.6, 0.5, -1.3), 96, 0.08, 0, (0.75, 0.42, 0.13)),
}


@cache
def particles(name: str) -> Model:
    """One cube of them, in random order, so that any first part of it fills the cube too."""
    fall, rng = FALLS[name], stream(name)
    corners = (
        rng.uniform(-CUBE / 2, CUBE / 2, (fall.number, 1, 3)) + unit(rng.normal(size=(fall.number, 3, 3))) * fall.width
    )
    corners[:, 0] -= unit(np.array(fall.velocity)) * fall.streak
    material = Material(colour=fall.colour, two_sided=True, translucency=1, snow_from=2)
    return Model(Mesh.of(corners, material, normals=[0, 0, 1], colours=rng.uniform(0.8, 1.1, (fall.number, 1, 1))))
