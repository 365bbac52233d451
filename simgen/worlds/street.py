"""Houses, fences, cars and street furniture. Each faces south."""

from dataclasses import replace
from functools import cache

import numpy as np

from simgen.worlds.materials import BARK, BRICK, GLASS, METAL, PICKETS, PLANKS, ROOF, SIDING, TRIM, paint
from simgen.worlds.mesh import Mesh, Model, join
from simgen.worlds.shapes import box, panel, quads, tube
from trajectories.distributions import stream

WALLS = [(1, 0.97, 0.9), (0.62, 0.72, 0.82), (0.95, 0.85, 0.62), (0.62, 0.7, 0.6), (0.75, 0.68, 0.6), (1, 1, 1)]
SECTION = 4.0  # the length of a fence's or a hedge's model
FOOTING = 2.0  # how far walls go under the ground, so that none floats on a slope

_SHEET_TRIM, _SHEET_GLASS = replace(TRIM, two_sided=True), replace(GLASS, two_sided=True)
_PAINT = paint("vehicle", "plaster", (0.85, 0.85, 0.85), 3.0)
_WINDSCREEN, _TYRE = replace(GLASS, category="vehicle"), paint("vehicle", "plaster", (0.13, 0.13, 0.13), 1.0)
_PLASTIC = paint("object", "plaster", (0.6, 0.6, 0.6), 1.5)


@cache
def _window(fine: bool) -> Mesh:
    pane = panel(1.15, 1.3, _SHEET_GLASS).moved(y=-0.08, z=0.13)
    if not fine:
        return pane
    bars = panel(0.07, 1.3, _SHEET_TRIM).moved(y=-0.1, z=0.13) + panel(1.15, 0.07, _SHEET_TRIM).moved(y=-0.1, z=0.75)
    return join([panel(1.42, 1.56, _SHEET_TRIM).moved(y=-0.05), pane, bars, box(1.55, 0.3, 0.08, TRIM)])


