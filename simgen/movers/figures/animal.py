"""An animal that trots on four legs. By its size and coat it is a dog or a deer."""

from functools import cache, partial

import numpy as np

from simgen.movers.figures.figure import Figure, Progress, in_detail, lathe, limb, pick, ranges
from simgen.movers.figures.skeleton import Bone, Skeleton
from simgen.worlds.mesh import Material, Mesh, Model, Texture
from simgen.worlds.textures import noise

HEIGHT, UPPER, LOWER, PAW = 1.0, 0.27, 0.27, 0.025
HIP = UPPER + LOWER + PAW - HEIGHT / 2
COAT, SOCKS = range(2)
COATS = np.array([(0.85, 0.58, 0.3), (1, 0.97, 0.9), (0.55, 0.36, 0.22), (0.88, 0.42, 0.2), (0.5, 0.5, 0.52)])
BODY = [
    (-0.45, 0, 0, 0.13),
    (-0.39, 0.1, 0.1, 0.12),
    (-0.27, 0.125, 0.125, 0.11),
    (-0.08, 0.11, 0.115, 0.11),
    (0.2, 0.135, 0.16, 0.08),
    (0.35, 0.105, 0.125, 0.1),
    (0.42, 0, 0, 0.12),
]
SKULL = [
    (-0.09, 0, 0, 0),
    (-0.05, 0.07, 0.07, 0),
    (0.03, 0.08, 0.08, 0),
    (0.11, 0.045, 0.048, -0.025),
    (0.21, 0.032, 0.032, -0.035),
    (0.235, 0, 0, -0.03),
]


@cache
def animal() -> Figure:
    def part(build: partial[Mesh]) -> Model:
        return in_detail(build, 12, (0.015, 6), (0.06, 4))

    patches = 0.9 - 0.5 * np.clip(noise("patches of fur", 128, 3.5, 2) * 2.5 - 0.3, 0, 1)
    grey = (patches * (1 + 0.07 * noise("fur", 128, 1.2, 8, 3))).clip(0, 1) * 255
    fur = Material("animal", texture=Texture(np.dstack([grey] * 3).astype(np.uint8)), repeat=0.9)
    bones = [
        Bone(in_detail(partial(lathe, BODY, fur, lying=True), 14, (0.015, 8), (0.06, 5)), 0, (0, 0, 0), COAT),
        Bone(part(partial(limb, 0.24, 0.095, 0.062, fur)), 0, (0, 0.31, 0.14), COAT, rest=2.45, swing=0.1),
        Bone(part(partial(_head, fur)), 1, (0, 0, -0.26), COAT, rest=-2.6),
        Bone(part(partial(limb, 0.27, 0.036, 0.018, fur)), 0, (0, -0.41, 0.17), COAT, rest=-2.0, swing=0.5, lag=0.2),
    ]
    fore, hind = part(partial(limb, UPPER, 0.07, 0.043, fur)), part(partial(limb, UPPER, 0.09, 0.045, fur))
    shank = part(partial(limb, LOWER, 0.041, 0.035, fur))
    for side, lag in (-1, 0), (1, 0.5):  # diagonal legs go together
        first, paw = len(bones), [(0, -LOWER - PAW)]
        bones += [
            Bone(fore, 0, (side * 0.08, 0.27, HIP), COAT, rest=-0.06, swing=1, bend=1.1, lag=lag),
            Bone(shank, first, (0, 0, -UPPER), SOCKS, rest=0.1, bend=-2.6, lag=lag, soles=paw),
            Bone(hind, 0, (side * 0.075, -0.29, HIP + 0.01), COAT, rest=-0.28, swing=1, bend=-0.7, lag=lag + 0.5),
            Bone(shank, first + 2, (0, 0, -UPPER), SOCKS, rest=0.36, bend=2, lag=lag + 0.5, soles=paw),
        ]
    skeleton = Skeleton(bones, HEIGHT, UPPER + LOWER + PAW)

    def animate(progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        coat = pick(COATS, progress.chances[1])
        return skeleton.walk(progress), np.array([coat, coat * (0.5 + 0.7 * progress.chances[2])])[skeleton.colours]

    typical = ranges(size=(0.8, 1.5), speed=(1.2, 3.5), distance=(1.6, 6))
    return Figure("animal", skeleton.models, (0.34, 1.45, HEIGHT), typical, animate)


def _head(fur: Material, sides: int) -> Mesh:
    head = lathe(SKULL, fur, sides, lying=True)
    head = head.tinted(np.where(head.corners[..., 1:2] > 0.22, 0.1, 1))
    ear = lathe([(-0.02, 0, 0, 0), (0.03, 0.032, 0.018, 0), (0.11, 0, 0, -0.01)], fur, min(sides, 6)).tinted(0.6)
    for side in -1, 1:
        head += ear.moved(side * 0.05, -0.02, 0.05)
        if sides > 6:
            head += limb(0.004, 0.011, 0.011, fur, 6).moved(side * 0.048, 0.075, 0.028).tinted(0.1)
    return head
