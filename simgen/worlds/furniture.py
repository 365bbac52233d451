"""Furniture. What stands against a wall has its back at y = 0 and faces south."""

from dataclasses import replace
from functools import cache

import numpy as np

from simgen.worlds.foliage import foliage, in_lobes
from simgen.worlds.materials import EVERGREEN, paint
from simgen.worlds.mesh import Material, Mesh, Model, join
from simgen.worlds.shapes import box, panel, tube
from simgen.worlds.textures import texture
from trajectories.distributions import stream

FABRICS = np.array([(1.15, 0.5, 0.42), (0.45, 0.62, 0.95), (0.55, 0.82, 0.6), (1.3, 1.05, 0.5), (0.75, 0.75, 0.8)])
GLOW = Material("object", (1.95, 1.85, 1.55))

_WOOD = paint("furniture", "bark", (0.52, 0.37, 0.25), 3.0)
_CLOTH = paint("furniture", "cloth", (0.55, 0.55, 0.55), 1.6)
_THING = paint("object", "concrete", (0.6, 0.6, 0.6), 1.5)
_CANVAS = Material("object", texture=texture("painting"), repeat=3.0, two_sided=True)


def _on_legs(width: float, depth: float, height: float) -> Mesh:
    legs = [
        box(0.06, 0.06, height, _WOOD).moved(x * (width / 2 - 0.05), y * (depth / 2 - 0.05)).tinted(0.65)
        for x in (-1, 1)
        for y in (-1, 1)
    ]
    return join([*legs, box(width, depth, 0.05, _WOOD).moved(z=height)])


def _things(rng: np.random.Generator, width: float, count: int) -> Mesh:
    """Boxes and books, in a row."""
    return join(
        box(rng.uniform(0.1, 0.28), rng.uniform(0.1, 0.25), rng.uniform(0.04, 0.3), _THING)
        .turned(rng.uniform(0, 90))
        .moved(x)
        .tinted(rng.choice(FABRICS) * rng.uniform(0.6, 1.4))
        for x in np.linspace(-0.36, 0.36, count) * width
    )


@cache
def chair() -> Model:
    posts = [box(0.05, 0.05, 0.5, _WOOD).moved(x, 0.18, 0.45) for x in (-0.18, 0.18)]
    rails = [box(0.36, 0.03, 0.1, _WOOD).moved(0, 0.18, z) for z in (0.62, 0.84)]
    return Model(join([_on_legs(0.44, 0.44, 0.42), *posts, *rails]))


@cache
def dining_table(number: int) -> Model:
    """With its chairs, about the origin."""
    rng = stream("table", number)
    chairs = [
        chair().mesh.turned(rng.normal(0, 12)).moved(x, rng.uniform(0.5, 0.75)).turned(turn).tinted(0.8)
        for x in (-0.4, 0.4)
        for turn in (0, 180)
    ]
    return Model(join([_on_legs(1.7, 0.9, 0.72).tinted(1.25), _things(rng, 1.5, 3).moved(z=0.77), *chairs]))


@cache
def rug(number: int) -> Model:
    """With a low table on it, about the origin."""
    rng, weave = stream("rug", number), replace(_CANVAS, category="furniture", repeat=1.5, two_sided=False)
    mat = box(2.6, 1.9, 0.01, _CLOTH).tinted(FABRICS[number] * 0.7) + box(2.2, 1.5, 0.02, weave).tinted(0.8)
    return Model(join([mat, _on_legs(1.1, 0.6, 0.38), _things(rng, 0.8, 2).moved(z=0.43)]))


@cache
def sofa(number: int) -> Model:
    frame = [box(1.9, 0.85, 0.3, _CLOTH).moved(y=-0.45).tinted(0.65), box(1.9, 0.25, 0.9, _CLOTH).moved(y=-0.15)]
    arms = [box(0.2, 0.9, 0.62, _CLOTH).moved(x, -0.46) for x in (-0.96, 0.96)]
    seats = [box(0.82, 0.65, 0.16, _CLOTH, (0.94, 0.94)).moved(x, -0.6, 0.3).tinted(1.15) for x in (-0.43, 0.43)]
    cushion = box(0.42, 0.2, 0.38, _CLOTH, (0.9, 0.4)).turned(20).moved(-0.6, -0.42, 0.46).tinted(1.45)
    return Model(join([*frame, *arms, *seats]).tinted(FABRICS[number]) + cushion)


