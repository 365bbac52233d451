"""A camera: its timing, its projection and its eyes. Axes are OpenCV's: x right, y down, z forward."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from trajectories.errors import InputError, suggest
from trajectories.projections import PROJECTIONS, Projection, ProjectionName
from trajectories.rotations import CAMERA_TO_BODY, gaze_rotations
from trajectories.settings import Settings, tidy

MAX_CLIP_PIXELS = 2**27  # a clip is held in memory whole
MAX_STACKED_ROWS = 1_000_000  # libpng's limit
MAX_PINHOLE_DEG = 170
MAX_WIDTHS = {"fisheye": 2048, "equirectangular": 4096}  # the weights that filter their faces then take gigabytes
MAX_EYES, MAX_EYE_OFFSET = 8, 2.0  # metres from the head: eyes share their level of detail and their shadow maps
DEFAULT_FOV_DEG = {"fisheye": 180.0, "equirectangular": 360.0}
ALL_EYES = "all"


class Eye(Settings):
    name: str
    position: tuple[float, float, float] = Field((0, 0, 0), description="Metres right, down and forward of the head")
    yaw_deg: float = Field(0.0, ge=-180, le=180, description="To the right of the head's gaze")
    pitch_deg: float = Field(0.0, ge=-90, le=90, description="Above the head's gaze")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        """It becomes part of a member's name, which webdataset splits at dots and puts in lower case."""
        if not re.fullmatch("[a-z][a-z0-9_]{0,19}", name := tidy(name)) or name == ALL_EYES:
            raise ValueError(f"should be up to 20 letters, digits or _, start with a letter and not be {ALL_EYES!r}")
        return name

    @field_validator("position", mode="before")
    @classmethod
    def _check_length(cls, position: Any) -> Any:
        if np.ndim(position) != 1 or len(position) != 3:
            raise ValueError(f"should be three numbers, the metres right, down and forward, not {position!r:.60}")
        return position

    @field_validator("position")
    @classmethod
    def _check_position(cls, position: tuple[float, float, float]) -> tuple[float, float, float]:
        if math.hypot(*position) > MAX_EYE_OFFSET:
            raise ValueError(f"is in metres, and an eye can be at most {MAX_EYE_OFFSET:g} m from the head")
        return position

    def poses(self, head: np.ndarray, fixation: np.ndarray | None = None) -> np.ndarray:
        """Eye-to-world poses (T, 4, 4), from the head's, and from the points (T, 3) that the head fixates, if any.

        The head does the looking, and an eye adds its vergence: the turn from straight ahead to the point on the head's
        line of sight that is as far away as the point of fixation.
        """
        mounts = np.tile(np.eye(4), (len(head), 1, 1))
        mounts[:, :3, :3], mounts[:, :3, 3] = _turn(*np.radians([self.yaw_deg, self.pitch_deg])), self.position
        if fixation is not None:
            right, down, forward = self.position
            ahead = np.linalg.norm(fixation - head[:, :3, 3], axis=1) - forward
            vergence = _turn(np.arctan2(-right, ahead), np.arctan2(down, np.hypot(right, ahead)))
            mounts[:, :3, :3] = vergence @ mounts[:, :3, :3]
        return head @ mounts

    def mirrors(self, other: "Eye") -> bool:
        """Whether the two are each other's image in the head's middle plane."""
        ours = *self.position, self.pitch_deg
        theirs = -other.position[0], *other.position[1:], other.pitch_deg
        return ours == theirs and (self.yaw_deg + other.yaw_deg) % 360 == 0


