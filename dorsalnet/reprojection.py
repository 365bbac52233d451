"""Bringing frames from any lens to a model's camera, so that a degree spans as many pixels as it did in training."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from dorsalnet.lens import Lens
from trajectories.errors import InputError

GREY = 123.0
MAX_SAMPLES = 8  # along each side of a pixel
MAX_SPACING = 1.5  # pixels of the frame between samples, each of which blends two
MIN_SEEN = 4  # pixels along each side

Map = tuple[np.ndarray, np.ndarray]  # columns and rows, for cv2.remap


@dataclass(frozen=True)
class View:
    """An ideal camera, as simgen renders with: it has square pixels, and is centred on the optical axis."""

    height: int
    width: int
    fov_deg: float
    fill: float | None = GREY
    """The value of pixels that the lens does not see. With None, each takes that of the nearest pixel that it sees."""
    projection: str = "pinhole"

    @classmethod
    def of(cls, model: object, fill: float | None = GREY) -> Self:
        """The camera that a model was trained with. What it does not say is as in the paper."""
        height, width = getattr(model, "height", 112), getattr(model, "width", 112)
        return cls(height, width, getattr(model, "fov_deg", 120.0), fill, getattr(model, "projection", "pinhole"))

    @property
    def focal(self) -> float:
        """Pixels in a radian, at the centre."""
        half = math.radians(self.fov_deg) / 2
        return self.width / 2 / (math.tan(half) if self.projection == "pinhole" else half)

    def with_focal(self, focal: float) -> Self:
        half = self.width / 2 / focal
        return replace(self, fov_deg=math.degrees(2 * (math.atan(half) if self.projection == "pinhole" else half)))

    def rays(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The directions (..., 3) that positions in the view show. A pinhole's have a depth of 1."""
        x, y = (columns - (self.width - 1) / 2) / self.focal, (rows - (self.height - 1) / 2) / self.focal
        parts = x, y, np.ones(())
        if self.projection == "fisheye":
            scale = np.sinc(np.hypot(x, y) / np.pi)
            parts = x * scale, y * scale, np.cos(np.hypot(x, y))
        elif self.projection == "equirectangular":
            down = y * self.focal * math.pi / self.height
            parts = np.cos(down) * np.sin(x), np.sin(down), np.cos(down) * np.cos(x)
        return np.stack(np.broadcast_arrays(*parts), -1)

    def blank(self) -> np.ndarray:
        """Which pixels (height, width) are always black: those outside a fisheye's circle."""
        y, x = (np.arange(side) - (side - 1) / 2 for side in (self.height, self.width))
        return (np.hypot(x, y[:, None]) > self.width / 2) & (self.projection == "fisheye")


class _Sampling(NamedTuple):
    halvings: int  # of the frame, before it is sampled
    positions: Map  # in the halved frame, of a square of samples for each pixel of `box`
    box: tuple[slice, slice]  # the rows and columns of the view in which the lens sees anything
    nearest: Map | None  # for each pixel of the view, the position in `box` to copy, if there is no fill


