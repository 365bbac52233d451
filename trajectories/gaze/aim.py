"""Turning the eye toward points. It is aimed by yaw and pitch, so the horizon tilts only as the head does."""

import numpy as np

from trajectories.rotations import gaze_angles, gaze_rotations
from trajectories.trajectory import Trajectory


def track(head: Trajectory, points: np.ndarray, gain: float = 1.0, centred: int = 0) -> np.ndarray:
    """Lines of sight (T, 3) that follow a point (3,), or a point for each pose (T, 3).

    At the pose numbered `centred` the eye is on the point. From there it makes the share `gain` of the turn in the head
    that would keep it so.
    """
    wanted = _angles(points - head.positions)
    in_head = np.unwrap(wanted - np.array(gaze_angles(head.rotations)[:2]))
    return gaze_rotations(*(wanted - (1 - gain) * (in_head - in_head[:, centred, None])))[..., 2]


def looking_along(head: Trajectory, sights: np.ndarray) -> Trajectory:
    """An eye with these lines of sight (T, 3), and with the head's position and roll."""
    yaw, pitch = _angles(sights)
    return Trajectory.of(head.times, gaze_rotations(yaw, pitch, gaze_angles(head.rotations)[2]), head.positions)


def _angles(directions: np.ndarray) -> np.ndarray:
    north, east, down = directions.T
    return np.array([np.arctan2(east, north), np.arctan2(-down, np.hypot(north, east))])