class Camera(Settings):
    width: int = Field(112, ge=2, le=4096, description="Pixels")
    height: int = Field(112, ge=2, le=4096, description="Pixels")
    fov_deg: float = Field(120.0, ge=1, le=360, description="Horizontal field of view")
    frames: int = Field(10, ge=1, le=10_000, description="Frames in a clip")
    fps: float = Field(30.0, ge=0.1, le=10_000, description="Frames a second")
    projection: ProjectionName = "pinhole"
    eyes: tuple[Eye, ...] = Field((), max_length=MAX_EYES)
    """With none, the camera is one unnamed eye at the head."""

    @model_validator(mode="before")
    @classmethod
    def _widen(cls, table: Any) -> Any:
        given = {tidy(key): tidy(value) for key, value in table.items()} if isinstance(table, Mapping) else {}
        fov_deg = DEFAULT_FOV_DEG.get(str(given.get("projection")))
        return {"fov_deg": fov_deg, **table} if fov_deg and "fov_deg" not in given else table

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.projection == "pinhole" and self.fov_deg > MAX_PINHOLE_DEG:
            raise ValueError(f'a pinhole\'s fov_deg is at most {MAX_PINHOLE_DEG}. For more, use projection = "fisheye"')
        if self.projection == "equirectangular" and self.fov_deg != 360:
            raise ValueError("an equirectangular image shows all 360 degrees. Leave fov_deg out, or set it to 360")
        if self.width > MAX_WIDTHS.get(self.projection, self.width):
            raise ValueError(f"a {self.projection} image is at most {MAX_WIDTHS[self.projection]} pixels wide")
        for name, count in Counter(self.eye_names).most_common(1):
            if count > 1:
                raise ValueError(f"{count} eyes have the name {name!r}. Give each its own")
        self.check_clip(self.frames)
        return self

    @model_serializer(mode="wrap")
    def _leave_out_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Format 1 has neither key."""
        unused = {"projection": self.projection == "pinhole", "eyes": not self.eyes}
        return {key: value for key, value in dump(self).items() if not unused.get(key)}

    def check_clip(self, frames: int) -> None:
        rows, eyes = frames * self.height, len(self.eyes) or 1
        if rows * self.width * eyes > MAX_CLIP_PIXELS or rows > MAX_STACKED_ROWS:
            raise InputError(
                f"a clip of {frames} frames of {self.width}x{self.height}{f' for {eyes} eyes' * (eyes > 1)} is too "
                f"large: the limits are {MAX_CLIP_PIXELS:,} pixels and {MAX_STACKED_ROWS:,} rows (frames x height)"
            )

    @property
    def plain(self) -> bool:
        """Whether it is one unnamed pinhole."""
        return self.projection == "pinhole" and not self.eyes

    @property
    def lens(self) -> Projection:
        """Its projection at its size, from pixels to rays and back."""
        return _lens(self.projection, self.width, self.height, self.fov_deg)

    @property
    def focal(self) -> float:
        """The focal length: the pixels in a radian, at the centre of the image."""
        return self.lens.focal

    @property
    def intrinsics(self) -> np.ndarray:
        if self.projection != "pinhole":
            raise InputError(f"Only a pinhole has a camera matrix. This camera is {self.projection}: use its `lens`.")
        return np.array([[self.focal, 0, (self.width - 1) / 2], [0, self.focal, (self.height - 1) / 2], [0, 0, 1]])

    @property
    def eye_names(self) -> tuple[str, ...]:
        return tuple(eye.name for eye in self.eyes)

    @property
    def spread(self) -> float:
        """The metres from the head to the farthest eye."""
        return max((math.hypot(*eye.position) for eye in self.eyes), default=0.0)

    def through(self, eye: str | None, owner: object) -> Self:
        """The camera with only one named eye, or with all. `owner` is whose camera it is, for an error's words."""
        if eye is not None and not self.eyes:
            raise InputError(f"{owner} has no named eyes, so there is no eye {eye!r} to choose. Leave it out.")
        if eye in (None, ALL_EYES):
            return self
        if eye not in self.eye_names:
            raise InputError(f"{owner} has no eye {eye!r}. {suggest(str(eye), [*self.eye_names, ALL_EYES])}")
        return self.model_copy(update={"eyes": (self.eyes[self.eye_names.index(eye)],)})

    def mirrored_eyes(self) -> list[int] | None:
        """The number of each eye's image in the head's middle plane, or None if one has none."""
        partners = [[number for number, other in enumerate(self.eyes) if eye.mirrors(other)] for eye in self.eyes]
        return [found[0] for found in partners] if all(partners) else None

    def eye_poses(self, head: np.ndarray, fixation: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """`Eye.poses` of each named eye."""
        return {eye.name: eye.poses(head, fixation) for eye in self.eyes}

    @property
    def times(self) -> np.ndarray:
        """Each frame's time in seconds, with 0 in the middle of the clip."""
        return self.times_of(self.frames)

    def times_of(self, frames: int) -> np.ndarray:
        return (np.arange(frames) - (frames - 1) / 2) / self.fps


@lru_cache(8)
def _lens(projection: str, width: int, height: int, fov_deg: float) -> Projection:
    return PROJECTIONS[projection](width, height, fov_deg)


def _turn(yaw: Any, pitch: Any) -> np.ndarray:
    """To the right and then up, in a camera's own axes."""
    return CAMERA_TO_BODY.T @ gaze_rotations(yaw, pitch)
