"""The pinhole camera. Its axes are OpenCV's: x right, y down, z forward, pixel centres at whole numbers."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from trajectories.errors import InputError
from trajectories.settings import Settings

MAX_CLIP_PIXELS = 2**27  # a clip is held in memory whole
MAX_STACKED_ROWS = 1_000_000  # libpng's limit


class Camera(Settings):
    width: int = Field(112, ge=2, le=4096, description="Pixels")
    height: int = Field(112, ge=2, le=4096, description="Pixels")
    fov_deg: float = Field(120.0, ge=1, le=170, description="Horizontal field of view")
    frames: int = Field(10, ge=1, le=10_000, description="Frames in a clip")
    fps: float = Field(30.0, ge=0.1, le=10_000, description="Frames a second")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        self.check_clip(self.frames)
        return self

    def check_clip(self, frames: int) -> None:
        rows = frames * self.height
        if rows * self.width > MAX_CLIP_PIXELS or rows > MAX_STACKED_ROWS:
            raise InputError(
                f"a clip of {frames} frames of {self.width}x{self.height} is too large: the limits are "
                f"{MAX_CLIP_PIXELS:,} pixels and {MAX_STACKED_ROWS:,} rows (frames x height)"
            )

    @property
    def focal(self) -> float:
        """The focal length in pixels."""
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([[self.focal, 0, (self.width - 1) / 2], [0, self.focal, (self.height - 1) / 2], [0, 0, 1]])

    @property
    def times(self) -> np.ndarray:
        """Each frame's time in seconds, with 0 in the middle of the clip."""
        return self.times_of(self.frames)

    def times_of(self, frames: int) -> np.ndarray:
        return (np.arange(frames) - (frames - 1) / 2) / self.fps
