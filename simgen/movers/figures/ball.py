"""A ball that rolls without slipping, or bounces without losing height."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from simgen.movers.figures.figure import GRAVITY, Figure, Progress, hinged, in_detail, ovoid, pick, ranges
from simgen.worlds.mesh import Material, Mesh, Texture, turns
from simgen.worlds.textures import noise
from trajectories.distributions import Distribution

RADIUS = 0.5
GORES = np.array(
    [(0.85, 0.16, 0.13), (0.92, 0.9, 0.86), (0.12, 0.3, 0.75), (0.95, 0.78, 0.14), (0.1, 0.55, 0.3), (0.92, 0.9, 0.86)]
)
TINTS = np.array([(1, 1, 1), (1, 0.75, 0.5), (0.6, 0.9, 1.1), (1.05, 0.7, 0.95)])
ASKEW = np.eye(4)  # so that its pattern does not roll about its own axis of symmetry
ASKEW[:3, :3] = turns(np.array([35]))[0] @ hinged(np.array(0.6), 0, 0)[:3, :3]


@cache
def ball() -> Figure:
    v, u = np.mgrid[:128, :128] / 128
    colours = GORES[((u * len(GORES)).astype(int) + 3 * (np.abs(v - 0.5) < 0.17)) % len(GORES)]
    image = colours * (0.92 + 0.09 * noise("ball", 128, 1.3, 5))[..., None]
    skin = Material("ball", texture=Texture((image.clip(0, 1) * 255).astype(np.uint8)))

    def sphere(sides: int) -> Mesh:
        mesh, turn = ovoid((RADIUS, RADIUS, RADIUS), skin, sides), ASKEW[:3, :3].T.astype(np.float32)
        return replace(mesh, corners=mesh.corners @ turn, normals=mesh.corners @ turn / RADIUS)

    typical = ranges(size=(0.4, 0.9), speed=(1, 3), distance=(1.3, 5))
    typical["bounce"] = Distribution("choice", (0.0, 0.0, 0.3, 0.7))
    return Figure("ball", [in_detail(sphere, 48, (0.012, 24), (0.05, 14), (0.16, 8))], (1, 1, 1), typical, _roll)


def _roll(progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    height = np.zeros(len(progress.times))
    if progress.bounce:
        flight = (progress.times / math.sqrt(8 * progress.bounce * progress.scale / GRAVITY) + progress.chances[0]) % 1
        height = 4 * progress.bounce * flight * (1 - flight)
    spin = 2 * np.pi * progress.chances[1] - progress.travelled / RADIUS
    return hinged(spin[None], 0, 1j * height), pick(TINTS, progress.chances[2])[None]
