"""Turning the eye toward points. It is aimed by yaw and pitch, so the horizon tilts only as the head does."""

from typing import NamedTuple, Self

import numpy as np

from trajectories.rotations import gaze_angles, gaze_rotations
from trajectories.trajectory import Trajectory


class Head(NamedTuple):
    """A trajectory in a form that is quick to interpolate."""

    times: np.ndarray
    positions: np.ndarray
    angles: np.ndarray
    """Yaw, pitch and roll (3, T), with no jump at half a turn."""

    @classmethod
    def of(cls, path: Trajectory) -> Self:
        angles = np.array(gaze_angles(path.rotations))
        return cls(path.times, path.positions, _unwrapped(angles))

    def at(self, times: np.ndarray) -> Self:
        """At rising times. Beyond its ends it stands still."""
        first, last = np.searchsorted(self.times, (times[0], times[-1]))
        near = slice(max(first - 1, 0), last + 1)  # or each saccade of a long film would read all of it
        rows = np.array([np.interp(times, self.times[near], row[near]) for row in (*self.positions.T, *self.angles)])
        return type(self)(times, rows[:3].T, rows[3:])


def track(head: Head, points: np.ndarray, gain: float = 1.0, centred: int = 0) -> np.ndarray:
    """Lines of sight (T, 3) that follow a point (3,), or a point for each of the head's times (T, 3).

    At the time numbered `centred` the eye is on the point. From there it makes the share `gain` of the turn in the head
    that would keep it so.
    """
    angles = _yaw_and_pitch(points - head.positions)
    if gain != 1:
        in_head = _unwrapped(angles - head.angles[:2])
        angles -= (1 - gain) * (in_head - in_head[:, centred, None])
    return sight(*angles)


def sight(yaw: np.ndarray | float, pitch: np.ndarray | float) -> np.ndarray:
    """Unit vectors, (3,) or (T, 3)."""
    level = np.cos(pitch)
    return np.array([level * np.cos(yaw), level * np.sin(yaw), -np.sin(pitch)]).T


def looking_along(head: Head, sights: np.ndarray) -> Trajectory:
    """An eye with these lines of sight (T, 3), and with the head's position and roll."""
    yaw, pitch = _yaw_and_pitch(sights)
    return Trajectory.of(head.times, gaze_rotations(yaw, pitch, head.angles[2]), head.positions)


def _yaw_and_pitch(directions: np.ndarray) -> np.ndarray:
    north, east, down = directions.T
    return np.array([np.arctan2(east, north), np.arctan2(-down, np.hypot(north, east))])


def _unwrapped(angles: np.ndarray) -> np.ndarray:
    """`np.unwrap` is slow, and seldom has anything to do."""
    return np.unwrap(angles) if (np.abs(angles[:, 1:] - angles[:, :-1]) > np.pi).any() else angles
