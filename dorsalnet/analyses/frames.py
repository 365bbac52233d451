"""Checking a user's frames, and bringing them to a model's size."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from dorsalnet.lens import Lens, check_lens
from dorsalnet.reprojection import View, for_opencv, reproject
from trajectories.errors import InputError

MAX_PIXELS = 500_000  # in a frame of a model's input
SCAN_PIXELS = 2**24

Fitter = Callable[[np.ndarray, float], np.ndarray]
"""Takes a frame and the width of its pixels over their height, and gives float (height, width, 3)."""


def check_frames(
    frames: Any, what: str, leading: tuple[str, ...] = ("frames",), pixel_range: tuple[float, float] | None = None
) -> None:
    """Refuse an array that is not (*leading, height, width), grey or RGB, with values in `pixel_range` or 0 to 255."""
    shape, axes = tuple(frames.shape), len(leading) + 2
    if not (len(shape) >= axes and shape[axes:] in ((), (1,), (3,)) and min(shape) > 0 and shape[axes - 1] > 4):
        names = ", ".join(leading)
        raise InputError(f"{what} has the shape {shape}, not ({names}, height, width) or ({names}, height, width, 3).")
    if frames.dtype == np.uint8 and not pixel_range:
        return
    if frames.dtype.kind not in ("biuf" if pixel_range else "iuf"):
        raise InputError(f"{what} holds {frames.dtype}, not pixels from 0 to 255. Save it as uint8.")
    step = max(1, SCAN_PIXELS // math.prod(shape[1:]))
    blocks = (np.asarray(frames[start : start + step]) for start in range(0, len(frames), step))
    ends = np.array([(block.min(), block.max()) for block in blocks], float)
    if pixel_range:
        if not pixel_range[0] <= ends.min() < ends.max() <= pixel_range[1]:
            raise InputError(f"{what} runs from {ends.min():g} to {ends.max():g}, not within the range {pixel_range}.")
    elif not (ends.min() >= 0 and 1 < ends.max() <= 255):
        raise InputError(
            f"{what} runs from {ends.min():g} to {ends.max():g}, but pixels run from 0 (black) to 255 (white). "
            "Rescale it and save it as uint8, or give align a --pixel-range."
        )


def check_size(size: tuple[int, int]) -> None:
    if np.shape(size) != (2,) or np.asarray(size).dtype.kind not in "iu":
        raise InputError(f"A size is a height and a width in whole pixels, not {size!r}.")
    if min(size) < 8 or math.prod(size) > MAX_PIXELS:
        raise InputError(f"The input would be {size[1]}x{size[0]}. It must be from 8x8 up to {MAX_PIXELS:,} pixels.")


def fitter(view: View, lens: Lens | None, *, grey: bool = False) -> Fitter:
    """Frames are reprojected to the view if their lens is known, and otherwise only cropped and resized.

    For a model that sees no colour, making them `grey` first saves two thirds of the work.
    """
    if grey:
        fit = fitter(view, lens)
        return lambda frame, aspect: fit(_luma(frame), aspect)
    if lens is None:
        return lambda frame, aspect: fit_frame(frame, (view.height, view.width), aspect)
    check_lens(lens)
    return lambda frame, aspect: reproject(frame, lens, view, aspect)


def _luma(frame: np.ndarray) -> np.ndarray:
    frame = for_opencv(frame)
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.shape[2:] == (3,) else frame


def fit_frame(frame: np.ndarray, size: tuple[int, int], aspect: float = 1.0) -> np.ndarray:
    """A frame as float (height, width, 3), cropped about its centre: stretching it would bend directions of motion.

    `aspect` is the width of the frame's pixels over their height.
    """
    zoom = max(size[0] / frame.shape[0], size[1] / (frame.shape[1] * aspect))
    height, width = max(1, round(size[0] / zoom)), max(1, round(size[1] / (zoom * aspect)))
    top, left = (frame.shape[0] - height) // 2, (frame.shape[1] - width) // 2
    kept = for_opencv(frame[top : top + height, left : left + width])
    resized = cv2.resize(kept, size[::-1], interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    return np.broadcast_to(resized.reshape(*size, -1), (*size, 3)).astype(np.float32)
