"""An open field for a small animal: bedding, patterned walls and a few objects, on the floor of a laboratory."""

from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from simgen.worlds.materials import paint
from simgen.worlds.mesh import Material, Mesh, Model, Texture
from simgen.worlds.parameters import Density
from simgen.worlds.shapes import blob, box, panel, sheet, tube
from simgen.worlds.textures import texture
from simgen.worlds.world import World

ROOM, CEILING, THICKNESS = 9.0, 3.0, 0.02  # metres
COLOURS = np.array([(1.5, 0.8, 0.25), (0.3, 0.6, 1.4), (1.4, 0.35, 0.3), (1.45, 1.3, 0.35), (0.35, 1.0, 0.55)])

_BEDDING = paint("floor", "crags", (0.62, 0.52, 0.36), 0.22)
_SHAVING = paint("floor", "bark", (0.72, 0.6, 0.42), 0.04)
_PAINTED = paint("object", "crags", (0.6, 0.6, 0.6), 0.15)
_POSTER = Material("wall", texture=texture("painting"), repeat=2.5, two_sided=True)
_LAMP = Material("ceiling", (1.9, 1.9, 1.8))


def arena(
    rng: np.random.Generator,
    density: Density = 1,
    size: Annotated[float, Field(ge=0.3, le=6, description="Metres from wall to wall")] = 1.0,
    wall: Annotated[float, Field(ge=0.05, le=1, description="The walls' height in metres")] = 0.3,
) -> World:
    world = World("indoors", limits=(ROOM / 2, ROOM / 2, CEILING))
    _add_room(world, rng)
    world.add(box(size, size, THICKNESS, _BEDDING).moved(z=-THICKNESS))
    world.stand_on(sheet(size, size, _BEDDING))
    for side, cue in enumerate(rng.permutation(4)):
        board = box(size + THICKNESS, THICKNESS, wall + THICKNESS, _cue(cue))
        world.add(board.moved(THICKNESS / 2, (size + THICKNESS) / 2, -THICKNESS).turned(90 * side))

    def scatter(model: Model, count: int, margin: float, tint: np.ndarray) -> None:
        points = np.column_stack([rng.uniform(margin - size / 2, size / 2 - margin, (count, 2)), np.zeros(count)])
        world.place(model, points, turn=rng.uniform(0, 360, count), size=rng.uniform(0.7, 1.3, count), tint=tint)

    count = round(1500 * size**2)
    scatter(_shaving(), count, 0.01, rng.uniform(0.6, 1.35, (count, 1)))
    for kind in rng.integers(0, len(_objects()), round(8 * density * size**2)):
        scatter(_objects()[kind], 1, 0.06, rng.choice(COLOURS))
    return world


def _add_room(world: World, rng: np.random.Generator) -> None:
    """What shows over the walls: the far cues that an animal takes its bearings from."""
    floor = box(ROOM, ROOM, 0.1, paint("floor", "slabs", (0.45, 0.48, 0.5), 2.4)).moved(z=-0.1 - THICKNESS)
    world.add(floor + box(ROOM, ROOM, 0.1, paint("ceiling", "panels", (0.7, 0.7, 0.68), 2.4)).moved(z=CEILING))
    world.ground.append(floor.corners)
    for side in range(4):
        plaster = box(ROOM + 0.2, 0.1, CEILING + 0.2, paint("wall", "blocks", (0.62, 0.63, 0.6), 3.0)).moved(z=-0.1)
        poster = panel(rng.uniform(1.5, 3), 1.4, _POSTER).moved(rng.uniform(-2.5, 2.5), -0.07, 1.3)
        world.add((plaster + poster).moved(y=ROOM / 2).turned(90 * side))
        world.add(box(1.3, 0.35, 0.05, _LAMP).moved(1.2, 1.5, CEILING - 0.05).turned(90 * side))


@cache
def _cue(number: int) -> Material:
    """Upright stripes, level stripes, checks or spots, over a grain that shows motion along a stripe too."""
    y, x = np.mgrid[:256, :256] / 64 % 1 - 0.5
    dark = (x < 0, y < 0, x * y < 0, np.hypot(x, y) < 0.3)[number]
    image = texture("crags").image * np.where(dark, 0.35, 1.25)[..., None]
    return Material("wall", texture=Texture(image.clip(0, 255).astype(np.uint8)), repeat=0.4)


@cache
def _shaving() -> Model:
    return Model(box(0.011, 0.005, 0.002, _SHAVING, top=(0.8, 0.5)))


@cache
def _objects() -> list[Model]:
    shapes: list[Mesh] = [
        blob(np.full(3, 0.03), _PAINTED, detail=3).moved(z=0.028),
        tube([[0, 0, 0], [0, 0, 0.1]], [0.035, 0.002], _PAINTED, 16),
        tube([[0, 0, 0], [0, 0, 0.13]], 0.02, _PAINTED, 16),
        box(0.06, 0.06, 0.05, _PAINTED) + box(0.035, 0.035, 0.035, _PAINTED).turned(30).moved(z=0.05).tinted(0.8),
    ]
    return [Model(shape) for shape in shapes]
