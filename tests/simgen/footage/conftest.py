import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import simgen
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory


class Stroll:
    """A camera that walks and looks about in a forest, along a path known at any time."""

    def __init__(self):
        self.scene = simgen.Scene("forest")
        places = ([north, east, 0] for north in range(0, 60, 3) for east in range(0, 60, 3))
        for self.origin in map(np.array, places):
            self.origin = self.origin - [0, 0, 1.7 + abs(float(self.scene.ground(*self.origin[:2])))]
            if self.scene.is_clear(self.path(np.arange(0, 2.5, 0.1)).poses):
                break

    def path(self, times):
        t = np.asarray(times, float)
        rotations = gaze_rotations(0.25 * np.sin(2.5 * t), 0.06 * np.sin(3 * t + 1) - 0.05, 0.03 * np.sin(2 * t))
        return Trajectory.of(t, rotations, self.origin + np.c_[1.5 * t, 0.3 * np.sin(1.3 * t), 0.03 * np.sin(4 * t)])

    def film(self, times, width=112, height=112, fov_deg=120, **camera):
        camera |= {"width": width, "height": height, "fov_deg": fov_deg}
        return self.scene.render(self.path(times).poses, camera=camera).rgb

    def write_poses(self, file, times, clock=0.0, change=lambda poses: poses):
        """In TUM's format, whose world has z up."""
        poses = change(np.diag([1.0, -1, -1, 1]) @ self.path(times).poses)
        rows = np.c_[times + clock, poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]
        np.savetxt(file, rows, "%.9f", header="timestamp tx ty tz qx qy qz qw")
        return file


@pytest.fixture(scope="session")
def stroll():
    return Stroll()
