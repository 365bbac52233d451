"""The collision rule of Mineault et al. (2021), which every simulator applies."""

import math

import numpy as np
from pydantic import Field

from trajectories.camera import Camera
from trajectories.settings import Settings

BODY = 0.5  # of `near`: how far each eye keeps from everything, in any direction, where the geometry is known


class Collision(Settings):
    near: float = Field(0.5, ge=0, le=10, description="Least depth in the central half of a frame, in metres")
    attempts: int = Field(1000, ge=1, le=100_000, description="Locations tried for one motion before it is dropped")

    def too_close(self, depth: np.ndarray) -> bool:
        """Whether anything in the central half of depth frames (..., H, W) is nearer than allowed.

        Depth is the projection's own: planar for a pinhole, and range for the others.
        """
        height, width = depth.shape[-2:]
        centre = depth[..., height // 4 : height - height // 4, width // 4 : width - width // 4]
        return bool((centre < self.near).any())

    def reach(self, camera: Camera) -> float:
        """Nothing farther than this from an eye can be too close."""
        corner = math.hypot(camera.width / 4 + 1, camera.height / 4 + 1, camera.focal) / camera.focal
        return self.near * (corner if camera.lens.depth == "planar" else 1) + 0.01