@cache
def bookcase(number: int) -> Model:
    rng, levels = stream("books", number), np.linspace(0.05, 2, 6)
    case = [
        box(1.5, 0.03, 2, _WOOD).moved(y=-0.03).tinted(0.4),
        *(box(0.04, 0.36, 2.04, _WOOD).moved(x, -0.19) for x in (-0.76, 0.76)),
        *(box(1.5, 0.34, 0.04, _WOOD).moved(0, -0.19, z) for z in levels),
    ]
    books = [
        box(0.11, 0.2, rng.uniform(0.18, 0.32), _THING)
        .moved(x, -0.2, z + 0.04)
        .tinted(rng.choice(FABRICS) * rng.uniform(0.5, 1.4))
        for z in levels[:-1]
        for x in np.linspace(-0.66, 0.66, 12)
        if rng.random() < 0.75
    ]
    return Model(join(case + books))


@cache
def sideboard(number: int) -> Model:
    rng = stream("sideboard", number)
    fronts = [
        (box(0.72, 0.02, 0.22, _WOOD).tinted(1.3) + box(0.16, 0.06, 0.03, _WOOD).moved(z=0.1).tinted(0.3)).moved(
            x, -0.48, z
        )
        for x in (-0.39, 0.39)
        for z in (0.08, 0.34, 0.6)
    ]
    body = box(1.6, 0.46, 0.88, _WOOD).moved(y=-0.24).tinted(0.8)
    return Model(join([body, *fronts, _things(rng, 1.6, 4).moved(0, -0.25, 0.88)]))


@cache
def desk() -> Model:
    screen = box(0.62, 0.04, 0.38, _THING).moved(z=0.12) + box(0.1, 0.1, 0.14, _THING).moved(y=0.04)
    seat = chair().mesh.turned(165).moved(0.1, -0.95)
    return Model(join([_on_legs(1.5, 0.7, 0.72).moved(y=-0.37), screen.moved(0, -0.22, 0.77).tinted(0.25), seat]))


@cache
def picture(number: int) -> Model:
    """Hung at eye height."""
    width, height = stream("picture", number).uniform((0.6, 0.5), (1.4, 0.9))
    canvas = panel(width - 0.12, height - 0.12, _CANVAS).moved(y=-0.05, z=0.06)
    frame = box(width, 0.04, height, replace(_WOOD, category="object")).moved(y=-0.02).tinted(0.5)
    return Model((frame + replace(canvas, uv=canvas.uv + number * 0.37)).moved(z=1.25))


@cache
def pot_plant() -> Model:
    rng = stream("pot plant")
    pot = tube([[0, 0, 0], [0, 0, 0.4]], [0.15, 0.22], _THING, 8).tinted((1.1, 0.65, 0.45))
    lobes = rng.uniform([-0.15, -0.15, 0.6], [0.15, 0.15, 1.5], (6, 3))
    leaves = foliage(rng, *in_lobes(rng, lobes, 0.28, 130), 0.19, EVERGREEN).tinted(1.35)
    return Model(join([pot, tube([[0, 0, 0.3], [0, 0, 1.3]], 0.02, _THING, 3).tinted(0.4), leaves]))


@cache
def floor_lamp() -> Model:
    stand = tube([[0, 0, 0], [0, 0, 0.04], [0, 0, 0.06], [0, 0, 1.45]], [0.17, 0.17, 0.02, 0.02], _THING).tinted(0.3)
    return Model(stand + tube([[0, 0, 1.4], [0, 0, 1.72]], [0.23, 0.14], GLOW, 8).tinted(0.55))


@cache
def cartons() -> Model:
    lower, upper = box(0.6, 0.5, 0.45, _THING), box(0.42, 0.4, 0.35, _THING).turned(25).moved(z=0.45).tinted(1.15)
    return Model((lower + upper).tinted((1.05, 0.82, 0.56)))
