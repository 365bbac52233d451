"""Measuring a map with depth images: along one ray, or all around a point."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from trajectories.camera import Camera
from unreal_envs.capture import Rig
from unreal_envs.protocol import BACK, DOWNWARD, MOUNTS, OPTICAL

NORTH, EAST, DOWN = np.eye(3)
CUBE = ((NORTH, DOWN), (-NORTH, EAST), (EAST, -DOWN))
"""The vehicle's forward and down axes in three captures, whose back and downward cameras see the six faces."""

SECOND_LOOK = 1.5  # metres above the ground
MAX_BEND = 0.1  # of inverse depth: the most that its second difference can be on one surface


@dataclass(frozen=True)
class View:
    camera: Camera
    pose: np.ndarray  # camera-to-world (4, 4)
    depth: np.ndarray  # planar (H, W)

    @cached_property
    def rays(self) -> np.ndarray:
        """(H, W, 3) in the world's axes, each of one metre of planar depth."""
        return self.camera.lens.rays @ self.pose[:3, :3].T

    @property
    def ray_lengths(self) -> np.ndarray:
        return _ray_lengths(self.camera)

    @cached_property
    def distances(self) -> np.ndarray:
        return self.depth * self.ray_lengths

    def points(self, reach: float) -> np.ndarray:
        """What it sees within a distance, (N, 3)."""
        near = self.distances <= reach
        return self.pose[:3, 3] + self.rays[near] * self.depth[near, None]

    def read(self, directions: np.ndarray) -> np.ndarray:
        """Distances along unit directions (N, 3), and NaN for those outside the view.

        Inverse depth is interpolated, which is exact on a plane. At an edge the nearest pixel answers.
        """
        local, corner = directions @ self.pose[:3, :3], np.array([self.camera.width, self.camera.height]) - 1
        ahead = np.maximum(local[:, 2], 1e-9)
        pixels = local[:, :2] / ahead[:, None] * self.camera.focal + corner / 2
        inside = (np.abs(pixels - corner / 2) <= corner / 2 + 0.5).all(axis=1) & (local[:, 2] > 0)
        pixels = pixels.clip(0, corner)
        (x, y), (u, v) = np.minimum(pixels, corner - 1).astype(int).T, pixels.T
        inverse = 1 / self.depth.astype(float)
        a, b, c, d = inverse[y, x], inverse[y, x + 1], inverse[y + 1, x], inverse[y + 1, x + 1]
        between = (a + (b - a) * (u - x)) * (y + 1 - v) + (c + (d - c) * (u - x)) * (v - y)
        bent = _bent(inverse)
        edge = bent[y, x] | bent[y, x + 1] | bent[y + 1, x] | bent[y + 1, x + 1]
        nearest = inverse[v.round().astype(int), u.round().astype(int)]
        with np.errstate(divide="ignore"):
            return np.where(inside, 1 / (np.where(edge, nearest, between) * ahead), np.nan)


def look_around(rig: Rig, eye: np.ndarray) -> Iterator[View]:
    """Six views from three captures, which are taken only as they are needed. The first looks down."""
    for forward, down in CUBE:
        vehicle = _vehicle(eye, forward, down)
        for camera, depth in zip((DOWNWARD, BACK), rig.depths(vehicle, DOWNWARD, BACK), strict=True):
            yield View(rig.probe, vehicle @ MOUNTS[camera] @ OPTICAL, depth)


def look_along(rig: Rig, origin: np.ndarray, direction: np.ndarray) -> float:
    """The distance along a unit direction, from one capture that is aimed so that a pixel's centre lies on the ray."""
    row, column = rig.probe.height // 2, rig.probe.width // 2
    ray = (MOUNTS[DOWNWARD] @ OPTICAL)[:3, :3] @ rig.probe.lens.rays[row, column]  # in the vehicle's axes
    level = np.cross(direction, DOWN) if abs(direction[2]) < 0.999 else NORTH
    vehicle = _vehicle(origin, level, direction) @ _vehicle(np.zeros(3), NORTH, ray).T
    (depth,) = rig.depths(vehicle, DOWNWARD)
    return float(depth[row, column] * np.linalg.norm(ray))


def find_ground(rig: Rig, location: np.ndarray) -> float | None:
    """The down coordinate of the ground at a place (north, east), or None unless a far look and a near one agree.

    The near look is the answer, since depth has only three digits. Leaves, edges and stale images make them differ.
    """
    top = -rig.environment.probe_height
    for _ in range(2):
        far = rig.drop(location, top)
        if not np.isfinite(far):
            return None
        height = SECOND_LOOK if abs(far - SECOND_LOOK) > SECOND_LOOK / 4 else SECOND_LOOK / 2
        near = rig.drop(location, top + far - height)
        if abs(near - height) <= 0.1 + far / 200:
            return top + far - height + near
    return None


def _vehicle(position: np.ndarray, forward: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The pose that has this down axis, and faces as nearly forward as it then can."""
    right = np.cross(down, forward)
    axes = np.column_stack([np.cross(right, down), right, down])
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), position
    return pose


@lru_cache(4)
def _ray_lengths(camera: Camera) -> np.ndarray:
    return np.linalg.norm(camera.lens.rays, axis=-1)


def _bent(inverse: np.ndarray) -> np.ndarray:
    """Where a pixel is not in one plane with its neighbours."""
    padded = np.pad(inverse, 1, "reflect", reflect_type="odd")
    across, down = padded[1:-1, :-2] + padded[1:-1, 2:], padded[:-2, 1:-1] + padded[2:, 1:-1]
    return np.maximum(np.abs(across - 2 * inverse), np.abs(down - 2 * inverse)) > MAX_BEND * inverse
