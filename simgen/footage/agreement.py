"""Checking poses against the pixels: their axes, their clock, and the lens.

Poses say where each tracked corner should go, up to its unknown depth. Their misfit is how far off that is, as a share
of how far the corners moved. Poses are refused if another reading of them fits much better, or if none fits.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from simgen.footage.poses import Poses
from simgen.footage.tracks import Tracks
from trajectories.errors import InputError
from trajectories.recordings.axes import DIRECTIONS, axes_matrix

MIN_SPANS = 3
NEAREST = 0.05  # metres: nothing is taken to be closer
NOISE = 0.5  # pixels of motion that tracking cannot tell from none
MAX_MISFIT = 0.2  # sound poses of three public recordings have 0.01 to 0.04
MUCH_BETTER, NOTICEABLE = 0.6, 0.02  # another reading has at most this share of the misfit, and is lower by this much
TIE = 1.1
MAX_SHIFT = 300  # frames, to either side
ZOOMS = np.geomspace(1 / 3, 3, 45)
SKIP = "If you are sure of the poses, --set check=false imports them unchecked."


@dataclass(frozen=True)
class _Motion:
    """The camera's turn (spans, 3, 3) and move (spans, 3) in each span, in its own axes, and the rays that it saw."""

    turns: np.ndarray
    moves: np.ndarray
    points: np.ndarray
    noise: float

    @classmethod
    def of(cls, tracks: Tracks, poses: np.ndarray) -> "_Motion":
        """From poses (spans, 2, 4, 4). Spans whose poses are NaN are left out."""
        known = np.isfinite(poses).all((1, 2, 3))
        steps = np.linalg.solve(poses[known, 0], poses[known, 1])
        return cls(steps[:, :3, :3], steps[:, :3, 3], tracks.points[:, known], NOISE / tracks.view.focal)

    def in_axes(self, axes: np.ndarray) -> "_Motion":
        """Of a camera, if this is its sensor's and `axes` the camera-to-sensor matrix."""
        return replace(self, turns=axes.T @ self.turns @ axes, moves=self.moves @ axes)

    def misfit(self) -> float:
        first, last = _unit(self.points)
        still, move = last @ self.turns.swapaxes(1, 2), self.moves[:, None]  # the last rays, with the turn taken out
        across = np.cross(still, move)
        inverse_depth = (np.cross(still, first) * across).sum(2) / ((across**2).sum(2) + 1e-30)
        errors = _unit(first - inverse_depth.clip(0, 1 / NEAREST)[..., None] * move) - still
        # Medians within a span, so that things that move by themselves do not count
        error, flow = (_medians(np.linalg.norm(gaps, axis=2)) for gaps in (errors, last - first))
        return float(np.minimum(error / ((flow + flow.mean()) / 2 + self.noise), 1).mean())


def check_agreement(tracks: Tracks, poses: Poses, start: float, step: float) -> float:
    """The misfit, or an `InputError` that names what fits. The first frame is at `start`, and frames `step` apart."""
    camera = poses.at(tracks.times + start)
    given = _Motion.of(tracks, camera)
    if len(given.turns) < MIN_SPANS:
        raise InputError(
            f"The poses cannot be checked against the images: corners could be followed through only "
            f"{len(given.turns)} short spans that have poses. The footage may be blank, blurred or very short. {SKIP}"
        )
    misfit = given.misfit()
    if misfit < NOTICEABLE:
        return misfit
    readings = [
        *_other_axes(tracks, poses.of_sensor(camera), poses),
        *_other_starts(tracks, poses, start, step, len(given.turns)),
        *_other_lenses(given, tracks),
    ]
    best = min(fit for fit, _ in readings)
    fault = f"The poses in {poses.name} disagree with the images: they leave {misfit:.0%} of the motion unexplained."
    if best < min(MUCH_BETTER * misfit, misfit - NOTICEABLE, MAX_MISFIT):
        remedies = [remedy for fit, remedy in sorted(readings) if fit <= TIE * best]
        others = "".join(f"\nIt would fit about as well {remedy}" for remedy in remedies[1:3])
        raise InputError(f"{fault} Only {best:.0%} is left {remedies[0]}{others}")
    if misfit > MAX_MISFIT:
        raise InputError(
            f"{fault} No other axes, start or field of view would remedy that alone. Check that both are of one "
            f"recording, and check the frame rate, the units and the order of the quaternion. {SKIP}"
        )
    return misfit


def _other_axes(tracks: Tracks, sensor: np.ndarray, poses: Poses) -> Iterator[tuple[float, str]]:
    forward, inverted = _Motion.of(tracks, sensor), _Motion.of(tracks, np.linalg.inv(sensor))
    for words in itertools.permutations(DIRECTIONS, 3):
        if handedness := round(np.linalg.det([DIRECTIONS[word] for word in words])):
            name = "-".join(words)
            keys = f"--set motion.recording.axes={name}"
            if (handedness < 0) != bool(poses.keys.left_handed):
                keys += f" --set motion.recording.left_handed={str(handedness < 0).lower()}"
            if poses.fixed_axes:
                keys += ", and with motion.recording.columns in place of the format, which fixes the axes"
            yield forward.in_axes(axes_matrix(name)).misfit(), f"with {keys}."
            remedy = f"if they map the world to a camera with the axes {name}. Invert them, and give those axes."
            yield inverted.in_axes(axes_matrix(name)).misfit(), remedy


def _other_starts(tracks: Tracks, poses: Poses, start: float, step: float, spans: int) -> Iterator[tuple[float, str]]:
    """The one other start that fits best. It is found with a few of the spans, since there are many to try."""

    def misfit(some: Tracks, shift: float) -> float:
        motion = _Motion.of(some, poses.at(some.times + start + shift))
        enough = max(MIN_SPANS, spans / 2 * len(some.times) / len(tracks.times))
        return motion.misfit() if len(motion.turns) >= enough else math.inf

    every = -(-len(tracks.times) // 40)
    few = tracks._replace(times=tracks.times[::every], points=tracks.points[:, ::every])
    shifts = [frames * step for frames in range(-MAX_SHIFT, MAX_SHIFT + 1) if frames]
    shift = min(shifts, key=lambda shift: misfit(few, shift))
    yield misfit(tracks, shift), f"if the first frame is at --start {start + shift:.3f} on the poses' clock."


def _other_lenses(given: _Motion, tracks: Tracks) -> Iterator[tuple[float, str]]:
    zoomed = (replace(given, points=given.points / [zoom, zoom, 1], noise=given.noise / zoom) for zoom in ZOOMS)
    fit, zoom = min(zip(map(_Motion.misfit, zoomed), ZOOMS, strict=True))
    fov_deg = tracks.view.with_focal(tracks.view.focal * zoom).fov_deg
    yield fit, f"if the focal length is {zoom:.2f} times as long, as with a pinhole of --fov {fov_deg:.0f}."


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _medians(rows: np.ndarray) -> np.ndarray:
    """Of each row, leaving out NaN. NumPy's own is many times as slow."""
    return np.sort(rows)[np.arange(len(rows)), np.isfinite(rows).sum(1) // 2]
