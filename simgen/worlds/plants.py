"""Trees, bushes, hedges and grass. Leaves are triangles; farther away there are fewer and larger ones."""

from dataclasses import replace
from functools import cache

import numpy as np

from simgen.worlds.materials import BARK, BLADES, EVERGREEN, LEAVES, PALE_BARK, ROCK
from simgen.worlds.mesh import Material, Mesh, Model, join, unit
from simgen.worlds.shapes import blob, box, tube
from trajectories.distributions import stream

_LEAF = np.array([[0.62, 0], [-0.38, 0.42], [-0.3, -0.45]])


def foliage(rng: np.random.Generator, at: np.ndarray, outward: np.ndarray, size: float, material: Material) -> Mesh:
    """A leaf at each point. `outward` is 0 in the heart of the plant and a unit vector at its surface.

    Leaves are lit much as that surface would be, and are darker inside, so that a crown looks like one body.
    """
    facing = unit(unit(outward) * 0.7 + rng.normal(0, 0.6, at.shape))
    along = unit(np.cross(facing, rng.normal(size=at.shape)))
    axes = np.stack([along, np.cross(facing, along)], axis=1) * (size * rng.uniform(0.7, 1.3, (len(at), 1, 1)))
    depth = np.linalg.norm(outward, axis=1).clip(0, 1)
    shade = (0.55 + 0.45 * depth + 0.12 * outward[:, 2]) * rng.uniform(0.75, 1.25, len(at))
    colours = shade[:, None] * rng.uniform([0.88, 0.95, 0.85], [1.15, 1.05, 1.1], at.shape)
    normals = unit(unit(outward) + 0.6 * facing + [0, 0, 0.25])
    return Mesh.of(at[:, None] + _LEAF @ axes, material, normals=normals[:, None], colours=colours[:, None])


