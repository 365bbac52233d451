"""Bushes, hedges, grass, and what lies among them. Each number gives another of its kind."""

from functools import cache

import numpy as np

from simgen.worlds.foliage import foliage, in_lobes, mass
from simgen.worlds.materials import BARK, BLADES, EVERGREEN, LEAVES, ROCK
from simgen.worlds.mesh import Mesh, Model, join, unit
from simgen.worlds.shapes import blob, box, tube
from trajectories.distributions import stream


@cache
def bush(number: int) -> Model:
    """About 1.4 m high."""
    rng, leaves = stream("bush", number), (*LEAVES, EVERGREEN)[number % 4]
    lobes = rng.uniform([-0.45, -0.45, 0.3], [0.45, 0.45, 1.0], (6, 3))

    def leafy(count: int, size: float, share: float) -> Mesh:
        heart = blob(np.array([0.95, 0.95, 0.85]) * share, mass(leaves), rng, 0).moved(z=0.5).tinted(0.35 + share / 2)
        return heart + foliage(rng, *in_lobes(rng, lobes, 0.5, count), size, leaves)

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
        core = box(4, 0.8, 1.85, mass(EVERGREEN)).moved(z=-0.4).tinted(shade)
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
def perennials(number: int) -> Model:
    """A few leafy clumps, knee high."""
    rng = stream("perennials", number)
    lobes = rng.uniform([-0.8, -0.5, 0.12], [0.8, 0.5, 0.42], (4, 3))

    def clumps(count: int, size: float) -> Mesh:
        return foliage(rng, *in_lobes(rng, lobes, 0.3, count), size, LEAVES[number % 2]).tinted(1.2)

    return Model(clumps(96, 0.2), [(0.14, clumps(32, 0.36)), (0.3, clumps(16, 0.5)), (0.55, None)])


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
    shade = rng.uniform(0.7, 1.15, (4, 1, 1)).repeat(16, axis=0) * rng.uniform(0.9, 1.1, (64, 1, 1))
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
