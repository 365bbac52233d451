"""The table of what a clip holds. Writing, reading, the dataset card and size estimates all follow it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from trajectories.camera import Camera
from trajectories.errors import InputError, suggest
from trajectories.simulator import array_name

Codec = Literal["png", "jpg", "npy"]
GZIP = "npy.gz"  # what `compress` makes of depth and flow


@dataclass(frozen=True)
class Field:
    """One kind of array. Its shape is (frames - `fewer_frames`, height, width, *`channels`)."""

    dtype: str
    codec: str
    meaning: str
    channels: tuple[int, ...] = ()
    fewer_frames: int = 0
    compressed: float = 1.0
    """About what share of its size a PNG or a gzip of it takes."""


FIELDS = {
    "rgb": Field("uint8", "png", "The frames, in RGB", channels=(3,), compressed=0.72),  # the corpus picks its codec
    "depth": Field("float32", "npy", "Planar depth in metres at the pixel centre. Sky is +inf", compressed=0.7),
    "flow": Field("float32", "npy", "(dx, dy) in pixels from frame k to k+1", channels=(2,), fewer_frames=1),
    "segmentation": Field("uint8", "png", "Class ids. The manifest names the classes", compressed=0.2),
    "instances": Field("uint8", "png", "0 for the still world, and from 1 for each mover", compressed=0.02),
    "occlusion": Field("uint8", "png", "1 where frame k+1 does not show the point", fewer_frames=1, compressed=0.1),
}
RANGE = "Distance in metres along the ray through the pixel centre. Sky is +inf"
OUTPUTS = tuple(name for name in FIELDS if name != "rgb")
"""The arrays that a corpus has only if its `outputs` name them."""

ENTRIES = {
    "heading_yaw": ("rad", "Direction of travel, to the right of gaze"),
    "heading_pitch": ("rad", "Direction of travel, above gaze"),
    "yaw_rate": ("rad/s", "Turning to the right, about the world's vertical"),
    "pitch_rate": ("rad/s", "Turning upward"),
    "speed": ("m/s", "Speed of travel"),
    "omega_x": ("rad/s", "Turning about the camera's own x axis. Looking up is positive"),
    "omega_y": ("rad/s", "Turning about the camera's own y axis. Turning right is positive"),
    "omega_z": ("rad/s", "Turning about the camera's own z axis. Rolling clockwise is positive"),
    "height": ("m", "Height of the eye above the ground"),
    "recording": ("", "Only for a recorded path: the name of its file"),
    "recording_start": ("s", "Only for a recorded path: the file's time at the first frame"),
    "walk": ("", "Only for a walk: its `speed` (m/s), `curvature` (1/m), `step_rate` (Hz), `bob` and `sway` (± m)"),
    "fixation_points": ("m", "Only with fixation: the point in the world that the eye holds or is going to, T x 3"),
    "fixation_gain": ("", "Only with fixation: the share of the turn that would hold the point still"),
    "in_saccade": ("", "Only with fixation: for each frame, whether a saccade comes within half a frame of it"),
    "movers": ("", "Only with movers: each one's `instance`, `kind`, `class`, drawn values, `poses` and `velocities`"),
    "mover_count": ("", "Only with movers: how many are in the clip"),
    "movers_left_out": ("", "Only with movers: how many more were asked for, and found no free location in view"),
    "fps": ("1/s", "Frame rate"),
    "camera": ("", "Only with a drawn lens or camera effects: this clip's values, by their keys in `camera`"),
    "intrinsics": ("pixels", "Only for a pinhole: the camera matrix, 3 x 3"),
    "poses": ("m", "A camera-to-world matrix, 4 x 4, for each frame"),
    "eyes": ("m", "Only with eyes: each one's own `poses`, under its name. The other entries are the head's"),
    "environment": ("", "The environment's name in the configuration"),
    "conditions": ("", "The hour, season and weather drawn for this clip"),
    "block": ("", "Only with factors: the number of the location that this clip shares with every other cell"),
    "factors": ("", "Only with factors: each one's value in this clip, by its key and in its key's unit"),
}
"""The unit and meaning of each entry of a clip's JSON."""

VELOCITIES = {
    "linear_velocity": ("m/s", "Velocity at each frame, T x 3, in that frame's camera axes"),
    "angular_velocity": ("rad/s", "Angular velocity at each frame, T x 3, about that frame's camera axes"),
}
"""The unit and meaning of what readers derive from the poses."""

JSON = "json"
"""The member that holds the entries. Every other member holds an array."""


@dataclass(frozen=True)
class Array:
    """A field as one corpus stores it."""

    name: str
    shape: tuple[int, ...]
    field: Field

    @property
    def kind(self) -> str:
        """Its field's name in `FIELDS`."""
        return self.name.rpartition(".")[2]

    @property
    def member(self) -> str:
        """The part of its name in a tar that follows the clip's key."""
        return f"{self.name}.{self.field.codec}"

    @property
    def stored_bytes(self) -> float:
        """An estimate."""
        share = {"npy": 1, "jpg": 1 / 3}.get(self.field.codec, self.field.compressed)
        return math.prod(self.shape) * np.dtype(self.field.dtype).itemsize * share


def field_of(name: str, codec: Codec, compress: bool = False) -> Field:
    """The field of an array such as "depth" or "left.rgb", in a corpus whose frames have this codec."""
    kind = name.rpartition(".")[2]
    if kind == "rgb":
        return replace(FIELDS[kind], codec=codec)
    return replace(FIELDS[kind], codec=GZIP) if compress and FIELDS[kind].codec == "npy" else FIELDS[kind]


def split_member(member: str) -> tuple[str, str]:
    """The name and the codec in a member's name, such as "left.depth" and "npy.gz". The JSON's name is its codec."""
    name = member.removesuffix(".gz").rpartition(".")[0]
    return name or member, member.removeprefix(f"{name}.")


def clip_arrays(
    camera: Camera, outputs: Iterable[str] = (), codec: Codec = "png", compress: bool = False
) -> dict[str, Array]:
    """The arrays of each clip of a corpus, by name."""
    arrays = {}
    for eye, kind in product(camera.eye_names or [None], ("rgb", *outputs)):
        name, field = array_name(eye, kind), field_of(kind, codec, compress)
        if kind == "depth" and camera.lens.depth == "range":
            field = replace(field, meaning=RANGE)
        shape = camera.frames - field.fewer_frames, camera.height, camera.width, *field.channels
        arrays[name] = Array(name, shape, field)
    return arrays


def clip_bytes(camera: Camera, outputs: Iterable[str] = (), codec: Codec = "png", compress: bool = False) -> int:
    """About how much room one clip takes in a shard, with its JSON and the tar's headers."""
    arrays = clip_arrays(camera, outputs, codec, compress).values()
    return round(sum(array.stored_bytes for array in arrays)) + 300 * camera.frames * (1 + len(camera.eyes)) + 2500


def check_outputs(outputs: Iterable[str]) -> None:
    for name in outputs:
        if name not in OUTPUTS:
            raise InputError(f"there is no output {name!r}. {suggest(name, OUTPUTS)}")
