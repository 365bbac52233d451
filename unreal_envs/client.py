"""A client for the calls of AirSim that recording needs, in whichever dialect the instance speaks."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from unreal_envs.protocol import FRONT, ImageType, Weather, pack, pack_pose, unpack, unpack_pose
from unreal_envs.rpc import NO_SUCH_METHOD, WRONG_ARITY, CallRefused, Connection, Fault

VEHICLE = ""  # the default one


class BadImage(Fault):
    """An image that cannot be used, although the next one may be sound."""


@dataclass(frozen=True)
class Dialect:
    name: str
    vehicle: tuple[Any, ...]
    """The arguments that end every call about a camera."""
    arrays: bool = False
    """Structs are arrays, not maps."""
    rgb: bool = False
    """Three-channel pixels are RGB, not BGR."""


OLD_AIRSIM = Dialect("AirSim 1.3-1.5", (VEHICLE,))
AIRSIM = Dialect("AirSim 1.6-1.8", (VEHICLE, False))
COLOSSEUM = Dialect("Colosseum", (VEHICLE, False), arrays=True)
COSYS = Dialect("Cosys-AirSim", (VEHICLE,), rgb=True)


@dataclass(frozen=True)
class Image:
    pixels: np.ndarray  # uint8 (H, W, 3) in RGB order for a scene; float32 (H, W) in metres for depth
    pose: np.ndarray  # (4, 4): where the instance says that the camera was, with axes (forward, right, down)


class Client:
    """A connection to one instance. Poses are 4x4 body-to-world matrices in north-east-down axes.

    Connecting raises `OSError` if nothing listens. After that, whatever the instance does wrong is a `Fault`.
    """

    def __init__(self, host: str, port: int, timeout: float = 60) -> None:
        self._connection = Connection(host, port, timeout)
        self.call = self._connection.call
        try:
            self.dialect = self._detect_dialect()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def set_pose(self, pose: np.ndarray) -> None:
        self.call("simSetVehiclePose", pack_pose(pose, self.dialect.arrays), True, VEHICLE)

    def images(self, camera: str, *kinds: ImageType) -> list[Image]:
        """One rendered frame in several kinds. Raises `BadImage` if any of them is empty or cut short."""
        return self.capture([(camera, kind) for kind in kinds])

    def capture(self, wanted: Sequence[tuple[str, ImageType]]) -> list[Image]:
        """As `images`, from several cameras at once."""
        responses = self.call("simGetImages", self._requests(wanted), *self.dialect.vehicle)
        with _understanding("simGetImages"):
            if len(responses) != len(wanted):
                raise BadImage(f"it sent {len(responses)} images when asked for {len(wanted)}")
            return [
                self._decode(unpack("ImageResponse", one), kind)
                for one, (_, kind) in zip(responses, wanted, strict=True)
            ]

    def scene_fov_deg(self, camera: str) -> float:
        """From the projection matrix, since the `fov` that comes with it is that of the window."""
        info = self.call("simGetCameraInfo", camera, *self.dialect.vehicle)
        with _understanding("simGetCameraInfo"):
            matrix = unpack("ProjectionMatrix", unpack("CameraInfo", info)["proj_mat"])["matrix"]
            return math.degrees(2 * math.atan2(1, matrix[0][1]))

    def set_fov_deg(self, camera: str, degrees: float) -> None:
        """Give every image type of a camera the same field of view."""
        self.call("simSetCameraFov", camera, degrees, *self.dialect.vehicle)

    def settings_text(self) -> str | None:
        """The settings that the instance loaded, or None before AirSim 1.5, which cannot tell."""
        try:
            return str(self.call("getSettingsString"))
        except CallRefused as refusal:
            if NO_SUCH_METHOD in str(refusal):
                return None
            raise

    def set_weather(self, amounts: Mapping[Weather, float] | None) -> None:
        """Set the amounts given and clear all others, or turn weather off. Either unhides AirSim's own fog actor."""
        self.call("simEnableWeather", amounts is not None)  # first: while it is off, every amount is forced to 0
        for kind in Weather:  # turning it off clears none of them
            self.call("simSetWeatherParameter", kind, float((amounts or {}).get(kind, 0)))

    def set_time(self, moment: str | None) -> None:
        """Hold the sun where it is at "YYYY-MM-DD HH:MM:SS", or give it back to the map."""
        # A stopped clock that is read on every tick. At the usual interval the sun would jump a minute later, mid-clip.
        self.call("simSetTimeOfDay", moment is not None, moment or "", False, 0.0, 0.0, True)

    def _detect_dialect(self) -> Dialect:
        with _understanding("getServerVersion"):
            if self.call("getServerVersion") >= 3:
                return COSYS
        if isinstance(self.call("simGetVehiclePose", VEHICLE), list):
            return COLOSSEUM
        try:  # all of AirSim reports version 1, so only trying tells
            self.call("simGetImages", [pack("ImageRequest", FRONT, ImageType.SCENE, False, False)], *AIRSIM.vehicle)
        except CallRefused as refusal:
            if WRONG_ARITY in str(refusal):
                return OLD_AIRSIM
            raise
        return AIRSIM

    def _requests(self, wanted: Sequence[tuple[str, ImageType]]) -> list[Any]:
        requests = [
            pack("ImageRequest", camera, kind, kind != ImageType.SCENE, False, as_array=self.dialect.arrays)
            for camera, kind in wanted
        ]
        return [request | {"annotation_name": ""} for request in requests] if self.dialect == COSYS else requests

    def _decode(self, response: Mapping[str, Any], kind: ImageType) -> Image:
        height, width = response["height"], response["width"]
        if response["image_type"] != kind:
            raise BadImage(f"it sent an image of type {response['image_type']} when asked for type {kind}")
        if height <= 0 or width <= 0:
            raise BadImage(f"it sent an empty {width}x{height} image {response['message']!s:.200}".rstrip())
        if kind == ImageType.SCENE:
            values, channels = np.frombuffer(response["image_data_uint8"], np.uint8), (3, 4)
        else:
            floats = response["image_data_float"]  # NumPy reads a list at half of struct's speed
            values, channels = np.frombuffer(struct.pack(f"{len(floats)}d", *floats)).astype(np.float32), (1, 1)
        if len(values) / (height * width) not in channels:
            raise BadImage(f"it sent a {width}x{height} image whose payload has {len(values)} values")
        pixels = values.reshape(height, width, -1)
        if kind != ImageType.SCENE:
            pixels = pixels[..., 0]
        elif pixels.shape[2] == 4 or self.dialect.rgb:  # four channels, from before AirSim 1.3, are RGBA
            pixels = pixels[..., :3]
        else:
            pixels = pixels[..., ::-1]
        return Image(pixels, unpack_pose(response["camera_position"], response["camera_orientation"]))


@contextmanager
def _understanding(method: str) -> Iterator[None]:
    """Blames the instance for an answer that has the wrong shape."""
    try:
        yield
    except (LookupError, TypeError, ValueError, struct.error) as error:
        raise Fault(f"its answer to {method} is in no known dialect ({type(error).__name__}: {error})") from None
