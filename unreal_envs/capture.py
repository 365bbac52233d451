"""Taking images from one instance, and trusting none until it is checked."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from trajectories.camera import Camera
from trajectories.flow import flow_from_depth
from unreal_envs.client import BadImage, Client
from unreal_envs.maps import MapSettings
from unreal_envs.protocol import DOWNWARD, FRONT, MOUNTS, OPTICAL, ImageType

PAUSES = (0, 0.01, 0.03, 0.1, 0.3, 1, 1)  # seconds before each retry. A pose has been known to take 1 s to arrive.
MAX_OFFSET = 1e-3  # metres between the pose asked for and that of an image, beyond what float32 loses
MAX_TURN = {FRONT: 1e-3, DOWNWARD: 1e-2}  # radians. Unreal's Euler angles are coarse when looking straight down.
SECOND_LOOK = 1.5  # metres above the ground
DARKEST = 8  # a frame with no brighter value shows nothing

T = TypeVar("T")


@dataclass(frozen=True)
class Frame:
    pose: np.ndarray  # camera-to-world (4, 4)
    rgb: np.ndarray
    depth: np.ndarray

    @property
    def blank(self) -> bool:
        """Nearly black, or all of one colour."""
        return bool(self.rgb.max() < DARKEST or np.abs(self.rgb - self.rgb[0, 0].astype(np.int16)).max() <= 1)


class Rig:
    """The front and downward cameras of an instance."""

    def __init__(self, client: Client, camera: Camera, environment: MapSettings) -> None:
        self.client, self.camera, self.environment = client, camera, environment
        self._last: Frame | None = None

    def frame(self, pose: np.ndarray) -> Frame:
        """What the front camera sees from a camera-to-world pose."""

        def take() -> Frame:
            frame = Frame(pose, *self._take(pose @ OPTICAL.T, FRONT, ImageType.SCENE, ImageType.DEPTH_PLANAR))
            if self._repeats_last(frame):  # which may be right, if the camera hardly moved
                frame = Frame(pose, *self._take(pose @ OPTICAL.T, FRONT, ImageType.SCENE, ImageType.DEPTH_PLANAR))
            if self._repeats_last(frame) and self._moved_visibly(frame):
                raise BadImage("its picture stays the same while the camera moves")
            return frame

        self._last = self._retrying(take)
        return self._last

    def look_down(self, place: np.ndarray, down: float) -> np.ndarray:
        """The downward camera's depth image, from above a place (north, east)."""
        pose = np.eye(4)
        pose[:3, 3] = *place, down
        return self._retrying(lambda: self._take(pose, DOWNWARD, ImageType.DEPTH_PLANAR)[0])

    def ground(self, place: np.ndarray) -> float | None:
        """The down coordinate of the ground at a place, or None unless a far look and a near one agree on it.

        The near look is the answer, since depth has only three digits. Leaves, edges and stale images make them differ.
        """
        top = -self.environment.probe_height
        for _ in range(2):
            far = middle(self.look_down(place, top))
            if not np.isfinite(far):
                return None
            height = SECOND_LOOK if abs(far - SECOND_LOOK) > SECOND_LOOK / 4 else SECOND_LOOK / 2
            near = middle(self.look_down(place, top + far - height))
            if abs(near - height) <= 0.1 + far / 200:
                return top + far - height + near
        return None

    def _take(self, pose: np.ndarray, camera: str, *kinds: ImageType) -> list[np.ndarray]:
        self.client.set_pose(pose)
        for _ in range(self.environment.captures_per_frame):
            images = self.client.images(camera, *kinds)
        checked = []
        for kind, image in zip(kinds, images, strict=True):
            self._check_size(image.pixels, kind)
            _check_pose(image.pose, pose @ MOUNTS[camera], camera)
            checked.append(image.pixels if kind == ImageType.SCENE else self._metres(image.pixels))
        return checked

    def _check_size(self, pixels: np.ndarray, kind: ImageType) -> None:
        height, width = pixels.shape[:2]
        if (width, height) != (self.camera.width, self.camera.height):
            raise WrongSize(
                f"its images of type {kind} are {width}x{height}, not {self.camera.width}x{self.camera.height}. Its "
                f"settings.json needs that Width and Height for ImageType {kind} in CameraDefaults.CaptureSettings"
            )

    def _metres(self, depth: np.ndarray) -> np.ndarray:
        if not (depth > 0).all():
            raise BadImage("its depth image has values of zero or less, or NaN")
        return np.where(depth <= self.environment.sky_beyond, depth, np.float32(np.inf))

    def _repeats_last(self, frame: Frame) -> bool:
        last = self._last
        if last is None or np.array_equal(last.pose, frame.pose):
            return False
        return np.array_equal(last.rgb, frame.rgb) and not frame.blank

    def _moved_visibly(self, frame: Frame) -> bool:
        """Whether a tenth of the picture should have moved by half a pixel."""
        assert self._last
        depth, poses = np.stack([self._last.depth, frame.depth]), np.stack([self._last.pose, frame.pose])
        flow = flow_from_depth(depth, poses, self.camera.intrinsics)
        return bool((np.linalg.norm(flow, axis=-1) < 0.5).mean() < 0.9)

    def _retrying(self, take: Callable[[], T]) -> T:
        deadline = time.monotonic() + self.environment.instance.timeout_s
        for pause in PAUSES:
            try:
                return take()
            except BadImage:
                if time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)
        return take()


class WrongSize(BadImage):
    """At start-up this means wrong settings."""


def middle(depth: np.ndarray) -> float:
    """The depth on the optical axis. The inverse is averaged, as that is exact for a plane at any slope."""
    height, width = depth.shape
    inverse_depth = np.mean(
        1 / depth[(height - 1) // 2 : height // 2 + 1, (width - 1) // 2 : width // 2 + 1], dtype=float
    )
    return float(1 / inverse_depth) if inverse_depth else np.inf


def _check_pose(found: np.ndarray, asked: np.ndarray, camera: str) -> None:
    offset = np.linalg.norm(found[:3, 3] - asked[:3, 3])
    turn = np.linalg.norm(found[:3, :3] - asked[:3, :3]) / np.sqrt(2)  # the angle, while that is small
    if not (offset <= MAX_OFFSET + 5e-7 * np.linalg.norm(asked[:3, 3]) and turn <= MAX_TURN[camera]):
        raise BadImage(
            f"its images are taken {offset:.3g} m and {np.degrees(turn):.3g} degrees from the pose that was set. It "
            "must be in ComputerVision mode, with its cameras where AirSim puts them, and have no other client"
        )
