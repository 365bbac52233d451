"""Writing a trajectory and its velocities as a CSV file, which `read_recording` reads with no keys."""

from pathlib import Path

import numpy as np

from trajectories.labels import OMEGA, heading_and_speed, velocities
from trajectories.trajectory import Trajectory

COLUMNS = (
    "time", "north", "east", "down", "camera_qx", "camera_qy", "camera_qz", "camera_qw",
    "heading_yaw", "heading_pitch", "speed", *OMEGA,
)  # fmt: skip


def write_recording(file: Path, trajectory: Trajectory) -> None:
    from scipy.spatial.transform import Rotation  # slow to import, and `simgen --help` must not wait for it

    linear, angular = velocities(trajectory)
    quaternions = Rotation.from_matrix(trajectory.rotations).as_quat()
    rows = np.column_stack([trajectory.times, trajectory.positions, quaternions, *heading_and_speed(linear), angular])
    np.savetxt(file, rows, "%.15g", ",", header=",".join(COLUMNS), comments="")
