"""Writing a trajectory and its velocities as a CSV file, which `read_recording` reads with no keys."""

from pathlib import Path

import numpy as np

from trajectories.labels import AT_REST, OMEGA, velocities
from trajectories.trajectory import Trajectory

COLUMNS = (
    "time", "north", "east", "down", "camera_qx", "camera_qy", "camera_qz", "camera_qw",
    "heading_yaw", "heading_pitch", "speed", *OMEGA,
)  # fmt: skip


def write_recording(file: Path, trajectory: Trajectory) -> None:
    from scipy.spatial.transform import Rotation  # slow to import, and `simgen --help` must not wait for it

    linear, angular = velocities(trajectory)
    speed = np.linalg.norm(linear, axis=1)
    right, down, forward = linear.T
    heading = np.where(speed > AT_REST, [np.arctan2(right, forward), np.arctan2(-down, np.hypot(right, forward))], 0)
    quaternions = Rotation.from_matrix(trajectory.rotations).as_quat()
    rows = np.column_stack([trajectory.times, trajectory.positions, quaternions, *heading, speed, angular])
    np.savetxt(file, rows, "%.15g", ",", header=",".join(COLUMNS), comments="")