def _in_lobes(rng: np.random.Generator, lobes: np.ndarray, radius: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points near the surfaces of balls, and which way is out of them all."""
    around = unit(rng.normal(size=(count, 3))) * rng.uniform(0.2, 1, (count, 1)) ** 0.5
    at = lobes[np.arange(count) % len(lobes)] + around * radius * [1, 1, 0.75]
    whole = (at - lobes.mean(axis=0)) / (np.ptp(lobes, axis=0) / 2 + radius * 0.7)
    return at, 0.65 * whole + 0.45 * around


def _mass(material: Material) -> Material:
    """Foliage as a closed body."""
    return replace(material, two_sided=False)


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
        return foliage(rng, *_in_lobes(rng, lobes, radius, count), size, leaves)

    def body(share: float) -> Mesh:
        return blob(np.array([spread + 1.3, spread + 1.3, 3.9]) * share, _mass(leaves), rng, 0).moved(*middle)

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
        return box(width, width, (height - skirt) * share**0.5, _mass(EVERGREEN), (0, 0)).moved(z=skirt)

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
def bush(number: int) -> Model:
    """About 1.4 m high."""
    rng, leaves = stream("bush", number), (*LEAVES, EVERGREEN)[number % 4]
    lobes = rng.uniform([-0.45, -0.45, 0.3], [0.45, 0.45, 1.0], (6, 3))

    def leafy(count: int, size: float, share: float) -> Mesh:
        heart = blob(np.array([0.95, 0.95, 0.85]) * share, _mass(leaves), rng, 0).moved(z=0.5).tinted(0.35 + share / 2)
        return heart + foliage(rng, *_in_lobes(rng, lobes, 0.5, count), size, leaves)

    return Model(leafy(392, 0.2, 0.6), [(0.11, leafy(104, 0.4, 0.7)), (0.28, leafy(8, 0.8, 1.05)), (1.3, None)])


@cache
def hedge() -> Model:
    """4 m along x, and 1.5 m high."""
    rng, half = stream("hedge"), np.array([2.0, 0.45, 0.8])

    def leafy(count: int, size: float, shade: float) -> Mesh:
        outward = rng.uniform(-1, 1, (count, 3))
        outward[:, 1:] /= np.abs(outward[:, 1:]).max(axis=1, keepdims=True)
        outward[:, 2] = np.where(outward[:, 2] == -1, 1, outward[:, 2])
        at = outward * half + [0, 0, 0.72] + rng.normal(0, 0.05, (count, 3))
        core = box(4, 0.8, 1.85, _mass(EVERGREEN)).moved(z=-0.4).tinted(shade)
        return core + foliage(rng, at, unit(outward * [0, 1, 1]), size, EVERGREEN).tinted(1.25)

    return Model(leafy(612, 0.2, 0.7), [(0.13, leafy(148, 0.4, 0.8)), (0.3, leafy(4, 0.6, 1.1)), (1.6, None)])


@cache
def tufts(number: int) -> Model:
    """Clumps of long grass over 4 m of ground."""
    rng = stream("tufts", number)
    roots = np.repeat(rng.normal(0, 0.9, (16, 3)), 10, axis=0) + rng.normal(0, 0.05, (160, 3))
    roots[:, 2] = -0.03
    tips = roots + rng.normal([0, 0, 0.27], [0.1, 0.1, 0.07], roots.shape)
    across = unit(rng.normal(size=roots.shape) * [1, 1, 0]) * 0.035
    colours = rng.uniform(0.8, 1.25, (160, 1, 1)) * np.array([0.6, 0.6, 1.2])[:, None]
    mesh = Mesh.of(np.stack([roots - across, roots + across, tips], axis=1), BLADES, normals=[0, 0, 1], colours=colours)
    return Model(mesh, [(0.3, None)])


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
        return foliage(rng, *_in_lobes(rng, lobes, 1.1, count), size, leaves)

    def sprays(count: int, size: float) -> Mesh:
        return foliage(rng, *_in_lobes(rng, np.array(tips[2:]), 0.5, count), size, leaves)

    return Model(
        join([trunk, *branches, sprays(200, 0.25), crown(130, 0.85)]),
        [
            (0.2, join([trunk, *branches[::2], sprays(50, 0.5), crown(60, 1.25)])),
            (0.42, join([stick, sprays(12, 1.0), crown(28, 1.9)])),
            (0.85, stick + crown(8, 3.6)),
        ],
    )


@cache
def sapling(number: int) -> Model:
    """About 3 m high."""
    rng, leaves = stream("sapling", number), LEAVES[number % len(LEAVES)]
    lobes = rng.uniform([-0.7, -0.7, 1.1], [0.7, 0.7, 3.1], (6, 3))
    stem = tube([[0, 0, -0.3], [*rng.normal(0, 0.1, 2), 1.4], [0, 0, 3]], [0.05, 0.035, 0.012], BARK, 3)
    twigs = [tube([[0, 0, lobe[2] * 0.6], lobe], [0.02, 0.01], BARK, 3) for lobe in lobes]

    def crown(count: int, size: float) -> Mesh:
        return foliage(rng, *_in_lobes(rng, lobes, 0.45, count), size, leaves)

    return Model(
        join([stem, *twigs, crown(210, 0.2)]), [(0.12, stem + crown(50, 0.42)), (0.3, crown(16, 0.8)), (1, None)]
    )


@cache
def fern(number: int) -> Model:
    """A patch of fronds, knee high."""
    rng = stream("fern", number)
    roots = np.repeat(rng.normal(0, 0.7, (4, 3)) * [1, 1, 0], 8, axis=0)
    out = unit(rng.normal(size=(32, 3)) * [1, 1, 0]) * rng.uniform(0.45, 0.85, (32, 1))
    arch, across = roots + out * 0.5 + [0, 0, 0.5], np.cross(out, [0, 0, 0.13])
    fronds = np.stack(
        [roots, arch - across, arch + across, arch + across, arch - across, roots + out * 1.2 + [0, 0, 0.38]], 1
    )
    shade = rng.uniform(0.75, 1.3, (64, 1, 1))
    return Model(Mesh.of(fronds, LEAVES[1], normals=[0, 0, 1], colours=shade), [(0.45, None)])


@cache
def fallen_log(number: int) -> Model:
    rng = stream("log", number)
    half, girth = rng.uniform(1.5, 3), rng.uniform(0.12, 0.28)
    log = tube([[-half, 0, girth * 0.5], [half, 0, rng.uniform(0.1, 0.9)]], [girth, girth * 0.7], BARK)
    stubs = [
        tube([[x, 0, 0.2], [x + 0.3, rng.normal(0, 0.5), 1.1]], [0.05, 0.02], BARK, 3) for x in (-half / 3, half / 2)
    ]
    return Model(join([log, *stubs]), [(0.7, None)])


@cache
def boulder(number: int) -> Model:
    """About a metre across."""
    fine, rough = (blob(np.array([0.6, 0.48, 0.4]), ROCK, stream("boulder", number), detail) for detail in (2, 0))
    return Model(Mesh.of(fine.corners, ROCK), [(0.25, rough)])
