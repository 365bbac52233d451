"""Optic flow from depth and poses, in a world that is still or has rigid things that move."""

from typing import NamedTuple

import numpy as np

from trajectories.errors import InputError

SAME_SURFACE = 0.02  # the relative difference in depth within which two points are taken to be one


class RigidMotions(NamedTuple):
    """Which pixels show rigid things that move, and how those move."""

    ids: np.ndarray  # integers (T, H, W): 0 for the still world, and from 1 for each thing
    poses: np.ndarray  # (things, T, 4, 4): from each one's own axes to the world's


def flow_from_depth(
    depth: np.ndarray, poses: np.ndarray, intrinsics: np.ndarray, moved: RigidMotions | None = None
) -> np.ndarray:
    """(T-1, H, W, 2) float32: how far (dx, dy) each pixel moves from frame k to k+1.

    Sky, at infinite depth, moves with rotation alone. A point that passes behind the camera has no image and is NaN.
    """
    _check_shapes(depth, poses, intrinsics)
    flow = np.empty((len(depth) - 1, *depth.shape[1:], 2), np.float32)
    columns, rows = np.arange(depth.shape[2]), np.arange(depth.shape[1])[:, None]
    for k in range(len(flow)):
        x, y, _ = _reproject(depth, poses, intrinsics, moved, k)
        flow[k, ..., 0], flow[k, ..., 1] = x - columns, y - rows
    return flow


def occlusion_mask(
    depth: np.ndarray, poses: np.ndarray, intrinsics: np.ndarray, moved: RigidMotions | None = None
) -> np.ndarray:
    """(T-1, H, W) bool: True where what frame k shows is hidden, or out of view, in frame k+1.

    A point is hidden when frame k+1 shows something nearer at its new place. Depth is known only at pixel centres, so
    the mask's outline is right to half a pixel.
    """
    from scipy.ndimage import map_coordinates

    _check_shapes(depth, poses, intrinsics)
    height, width = depth.shape[1:]
    hidden = np.empty((len(depth) - 1, height, width), bool)
    for k in range(len(hidden)):
        x, y, inverse_depth = _reproject(depth, poses, intrinsics, moved, k)
        inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
        # Interpolated 1/depth is exact on a plane but smears edges; the nearest pixel is the other way about
        shown, places = 1 / depth[k + 1], np.nan_to_num([y, x])
        seen = np.minimum(*(map_coordinates(shown, places, order=order, mode="nearest") for order in (0, 1)))
        hidden[k] = ~inside | (seen > inverse_depth * (1 + SAME_SURFACE) + 1e-6)
    return hidden


def _check_shapes(depth: np.ndarray, poses: np.ndarray, intrinsics: np.ndarray) -> None:
    if np.ndim(depth) != 3 or np.shape(poses) != (len(depth), 4, 4) or np.shape(intrinsics) != (3, 3):
        raise InputError(
            "Expected one clip's depth (T, H, W), poses (T, 4, 4) and intrinsics (3, 3), "
            f"not {np.shape(depth)}, {np.shape(poses)} and {np.shape(intrinsics)}."
        )


def _reproject(
    depth: np.ndarray, poses: np.ndarray, intrinsics: np.ndarray, moved: RigidMotions | None, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's column, row and 1/depth, where frame k+1 sees what frame k shows."""
    to_next = np.linalg.inv(poses[k + 1])
    step = to_next @ np.asarray(poses[k])
    turn, shift = intrinsics @ step[:3, :3] @ np.linalg.inv(intrinsics), intrinsics @ step[:3, 3]
    columns, rows = np.arange(depth.shape[2]), np.arange(depth.shape[1])[:, None]
    inverse_depth = 1 / depth[k]
    x, y, z = (a * columns + (b * rows + c) + d * inverse_depth for (a, b, c), d in zip(turn, shift, strict=True))
    if moved is not None and len(moved.poses):
        steps = to_next @ moved.poses[:, k + 1] @ np.linalg.inv(moved.poses[:, k]) @ poses[k]
        on = row, column = np.nonzero(moved.ids[k])
        points = np.vstack([np.linalg.inv(intrinsics) @ [column, row, np.ones(len(row))], inverse_depth[on]])
        x[on], y[on], z[on] = intrinsics @ np.einsum("nij,jn->in", steps[moved.ids[k][on] - 1, :3], points)
    z[z <= 0] = np.nan
    return x / z, y / z, inverse_depth / z
