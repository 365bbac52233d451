"""A clip, and the members of a tar that it is stored as."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from shards.fields import FIELDS, JSON, Codec, field_of
from shards.png import decode_png, encode_png
from trajectories.camera import Camera
from trajectories.labels import LABELS, OMEGA, omega_without_roll

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class Clip:
    key: str
    info: dict[str, Any]
    """The entries of its JSON: labels, poses and conditions."""
    arrays: dict[str, np.ndarray]
    """By the names in `shards.fields.FIELDS`."""

    def __getattr__(self, name: str) -> Any:
        """`clip.rgb`, `clip.depth` and so on. An output that the clip lacks is None."""
        if name not in FIELDS:
            raise AttributeError(f"A clip has no {name!r}")
        return self.arrays.get(name)


def clip_key(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


def describe(
    labels: Mapping[str, Any], camera: Camera, poses: np.ndarray, environment: str, conditions: Mapping[str, Any]
) -> dict[str, Any]:
    """The content of a clip's JSON member."""
    return dict(labels) | {
        "fps": camera.fps,
        "intrinsics": camera.intrinsics.tolist(),
        "poses": poses.tolist(),
        "environment": environment,
        "conditions": dict(conditions),
    }


def with_omega(info: dict[str, Any]) -> dict[str, Any]:
    """A clip's entries, with `OMEGA` if it was stored with only the five labels."""
    if OMEGA[0] in info or not info.keys() >= {"poses", *LABELS}:
        return info
    return info | omega_without_roll(np.array(info["poses"])[:, :3, :3], info["yaw_rate"], info["pitch_rate"])


def flatten(info: Mapping[str, Any]) -> dict[str, Any]:
    """A clip's entries by dotted names, such as "conditions.fog"."""
    flat: dict[str, Any] = {}
    for name, value in info.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[name] = value
    return flat


def encode(clip: Clip, codec: Codec) -> dict[str, bytes]:
    """A clip's members, by the part of their name that follows the key."""
    members = {JSON: json.dumps(with_omega(clip.info), allow_nan=False).encode()}
    for name, array in clip.arrays.items():
        stored_as = field_of(name, codec).codec
        members[f"{name}.{stored_as}"] = _encode_array(array, stored_as)
    return members


def decode(key: str, members: Mapping[str, bytes]) -> Clip:
    """The inverse of `encode`. Leave a member out to skip the cost of decoding it."""
    info = with_omega(json.loads(members[JSON]))
    arrays = {}
    for member, data in members.items():
        name, _, codec = member.rpartition(".")
        if field := FIELDS.get(name.rpartition(".")[2]):
            arrays[name] = decode_array(data, codec, len(info["poses"]) - field.fewer_frames)
    return Clip(key, info, arrays)


def _encode_array(array: np.ndarray, codec: str) -> bytes:
    if codec == "npy":
        buffer = io.BytesIO()
        np.save(buffer, array)
        return buffer.getvalue()
    stacked = array.reshape(-1, *array.shape[2:])
    if codec == "png":
        return encode_png(stacked)
    encoded, data = cv2.imencode(".jpg", cv2.cvtColor(stacked, cv2.COLOR_RGB2BGR), _JPEG)
    if not encoded:
        raise ValueError(f"frames of shape {array.shape} cannot be stored as {codec}")
    return data.tobytes()


def decode_array(data: bytes | memoryview, codec: str, frames: int) -> np.ndarray:
    if codec == "npy":
        return np.load(io.BytesIO(data))
    stacked = decode_png(data) if codec == "png" else None
    if stacked is None:  # a JPEG, or a PNG that libpng wrote, as in 0.1.0
        stacked = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if stacked is None:
            raise ValueError(f"not a whole {codec} image")
        if stacked.ndim == 3:
            stacked = cv2.cvtColor(stacked, cv2.COLOR_BGR2RGB)
    return stacked.reshape(frames, -1, *stacked.shape[1:])
