"""A person who walks."""

from functools import cache, partial

import numpy as np

from simgen.movers.figures.figure import Figure, Progress, in_detail, lathe, limb, ovoid, pick, ranges
from simgen.movers.figures.skeleton import Bone, Skeleton
from simgen.worlds.materials import paint
from simgen.worlds.mesh import Material, Mesh, Model, Texture
from simgen.worlds.textures import noise

HEIGHT, THIGH, SHIN, ANKLE = 1.75, 0.43, 0.41, 0.08
HIP = THIGH + SHIN + ANKLE - HEIGHT / 2
SHIRT, TROUSERS, SKIN, SHOES = range(4)
SHIRTS = [
    (0.85, 0.16, 0.14),
    (0.95, 0.75, 0.2),
    (0.2, 0.42, 0.85),
    (0.95, 0.95, 0.92),
    (0.15, 0.62, 0.58),
    (0.95, 0.48, 0.15),
    (0.6, 0.3, 0.7),
]
LEGWEAR = [(0.22, 0.3, 0.5), (0.2, 0.2, 0.23), (0.68, 0.6, 0.45), (0.42, 0.52, 0.68)]
SKINS = [(0.92, 0.72, 0.6), (0.78, 0.57, 0.42), (0.58, 0.4, 0.29), (0.4, 0.28, 0.21)]
TRUNK = [
    (0.02, 0, 0, 0),
    (0.06, 0.175, 0.12, 0),
    (0.22, 0.155, 0.11, 0.005),
    (0.42, 0.185, 0.125, 0.01),
    (0.55, 0.2, 0.095, 0),
    (0.6, 0.09, 0.06, 0),
    (0.61, 0, 0, 0),
]
SHOE = [(-0.08, 0, 0, -0.045), (-0.055, 0.045, 0.045, -0.035), (0.11, 0.052, 0.028, -0.052), (0.18, 0, 0, -0.062)]
_BANDS = 0.8 + 0.2 * np.tanh(3 * np.sin(np.arange(64) * np.pi / 16))[:, None]  # broad enough to show in a small image
_WEAVE = (255 * _BANDS * (0.94 + 0.05 * noise("weave", 64, 1.4, 3))).clip(0, 255).astype(np.uint8)
_STRIPED = Material("person", (1.1, 1.1, 1.1), Texture(np.dstack([_WEAVE] * 3)), repeat=0.6)
_CLOTH, _SMOOTH = paint("person", "cloth", (0.9, 0.9, 0.9), 2.0), paint("person", "plaster", (0.95, 0.95, 0.95), 1.0)


@cache
def person() -> Figure:
    def part(build: partial[Mesh]) -> Model:
        return in_detail(build, 12, (0.015, 6), (0.06, 4))

    trunk = in_detail(partial(lathe, TRUNK, _STRIPED), 14, (0.015, 8), (0.06, 6))
    bones = [
        Bone(trunk, 0, (0, 0, 0), SHIRT),
        Bone(in_detail(_head, 16, (0.015, 8), (0.06, 5)), 0, (0, 0.01, 0.58), SKIN),
    ]
    thigh, shin = part(partial(limb, THIGH, 0.092, 0.064, _CLOTH)), part(partial(limb, SHIN, 0.064, 0.046, _CLOTH))
    arm, forearm = part(partial(limb, 0.28, 0.062, 0.05, _STRIPED)), part(partial(limb, 0.35, 0.047, 0.037, _SMOOTH))
    shoe = part(partial(lathe, SHOE, _SMOOTH, lying=True))
    for side, lag in (-1, 0), (1, 0.5):
        first = len(bones)
        bones += [
            Bone(thigh, 0, (side * 0.088, 0, HIP), TROUSERS, rest=0.03, swing=1, bend=0.9, lag=lag),
            Bone(shin, first, (0, 0, -THIGH), TROUSERS, rest=-0.06, bend=-2.6, lag=lag),
            Bone(shoe, first + 1, (0, 0, -SHIN), SHOES, 0.03, -0.35, 0.6, lag, [(-0.055, -ANKLE), (0.13, -ANKLE)]),
            Bone(arm, 0, (side * 0.225, 0, 0.52), SHIRT, rest=-0.06, swing=-0.95, lag=lag),
            Bone(forearm, first + 3, (0, 0, -0.28), SKIN, rest=0.4, swing=-0.5, lag=lag),
        ]
    skeleton = Skeleton(bones, HEIGHT, THIGH + SHIN + ANKLE)

    def animate(progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        colours = [*map(pick, (SHIRTS, LEGWEAR, SKINS), progress.chances[1:]), (0.2, 0.18, 0.17)]
        return skeleton.walk(progress), np.array(colours)[skeleton.colours]

    typical = ranges(size=(1.55, 1.9), speed=(1, 2.2), distance=(1.6, 7))
    return Figure("person", skeleton.models, (0.58, 1.1, HEIGHT), typical, animate, upright=True)


def _head(sides: int) -> Mesh:
    head = ovoid((0.085, 0.1, 0.12), _SMOOTH, sides).moved(y=0.01, z=0.16)
    head += ovoid((0.094, 0.102, 0.1), _CLOTH, sides).moved(y=-0.014, z=0.195).tinted((0.34, 0.3, 0.28))
    if sides > 8:
        head += ovoid((0.014, 0.022, 0.024), _SMOOTH, 6).moved(y=0.108, z=0.145)
        for side in -1, 1:
            head += ovoid((0.012, 0.008, 0.008), _SMOOTH, 6).moved(side * 0.034, 0.098, 0.175).tinted(0.2)
    return head + limb(0.08, 0.048, 0.052, _SMOOTH, 6).moved(z=0.08) if sides > 5 else head
