"""A clip, and the members of a tar that it is stored as."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from trajectories.camera import Camera
from trajectories.motion import LABELS, Motion

Codec = Literal["png", "jpg", "npy"]

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class Clip:
    key: str
    info: dict[str, Any]  # labels, poses and conditions: see `describe`
    rgb: np.ndarray  # uint8 (T, H, W, 3)
    depth: np.ndarray | None = None  # float32 (T, H, W)
    flow: np.ndarray | None = None  # float32 (T-1, H, W, 2)
    segmentation: np.ndarray | None = None  # uint8 (T, H, W)


def clip_key(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


def describe(
    motion: Motion, camera: Camera, poses: np.ndarray, environment: str, conditions: Mapping[str, Any]
) -> dict[str, Any]:
    """The content of a clip's JSON member."""
    return {name: getattr(motion, name) for name in (*LABELS, "height")} | {
        "fps": camera.fps,
        "intrinsics": camera.intrinsics.tolist(),
        "poses": poses.tolist(),
        "environment": environment,
        "conditions": dict(conditions),
    }


def encode(clip: Clip, codec: Codec) -> dict[str, bytes]:
    """A clip's members, by the part of their name that follows the key."""
    arrays = {
        f"rgb.{codec}": clip.rgb,
        "depth.npy": clip.depth,
        "flow.npy": clip.flow,
        "segmentation.png": clip.segmentation,
    }
    members = {field: _encode_array(array, field[-3:]) for field, array in arrays.items() if array is not None}
    return {"json": json.dumps(clip.info, allow_nan=False).encode()} | members


def decode(key: str, members: Mapping[str, bytes]) -> Clip:
    """The inverse of `encode`. Leave a member out to skip the cost of decoding it."""
    info = json.loads(members["json"])
    arrays = {}
    for field, data in members.items():
        name, _, codec = field.partition(".")
        if name in ("rgb", "depth", "flow", "segmentation"):
            arrays[name] = decode_array(data, codec, len(info["poses"]))
    return Clip(key, info, **arrays)


def _encode_array(array: np.ndarray, codec: str) -> bytes:
    if codec == "npy":
        buffer = io.BytesIO()
        np.save(buffer, array)
        return buffer.getvalue()
    stacked = array.reshape(-1, *array.shape[2:])
    if stacked.ndim == 3:
        stacked = cv2.cvtColor(stacked, cv2.COLOR_RGB2BGR)
    encoded, data = cv2.imencode(f".{codec}", stacked, _JPEG if codec == "jpg" else [])
    if not encoded:
        raise ValueError(f"frames of shape {array.shape} cannot be stored as {codec}")
    return data.tobytes()


def decode_array(data: bytes, codec: str, frames: int) -> np.ndarray:
    if codec == "npy":
        return np.load(io.BytesIO(data))
    stacked = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if stacked is None:
        raise ValueError(f"not a whole {codec} image")
    if stacked.ndim == 3:
        stacked = cv2.cvtColor(stacked, cv2.COLOR_BGR2RGB)
    return stacked.reshape(frames, -1, *stacked.shape[1:])
