"""A trajectory: all that passes between sampling, collision, rendering and labels."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trajectories.errors import InputError
from trajectories.rotations import turned, turns_between

RIGID = 1e-3  # how far a rotation's axes may be from unit length and from right angles
MAX_METRES = 1e6  # from the origin


@dataclass(frozen=True)
class Trajectory:
    """Rising times (T,) in seconds, and camera-to-world poses (T, 4, 4) in metres north, east and down."""

    times: np.ndarray
    poses: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, rotations: np.ndarray, positions: np.ndarray) -> Self:
        poses = np.zeros((len(times), 4, 4))
        poses[:, :3, :3], poses[:, :3, 3], poses[:, 3, 3] = rotations, positions, 1
        return cls(times, poses)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: Any) -> Self:
        return type(self)(self.times[frames], self.poses[frames])

    @property
    def rotations(self) -> np.ndarray:
        return self.poses[:, :3, :3]

    @property
    def positions(self) -> np.ndarray:
        return self.poses[:, :3, 3]

    @property
    def middle_position(self) -> np.ndarray:
        """The position of the middle frame, or halfway between the middle two."""
        return (self.positions[(len(self) - 1) // 2] + self.positions[len(self) // 2]) / 2

    def at(self, times: ArrayLike) -> Self:
        """At other times within its own. Between two poses it moves straight and turns evenly."""
        times = np.atleast_1d(np.asarray(times, float))
        first = (np.searchsorted(self.times, times, "right") - 1).clip(0, max(len(self) - 2, 0))
        before, after = self[first], self[np.minimum(first + 1, len(self) - 1)]
        share = ((times - before.times) / np.maximum(after.times - before.times, 1e-300))[:, None]
        rotations = turned(before.rotations, share * turns_between(before.rotations, after.rotations))
        return self.of(times, rotations, before.positions + share * (after.positions - before.positions))

    def placed(self, point: ArrayLike, yaw: float) -> Self:
        """Turned to the right about the vertical through the origin, and moved so that the origin is at a point."""
        move = np.eye(4)
        move[:2, :2], move[:3, 3] = [[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]], point
        return type(self)(self.times, move @ self.poses)


def distances_along(points: np.ndarray) -> np.ndarray:
    """How far each of some points (T, 3) is from the first, by way of those between."""
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))


def checked_poses(poses: Any) -> np.ndarray:
    """A user's poses as float64 (T, 4, 4), or an `InputError` that names the first that is not rigid."""
    try:
        poses = np.array(poses, float)
    except (TypeError, ValueError):
        raise InputError(f"Poses are an array (T, 4, 4) of numbers, not {poses!r:.60}.") from None
    if poses.shape[1:] != (4, 4) or not len(poses):
        raise InputError(f"Poses are camera-to-world matrices of shape (T, 4, 4), not {poses.shape}.")
    _require(np.isfinite(poses).all(axis=(1, 2)), "has a number that is NaN or infinite")
    _require(np.abs(poses[:, 3] - [0, 0, 0, 1]).max(axis=1) < RIGID, "does not end in the row 0, 0, 0, 1")
    _require(np.abs(poses[:, :3, 3]).max(axis=1) < MAX_METRES, f"is over {MAX_METRES:,.0f} m from the origin")
    rotations = poses[:, :3, :3]
    error = rotations.swapaxes(1, 2) @ rotations - np.eye(3)
    _require(np.abs(error).max(axis=(1, 2)) < RIGID, "is scaled or sheared: its first three columns are no rotation")
    _require(np.linalg.det(rotations) > 0, "is mirrored. Its columns are the camera's right, down and forward")
    if np.abs(error).max() > 1e-12:  # as from float32: one Newton step squares it away
        poses[:, :3, :3] -= rotations @ error / 2
    return poses


def checked_coordinates(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, ...]:
    """A user's two arrays, as finite floats of one shape."""
    try:
        arrays = np.broadcast_arrays(np.asarray(first, float), np.asarray(second, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected two arrays of numbers whose shapes broadcast: {error}") from None
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError("A coordinate is NaN or infinite.")
    return tuple(arrays)


def checked_rays(origins: ArrayLike, directions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A user's rays as origins and unit directions, both (..., 3)."""
    given, (origins, directions) = (origins, directions), checked_coordinates(origins, directions)
    if any(np.shape(one)[-1:] != (3,) for one in given) or not directions.any(axis=-1).all():
        raise InputError("Origins and directions have the shape (..., 3), and no direction may be zero.")
    return origins, directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def _require(holds: np.ndarray, fault: str) -> None:
    if not holds.all():
        raise InputError(f"Pose {holds.argmin()}, counting from 0, {fault}.")
