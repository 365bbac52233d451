"""Optic flow from depth and poses, in a world that is still or has rigid things that move."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trajectories.errors import InputError
from trajectories.projections import Projection

Intrinsics = np.ndarray | Projection
"""A pinhole's camera matrix (3, 3), or the `lens` of a camera of any projection."""

SAME_SURFACE = 0.02  # the relative difference in depth within which two points are taken to be one


class RigidMotions(NamedTuple):
    """Which pixels show rigid things that move, and how those move."""

    ids: np.ndarray  # integers (T, H, W): 0 for the still world, and from 1 for each thing
    poses: np.ndarray  # (things, T, 4, 4): from each one's own axes to the world's

    @classmethod
    def of(cls, instances: np.ndarray, movers: Sequence[Mapping[str, Any]]) -> "RigidMotions":
        """From a clip's `instances` and `movers`. Limbs and wheels are then taken to move with their bodies."""
        if np.ndim(instances) != 3 or np.max(instances) > len(movers):
            raise InputError(f"Expected one clip's instances (T, H, W), with ids up to its {len(movers)} movers.")
        return cls(np.asarray(instances), np.array([mover["poses"] for mover in movers]))


def flow_from_depth(
    depth: np.ndarray, poses: np.ndarray, intrinsics: Intrinsics, moved: RigidMotions | None = None
) -> np.ndarray:
    """(T-1, H, W, 2) float32: how far (dx, dy) each pixel moves from frame k to k+1.

    Sky, at infinite depth, moves with rotation alone. A point that passes behind the camera has no image and is NaN.
    For a fisheye or a panorama, give `camera.lens` as `intrinsics`. Across a panorama's edge, flow takes the short way.
    """
    _check_shapes(depth, poses, intrinsics)
    flow = np.empty((len(depth) - 1, *depth.shape[1:], 2), np.float32)
    columns, rows = np.arange(depth.shape[2]), np.arange(depth.shape[1])[:, None]
    for k in range(len(flow)):
        x, y, _ = _reproject(depth, poses, intrinsics, moved, k)
        flow[k, ..., 0], flow[k, ..., 1] = x - columns, y - rows
    if isinstance(intrinsics, Projection) and intrinsics.wraps:
        flow[..., 0] -= intrinsics.width * np.rint(flow[..., 0] / intrinsics.width)
    return flow


def occlusion_mask(
    depth: np.ndarray, poses: np.ndarray, intrinsics: Intrinsics, moved: RigidMotions | None = None
) -> np.ndarray:
    """(T-1, H, W) bool: True where what frame k shows is hidden, or out of view, in frame k+1.

    A point is hidden when frame k+1 shows something nearer at its new position. Depth is known only at pixel centres,
    so the mask's outline is right to half a pixel.
    """
    from scipy.ndimage import map_coordinates

    _check_shapes(depth, poses, intrinsics)
    height, width = depth.shape[1:]
    hidden = np.empty((len(depth) - 1, height, width), bool)
    for k in range(len(hidden)):
        x, y, inverse_depth = _reproject(depth, poses, intrinsics, moved, k)
        inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
        shown, positions = 1 / depth[k + 1], np.nan_to_num([y, x])
        if isinstance(intrinsics, Projection):
            inside, shown = intrinsics.shows(x, y), np.nan_to_num(shown)
            if intrinsics.wraps:
                shown, positions[1] = np.pad(shown, [(0, 0), (1, 1)], "wrap"), positions[1] + 1
        # Interpolated 1/depth is exact on a plane but smears edges; the nearest pixel is the other way about
        seen = np.minimum(*(map_coordinates(shown, positions, order=order, mode="nearest") for order in (0, 1)))
        hidden[k] = ~inside | (seen > inverse_depth * (1 + SAME_SURFACE) + 1e-6)
    return hidden


def split_flow(
    flow: np.ndarray, depth: np.ndarray, poses: np.ndarray, intrinsics: Intrinsics
) -> tuple[np.ndarray, np.ndarray]:
    """The observer's part of a clip's flow, which it would be if all were still, and the objects' part, the rest."""
    observers = flow_from_depth(depth, poses, intrinsics)
    if np.shape(flow) != observers.shape:
        raise InputError(f"Expected flow of shape {observers.shape} for this depth, not {np.shape(flow)}.")
    objects = flow - observers
    if isinstance(intrinsics, Projection) and intrinsics.wraps:
        objects[..., 0] -= intrinsics.width * np.rint(objects[..., 0] / intrinsics.width)
    return observers, objects


def _check_shapes(depth: np.ndarray, poses: np.ndarray, intrinsics: Intrinsics) -> None:
    matrix = (3, 3) if isinstance(intrinsics, Projection) else np.shape(intrinsics)
    if np.ndim(depth) != 3 or np.shape(poses) != (len(depth), 4, 4) or matrix != (3, 3):
        raise InputError(
            "Expected one clip's depth (T, H, W), poses (T, 4, 4) and intrinsics (3, 3) or a camera's lens, "
            f"not {np.shape(depth)}, {np.shape(poses)} and {matrix}."
        )
    if isinstance(intrinsics, Projection) and depth.shape[1:] != (size := (intrinsics.height, intrinsics.width)):
        raise InputError(f"The lens makes images of shape {size}, but the depth's are {depth.shape[1:]}.")


def _reproject(
    depth: np.ndarray, poses: np.ndarray, intrinsics: Intrinsics, moved: RigidMotions | None, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's column, row and 1/depth, where frame k+1 sees what frame k shows."""
    to_next = np.linalg.inv(poses[k + 1])
    step = to_next @ np.asarray(poses[k])
    inverse_depth = 1 / depth[k]

    def moved_points(rays: np.ndarray, moved: RigidMotions) -> np.ndarray:
        """Those (3, n) that rays (3, n) show of things that move, in the next frame's axes and over their depth."""
        steps = to_next @ moved.poses[:, k + 1] @ np.linalg.inv(moved.poses[:, k]) @ poses[k]
        return np.einsum("nij,jn->in", steps[moved.ids[k][on] - 1, :3], np.vstack([rays, inverse_depth[on]]))

    moved = moved if moved is not None and len(moved.poses) else None
    on = np.nonzero(moved.ids[k]) if moved else ()
    if isinstance(intrinsics, Projection):
        points = intrinsics.rays @ step[:3, :3].T + inverse_depth[..., None] * step[:3, 3]
        if moved:
            points[on] = moved_points(intrinsics.rays[on].T, moved).T
        x, y, z = intrinsics.project(points)
        return x, y, inverse_depth / z
    # A camera matrix is linear, so it folds into the step
    turn, shift = intrinsics @ step[:3, :3] @ np.linalg.inv(intrinsics), intrinsics @ step[:3, 3]
    columns, rows = np.arange(depth.shape[2]), np.arange(depth.shape[1])[:, None]
    x, y, z = (a * columns + (b * rows + c) + d * inverse_depth for (a, b, c), d in zip(turn, shift, strict=True))
    if moved:
        rays = np.linalg.inv(intrinsics) @ [on[1], on[0], np.ones(len(on[0]))]
        x[on], y[on], z[on] = intrinsics @ moved_points(rays, moved)
    z[z <= 0] = np.nan
    return x / z, y / z, inverse_depth / z
