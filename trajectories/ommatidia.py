"""A fisheye's frames on the hexagonal lattice that flyvis's models of the fly take (Lappalainen et al., 2024)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from trajectories.camera import Camera
from trajectories.errors import InputError

EXTENT = 15  # facets from the middle one to the edge
SPACING_DEG = 5.8
STEPS = 13  # flyvis's pixels from one facet to the next. It puts each facet on a whole one
LUMA = np.array([0.299, 0.587, 0.114], np.float32) / 255


def lattice() -> np.ndarray:
    """The row and column (721, 2) of each facet, in spacings from the image's centre, and in flyvis's order."""
    u, v = np.mgrid[-EXTENT : EXTENT + 1, -EXTENT : EXTENT + 1].reshape(2, -1)
    return np.column_stack([np.trunc(STEPS * (u + v / 2)) / STEPS, v])[np.abs(u + v) <= EXTENT]


def ommatidia(frames: ArrayLike, camera: Camera) -> np.ndarray:
    """Luminance from 0 to 1, float32 (..., 1, 721), from a fisheye's RGB frames (..., H, W, 3) of 0 to 255.

    Each facet is the mean of a square of the image that is `SPACING_DEG` wide.
    """
    pixels, spacing = np.asarray(frames), camera.focal * math.radians(SPACING_DEG)
    if pixels.shape[-3:] != (camera.height, camera.width, 3):
        raise InputError(f"This camera's frames end in the shape {camera.height, camera.width, 3}, not {pixels.shape}.")
    rows, columns = (lattice() * spacing).T
    corners = np.abs([columns, rows]) + spacing / 2 + [[(camera.width - 1) / 2], [(camera.height - 1) / 2]]
    if camera.projection != "fisheye" or not camera.lens.shows(*corners).all():
        raise InputError('The lattice needs a square fisheye of 203 degrees or more, as in the preset "fly".')
    down, across = _shares(rows, spacing, camera.height), _shares(columns, spacing, camera.width)
    return np.einsum("...yx,ny,nx->...n", pixels @ LUMA, down, across, optimize=True)[..., None, :]


def _shares(centres: np.ndarray, side: float, size: int) -> np.ndarray:
    """(facets, size): the share of each facet's side that lies in each pixel."""
    edges = np.arange(size + 1) - size / 2
    return np.diff(((edges - centres[:, None]) / side).clip(-0.5, 0.5)).astype(np.float32)
