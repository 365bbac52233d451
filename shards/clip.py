"""A clip, and the members of a tar that it is stored as."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from isal import igzip, isal_zlib

from shards.fields import FIELDS, GZIP, JSON, Codec, field_of, split_member
from shards.png import LEVEL, decode_png, encode_png
from trajectories.camera import Camera
from trajectories.errors import InputError, suggest
from trajectories.labels import LABELS, OMEGA, omega_without_roll
from trajectories.simulator import array_name

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True)
class Clip:
    key: str
    info: dict[str, Any]
    """The entries of its JSON: labels, poses and conditions."""
    arrays: dict[str, np.ndarray]
    """By the names in `shards.fields.FIELDS`. With eyes, those follow each eye's name, as in "left.rgb"."""

    def __getattr__(self, name: str) -> Any:
        """`clip.rgb`, `clip.depth` and so on. An output that the clip lacks is None."""
        if name not in FIELDS:
            raise AttributeError(f"A clip has no {name!r}")
        if self.eye_names:
            raise AttributeError(f"This clip has eyes, so choose one, as in clip.eye({self.eye_names[0]!r}).{name}")
        return self.arrays.get(name)

    @property
    def eye_names(self) -> tuple[str, ...]:
        return tuple(self.info.get("eyes", ()))

    def eye(self, name: str) -> "Clip":
        """What one eye saw, with that eye's own `poses`. The labels stay the head's."""
        if name not in self.eye_names:
            raise InputError(
                f"This clip has no eye {name!r}. {suggest(name, self.eye_names) if self.eye_names else ''}"
            )
        info = {key: value for key, value in with_omega(self.info).items() if key != "eyes"} | self.info["eyes"][name]
        arrays = {kind: self.arrays[key] for kind in FIELDS if (key := array_name(name, kind)) in self.arrays}
        return Clip(self.key, info, arrays)

    def side_by_side(self, name: str = "rgb") -> Any:
        """An array with the clip's eyes in a row, in their order, or None if it lacks that array."""
        keys = [array_name(eye, name) for eye in self.eye_names or [None]]
        return np.concatenate([self.arrays[key] for key in keys], axis=2) if keys[0] in self.arrays else None


def clip_key(split: str, index: int) -> str:
    return f"{split}-{index:09d}"


def describe(
    labels: Mapping[str, Any], camera: Camera, poses: np.ndarray, environment: str, conditions: Mapping[str, Any]
) -> dict[str, Any]:
    """The content of a clip's JSON member."""
    return dict(labels) | {
        "fps": camera.fps,
        **({"intrinsics": camera.intrinsics.tolist()} if camera.projection == "pinhole" else {}),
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


def encode(clip: Clip, codec: Codec, compress: bool = False) -> dict[str, bytes]:
    """A clip's members, by the part of their name that follows the key."""
    members = {JSON: json.dumps(with_omega(clip.info), allow_nan=False).encode()}
    for name, array in clip.arrays.items():
        stored_as = field_of(name, codec, compress).codec
        members[f"{name}.{stored_as}"] = _encode_array(array, stored_as)
    return members


def decode(key: str, members: Mapping[str, bytes]) -> Clip:
    """The inverse of `encode`. Leave a member out to skip the cost of decoding it."""
    info = with_omega(json.loads(members[JSON]))
    arrays = {}
    for member, data in members.items():
        name, codec = split_member(member)
        if field := FIELDS.get(name.rpartition(".")[2]):
            arrays[name] = decode_array(data, codec, len(info["poses"]) - field.fewer_frames)
    return Clip(key, info, arrays)


def _encode_array(array: np.ndarray, codec: str) -> bytes:
    if codec == GZIP:
        return igzip.compress(_encode_array(array, "npy"), LEVEL, mtime=0)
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
    if codec == GZIP:
        try:
            return np.lib.format.read_array(igzip.open(io.BytesIO(data)))
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise ValueError(f"not a whole gzip file ({error})") from None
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
