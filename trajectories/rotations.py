"""Camera-to-world rotations. World axes are north, east, down, and a camera's are right, down, forward.

These are closed forms in NumPy, since every location that a clip tries needs a few, and SciPy's take ten times as long.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

CAMERA_TO_BODY = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
"""Takes (right, down, forward) to (forward, right, down)."""

VERTICAL = 1e-6  # radians from straight up or down, within which a gaze has no yaw of its own


def gaze_rotations(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike = 0.0) -> np.ndarray:
    """Rotations (..., 3, 3) from radians. Yaw 0 faces north; right, up and clockwise are positive."""
    angles = np.array(np.broadcast_arrays(yaw, pitch, roll), float)
    (cos_yaw, cos_pitch, cos_roll), (sin_yaw, sin_pitch, sin_roll) = np.cos(angles), np.sin(angles)
    right = np.array([-sin_yaw, cos_yaw, np.zeros_like(cos_yaw)])
    down = np.array([cos_yaw * sin_pitch, sin_yaw * sin_pitch, cos_pitch])
    forward = np.array([cos_yaw * cos_pitch, sin_yaw * cos_pitch, -sin_pitch])
    axes = np.array([right * cos_roll + down * sin_roll, down * cos_roll - right * sin_roll, forward])
    return np.ascontiguousarray(axes.transpose(*range(2, axes.ndim), 1, 0))


def gaze_angles(rotations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The yaw, pitch and roll of rotations (..., 3, 3). A vertical gaze has no roll: it all counts as yaw."""
    right, down, forward = (rotations[..., axis] for axis in range(3))
    level = np.hypot(forward[..., 0], forward[..., 1])
    yaw = np.where(
        level > VERTICAL, np.arctan2(forward[..., 1], forward[..., 0]), np.arctan2(-right[..., 0], right[..., 1])
    )
    roll = np.where(level > VERTICAL, np.arctan2(right[..., 2], down[..., 2]), 0.0)
    return yaw, np.arctan2(-forward[..., 2], level), roll


def turns_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The shortest turns (..., 3) from some rotations to others: axis times angle, in the camera's own axes."""
    step = first.swapaxes(-1, -2) @ second
    sines = (step[..., [2, 0, 1], [1, 2, 0]] - step[..., [1, 2, 0], [2, 0, 1]]) / 2
    cosine = (np.trace(step, axis1=-2, axis2=-1) - 1) / 2
    if np.any(cosine < -0.99):  # near a half turn, the sines say little of the axis
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(step.reshape(-1, 3, 3)).as_rotvec().reshape(sines.shape)
    angle = np.arctan2(np.linalg.norm(sines, axis=-1), cosine)
    return sines / np.sinc(angle / np.pi)[..., None]


def turned(rotations: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Rotations (..., 3, 3) after turns (..., 3) about the camera's own axes, by Rodrigues' formula."""
    cross = np.zeros((*turns.shape, 3))
    cross[..., [2, 0, 1], [1, 2, 0]], cross[..., [1, 2, 0], [2, 0, 1]] = turns, -turns
    half_turns = np.linalg.norm(turns, axis=-1)[..., None, None] / np.pi
    return rotations @ (np.eye(3) + np.sinc(half_turns) * cross + np.sinc(half_turns / 2) ** 2 / 2 * (cross @ cross))


def quaternion_of(rotation: np.ndarray) -> list[float]:
    """The unit quaternion (w, x, y, z) of one rotation, by Shepperd's method. Its largest part is positive."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    multiples = [  # of the quaternion, by 4w, 4x, 4y and 4z
        [1 + a + e + i, h - f, c - g, d - b],
        [h - f, 1 + a - e - i, b + d, c + g],
        [c - g, b + d, 1 - a + e - i, f + h],
        [d - b, c + g, f + h, 1 - a - e + i],
    ]
    largest = multiples[max(range(4), key=lambda part: multiples[part][part])]
    return [part / math.hypot(*largest) for part in largest]


def rotation_of(w: float, x: float, y: float, z: float) -> np.ndarray:
    """The rotation of one quaternion, which need not have a length of 1."""
    if not (length := math.hypot(w, x, y, z)) > 0:
        raise ValueError(f"the quaternion {w, x, y, z} is no rotation")
    w, x, y, z = w / length, x / length, y / length, z / length
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )


def wrapped(angle: ArrayLike) -> np.ndarray:
    """The same angle, from -pi to pi."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi
