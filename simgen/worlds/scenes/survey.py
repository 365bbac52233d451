"""A look at a sample of a scene's triangles: whether it is in metres, and where its things are."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from simgen.worlds.scenes.parts import Part
from trajectories.errors import InputError

log = logging.getLogger(__name__)

SAMPLED = 200_000
TALLEST, LOWEST, NARROWEST, WIDEST = 80.0, 0.5, 1.5, 20_000.0  # metres: past these, the units are in doubt
FARTHEST = 5000.0  # metres from the origin, within which 32-bit floats are good to half a millimetre
UNITS = {"centimetres": 0.01, "inches": 0.0254, "millimetres": 0.001}

TO_Z_UP = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, 1, 0], [0, 0, -1], [-1, 0, 0]],
}


@dataclass(frozen=True)
class Survey:
    corners: np.ndarray  # (n, 3, 3)
    weights: np.ndarray  # how many of the scene's triangles each stands for

    @classmethod
    def of(cls, parts: list[Part]) -> "Survey":
        share, rng = SAMPLED / sum(part.placed for part in parts), np.random.default_rng(0)
        corners, weights = [], []
        for part in parts:
            count = min(part.placed, 32 + int(part.placed * share))
            instance, face = np.divmod(rng.choice(part.placed, count, replace=False), len(part.faces))
            matrices = part.matrices[instance]
            corners.append(
                part.vertices[part.faces[face]] @ matrices[:, :3, :3].swapaxes(1, 2) + matrices[:, None, :3, 3]
            )
            weights.append(np.full(count, part.placed / count))
        return cls(np.concatenate(corners), np.concatenate(weights))

    def moved(self, matrix: np.ndarray) -> "Survey":
        return Survey(self.corners @ matrix[:3, :3].T + matrix[:3, 3], self.weights)

    @cached_property
    def areas(self) -> np.ndarray:
        """(n, 3): the area that each stands for, seen along each axis."""
        a, b, c = self.corners.swapaxes(0, 1)
        return np.abs(np.cross(b - a, c - a)) * self.weights[:, None] / 2

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.ptp(self.corners, axis=1).max(axis=1)

    @cached_property
    def upright(self) -> np.ndarray:
        return self.areas[:, 2] < 0.5 * np.linalg.norm(self.areas, axis=1)

    @cached_property
    def things(self) -> np.ndarray:
        """The triangles of what there is to see: all but level ground, and backdrops far coarser than the rest."""
        tilted = self.areas[:, 2] < 0.996 * np.linalg.norm(self.areas, axis=1)
        if not tilted.any():
            return self.corners
        return self.corners[tilted & (self.sizes <= max(30, 10 * np.quantile(self.sizes[tilted], 0.01)))]

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3): about the things, but for strays."""
        return np.quantile(self.things.reshape(-1, 3), [0.002, 0.998], axis=0)


def frame(scene: Path, survey: Survey, scale: float | None, up: str) -> np.ndarray:
    """The matrix from the file's coordinates to east, north and up in metres."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.multiply(TO_Z_UP[up], scale or 1)
    survey = survey.moved(matrix)
    if scale is None:
        _check_units(scene, survey)
    if np.abs(middle := survey.bounds.mean(axis=0)).max() > FARTHEST:
        matrix[:3, 3] = -middle.round()
        log.info("%s lies far out, so poses count from %.0f m east, %.0f north, %.0f up.", scene.name, *middle.round())
    return matrix


def _check_units(scene: Path, survey: Survey) -> None:
    built = survey.upright.mean() > 0.1  # as bare terrain is not, which may have any height
    size, whole = (np.ptp(some, axis=(0, 1)) for some in (survey.corners[survey.upright | ~built], survey.corners))
    if (built and size[2] > TALLEST) or np.ptp(survey.bounds, axis=0).max() > WIDEST:
        fitting = {unit: scale for unit, scale in UNITS.items() if 2 <= size[2] * scale <= TALLEST}
        offers = [(f"If it is in {unit}", scale) for unit, scale in fitting.items()]
        offers = offers or [("To shrink it", 10.0 ** -math.ceil(math.log10(size.max() / 200)))]
    elif whole.max() < NARROWEST or (built and whole[2] < LOWEST):
        least = max(5 / whole.max(), 2 / whole[2] if built else 0)
        offers = [("To make it the size of a place", 10.0 ** math.ceil(math.log10(least)))]
    else:
        return
    advice = " ".join(f"{case} ({measure(size * by)} m), add --set parameters.scale={by:g}." for case, by in offers)
    raise InputError(
        f"{scene} does not seem to be in metres: it measures {measure(size)}, the last being its height. {advice} "
        "If it is right as it is, add --set parameters.scale=1."
    )


def measure(size: np.ndarray) -> str:
    return " x ".join(f"{side:,.0f}" if side >= 100 else f"{side:.2g}" for side in size)