@cache
def house(number: int) -> Model:
    """About 11 m wide and 9 deep, with a porch in front and a garage to the east."""
    rng = stream("house", number)
    width, depth, storeys = rng.uniform(9, 11), rng.uniform(8, 10), 1 + number % 2
    eaves, roof_tint = 0.5 + 2.8 * storeys, rng.uniform(0.8, 1.25) * np.array([rng.uniform(0.95, 1.35), 1, 0.95])
    walls, tint = (BRICK, 1.0) if number % 5 == 4 else (SIDING, WALLS[number // 2 % len(WALLS)])
    ridge = (rng.choice([1, 1, 0.4]), 0)
    body = box(width, depth, eaves + FOOTING, walls).moved(z=-FOOTING).tinted(tint)
    roof = box(width + 1, depth + 1.2, rng.uniform(2, 3.2), ROOF, ridge).moved(z=eaves).tinted(roof_tint)
    garage = join(
        [
            box(5, 6.5, 2.9 + FOOTING, walls).moved(z=-FOOTING).tinted(tint),
            box(5.6, 7.2, 1.7, ROOF, (0, 1)).moved(z=2.9).tinted(roof_tint),
            panel(3.8, 2.8, replace(SIDING, two_sided=True)).moved(y=-3.3, z=-0.5),
        ]
    ).moved(x=width / 2 + 2.4, y=-0.8)
    porch = join(
        [
            box(4.4, 2.2, 0.35 + FOOTING, TRIM).moved(z=-FOOTING).tinted(0.7),
            box(4.8, 2.6, 0.7, ROOF, (0.7, 0.2)).moved(z=2.75).tinted(roof_tint),
            *(box(0.18, 0.18, 2.5, TRIM).moved(x, -0.95, 0.3) for x in (-2, -0.7, 0.7, 2)),
            panel(1.05, 2.1, _SHEET_TRIM).moved(y=0.96, z=0.35).tinted(rng.uniform(0.15, 0.6, 3)),
        ]
    ).moved(y=-depth / 2 - 1.1)
    chimney = box(0.8, 0.8, 3.6, BRICK).moved(-width / 3, 0.8, eaves)

    def windows(fine: bool) -> Mesh:
        faces = (0, width, depth), (180, width, depth), (270, depth, width), (90, depth, width)
        return join(
            _window(fine).moved(along * span, -reach / 2, 1.1 + 2.8 * storey).turned(turn)
            for turn, span, reach in faces
            for storey in range(storeys)
            for along in ((-0.33, 0, 0.33) if span == width else (-0.22, 0.22))
            if storey or (turn, along) != (0, 0)
        )

    shell = join([body, roof, garage, chimney])
    return Model(join([shell, porch, windows(True)]), [(0.4, join([shell, porch, windows(False)])), (1.5, body + roof)])


@cache
def picket_fence() -> Model:
    def pickets(count: int) -> Mesh:
        pitch = SECTION / count
        picket = panel(pitch * 0.58, 1.3, PICKETS).moved(z=-0.2)
        picket += Mesh.of([[-pitch * 0.29, 0, 1.1], [pitch * 0.29, 0, 1.1], [0, 0, 1.22]], PICKETS)
        rails = [panel(SECTION, 0.1, PICKETS).moved(y=0.03, z=z).tinted(0.85) for z in (0.2, 0.82)]
        return join([*(picket.moved((k + 0.5) * pitch - SECTION / 2) for k in range(count)), *rails])

    post = box(0.13, 0.13, 1.6, replace(PICKETS, two_sided=False)).moved(SECTION / 2, 0.06, -0.3)
    far = panel(SECTION, 1.25, PICKETS).moved(z=-0.2).tinted(0.85)
    return Model(pickets(15) + post, [(0.19, pickets(8)), (0.42, far), (1.6, None)])


@cache
def plank_fence() -> Model:
    rng = stream("planks")
    planks = [
        panel(0.3, rng.uniform(1.85, 1.95), PLANKS).moved(x, z=-0.3).tinted(rng.uniform(0.72, 1.2))
        for x in np.arange(-5.5, 6) * SECTION / 12
    ]
    post = box(0.14, 0.14, 2.05, replace(PLANKS, two_sided=False)).moved(SECTION / 2, 0.08, -0.3).tinted(0.8)
    rails = [panel(SECTION, 0.1, PLANKS).moved(y=0.04, z=z).tinted(0.7) for z in (0.3, 1.25)]
    return Model(join([*planks, post, *rails]), [(0.25, panel(SECTION, 1.9, PLANKS).moved(z=-0.3)), (1.8, None)])


@cache
def car(number: int) -> Model:
    """Pale, so that a tint gives it its colour."""
    length, waist, cabin = (4.4, 0.62, 2.5) if number % 2 else (4.7, 0.8, 3.2)
    body = box(1.8, length, waist, _PAINT, (0.94, 0.97)).moved(z=0.28)
    glass = box(1.66, cabin, 0.52, _WINDSCREEN, (0.84, 0.66)).moved(y=0.3, z=0.28 + waist)
    roof = box(1.42, cabin * 0.68, 0.06, _PAINT).moved(y=0.3, z=0.8 + waist)
    wheels = [tube([[x * 0.68, y, 0.33], [x * 0.93, y, 0.33]], 0.34, _TYRE, 8) for x in (-1, 1) for y in (-1.4, 1.35)]
    bumpers = [box(1.7, 0.16, 0.2, _TYRE).moved(y=end * length / 2, z=0.28).tinted(1.8) for end in (-1, 1)]
    return Model(join([body, glass, roof, *wheels, *bumpers]), [(0.4, join([body, glass, roof])), (1.6, None)])


@cache
def street_lamp() -> Model:
    mast = tube([[0, 0, -0.4], [0, 0, 6]], [0.11, 0.06], METAL)
    arm = tube([[0, 0, 5.8], [0, -1.6, 6.3]], 0.05, METAL, 3) + box(0.3, 0.7, 0.15, METAL).moved(0, -1.8, 6.22)
    return Model(mast + arm, [(0.9, None)])


@cache
def utility_pole() -> Model:
    timber = replace(BARK, category="pole")
    pole = tube([[0, 0, -0.4], [0, 0, 8.5]], [0.17, 0.12], timber).tinted(1.2)
    return Model(pole + box(0.12, 2.2, 0.14, timber).moved(z=7.7), [(1.1, None)])


@cache
def road_sign() -> Model:
    face = quads(
        [[0, -0.06, 1.9], [0.42, -0.06, 2.32], [0, -0.06, 2.74], [-0.42, -0.06, 2.32]], replace(METAL, two_sided=True)
    )
    return Model(tube([[0, 0, -0.3], [0, 0, 2.6]], 0.04, METAL, 4) + face.tinted((1.95, 1.6, 0.3)), [(0.7, None)])


@cache
def mailbox() -> Model:
    post = box(0.1, 0.1, 1.35, replace(PLANKS, category="object", two_sided=False)).moved(z=-0.3)
    return Model(post + box(0.24, 0.52, 0.26, _PLASTIC, (0.6, 1)).moved(z=1.05), [(0.45, None)])


@cache
def wheelie_bin() -> Model:
    tub = box(0.5, 0.56, 1.05, _PLASTIC, (1.2, 1.25)).moved(z=-0.05)
    return Model(tub + box(0.66, 0.76, 0.07, _PLASTIC).moved(z=1).tinted(0.7), [(0.7, None)])
