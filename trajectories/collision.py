"""The collision rule of Mineault et al. (2021), which every simulator applies."""

import numpy as np
from pydantic import Field

from trajectories.settings import Settings

BODY = 0.5  # of `near`: how far the eye keeps from everything, in any direction, where the geometry is known


class Collision(Settings):
    near: float = Field(0.5, ge=0, le=10, description="Least planar depth in the central half of a frame, in metres")
    attempts: int = Field(1000, ge=1, le=100_000, description="Places tried for one motion before it is dropped")

    def too_close(self, depth: np.ndarray) -> bool:
        """Whether anything in the central half of depth frames (..., H, W) is nearer than allowed."""
        height, width = depth.shape[-2:]
        centre = depth[..., height // 4 : height - height // 4, width // 4 : width - width // 4]
        return bool(centre.min() < self.near)
