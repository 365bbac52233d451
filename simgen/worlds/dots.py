"""The white dots on black of heading experiments: a cloud around the observer, or a ground plane."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from simgen.worlds.mesh import Material, Mesh, unit
from simgen.worlds.parameters import Density
from simgen.worlds.shapes import blob, sheet
from simgen.worlds.world import World

EYE = np.array([0, 0, 1.7])  # from here every dot looks the same size
WALKED = 0.5
AMONG = 0.6  # of the depth: farther from the middle, a view outward shows few dots
LAYOUTS = {"cloud": (1000, 1.5), "ground": (700, 0.7)}  # how many dots, and the metres to the nearest

_DOT, _DARK = Material("object"), Material("ground", (0, 0, 0))


def dots(
    rng: np.random.Generator,
    layout: Annotated[Literal["cloud", "ground"], Field(description="A 3D star field, or a ground plane")] = "cloud",
    density: Density = 1,
    depth: Annotated[float, Field(ge=2, le=200, description="Metres to the farthest dots")] = 10,
    size_deg: Annotated[float, Field(ge=0.05, le=10, description="How wide a dot looks")] = 2,
) -> World:
    """Dots are balls, as wide as they are far, so that size says little of depth. Their distances are uniform."""
    reach = AMONG * depth
    world = World("void", limits=(reach, reach, EYE[2] + reach))
    world.floors.append(sheet(2 * WALKED, 2 * WALKED, _DARK).corners)
    world.ground.append(sheet(2 * depth, 2 * depth, _DARK).corners)
    usual, nearest = LAYOUTS[layout]
    count = round(usual * density)
    away = rng.normal(size=(count, 3))
    distances = rng.uniform(nearest, depth, (count, 1))
    if layout == "ground":
        world.add(sheet(20_000, 20_000, _DARK, cells=8))
        centres = unit(away * [1, 1, 0]) * distances
    else:
        centres = EYE + unit(away) * distances
    radii = np.linalg.norm(centres - EYE, axis=1) * np.sin(np.radians(size_deg) / 2)
    corners = centres[:, None, None] + radii[:, None, None, None] * blob(np.ones(3), _DOT).corners
    world.add(Mesh.of(corners, _DOT, uv=np.zeros((corners.size // 9, 3, 2))))
    return world
