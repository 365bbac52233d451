"""Taking images from one instance, and trusting none until it is checked."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from trajectories.camera import Camera
from trajectories.flow import flow_from_depth
from unreal_envs.client import BadImage, Client
from unreal_envs.maps import MapSettings
from unreal_envs.protocol import BACK, DOWNWARD, FRONT, MOUNTS, OPTICAL, ImageType
from unreal_envs.rpc import CallRefused

PAUSES = (0, 0.01, 0.03, 0.1, 0.3, 1, 1)  # seconds before each retry. A pose has been known to take 1 s to arrive.
MAX_OFFSET = 1e-3  # metres between the pose asked for and that of an image, beyond what float32 loses
MAX_TURN, MAX_STEEP_TURN = 1e-3, 1e-2  # radians. Unreal's Euler angles are coarse when looking straight up or down.
DARKEST = 8  # a frame with no brighter value shows nothing
PROBE_SPREAD = 1.15  # the tangent of half a probe's vertical field of view: a little more than a face of a cube
MAX_FOV_DEG = 170
FILM = ((FRONT, ImageType.SCENE), (FRONT, ImageType.DEPTH_PLANAR))

T = TypeVar("T")


@dataclass(frozen=True)
class Frame:
    pose: np.ndarray  # camera-to-world (4, 4)
    rgb: np.ndarray
    depth: np.ndarray

    @property
    def blank(self) -> bool:
        """Nearly black, or all of one colour."""
        outside = np.isnan(self.depth)  # a fisheye's circle
        shown = self.rgb[~outside] if outside.any() else self.rgb.reshape(-1, 3)
        return bool(shown.max() < DARKEST or np.abs(shown - shown[0].astype(np.int16)).max() <= 1)


class Rig:
    """The cameras of an instance. The front one films, and the back and downward ones probe the map for depth."""

    def __init__(self, client: Client, camera: Camera, environment: MapSettings) -> None:
        self.client, self.camera, self.environment = client, camera, environment
        self.probe = camera  # the lens of the probing cameras
        self._last: Frame | None = None
        self._last_depths: dict[str, np.ndarray] = {}

    def widen_probes(self) -> None:
        """Make the probing cameras wide enough for six views to see all around, whatever the film's field of view."""
        aspect = self.camera.width / self.camera.height
        fov_deg = min(math.degrees(2 * math.atan(aspect * PROBE_SPREAD)), MAX_FOV_DEG)
        with suppress(CallRefused):  # before AirSim 1.3.1
            for camera in DOWNWARD, BACK:
                self.client.set_fov_deg(camera, fov_deg)
            self.probe = self.camera.model_copy(update={"fov_deg": fov_deg})

    def frame(self, pose: np.ndarray) -> Frame:
        """What the front camera sees from a camera-to-world pose."""

        def take() -> Frame:
            frame = Frame(pose, *self._take(pose @ OPTICAL.T, FILM))
            if self._repeats_last(frame):  # which may be right, if the camera hardly moved
                frame = Frame(pose, *self._take(pose @ OPTICAL.T, FILM))
            if self._repeats_last(frame) and self._moved_visibly(frame):
                raise BadImage("its picture stays the same while the camera moves")
            return frame

        self._last = self._retrying(take)
        return self._last

    def picture(self, pose: np.ndarray) -> np.ndarray:
        """The front camera's colours alone, once they have settled."""
        for _ in range(1 + self.environment.settle_frames):
            (rgb,) = self._retrying(lambda: self._take(pose @ OPTICAL.T, [(FRONT, ImageType.SCENE)]))
        return rgb

    def depths(self, vehicle: np.ndarray, *cameras: str) -> list[np.ndarray]:
        """Planar depth from some cameras, at a pose of the vehicle. Depth that repeats the last is taken again."""
        last, wanted = self._last_depths.copy(), [(camera, ImageType.DEPTH_PLANAR) for camera in cameras]
        depths = self._retrying(lambda: self._take(vehicle, wanted))
        if all(np.array_equal(last.get(camera, ()), self._last_depths[camera]) for camera in cameras):
            depths = self._retrying(lambda: self._take(vehicle, wanted))
        return depths

    def drop(self, location: np.ndarray, down: float) -> float:
        """The distance to whatever is below a point at a position (north, east), from one capture."""
        pose = np.eye(4)
        pose[:3, 3] = *location, down
        return _middle(self._retrying(lambda: self._take(pose, [(DOWNWARD, ImageType.DEPTH_PLANAR)])[0]))

    def _take(self, pose: np.ndarray, wanted: Sequence[tuple[str, ImageType]]) -> list[np.ndarray]:
        self.client.set_pose(pose)
        for _ in range(self.environment.captures_per_frame):
            images = self.client.capture(wanted)
        checked = []
        for (camera, kind), image in zip(wanted, images, strict=True):
            self._check_size(image.pixels, kind)
            _check_pose(image.pose, pose @ MOUNTS[camera])
            if kind == ImageType.SCENE:
                checked.append(image.pixels)
            else:
                self._last_depths[camera] = self._metres(image.pixels)
                checked.append(self._last_depths[camera])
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


def _middle(depth: np.ndarray) -> float:
    """The depth on the optical axis. The inverse is averaged, as that is exact for a plane at any slope."""
    height, width = depth.shape
    inverse_depth = np.mean(
        1 / depth[(height - 1) // 2 : height // 2 + 1, (width - 1) // 2 : width // 2 + 1], dtype=float
    )
    return float(1 / inverse_depth) if inverse_depth else np.inf


def _check_pose(found: np.ndarray, asked: np.ndarray) -> None:
    offset = np.linalg.norm(found[:3, 3] - asked[:3, 3])
    turn = np.linalg.norm(found[:3, :3] - asked[:3, :3]) / np.sqrt(2)  # the angle, while that is small
    max_turn = MAX_STEEP_TURN if abs(asked[2, 0]) > 0.99 else MAX_TURN
    if not (offset <= MAX_OFFSET + 5e-7 * np.linalg.norm(asked[:3, 3]) and turn <= max_turn):
        raise BadImage(
            f"its images are taken {offset:.3g} m and {np.degrees(turn):.3g} degrees from the pose that was set. It "
            "must be in ComputerVision mode, with its cameras where AirSim puts them, and have no other client"
        )
