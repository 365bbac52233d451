"""A path of your own: circle a point of the ground, and keep looking at it.

simgen preview orbit.gif --set motion.path=examples/orbit.py --set motion.parameters.radius=3
"""

import numpy as np

from trajectories.rotations import gaze_rotations


def path(rng, times, scene, radius: float = 4.0, speed: float = 1.5, height: float = 1.6):
    """Each argument after `scene` is a key of `motion.parameters`."""
    if (centre := scene.draw_spot(rng)) is None:
        return None
    yaw = rng.uniform(-np.pi, np.pi) + rng.choice([-1, 1]) * speed / radius * times
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = gaze_rotations(yaw, -np.arctan2(height, radius))
    poses[:, :3, 3] = centre - np.hypot(radius, height) * poses[:, :3, 2]
    return poses
