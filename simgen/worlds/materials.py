"""The materials that the built-in worlds share."""

from dataclasses import replace
from typing import Any

from simgen.worlds.mesh import Colour, Material
from simgen.worlds.textures import texture

GREY = 0.6  # the mean of the colourless textures


def paint(category: str, pattern: str, colour: Colour, repeat: float, **more: Any) -> Material:
    """A material with a colourless texture, and `colour` as its mean."""
    red, green, blue = (part / GREY for part in colour)
    return Material(category, (red, green, blue), texture(pattern), repeat, **more)


def _ground(category: str, name: str, repeat: float, **more: Any) -> Material:
    autumn = Material(texture=texture(f"autumn {name}"))
    return Material(category, texture=texture(name), repeat=repeat, autumn=autumn, **more)


def _foliage(summer: Colour, autumn: Colour, winter: Colour) -> Material:
    seasons = {"autumn": paint("foliage", "leaves", autumn, 1), "winter": paint("foliage", "leaves", winter, 1)}
    return paint("foliage", "leaves", summer, 3.0, two_sided=True, translucency=0.6, snow_from=0.72, **seasons)


SNOW = Material("ground", texture=texture("snow"))
CLOUDS = Material(texture=texture("clouds"))

GRASS = _ground("ground", "grass", 13.0)
LITTER = _ground("ground", "litter", 11.0)
ASPHALT = _ground(
    "road", "asphalt", 12.0, snow_from=2, winter=Material(colour=(0.68, 0.66, 0.64), texture=SNOW.texture)
)
PAVING = paint("road", "slabs", (0.54, 0.53, 0.5), 5.0)
ROCK = Material("rock", texture=texture("rock"), repeat=7.0, snow_from=0.75)

BARK = paint("wood", "bark", (0.36, 0.29, 0.23), 2.4, snow_from=0.8)
PALE_BARK = paint("wood", "bark", (0.62, 0.59, 0.52), 2.4, snow_from=0.8)
LEAVES = (
    _foliage((0.27, 0.41, 0.15), (0.74, 0.42, 0.12), (0.40, 0.33, 0.24)),
    _foliage((0.35, 0.47, 0.17), (0.76, 0.62, 0.17), (0.44, 0.38, 0.27)),
    _foliage((0.22, 0.36, 0.16), (0.60, 0.21, 0.11), (0.34, 0.29, 0.22)),
)
EVERGREEN = _foliage((0.18, 0.32, 0.17), (0.20, 0.31, 0.16), (0.17, 0.27, 0.19))
BLADES = replace(_foliage((0.38, 0.49, 0.20), (0.56, 0.51, 0.24), (0.55, 0.49, 0.36)), snow_from=2)

SIDING = paint("building", "siding", (0.8, 0.8, 0.8), 4.0)
BRICK = paint("building", "bricks", (0.58, 0.36, 0.29), 3.6)
ROOF = paint("building", "shingles", (0.36, 0.34, 0.35), 4.5)
TRIM = paint("building", "plaster", (0.85, 0.85, 0.83), 3.0)
GLASS = paint("building", "leaves", (0.17, 0.22, 0.28), 14.0)
PICKETS = paint("fence", "plaster", (0.88, 0.88, 0.9), 2.0, two_sided=True, translucency=0.15)
PLANKS = paint("fence", "bark", (0.55, 0.43, 0.31), 5.0, two_sided=True)
METAL = paint("pole", "plaster", (0.42, 0.44, 0.45), 2.0)
