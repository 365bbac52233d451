"""Leaves, each a triangle. From farther away a plant has fewer and larger ones."""

from dataclasses import replace

import numpy as np

from simgen.worlds.mesh import Material, Mesh, unit

_LEAF = np.array([[0.62, 0], [-0.38, 0.42], [-0.3, -0.45]])


def foliage(rng: np.random.Generator, at: np.ndarray, outward: np.ndarray, size: float, material: Material) -> Mesh:
    """A leaf at each point. `outward` is 0 in the heart of the plant and a unit vector at its surface.

    Leaves are lit much as that surface would be, and are darker inside, so that a crown looks like one body.
    """
    facing = unit(unit(outward) * 0.7 + rng.normal(0, 0.6, at.shape))
    along = unit(np.cross(facing, rng.normal(size=at.shape)))
    axes = np.stack([along, np.cross(facing, along)], axis=1) * (size * rng.uniform(0.7, 1.3, (len(at), 1, 1)))
    depth = np.linalg.norm(outward, axis=1).clip(0, 1)
    shade = (0.55 + 0.45 * depth + 0.12 * outward[:, 2]) * rng.uniform(0.9, 1.1, len(at))
    colours = shade[:, None] * rng.uniform([0.88, 0.95, 0.85], [1.15, 1.05, 1.1], at.shape)
    normals = unit(unit(outward) + 0.3 * facing + [0, 0, 0.25])
    return Mesh.of(at[:, None] + _LEAF @ axes, material, normals=normals[:, None], colours=colours[:, None])


def in_lobes(rng: np.random.Generator, lobes: np.ndarray, radius: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points near the surfaces of balls, and which way is out of them all."""
    around = unit(rng.normal(size=(count, 3))) * rng.uniform(0.2, 1, (count, 1)) ** 0.5
    at = lobes[np.arange(count) % len(lobes)] + around * radius * [1, 1, 0.75]
    whole = (at - lobes.mean(axis=0)) / (np.ptp(lobes, axis=0) / 2 + radius * 0.7)
    return at, 0.65 * whole + 0.45 * around


def mass(material: Material) -> Material:
    """Foliage as a closed body."""
    return replace(material, two_sided=False)
