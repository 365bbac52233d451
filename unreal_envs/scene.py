"""A map as a scene: it answers questions about its shape from depth images."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trajectories.camera import Camera
from trajectories.collision import BODY
from trajectories.distributions import stream
from trajectories.faces import faces_of
from trajectories.trajectory import checked_coordinates, checked_poses, checked_rays
from unreal_envs.capture import Rig
from unreal_envs.clearance import clearance, in_room
from unreal_envs.maps import MapSettings
from unreal_envs.probes import DOWN, find_ground, look_along, look_around
from unreal_envs.protocol import FRONT, OPTICAL

MAX_AIMED = 6  # rays from one origin that get a capture each. More are read from the views all around.
SURVEYED = 9  # locations that decide whether an area is indoors
EYE_HEIGHT = 1.5  # metres


class MapScene:
    def __init__(self, environment: MapSettings, camera: Camera, ask: Callable[[Callable[[Rig], Any]], Any]) -> None:
        """`ask` does a job with the instance's cameras, and does it again if the instance fails."""
        self.environment, self.camera, self._ask = environment, camera, ask
        self._body = environment.collision.near * BODY + camera.spread  # about the head, it holds every eye's
        self._reach = environment.collision.reach(camera) + camera.spread
        self._indoors: bool | None = None

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray | None:
        location = self.environment.draw_location(rng)
        down = self._ask(lambda rig: find_ground(rig, location))
        return None if down is None else np.append(location, down)

    def ground(self, north: ArrayLike, east: ArrayLike) -> Any:
        """The height of the first surface below `probe_height`, or NaN where there is none that is plain."""
        locations = np.stack(checked_coordinates(north, east), axis=-1)
        downs = self._ask(lambda rig: [find_ground(rig, location) for location in locations.reshape(-1, 2)])
        return -np.array(downs, float).reshape(locations.shape[:-1])[()]

    def raycast(self, origins: ArrayLike, directions: ArrayLike) -> Any:
        starts, units = checked_rays(origins, directions)
        distances = self._ask(lambda rig: _raycast(rig, starts.reshape(-1, 3), units.reshape(-1, 3)))
        return distances.reshape(starts.shape[:-1])[()]

    def is_clear(self, poses: ArrayLike) -> bool:
        checked = checked_poses(poses)
        return bool(self._ask(lambda rig: self._is_clear(rig, checked)))

    def has_room(self, rig: Rig, poses: np.ndarray) -> bool:
        """The half of the collision rule that a clip's own depth does not show."""
        return self._clearance(rig, poses) > self._body

    def _is_clear(self, rig: Rig, poses: np.ndarray) -> bool:
        collision, clear = self.environment.collision, self._clearance(rig, poses)
        if clear <= self._body:
            return False
        eyes = np.concatenate([*self.camera.eye_poses(poses).values()] or [poses])
        return clear >= self._reach or not any(collision.too_close(self._depth(rig, pose)) for pose in eyes)

    def _depth(self, rig: Rig, eye: np.ndarray) -> np.ndarray:
        faces = faces_of(self.camera)
        depths = [rig.depths(pose @ OPTICAL.T, FRONT)[0] for pose in (faces.poses(eye) if faces else [eye])]
        return faces.ranges(np.stack(depths)) if faces else depths[0]

    def _clearance(self, rig: Rig, poses: np.ndarray) -> float:
        return clearance(rig, poses[:, :3, 3], self._body, self._reach, lambda: self._is_indoors(rig))

    def _is_indoors(self, rig: Rig) -> bool:
        """Whether most of the area to record in is within rooms, which are then what the user came for."""
        if self._indoors is None:
            rng = stream("indoors")
            locations = [self.environment.draw_location(rng) for _ in range(SURVEYED)]
            spots = [np.append(one, down) for one in locations if (down := find_ground(rig, one)) is not None]
            self._indoors = (
                sum(in_room([*look_around(rig, spot - EYE_HEIGHT * DOWN)]) for spot in spots) > len(spots) / 2
            )
        return self._indoors


def _raycast(rig: Rig, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    distances = np.full(len(origins), np.nan)
    eyes, owners = np.unique(origins, axis=0, return_inverse=True)
    for number, eye in enumerate(eyes):
        left = np.flatnonzero(owners.ravel() == number)
        for view in look_around(rig, eye) if len(left) > MAX_AIMED else ():
            distances[left] = view.read(directions[left])
            if not len(left := left[np.isnan(distances[left])]):
                break
        distances[left] = [look_along(rig, eye, direction) for direction in directions[left]]
    return distances
