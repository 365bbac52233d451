"""AirSim's enumerations, structs and cameras, as both ends of a connection know them."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from trajectories.rotations import CAMERA_TO_BODY, quaternion_of, rotation_of

DEFAULT_PORT = 41451
LOOPBACK = "127.0.0.1"
FRONT, DOWNWARD, BACK = "front_center", "bottom_center", "back_center"


class ImageType(IntEnum):
    SCENE = 0
    DEPTH_PLANAR = 1
    DEPTH_PERSPECTIVE = 2
    DEPTH_VIS = 3
    DISPARITY_NORMALIZED = 4
    SEGMENTATION = 5
    SURFACE_NORMALS = 6
    INFRARED = 7


class Weather(IntEnum):
    RAIN = 0
    ROAD_WETNESS = 1
    SNOW = 2
    ROAD_SNOW = 3
    MAPLE_LEAF = 4
    ROAD_LEAF = 5
    DUST = 6
    FOG = 7


# Each struct's fields in wire order. Colosseum sends a struct as an array in this order, and the others as a map.
FIELDS = {
    "Vector3r": ("x_val", "y_val", "z_val"),
    "Quaternionr": ("w_val", "x_val", "y_val", "z_val"),
    "Pose": ("position", "orientation"),
    "ImageRequest": ("camera_name", "image_type", "pixels_as_float", "compress"),
    "ImageResponse": (
        "image_data_uint8", "image_data_float", "camera_position", "camera_name", "camera_orientation", "time_stamp",
        "message", "pixels_as_float", "compress", "width", "height", "image_type",
    ),
    "CameraInfo": ("pose", "fov", "proj_mat"),
    "ProjectionMatrix": ("matrix",),
}  # fmt: skip


def _mount(right: float = 0, rotation: Any = ((1, 0, 0), (0, 1, 0), (0, 0, 1))) -> np.ndarray:
    mount = np.eye(4)
    mount[:3, :3], mount[1, 3] = rotation, right
    return mount


MOUNTS = {
    FRONT: _mount(),
    "front_right": _mount(right=0.125),
    "front_left": _mount(right=-0.125),
    DOWNWARD: _mount(rotation=((0, 0, -1), (0, 1, 0), (1, 0, 0))),
    BACK: _mount(rotation=((-1, 0, 0), (0, -1, 0), (0, 0, 1))),
}
"""Where each camera of ComputerVision mode sits on the vehicle, in the order of their numbers."""

OPTICAL = _mount(rotation=CAMERA_TO_BODY)
"""`pose @ OPTICAL` turns a pose of AirSim's, with axes (forward, right, down), into a camera-to-world matrix."""


def pack(kind: str, *values: Any, as_array: bool = False) -> Any:
    return list(values) if as_array else dict(zip(FIELDS[kind], values, strict=True))


def unpack(kind: str, struct: Any) -> Mapping[str, Any]:
    """A struct's fields by name, from either of its forms."""
    return struct if isinstance(struct, dict) else dict(zip(FIELDS[kind], struct, strict=False))


def pack_pose(pose: np.ndarray, as_array: bool = False) -> Any:
    w, x, y, z = quaternion_of(pose[:3, :3])
    position = pack("Vector3r", *pose[:3, 3].tolist(), as_array=as_array)
    return pack("Pose", position, pack("Quaternionr", w, x, y, z, as_array=as_array), as_array=as_array)


def unpack_pose(position: Any, orientation: Any) -> np.ndarray:
    """The 4x4 matrix of a Vector3r and a Quaternionr."""
    location, turn = unpack("Vector3r", position), unpack("Quaternionr", orientation)
    pose = np.eye(4)
    pose[:3, 3] = [location[f"{axis}_val"] for axis in "xyz"]
    pose[:3, :3] = rotation_of(*(turn[f"{axis}_val"] for axis in "wxyz"))
    return pose