def for_opencv(frame: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(frame, np.uint8 if frame.dtype == np.uint8 else np.float32)


def reproject(frame: np.ndarray, lens: Lens, view: View, aspect: float = 1.0) -> np.ndarray:
    """A grey or RGB frame as the view would show it, in floats (height, width, 3).

    Each pixel is the mean over its whole area, as on a sensor, so that fine texture does not alias into false motion.
    `aspect` is the width of the frame's pixels over their height.
    """
    halvings, positions, (rows, columns), nearest = _sampling(lens, view, frame.shape[:2], aspect)
    frame = for_opencv(frame)
    for _ in range(halvings):  # several times as fast as one larger step
        height, width = frame.shape[0] // 2, frame.shape[1] // 2
        frame = cv2.resize(frame[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    samples = cv2.remap(frame.astype(np.float32), *positions, cv2.INTER_LINEAR, borderValue=(view.fill or 0,) * 3)
    part = cv2.resize(samples, (columns.stop - columns.start, rows.stop - rows.start), interpolation=cv2.INTER_AREA)
    if nearest:
        pixels = cv2.remap(part, *nearest, cv2.INTER_NEAREST)
    else:
        pixels = np.full((view.height, view.width, *part.shape[2:]), view.fill, np.float32)
        pixels[rows, columns] = part
    if view.projection == "fisheye":
        pixels[view.blank()] = 0
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def seen(lens: Lens, view: View, size: tuple[int, int], aspect: float = 1.0) -> np.ndarray:
    """Which pixels of the view (height, width) have their centres in a frame of some height and width."""
    return np.isfinite(_positions(lens, view, size, aspect, np.arange(view.width), np.arange(view.height))[..., 0])


def widest_view(lens: Lens, size: tuple[int, int], aspect: float, shape: tuple[int, int], max_fov_deg: float) -> View:
    """The widest view of a height and width, `shape`, that frames of `size` fill. Half a pixel may be lacking."""
    low, high = 1.0, min(max_fov_deg, lens.fov_deg or max_fov_deg)
    if seen(lens, View(*shape, high), size, aspect).all():
        return View(*shape, high)
    while high - low > 0.05:
        middle = round((low + high) / 2, 2)
        low, high = (middle, high) if seen(lens, View(*shape, middle), size, aspect).all() else (low, middle)
    return View(*shape, low)


def _positions(
    lens: Lens, view: View, size: tuple[int, int], aspect: float, columns: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return lens.project(view.rays(columns, rows[:, None]), size, aspect)


@lru_cache(8)
def _sampling(lens: Lens, view: View, size: tuple[int, int], aspect: float) -> _Sampling:
    centres = _positions(lens, view, size, aspect, np.arange(view.width), np.arange(view.height))
    rows, columns = (np.flatnonzero(np.isfinite(centres[..., 0]).any(axis)) for axis in (1, 0))
    if min(len(rows), len(columns)) < min(MIN_SEEN, view.height, view.width):
        raise InputError(
            f"This lens covers only {len(columns)}x{len(rows)} pixels of a view that is {view.fov_deg:.0f} degrees "
            "wide, which is too little. A field of view is in degrees, and intrinsics are in pixels."
        )
    # How many of the frame's pixels lie between neighbours in the view
    spans = np.concatenate([np.linalg.norm(np.diff(centres, axis=axis), axis=-1).ravel() for axis in (0, 1)])
    least, most = np.nanquantile(spans, [0.02, 0.98])  # the rest may be at a panorama's seam and poles
    halvings = max(0, math.floor(math.log2(least / 2)), math.ceil(math.log2(most / MAX_SAMPLES)))
    span = most / 2**halvings
    samples = 1 if span < 1 + 1e-6 else max(2, math.ceil(span / MAX_SPACING))
    box = (
        slice(max(rows[0] - 1, 0), min(rows[-1] + 2, view.height)),
        slice(max(columns[0] - 1, 0), min(columns[-1] + 2, view.width)),
    )
    down, across = ((np.arange(side.start * samples, side.stop * samples) + 0.5) / samples - 0.5 for side in box)
    positions = (_positions(lens, view, size, aspect, across, down) + 0.5) / 2**halvings - 0.5
    positions = positions.clip(0, [(size[1] >> halvings) - 1, (size[0] >> halvings) - 1])
    nearest = None
    if view.fill is None:
        partial = np.ones((view.height, view.width), bool)
        partial[box] = np.isnan(positions[..., 0]).reshape(-1, samples, len(across) // samples, samples).any((1, 3))
        row, column = distance_transform_edt(partial, return_distances=False, return_indices=True)
        nearest = _map(column - box[1].start, row - box[0].start)
    return _Sampling(halvings, _map(*np.moveaxis(np.nan_to_num(positions, nan=-2), -1, 0)), box, nearest)


def _map(columns: np.ndarray, rows: np.ndarray) -> Map:
    return np.ascontiguousarray(columns, np.float32), np.ascontiguousarray(rows, np.float32)
