"""A fisheye or a panorama as pinhole faces, which are all that a rasteriser or AirSim can draw.

The faces' pixels are samples of one sphere, and a pixel of the image is a Gaussian mean of those around its ray. That
filter knows nothing of faces, rows or poles, so it leaves no seam and blurs alike everywhere.
"""

import math
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from trajectories.camera import Camera
from trajectories.projections import Projection
from trajectories.rotations import CAMERA_TO_BODY, gaze_rotations

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLUR, RADIUS = 0.6, 1.5  # pixels: the filter's SD, and where it ends. It is then as sharp as a pinhole's
FINER = 1.25  # a face's pixels in one of the image's, at the face's centre. Small things then flicker less
MIN_SIDE, MAX_SIDE = 3, 4096
ONE_FACE_DEG = 126  # up to here one face has fewer pixels than four of a cube
CHUNK = 2**16  # pixels whose weights are worked out at once


class Faces:
    """Square pinholes, all alike, that between them see what a projection shows."""

    def __init__(self, lens: Projection) -> None:
        self.lens = lens
        self.pixels = np.flatnonzero(np.isfinite(lens.rays[..., 0]))
        """Those of the image that show something, counted row by row."""
        rays = lens.rays.reshape(-1, 3)[self.pixels]
        fov_deg, layouts = (
            (lens.fov_deg, [np.eye(3)[None]]) if lens.fov_deg <= ONE_FACE_DEG else (90, map(_cube, (0, 45)))
        )
        side = min(max(math.ceil(2 * FINER * lens.focal * math.tan(math.radians(fov_deg) / 2)), MIN_SIDE), MAX_SIDE)
        self.camera = Camera(width=side, height=side, fov_deg=fov_deg, frames=1)
        self.turns = min((turns[np.unique(_facing(turns, rays))] for turns in layouts), key=len)
        """(faces, 3, 3): from each face's axes to the eye's."""
        self.face_of = _facing(self.turns, rays)
        """Which face each of `pixels` looks through."""
        local = np.einsum("ni,nij->nj", rays, self.turns[self.face_of])
        self.positions = local[:, :2] / local[:, 2:] * self.camera.focal
        """Where in that face (n, 2), in its pixels from its centre."""
        self.cosines = local[:, 2]
        """Planar depth in that face, over range."""

    def poses(self, eye: np.ndarray) -> np.ndarray:
        """The faces' poses (..., faces, 4, 4), from an eye's (..., 4, 4)."""
        mounts = np.tile(np.eye(4), (len(self.turns), 1, 1))
        mounts[:, :3, :3] = self.turns
        return eye[..., None, :, :] @ mounts

    @cached_property
    def weights(self) -> "csr_array":
        """The image's pixels by the faces'. A row adds up to 1, or is empty where the pixel shows nothing."""
        from scipy.sparse import csr_array, vstack
        from scipy.spatial import KDTree

        plane = self.camera.lens.rays.reshape(-1, 3)
        lengths = np.linalg.norm(plane, axis=1)
        samples = KDTree(((plane / lengths[:, None]) @ self.turns.swapaxes(1, 2)).reshape(-1, 3), balanced_tree=False)
        solid_angles, focal = np.tile(lengths**-3, len(self.turns)), self.lens.focal
        rays, parts = self.lens.rays.reshape(-1, 3), []
        for start in range(0, len(rays), CHUNK):
            chunk = rays[start : start + CHUNK]
            shown = np.flatnonzero(np.isfinite(chunk[:, 0]))
            pairs = KDTree(chunk[shown]).sparse_distance_matrix(samples, RADIUS / focal, output_type="ndarray")
            rows, columns = shown[pairs["i"]].astype(np.int32), pairs["j"].astype(np.int32)
            weights = (_gaussian(pairs["v"] * focal) - _gaussian(np.array(RADIUS))) * solid_angles[columns]
            weights /= np.bincount(rows, weights)[rows]
            parts.append(csr_array((weights.astype(np.float32), (rows, columns)), (len(chunk), samples.n)))
        return vstack(parts, "csr")

    def colours(self, faces: np.ndarray) -> np.ndarray:
        """The image, uint8 (H, W, 3), from the faces' (faces, side, side, 3). It is black where it shows nothing."""
        means = self.weights @ faces.reshape(-1, 3).astype(np.float32)
        return np.rint(means).astype(np.uint8).reshape(self.lens.height, self.lens.width, 3)

    def ranges(self, depths: np.ndarray) -> np.ndarray:
        """The image's range (H, W), from the faces' planar depth (faces, side, side).

        Inverse depth is linear on a plane, so it is carried from the nearest sample to the pixel's own ray along its
        slope. That is the gentler of the slopes on each side, so that it never runs across an object's edge.
        """
        side, inverse = self.camera.width, 1 / depths
        positions = self.positions + (side - 1) / 2
        nearest = np.rint(positions).astype(int).clip(0, side - 1)
        at, (across, down) = (self.face_of, nearest[:, 1], nearest[:, 0]), (positions - nearest).T
        carried = inverse[at] + _slopes(inverse, 2)[at] * across + _slopes(inverse, 1)[at] * down
        with np.errstate(divide="ignore"):
            ranges = 1 / (np.where(carried > 0, carried, inverse[at]) * self.cosines)
        return self.image(ranges.astype(np.float32), np.nan)

    def image(self, values: np.ndarray, outside: float) -> np.ndarray:
        """A value for each of `pixels`, as (H, W)."""
        image = np.full(self.lens.height * self.lens.width, outside, values.dtype)
        image[self.pixels] = values
        return image.reshape(self.lens.height, self.lens.width)


def faces_of(camera: Camera) -> Faces | None:
    """None for a pinhole, which is drawn as it is."""
    return None if camera.projection == "pinhole" else _faces(camera.lens)


def pinhole_of(camera: Camera) -> Camera:
    """The pinhole that takes a camera's pictures: one of its faces, or one of its eyes."""
    faces = faces_of(camera)
    return faces.camera if faces else camera.model_copy(update={"eyes": ()}) if camera.eyes else camera


_faces = lru_cache(4)(Faces)


def _cube(yaw_deg: float) -> np.ndarray:
    """The turns to a cube's faces. With an edge ahead, four of them cover a hemisphere."""
    yaws, pitches = np.radians([[0, 90, -90, 180, 0, 0], [0, 0, 0, 0, 90, -90]])
    return CAMERA_TO_BODY.T @ gaze_rotations(yaws + math.radians(yaw_deg), pitches)


def _facing(turns: np.ndarray, rays: np.ndarray) -> np.ndarray:
    return (rays @ turns[:, :, 2].T).argmax(axis=1)


def _gaussian(pixels: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (pixels / BLUR) ** 2)


def _slopes(values: np.ndarray, axis: int) -> np.ndarray:
    """The lesser of the steps to each neighbour, or 0 where they disagree in sign. An end takes the next one's."""
    steps = np.moveaxis(np.diff(values, axis=axis), axis, 0)
    before, after = steps[:-1], steps[1:]
    inner = np.where(before * after > 0, np.where(np.abs(before) < np.abs(after), before, after), 0)
    return np.moveaxis(np.concatenate([inner[:1], inner, inner[-1:]]), 0, axis)
