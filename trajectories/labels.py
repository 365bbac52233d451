"""What the frames of a clip show of its motion, from its trajectory. Units are rad, rad/s and m/s."""

import math

import numpy as np

from trajectories.errors import InputError
from trajectories.rotations import gaze_angles, turned, turns_between, wrapped
from trajectories.trajectory import Trajectory

LABELS = ("heading_yaw", "heading_pitch", "yaw_rate", "pitch_rate", "speed")
"""Those of Mineault et al. (2021). Heading is in the camera's own axes; the rates are of the gaze's yaw and pitch."""

OMEGA = ("omega_x", "omega_y", "omega_z")
"""Angular velocity about the camera's own axes: looking up, turning right and rolling clockwise are positive."""

AT_REST = 1e-9  # m/s, below which a heading is rounding error, and is given as 0


def measure_labels(trajectory: Trajectory) -> dict[str, float]:
    """`LABELS` and `OMEGA` in the middle of a clip: the means between the frames just before and just after it."""
    _need_two_frames(trajectory)
    around = trajectory[[len(trajectory) // 2 - 1, (len(trajectory) + 1) // 2]]
    (before, after), seconds = around.rotations, float(np.ptp(around.times))
    turn = turns_between(before, after)
    middle = trajectory.rotations[len(trajectory) // 2] if len(trajectory) % 2 else turned(before, turn / 2)
    velocity = (around.positions[1] - around.positions[0]) @ middle / seconds
    heading_yaw, heading_pitch, speed = heading_and_speed(velocity)
    rates = _gaze_change(around.rotations) / seconds
    values = heading_yaw, heading_pitch, *rates, speed, *turn / seconds
    return dict(zip((*LABELS, *OMEGA), map(float, values), strict=True))


def heading_and_speed(velocity: np.ndarray) -> np.ndarray:
    """Heading yaw, heading pitch and speed (3, ...), of velocities (..., 3) in camera axes."""
    (right, down, forward), speed = np.moveaxis(velocity, -1, 0), np.linalg.norm(velocity, axis=-1)
    heading = np.arctan2(right, forward), np.arctan2(-down, np.hypot(right, forward))
    return np.array([*np.where(speed > AT_REST, heading, 0), speed])


def _gaze_change(rotations: np.ndarray) -> np.ndarray:
    """Of yaw and pitch, from one rotation to another. A gaze that tips over the vertical makes no half turn."""
    yaw, pitch, roll = gaze_angles(rotations)
    if np.cos(yaw[1] - yaw[0]) < 0 and np.cos(roll[1] - roll[0]) < 0:
        beyond = np.cos(roll).argmin()  # the one that is upside down has a pitch past 90 degrees
        yaw[beyond], pitch[beyond] = yaw[beyond] + math.pi, math.copysign(math.pi, pitch[beyond]) - pitch[beyond]
    return np.array([wrapped(yaw[1] - yaw[0]), pitch[1] - pitch[0]])


def omega_without_roll(rotations: np.ndarray, yaw_rate: float, pitch_rate: float) -> dict[str, float]:
    """`OMEGA` of a clip that has only the five labels, as 0.1.0's and the authors' have. Their heads never roll."""
    down = rotations[(len(rotations) - 1) // 2, 2] + rotations[len(rotations) // 2, 2]  # the world's, in camera axes
    omega = yaw_rate * down / np.linalg.norm(down) + [pitch_rate, 0, 0]
    return dict(zip(OMEGA, omega.tolist(), strict=True))


def velocities(trajectory: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """Linear and angular velocity (T, 3) at each frame, in its own camera axes, from it and its neighbours."""
    _need_two_frames(trajectory)
    times, rotations = trajectory.times, trajectory.rotations
    # A turn's axis is the same in the frames at both of its ends, so turns can be differenced like positions.
    angles = np.cumsum([np.zeros(3), *turns_between(rotations[:-1], rotations[1:])], axis=0)
    order = 2 if len(times) > 2 else 1
    linear, angular = (np.gradient(one, times, axis=0, edge_order=order) for one in (trajectory.positions, angles))  # type: ignore[call-overload]
    return np.einsum("tij,ti->tj", rotations, linear), angular


def _need_two_frames(trajectory: Trajectory) -> None:
    if len(trajectory) < 2:
        raise InputError("Velocities are measured between frames, so they need camera.frames to be 2 or more.")
