"""Trees. Each number gives another of its kind."""

from functools import cache

import numpy as np

from simgen.worlds.foliage import foliage, in_lobes, mass
from simgen.worlds.materials import BARK, EVERGREEN, LEAVES, PALE_BARK
from simgen.worlds.mesh import Mesh, Model, join, unit
from simgen.worlds.shapes import blob, box, tube
from trajectories.distributions import stream


@cache
def broadleaf(number: int) -> Model:
    """About 9 m high."""
    rng, leaves, bark = (
        stream("broadleaf", number),
        LEAVES[number % len(LEAVES)],
        PALE_BARK if number % 4 == 3 else BARK,
    )
    fork, spread, girth = rng.uniform(1.9, 3), rng.uniform(2.2, 3.2), rng.uniform(0.2, 0.34)
    lobes = unit(rng.normal(size=(16, 3))) * rng.uniform(0.6, 1, (16, 1)) * [spread, spread, 2.7] + [0, 0, fork + 3.3]
    lean = rng.normal(0, 0.15, 2)
    spine = np.array([[0, 0, -0.6], [0, 0, 0.35], [*lean, fork], [*(-lean), fork + 4.5]])
    trunk = tube(spine, girth * np.array([1.6, 1.05, 0.85, 0.2]), bark, 7)
    forks = [spine[2] + (spine[3] - spine[2]) * np.clip((lobe[2] - fork - 2) / 7, 0, 1) for lobe in lobes]
    limbs = [
        tube([start, (start + lobe) / 2 + rng.normal(0, 0.25, 3), lobe], girth * np.array([0.42, 0.26, 0.08]), bark, 3)
        for start, lobe in zip(forks, lobes, strict=True)
    ]
    stick = tube([spine[0], [0, 0, fork + 2]], girth * 1.25, bark, 3)
    middle = lobes.mean(axis=0)

    def crown(count: int, size: float, radius: float = 1.45) -> Mesh:
        return foliage(rng, *in_lobes(rng, lobes, radius, count), size, leaves)

    def body(share: float) -> Mesh:
        return blob(np.array([spread + 1.3, spread + 1.3, 3.9]) * share, mass(leaves), rng, 0).moved(*middle)

    return Model(
        join([trunk, *limbs, crown(2300, 0.42)]),
        [
            (0.17, join([trunk, *limbs[:6], crown(680, 0.8)])),
            (0.36, join([stick, crown(170, 1.45, 1.3), body(0.5).tinted(0.6)])),
            (0.8, join([stick, crown(32, 2.5, 1.0), body(0.85).tinted(0.75)])),
            (1.7, stick + body(1.15).tinted(0.85)),
        ],
    )


@cache
def conifer(number: int) -> Model:
    """About 12 m high."""
    rng = stream("conifer", number)
    height, skirt, spread = rng.uniform(10, 14), rng.uniform(1.6, 3.4), rng.uniform(2, 2.8)
    trunk = tube([[0, 0, -0.6], [0, 0, 0.4], [0, 0, height]], [0.36, 0.24, 0.03], BARK, 7)
    stick = tube([[0, 0, -0.6], [0, 0, skirt + 2]], 0.28, BARK, 3)

    def boughs(count: int, size: float) -> Mesh:
        up = np.round((1 - rng.uniform(0, 1, count) ** 0.6) * 11) / 11
        angle, out = (
            rng.integers(0, 9, count) * 0.7 + up * 31 + rng.normal(0, 0.11, count),
            rng.uniform(0.1, 1, count) ** 0.6,
        )
        radial = np.column_stack([np.cos(angle), np.sin(angle), np.full(count, -0.25)]) * out[:, None]
        at = radial * (spread * (1.04 - up))[:, None] + np.outer(skirt + up * (height - skirt), [0, 0, 1])
        return foliage(rng, at, radial + np.outer(out, [0, 0, 0.55]), size, EVERGREEN)

    def cone(share: float) -> Mesh:
        width = spread * 1.8 * share
        return box(width, width, (height - skirt) * share**0.5, mass(EVERGREEN), (0, 0)).moved(z=skirt)

    return Model(
        trunk + boughs(1700, 0.45),
        [
            (0.17, trunk + boughs(520, 0.85)),
            (0.36, join([stick, boughs(130, 1.4), cone(0.45).tinted(0.6)])),
            (0.8, join([stick, boughs(34, 2.0), cone(0.75).tinted(0.75)])),
            (1.5, stick + cone(1).tinted(0.85)),
        ],
    )


