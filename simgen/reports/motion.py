"""A stored clip's motion: its labels, and whether its poses bear them out."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trajectories.labels import AT_REST, LABELS, OMEGA, measure_labels, velocities
from trajectories.paths.straight import heading_vector
from trajectories.rotations import gaze_angles, wrapped
from trajectories.trajectory import Trajectory

AGREES = 0.01  # in m/s and rad/s, and as a share
MAX_POINTS = 100  # of a path that is drawn
MAX_TURN = 1.0  # radians a frame, past which poses say too little of the rates


class StoredMotion(NamedTuple):
    values: dict[str, float]
    """The labels, `height`, `gaze_pitch`, `roll`, and any figures of gait and gaze."""
    headings: np.ndarray
    """(T, 3): the direction of travel in each frame's own axes, or 0 at rest."""
    agrees: bool
    path: np.ndarray
    """(points, 3): metres right, ahead and up from the first frame. Ahead is where the gaze points at t = 0."""


def read_motion(info: Mapping[str, Any]) -> StoredMotion:
    labels = {name: float(info[name]) for name in (*LABELS, *(OMEGA if OMEGA[0] in info else ()))}
    poses = np.array(info["poses"], float).reshape(-1, 4, 4)
    if not (np.isfinite(list(labels.values())).all() and np.isfinite(poses).all()):
        raise ValueError("a clip has a label or a pose that is not a finite number")
    trajectory = Trajectory((np.arange(len(poses)) - (len(poses) - 1) / 2) / info["fps"], poses)
    before, after = np.transpose(gaze_angles(trajectory.rotations[[(len(poses) - 1) // 2, len(poses) // 2]]))
    yaw, pitch, roll = before + wrapped(after - before) / 2
    values = labels | {"gaze_pitch": float(pitch), "roll": float(roll)} | _gait_and_gaze(info, trajectory)
    if info.get("height") is not None:
        values["height"] = float(info["height"])
    some = np.linspace(0, len(poses) - 1, min(len(poses), MAX_POINTS)).round().astype(int)
    axes = [[-np.sin(yaw), np.cos(yaw), 0], [np.cos(yaw), np.sin(yaw), 0], [0, 0, -1]]
    path = (trajectory.positions[some] - trajectory.positions[0]) @ np.transpose(axes)
    if len(poses) == 1:
        return StoredMotion(values, _velocity(labels)[None], True, path)
    linear = velocities(trajectory)[0]
    moving = np.linalg.norm(linear, axis=1, keepdims=True) > (AT_REST if labels["speed"] > AT_REST else AGREES)
    return StoredMotion(values, linear * moving, _agree(labels, trajectory), path)


def _gait_and_gaze(info: Mapping[str, Any], trajectory: Trajectory) -> dict[str, float]:
    values = {name: float(info["walk"][name]) for name in ("step_rate", "bob", "sway") if "walk" in info}
    if "fixation_points" in info:
        middle = len(trajectory) // 2
        values["fixation_range"] = math.dist(info["fixation_points"][middle], trajectory.positions[middle])
        values["in_saccade"] = float(np.mean(info["in_saccade"]))
    return values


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
