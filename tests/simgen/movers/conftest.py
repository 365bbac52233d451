import numpy as np
import pytest

from simgen.worlds import World, sheet
from simgen.worlds.materials import GRASS
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory


@pytest.fixture
def lawn():
    world = World()
    world.add(sheet(200, 200, GRASS, 4))
    world.stand_on(world.meshes[0], 50)
    return world


@pytest.fixture
def glide():
    def poses(frames, speed=0.0, yaw_rate=0.0, pitch=0.0, height=1.5, fps=30):
        """Northward through the origin."""
        times = (np.arange(frames) - (frames - 1) / 2) / fps
        rotations = gaze_rotations(yaw_rate * times, np.full(frames, pitch))
        return Trajectory.of(times, rotations, np.outer(times, [speed, 0, 0]) - [0, 0, height]).poses

    return poses
