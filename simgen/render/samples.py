"""A pixel's four samples, and the fragments that they fall into: one for each triangle among them."""

from typing import Any

import cv2
import numpy as np

from simgen.render.jit import inline
from simgen.render.lanes import to_float, where

SAMPLES = ((0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875))
"""The usual rotated grid, from a pixel's corner: a near-upright or near-level edge crosses them one at a time."""

XS, YS = map(tuple, np.array(SAMPLES, np.float32).T)
_LENS = np.array([1, 6, 1], np.float32) / 8
f32 = np.float32


@inline
def shared_samples(ids: Any, inverse_depths: Any, number: Any) -> Any:
    """Which of a pixel's four samples have some id, as bits, and the sum of their inverse depths."""
    a, b, c, d = ids[0] == number, ids[1] == number, ids[2] == number, ids[3] == number
    upper = where(a, inverse_depths[0], 0.0) + where(b, inverse_depths[1], 0.0)
    lower = where(c, inverse_depths[2], 0.0) + where(d, inverse_depths[3], 0.0)
    return where(a, 1, 0) | where(b, 2, 0) | where(c, 4, 0) | where(d, 8, 0), upper + lower


@inline
def centroid(covered: Any) -> Any:
    """The middle of the samples in the low four bits, from the pixel's corner, and their number.

    Shading there, and not at the pixel's centre, never reads a texture beyond the triangle's edge.
    """
    a, b = to_float(covered & 1), to_float((covered >> 1) & 1)
    c, d = to_float((covered >> 2) & 1), to_float((covered >> 3) & 1)
    count = a + b + c + d
    x, y = a * XS[0] + b * XS[1] + c * XS[2] + d * XS[3], a * YS[0] + b * YS[1] + c * YS[2] + d * YS[3]
    return x / count, y / count, count


@inline
def mean_colour(total: Any) -> Any:
    """Red, green and blue from the sum of four samples' words."""
    total += 0x200802  # a half in each field, to round
    return (total >> 2) & 255, (total >> 12) & 255, (total >> 22) & 255


def soften(frame: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Blend each pixel of a frame a little with its neighbours, as a lens does.

    The mean of a pixel's own samples lets detail of about a pixel's size alias, and that flickers as it moves.
    """
    return cv2.sepFilter2D(frame, -1, _LENS, _LENS, dst=out, borderType=cv2.BORDER_REPLICATE)
