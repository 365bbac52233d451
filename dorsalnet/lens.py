"""The lens of a camera that is not ours. Axes are OpenCV's: x right, y down, z forward; pixel centres are whole."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from dorsalnet.settings import Checked
from trajectories.errors import InputError

MIN_FOV_DEG, MAX_PINHOLE_DEG = 5, 170
TERMS = {"pinhole": (0, 4, 5, 8, 12), "fisheye": (0, 4), "equirectangular": (0,)}
OFF_CENTRE = 0.1  # of a frame's side. A principal point farther from the middle suggests a frame of another size


class Lens(Checked, frozen=True):
    """Give `fov_deg`, or `intrinsics` from OpenCV's calibration. Both are of the frames as a player shows them."""

    fov_deg: float | None = Field(None, ge=MIN_FOV_DEG, le=360)
    """From the left edge to the right. A fisheye is then equidistant, with a circle as wide as the frame."""
    intrinsics: tuple[PositiveFloat, PositiveFloat, float, float] | None = None
    """fx, fy, cx and cy in pixels, or the 3x3 camera matrix."""
    distortion: tuple[float, ...] = ()
    """k1, k2, p1, p2 [, k3 [, k4, k5, k6 [, s1, s2, s3, s4]]], or a fisheye's k1 to k4."""
    projection: Literal["pinhole", "fisheye", "equirectangular"] = "pinhole"
    calibrated_size: tuple[PositiveInt, PositiveInt] | None = None
    """The width and height that `intrinsics` are for, if the frames have been resized since."""

    @field_validator("intrinsics", "distortion", mode="before")
    @classmethod
    def _flatten(cls, numbers: Any) -> Any:
        """OpenCV gives both as matrices."""
        if numbers is None:
            return None
        array = np.asarray(numbers, float)
        if array.shape != (3, 3):
            return array.ravel().tolist()
        if array[0, 1] or array[1, 0] or array[2].tolist() != [0, 0, 1]:
            raise ValueError("a camera matrix has the rows (fx, 0, cx), (0, fy, cy) and (0, 0, 1)")
        return array[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()

    @field_validator("intrinsics", mode="before")
    @classmethod
    def _count(cls, numbers: Any) -> Any:
        if numbers is not None and np.size(numbers) != 4 and np.shape(numbers) != (3, 3):
            raise ValueError("should be the four numbers fx, fy, cx and cy")
        return numbers

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.projection == "equirectangular":
            if self.intrinsics or self.fov_deg not in (None, 360):
                raise ValueError("an equirectangular frame shows all 360 degrees, so give no field of view")
        elif (self.fov_deg is None) == (self.intrinsics is None):
            raise ValueError("give either a field of view or intrinsics")
        if not self.intrinsics and (self.distortion or self.calibrated_size):
            raise ValueError("distortion terms and a calibrated size go with intrinsics")
        if self.projection == "pinhole" and (self.fov_deg or 0) > MAX_PINHOLE_DEG:
            raise ValueError(
                f"a pinhole sees at most {MAX_PINHOLE_DEG} degrees. For a wider lens, give the projection fisheye"
            )
        if len(self.distortion) not in TERMS[self.projection]:
            counts = " or ".join(map(str, TERMS[self.projection][1:]))
            raise ValueError(f"a {self.projection} has {counts} distortion terms, not {len(self.distortion)}")
        return self

    def project(self, rays: np.ndarray, size: tuple[int, int], aspect: float = 1.0) -> np.ndarray:
        """The column and row (..., 2) at which a frame shows rays (..., 3), or NaN where it does not.

        `size` is the frame's height and width, and `aspect` the width of its pixels over their height.
        """
        height, width = size
        fx, fy, cx, cy = self.intrinsics_at(size, aspect)
        x, y, z = np.moveaxis(np.asarray(rays, float), -1, 0)
        if self.projection == "equirectangular":
            x, y = np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))
        else:
            off_axis, turn = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
            around = np.array([np.cos(turn), np.sin(turn)])
            off_axis = np.where(off_axis <= self._reach(), off_axis, np.nan)
            x, y = self._radius(off_axis) * around
            if self.projection == "pinhole" and self.distortion:
                _, _, p1, p2, _, _, _, _, s1, s2, s3, s4 = self._terms()
                u, v = np.tan(off_axis) * around
                square = u * u + v * v
                x = x + 2 * p1 * u * v + p2 * (square + 2 * u * u) + square * (s1 + s2 * square)
                y = y + 2 * p2 * u * v + p1 * (square + 2 * v * v) + square * (s3 + s4 * square)
        positions = np.stack([fx * x + cx, fy * y + cy], -1)
        inside = ((positions >= -0.5) & (positions <= [width - 0.5, height - 0.5])).all(-1, keepdims=True)
        return np.where(inside, positions, np.nan)

    def _terms(self) -> np.ndarray:
        return np.pad(self.distortion, (0, 12 - len(self.distortion)))

    def _radius(self, off_axis: np.ndarray) -> np.ndarray:
        """How far from the principal point a ray lands, in focal lengths."""
        terms = self._terms()
        if self.projection == "fisheye":
            return off_axis * polyval(off_axis**2, [1, *terms[:4]])
        plain = np.tan(off_axis)
        return plain * polyval(plain**2, [1, *terms[[0, 1, 4]]]) / polyval(plain**2, [1, *terms[5:8]])

    def _reach(self) -> float:
        """The widest angle that the lens describes. Beyond it, a fitted polynomial folds rays back into the frame."""
        widest = (self.fov_deg or 360) / 2 if self.projection == "fisheye" else 89
        angles = np.radians(np.linspace(0, widest, 2000))
        return angles[np.append(np.diff(self._radius(angles)) <= 0, True).argmax()]

    def intrinsics_at(self, size: tuple[int, int], aspect: float = 1.0) -> tuple[float, ...]:
        """fx, fy, cx and cy for frames of some height and width."""
        height, width = size
        middle = (width - 1) / 2, (height - 1) / 2
        if self.projection == "equirectangular":
            return width / math.tau, height / math.pi, *middle
        if self.intrinsics is None:
            half = math.radians(self.fov_deg or 0) / 2
            focal = width / 2 / (half if self.projection == "fisheye" else math.tan(half))
            return focal, focal * aspect, *middle
        fx, fy, cx, cy = self.intrinsics
        if self.calibrated_size is None:
            if abs(cx - middle[0]) > OFF_CENTRE * width or abs(cy - middle[1]) > OFF_CENTRE * height:
                raise InputError(
                    f"The principal point ({cx:g}, {cy:g}) is far from the middle of these {width}x{height} frames. "
                    "Give the size that the intrinsics are for, with --calibrated-size or `calibrated_size`."
                )
            return self.intrinsics
        across, down = width / self.calibrated_size[0], height / self.calibrated_size[1]
        if not any(math.isclose(across * shape, down, rel_tol=0.02) for shape in (1, aspect)):
            calibrated = "x".join(map(str, self.calibrated_size))
            raise InputError(
                f"The intrinsics are for {calibrated}, and these {width}x{height} frames have another shape, so they "
                "were cropped or turned. Give intrinsics for the frames as a player shows them."
            )
        return fx * across, fy * down, (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5


def check_lens(lens: object) -> Lens:
    if not isinstance(lens, Lens):
        raise InputError(
            "A video does not say how wide its view is, and the same motion looks different through each lens. Give "
            "the horizontal field of view with --fov DEG, or a calibration with --intrinsics FX,FY,CX,CY. "
            "In Python, pass lens=dorsalnet.Lens(fov_deg=DEG)."
        )
    return lens
