"""A stored clip's motion: its labels, and whether its poses bear them out."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trajectories.labels import LABELS, OMEGA, measure_labels, velocities
from trajectories.paths.straight import heading_vector
from trajectories.rotations import gaze_angles
from trajectories.trajectory import Trajectory

AGREES = 0.01  # in m/s and rad/s, and as a share
MAX_TURN = 1.0  # radians a frame, past which poses say too little of the rates


class StoredMotion(NamedTuple):
    values: dict[str, float]
    """The labels, `height`, `gaze_pitch` and `roll`. NaN for any that the corpus does not have."""
    headings: np.ndarray
    """(T, 3): the direction of travel in each frame's own axes, or 0 at rest."""
    agrees: bool


def read_motion(info: Mapping[str, Any]) -> StoredMotion:
    labels = {name: float(info[name]) for name in (*LABELS, *(OMEGA if OMEGA[0] in info else ()))}
    poses = np.array(info["poses"], float).reshape(-1, 4, 4)
    if not (np.isfinite(list(labels.values())).all() and np.isfinite(poses).all()):
        raise ValueError("a clip has a label or a pose that is not a finite number")
    trajectory = Trajectory((np.arange(len(poses)) - (len(poses) - 1) / 2) / info["fps"], poses)
    _, pitch, roll = gaze_angles(trajectory.at(0).rotations[0])
    height = math.nan if info.get("height") is None else float(info["height"])
    values = (
        dict.fromkeys(OMEGA, math.nan) | labels | {"height": height, "gaze_pitch": float(pitch), "roll": float(roll)}
    )
    if len(poses) == 1:
        return StoredMotion(values, _velocity(labels)[None], True)
    linear = velocities(trajectory)[0]
    return StoredMotion(values, np.where(np.abs(linear) > 1e-9, linear, 0), _agree(labels, trajectory))


def _velocity(labels: Mapping[str, float]) -> np.ndarray:
    return labels["speed"] * heading_vector(labels["heading_yaw"], labels["heading_pitch"])


def _agree(labels: Mapping[str, float], trajectory: Trajectory) -> bool:
    """A label may be the rate at an instant, and poses give a mean, which differs by the square of any turn or bend."""
    measured, rates = measure_labels(trajectory), [name for name in labels if name.endswith("_rate") or name in OMEGA]
    steps = np.diff(trajectory.positions[max(len(trajectory) // 2 - 2, 0) :][:4], axis=0)
    bend = math.atan2(np.linalg.norm(np.cross(steps[0], steps[-1])), steps[0] @ steps[-1])
    turn = max(abs(labels[name]) for name in rates) * 2 * (trajectory.times[1] - trajectory.times[0])
    pairs: list[Any] = [
        (_velocity(labels), _velocity(measured)),
        ([labels[name] for name in rates], [measured[name] for name in rates]),
    ]
    return turn > 2 * MAX_TURN or all(
        np.linalg.norm(np.subtract(stored, found))
        <= AGREES + np.linalg.norm(stored) * (AGREES + (turn + bend) ** 2 / 4)
        for stored, found in pairs
    )