@cache
def woodland_tree(number: int) -> Model:
    """A tall trunk with dead branches low down, and a thin crown that lets the sun through in patches."""
    rng, leaves, bark = stream("woodland", number), LEAVES[number % len(LEAVES)], (BARK, BARK, PALE_BARK)[number % 3]
    height, girth = rng.uniform(9, 13), rng.uniform(0.13, 0.3)
    up = np.array([-0.8, 0.35, 3, 6, height])
    spine = np.column_stack([np.cumsum(rng.normal(0, 0.16, (5, 2)) * (up > 1)[:, None], axis=0), up])
    trunk = tube(spine, girth * np.array([1.7, 1.05, 0.9, 0.7, 0.2]), bark, 6)
    stick = tube(spine[[0, -1]], girth * np.array([1.35, 0.4]), bark, 3)
    branches, tips = [], []
    for level in np.linspace(1.3, 7, 8):
        start = np.array([np.interp(level, up, axis) for axis in spine.T])
        reach = unit(rng.normal(size=3) * [1, 1, 0]) * rng.uniform(1, 2.2) + [0, 0, rng.uniform(0, 0.9)]
        tips.append(start + reach)
        branches.append(
            tube([start, start + reach / 2 + rng.normal(0, 0.14, 3), tips[-1]], [0.06, 0.04, 0.015], bark, 3)
        )
    lobes = rng.normal(spine[-1] - [0, 0, 1.5], [1.1, 1.1, 1.4], (7, 3))

    def crown(count: int, size: float) -> Mesh:
        return foliage(rng, *in_lobes(rng, lobes, 1.1, count), size, leaves)

    def sprays(count: int, size: float) -> Mesh:
        return foliage(rng, *in_lobes(rng, np.array(tips[2:]), 0.5, count), size, leaves)

    return Model(
        join([trunk, *branches, sprays(200, 0.25), crown(130, 0.85)]),
        [
            (0.2, join([trunk, *branches[::2], sprays(50, 0.5), crown(60, 1.25)])),
            (0.42, join([stick, sprays(12, 1.0), crown(28, 1.9)])),
            (0.85, stick + crown(8, 3.6)),
        ],
    )


@cache
def snag(number: int) -> Model:
    """A dead trunk, broken off at about 7 m, with the stubs of its branches."""
    rng, bark = stream("snag", number), (BARK, PALE_BARK)[number % 2]
    girth, top = rng.uniform(0.12, 0.24), np.array([*rng.normal(0, 0.5, 2), rng.uniform(5, 9)])
    trunk = tube([[0, 0, -0.8], top * 0.05, top], girth * np.array([1.7, 1.05, 0.55]), bark)
    stubs = [
        tube([top * up, top * up + rng.normal([0, 0, 0.35], [0.7, 0.7, 0.2])], [0.05, 0.02], bark, 3)
        for up in np.linspace(0.3, 0.9, 6)
    ]
    return Model(join([trunk, *stubs]), [(0.3, tube([[0, 0, -0.8], top], girth * np.array([1.4, 0.7]), bark, 3))])


@cache
def sapling(number: int) -> Model:
    """About 3 m high."""
    rng, leaves = stream("sapling", number), LEAVES[number % len(LEAVES)]
    lobes = rng.uniform([-0.7, -0.7, 1.1], [0.7, 0.7, 3.1], (6, 3))
    stem = tube([[0, 0, -0.3], [*rng.normal(0, 0.1, 2), 1.4], [0, 0, 3]], [0.05, 0.035, 0.012], BARK, 3)
    twigs = [tube([[0, 0, lobe[2] * 0.6], lobe], [0.02, 0.01], BARK, 3) for lobe in lobes]

    def crown(count: int, size: float) -> Mesh:
        return foliage(rng, *in_lobes(rng, lobes, 0.45, count), size, leaves)

    return Model(
        join([stem, *twigs, crown(210, 0.2)]), [(0.12, stem + crown(50, 0.42)), (0.3, crown(16, 0.8)), (1, None)]
    )
