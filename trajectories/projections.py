"""From pixels to rays and back. Axes are OpenCV's: x right, y down, z forward, pixel centres at whole numbers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

Depth = Literal["planar", "range"]
Projected = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Projection(ABC):
    """What a pixel shows is at its ray times its depth."""

    width: int
    height: int
    fov_deg: float

    depth: ClassVar[Depth] = "range"
    """Whether depth is measured along the optical axis, or along each pixel's ray."""
    wraps: ClassVar[bool] = False
    """Whether the image's right edge joins its left edge."""

    @property
    @abstractmethod
    def focal(self) -> float:
        """Pixels in a radian, at the centre of the image."""

    @abstractmethod
    def unproject(self, columns: ArrayLike, rows: ArrayLike) -> np.ndarray:
        """The points (..., 3) at depth 1 that positions in the image show."""

    @abstractmethod
    def project(self, points: ArrayLike) -> Projected:
        """The column, row and depth of points (..., 3). They may lie outside the image."""

    def shows(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether positions lie in the picture."""
        x, y = self._from_centre(columns, rows)
        return (np.abs(x) <= self.width / 2) & (np.abs(y) <= self.height / 2)

    @cached_property
    def rays(self) -> np.ndarray:
        """(H, W, 3): each pixel's point at depth 1, or NaN where the pixel shows nothing."""
        rows, columns = np.indices((self.height, self.width))
        rays = np.where(self.shows(columns, rows)[..., None], self.unproject(columns, rows), np.nan)
        rays.flags.writeable = False  # equal cameras share them
        return rays

    def _from_centre(self, columns: ArrayLike, rows: ArrayLike) -> tuple[np.ndarray, ...]:
        return np.broadcast_arrays(np.subtract(columns, (self.width - 1) / 2), np.subtract(rows, (self.height - 1) / 2))

    def _from_corner(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray) -> Projected:
        return x + (self.width - 1) / 2, y + (self.height - 1) / 2, depth


class Pinhole(Projection):
    depth = "planar"

    @property
    def focal(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)

    def unproject(self, columns: ArrayLike, rows: ArrayLike) -> np.ndarray:
        x, y = self._from_centre(columns, rows)
        return np.stack([x / self.focal, y / self.focal, np.ones_like(x)], axis=-1)

    def project(self, points: ArrayLike) -> Projected:
        """A point behind the camera has no image, and is NaN."""
        x, y, z = np.moveaxis(np.asarray(points), -1, 0)
        z = np.where(z > 0, z, np.nan)
        return self._from_corner(x * self.focal / z, y * self.focal / z, z)


class Fisheye(Projection):
    """Equidistant: the distance from the centre is the angle from the axis, times `focal`.

    That is OpenCV's fisheye model with no distortion. The picture is a circle as wide as the image.
    """

    @property
    def focal(self) -> float:
        return self.width / math.radians(self.fov_deg)

    def unproject(self, columns: ArrayLike, rows: ArrayLike) -> np.ndarray:
        x, y = self._from_centre(columns, rows)
        angle = np.hypot(x, y) / self.focal
        scale = np.sinc(angle / np.pi) / self.focal
        return np.stack([x * scale, y * scale, np.cos(angle)], axis=-1)

    def project(self, points: ArrayLike) -> Projected:
        x, y, z = np.moveaxis(np.asarray(points), -1, 0)
        across = np.sqrt(x * x + y * y)
        radius, on_axis = self.focal * np.arctan2(across, z), across == 0  # straight back is anywhere on one circle
        scale = radius / (across + on_axis)
        return self._from_corner((x + on_axis) * scale, y * scale, np.sqrt(across * across + z * z))

    def shows(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return super().shows(columns, rows) & (np.hypot(*self._from_centre(columns, rows)) <= self.width / 2)


class Equirectangular(Projection):
    """Columns run from -180 degrees at the left edge to 180 at the right, and rows from straight up to down."""

    wraps = True

    @property
    def focal(self) -> float:
        """Unless the image is twice as wide as it is high, this is along its coarser axis."""
        return min(self.width / math.tau, self.height / math.pi)

    def unproject(self, columns: ArrayLike, rows: ArrayLike) -> np.ndarray:
        x, y = self._from_centre(columns, rows)
        right, down = x * math.tau / self.width, y * math.pi / self.height
        return np.stack([np.cos(down) * np.sin(right), np.sin(down), np.cos(down) * np.cos(right)], axis=-1)

    def project(self, points: ArrayLike) -> Projected:
        x, y, z = np.moveaxis(np.asarray(points), -1, 0)
        level = np.sqrt(x * x + z * z)
        right, down = np.arctan2(x, z) / math.tau, np.arctan2(y, level) / math.pi
        return self._from_corner(right * self.width, down * self.height, np.sqrt(level * level + y * y))


ProjectionName = Literal["pinhole", "fisheye", "equirectangular"]
PROJECTIONS: dict[str, type[Projection]] = {"pinhole": Pinhole, "fisheye": Fisheye, "equirectangular": Equirectangular}
