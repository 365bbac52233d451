"""A car whose wheels turn."""

from dataclasses import replace
from functools import cache

import numpy as np

from simgen.movers.figures.figure import Figure, Progress, hinged, in_detail, pick, ranges, without_snow
from simgen.worlds.materials import paint
from simgen.worlds.mesh import Material, Mesh, Model, join
from simgen.worlds.shapes import box, quads, tube

HEIGHT, WHEEL, AXLE = 1.46, 0.33, 1.35
PAINTS = np.array(
    [(0.8, 0.13, 0.11), (0.16, 0.32, 0.72), (1, 1, 1), (0.95, 0.72, 0.15), (0.2, 0.5, 0.38), (0.55, 0.58, 0.62)]
)
# Sections from the back to the front: y, half the width, and the heights of the floor and the waist
HULL = [
    (-2.15, 0.72, 0.38, 0.8),
    (-2, 0.86, 0.24, 0.95),
    (1, 0.88, 0.22, 0.93),
    (1.9, 0.84, 0.24, 0.78),
    (2.15, 0.66, 0.34, 0.64),
]
_PAINT, _PLAIN = paint("vehicle", "concrete", (0.85, 0.85, 0.85), 3.0), paint("vehicle", "plaster", (1, 1, 1), 1.0)
_GLASS = paint("vehicle", "leaves", (0.17, 0.23, 0.3), 6.0)
_JOINTS = np.array([[0], [0], [AXLE + (WHEEL - HEIGHT / 2) * 1j], [-AXLE + (WHEEL - HEIGHT / 2) * 1j]])


@cache
def car() -> Figure:
    cabin = box(1.6, 2.75, 0.5, _GLASS, (0.82, 0.56)).moved(y=-0.35, z=0.92)
    pillars = [
        tube([[side * 0.78, foot, 0.9], [side * 0.645, head, 1.42]], 0.05, _PAINT, 4)
        for side in (-1, 1)
        for foot, head in ((1, 0.41), (-0.35, -0.35), (-1.7, -1.11))
    ]
    shell = _hull() + box(1.38, 1.62, 0.05, _PAINT, (0.9, 0.9)).moved(y=-0.35, z=HEIGHT - 0.05)
    lamps = [
        box(0.36, 0.2, 0.13, _PLAIN).moved(side * 0.47, y, z).tinted(colour)
        for side in (-1, 1)
        for y, z, colour in ((2.07, 0.53, (1.15, 1.12, 0.95)), (-2.07, 0.66, (0.8, 0.08, 0.06)))
    ]
    bumpers = [box(1.5, 0.3, 0.17, _PLAIN).moved(y=y, z=0.3).tinted(0.2) for y in (-2.05, 2.05)]

    def model(fine: Mesh, coarse: Mesh) -> Model:
        return Model(without_snow(fine.moved(z=-HEIGHT / 2)), [(0.25, without_snow(coarse.moved(z=-HEIGHT / 2)))])

    axle = in_detail(_axle, 20, (0.04, 10), (0.2, 6))
    models = [model(join([shell, *pillars]), shell), model(join([cabin, *lamps, *bumpers]), cabin), axle, axle]
    typical = ranges(size=(1.4, 1.6), speed=(3, 11), distance=(4, 18))
    return Figure("vehicle", models, (1.85, 4.4, HEIGHT), typical, _drive, on_roads=True)


def _hull() -> Mesh:
    rings = np.array(
        [
            [
                (-x, y, floor),
                (-x, y, waist - 0.14),
                (0.1 - x, y, waist),
                (x - 0.1, y, waist),
                (x, y, waist - 0.14),
                (x, y, floor),
            ]
            for y, x, floor, waist in HULL
        ]
    )
    beside = np.roll(rings, -1, axis=1)
    sides = np.stack([rings[:-1], beside[:-1], beside[1:], rings[1:]], axis=2).reshape(-1, 4, 3)
    ends = [rings[0, [0, 5, 4, 1]], rings[0, [1, 4, 3, 2]], rings[-1, [0, 1, 4, 5]], rings[-1, [1, 2, 3, 4]]]
    return quads([*sides, *ends], _PAINT)


def _axle(sides: int) -> Mesh:
    """Two wheels, with pale spokes that show them turning."""
    angles = np.arange(3) * 2 * np.pi / 3 + np.array([[-0.55], [0.55]])
    rims = 0.7 * WHEEL * np.dstack([0 * angles, np.cos(angles), np.sin(angles)])
    sheet: Material = replace(_PLAIN, two_sided=True)
    spokes = Mesh.of(np.stack([0 * rims[0], *rims], axis=1), sheet).tinted(0.75)
    tyre = tube([[-0.12, 0, 0], [0.12, 0, 0]], WHEEL, _PLAIN, sides).tinted(0.15)
    return join(part for side in (-1, 1) for part in (tyre.moved(side * 0.79), spokes.moved(side * 0.92)))


def _drive(progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    tints = np.ones((4, 3))
    tints[0] = pick(PAINTS, progress.chances[0])
    return hinged(np.outer([0, 0, -1, -1], progress.travelled / WHEEL), 0, _JOINTS), tints
