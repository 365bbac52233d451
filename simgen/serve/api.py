"""The methods of AirSim 1.8 in ComputerVision mode, over any function that renders a frame.

Clients before 1.6 send no `external` argument.
"""

import math
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np

from simgen.serve.settings import ServedSettings
from trajectories.camera import Camera
from trajectories.simulator import Footage
from unreal_envs.conditions import from_moment, from_weather
from unreal_envs.protocol import FRONT, MOUNTS, OPTICAL, ImageType, Weather, pack, pack_pose, unpack_pose
from unreal_envs.settings import WINDOW

Render = Callable[[Camera, np.ndarray, Mapping[str, Any]], Footage]
"""One frame with its depth and segmentation, from a camera, its camera-to-world pose and drawn conditions."""

SKY = 10_000.0  # metres: about where a map's sky mesh is
WHITE_DEPTH = 100  # metres, in DepthVis
NOON, CLOUD = 12.0, 0.3
ALIASES = {"": FRONT, "fpv": FRONT} | {str(number): name for number, name in enumerate(MOUNTS)}
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)  # for segmentation ids
NO_VECTOR = pack("Vector3r", 0.0, 0.0, 0.0)
NO_COLLISION = {
    "has_collided": False, "penetration_depth": 0.0, "time_stamp": 0, "normal": NO_VECTOR, "impact_point": NO_VECTOR,
    "position": NO_VECTOR, "object_name": "", "object_id": -1,
}  # fmt: skip


class Api:
    def __init__(self, settings: ServedSettings, render: Render) -> None:
        self.settings, self.render = settings, render
        self.pose = np.eye(4)
        self.mounts = dict(MOUNTS)
        self.fovs: dict[str, float] = {}
        self.weather: dict[Weather, float] | None = None
        self.hour, self.paused = NOON, False

    def methods(self) -> dict[str, Callable[..., Any]]:
        return {
            "ping": lambda: True,
            "getServerVersion": lambda: 1,
            "getMinRequiredClientVersion": lambda: 1,
            "getSettingsString": lambda: self.settings.text,
            "reset": lambda: setattr(self, "pose", np.eye(4)),
            "simPause": lambda paused: setattr(self, "paused", bool(paused)),  # nothing moves by itself anyway
            "simIsPaused": lambda: self.paused,
            "simGetVehiclePose": lambda vehicle: pack_pose(self.pose),
            "simSetVehiclePose": self.set_vehicle_pose,
            "simGetCollisionInfo": lambda vehicle: NO_COLLISION,  # as ever in ComputerVision mode
            "simGetCameraInfo": self.camera_info,
            "simSetCameraPose": self.set_camera_pose,
            "simSetCameraFov": self.set_camera_fov,
            "simGetImages": self.images,
            "simGetImage": self.image,
            "simEnableWeather": self.enable_weather,
            "simSetWeatherParameter": self.set_weather,
            "simSetTimeOfDay": self.set_time,
        }

    def set_vehicle_pose(self, pose: Any, ignore_collision: bool, vehicle: str) -> None:
        self.pose = _read_pose(pose, self.pose)

    def set_camera_pose(self, camera: str, pose: Any, vehicle: str, external: bool = False) -> None:
        """The position is from where the camera is mounted, and the rotation replaces the camera's own."""
        name = _camera_name(camera)
        self.mounts[name] = _read_pose(pose, np.eye(4))
        self.mounts[name][:3, 3] += MOUNTS[name][:3, 3]

    def set_camera_fov(self, camera: str, degrees: float, vehicle: str, external: bool = False) -> None:
        self.fovs[_camera_name(camera)] = Camera.parse({"fov_deg": degrees}).fov_deg

    def camera_info(self, camera: str, vehicle: str, external: bool = False) -> Any:
        name = _camera_name(camera)
        scene = self._lens(name, ImageType.SCENE)
        zoom = 1 / math.tan(math.radians(scene.fov_deg) / 2)
        matrix = np.zeros((4, 4))
        matrix[0, 1], matrix[1, 2], matrix[2, 3], matrix[3, 0] = zoom, -zoom * scene.width / scene.height, 10, -1
        pose, window = pack_pose(self.pose @ self.mounts[name]), self._lens(name, WINDOW)
        return pack("CameraInfo", pose, window.fov_deg, pack("ProjectionMatrix", matrix.tolist()))

    def enable_weather(self, enabled: bool) -> None:
        self.weather = (self.weather or {}) if enabled else None

    def set_weather(self, kind: int, amount: float) -> None:
        if not math.isfinite(amount):
            raise ValueError("an amount of weather must be a finite number")
        if self.weather is not None and kind in list(Weather):
            self.weather[Weather(kind)] = amount

    def set_time(self, enabled: bool, moment: str, dst: bool, speed: float, interval: float, move_sun: bool) -> None:
        """The clock stands still, whatever its speed."""
        self.hour = from_moment(moment) if enabled and move_sun and moment else NOON

    def image(self, camera: str, kind: int, vehicle: str, external: bool = False) -> bytes:
        return self.images([pack("ImageRequest", camera, kind, False, True)], vehicle, external)[0]["image_data_uint8"]

    def images(self, requests: list[Any], vehicle: str, external: bool = False) -> list[Any]:
        conditions = from_weather(self.weather or {}) | {"hour": self.hour, "cloud": CLOUD}

        @cache
        def view(name: str, lens: Camera) -> Footage:
            return self.render(lens, self.pose @ self.mounts[name] @ OPTICAL, conditions)

        responses = []
        for request in requests:
            asked, kind = request.get("camera_name", ""), ImageType(request.get("image_type", 0))
            as_float, compress = bool(request.get("pixels_as_float")), bool(request.get("compress", True))
            name = _camera_name(asked)
            lens, pose = self._lens(name, kind), pack_pose(self.pose @ self.mounts[name])
            data, floats = _encode(_pixels(view(name, lens), lens, kind), as_float, compress)
            responses.append(
                pack(
                    "ImageResponse", data, floats, pose["position"], asked, pose["orientation"], time.time_ns(), "",
                    as_float, compress, lens.width, lens.height, int(kind),
                )
            )  # fmt: skip
        return responses

    def _lens(self, name: str, kind: int) -> Camera:
        lens = self.settings.camera(kind)
        return lens.model_copy(update={"fov_deg": self.fovs.get(name, lens.fov_deg)})


