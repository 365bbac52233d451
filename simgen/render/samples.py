"""A pixel's four samples, and the fragments that they fall into: one for each triangle among them."""

from typing import Any

import numpy as np

from simgen.render.jit import inline
from simgen.render.lanes import to_float

SAMPLES = ((0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875))
"""The usual rotated grid, from a pixel's corner: a near-upright or near-level edge crosses them one at a time."""

CENTRE_SAMPLE = ((0.5, 0.5),)

_XS, _YS = zip(*SAMPLES, strict=True)
f32 = np.float32


@inline
def shared_samples(ids: Any, nearness: Any, sample: int) -> Any:
    """Which of a pixel's four samples have the same id as one of them, as bits, and the sum of their 1/depth."""
    same = ids[0] == ids[sample], ids[1] == ids[sample], ids[2] == ids[sample], ids[3] == ids[sample]
    upper = nearness[0] * f32(same[0]) + nearness[1] * f32(same[1])
    lower = nearness[2] * f32(same[2]) + nearness[3] * f32(same[3])
    return same[0] + 2 * same[1] + 4 * same[2] + 8 * same[3], upper + lower


@inline
def centroid(covered: Any) -> Any:
    """The middle of the samples in the low four bits, from the pixel's corner, and their number.

    Shading there, and not at the pixel's centre, never reads a texture beyond the triangle's edge.
    """
    a, b = to_float(covered & 1), to_float((covered >> 1) & 1)
    c, d = to_float((covered >> 2) & 1), to_float((covered >> 3) & 1)
    count = a + b + c + d
    x, y = a * _XS[0] + b * _XS[1] + c * _XS[2] + d * _XS[3], a * _YS[0] + b * _YS[1] + c * _YS[2] + d * _YS[3]
    return x / count, y / count, count


@inline
def mean_colour(total: Any) -> Any:
    """Red, green and blue from the sum of four samples' words."""
    total += 0x200802  # a half in each field, to round
    return (total >> 2) & 255, (total >> 12) & 255, (total >> 22) & 255