def _camera_name(camera: str) -> str:
    name = ALIASES.get(camera, camera)
    if name not in MOUNTS:
        raise ValueError(f"there is no camera {camera!r}, only {', '.join(MOUNTS)}")
    return name


def _read_pose(struct: Mapping[str, Any], current: np.ndarray) -> np.ndarray:
    """As in AirSim, a position or orientation of NaN keeps its current value."""
    kept = pack_pose(current)
    parts = [struct[part] if all(map(math.isfinite, struct[part].values())) else kept[part] for part in kept]
    return unpack_pose(*parts)


def _pixels(footage: Footage, lens: Camera, kind: ImageType) -> np.ndarray:
    """uint8 (H, W, 3) RGB, or float (H, W)."""
    assert footage.depth is not None and footage.segmentation is not None
    if kind == ImageType.SCENE:
        return footage.rgb[0]
    if kind == ImageType.SEGMENTATION:
        return PALETTE[footage.segmentation[0]]
    if kind == ImageType.DEPTH_PLANAR:
        return np.minimum(footage.depth[0], SKY)
    if kind == ImageType.DEPTH_VIS:
        return np.minimum(footage.depth[0] / WHITE_DEPTH, 1)
    if kind == ImageType.DEPTH_PERSPECTIVE:
        y, x = ((np.arange(size) - (size - 1) / 2) / lens.focal for size in (lens.height, lens.width))
        return np.minimum(footage.depth[0] * np.sqrt(1 + x**2 + y[:, None] ** 2), SKY)
    raise ValueError(f"simgen serve has no images of type {kind} ({kind.name})")


def _encode(pixels: np.ndarray, as_float: bool, compress: bool) -> tuple[bytes, list[float]]:
    """The two payloads of an image, of which one is empty. Floats are the red channel, and bytes saturate at 1."""
    if as_float:
        return b"", (pixels if pixels.ndim == 2 else pixels[..., 0] / 255).ravel().tolist()
    if pixels.ndim == 2:
        pixels = np.dstack([np.round(np.minimum(pixels, 1) * 255).astype(np.uint8)] * 3)
    if compress:
        return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA))[1].tobytes(), []
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR).tobytes(), []
