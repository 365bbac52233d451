"""A camera: its timing, its projection and its eyes. Axes are OpenCV's: x right, y down, z forward."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from trajectories.distributions import ZERO, Distribution, Drawn, between, stream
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
EFFECTS = ("exposure_time", "readout_time", "noise", "exposure_drift")


class Eye(Settings):
    name: str = Field(description="It becomes part of each member's name")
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


class Camera(Drawn):
    width: int = Field(112, ge=2, le=4096, description="Pixels")
    height: int = Field(112, ge=2, le=4096, description="Pixels")
    fov_deg: float = Field(
        120.0,
        ge=1,
        le=360,
        description="Horizontal field of view. A pinhole has at most 170, and a fisheye 180 by default",
    )
    frames: int = Field(10, ge=1, le=10_000, description="Frames in a clip")
    fps: float = Field(30.0, ge=0.1, le=10_000, description="Frames a second")
    projection: ProjectionName = Field("pinhole", description="How rays become pixels")
    eyes: tuple[Eye, ...] = Field(
        (), max_length=MAX_EYES, description="Up to 8 eyes on the head. With none, the camera is one unnamed eye"
    )
    min_fov_deg: float | None = Field(
        None, ge=1, description="Each clip draws its field of view, log-uniformly from this up to fov_deg"
    )
    exposure_time: Annotated[Distribution, between(0, 10)] = Field(
        ZERO, description="Motion blur: the seconds for which each row gathers light, about its own time. At most 1/fps"
    )
    readout_time: Annotated[Distribution, between(0, 10)] = Field(
        ZERO, description="A rolling shutter: the seconds from the top row to the bottom one. At most 1/fps"
    )
    noise: Annotated[Distribution, between(0, 100)] = Field(
        ZERO, description="The SD of Gaussian noise, in grey levels"
    )
    exposure_drift: Annotated[Distribution, between(0, 10)] = Field(
        ZERO, description="The SD of a random walk of exposure after one second, in stops"
    )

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
        if self.min_fov_deg and (self.projection != "pinhole" or self.min_fov_deg >= self.fov_deg):
            raise ValueError(f"min_fov_deg needs a pinhole, and must be less than fov_deg ({self.fov_deg:g})")
        for key in "exposure_time", "readout_time":
            seconds = getattr(self, key)
            if seconds.family in ("normal", "von_mises") or max(seconds.values) * self.fps > 1.01:
                raise ValueError(f"{key} is in seconds, and can never be more than a frame's {1 / self.fps:.4g}")
        self.check_clip(self.frames)
        return self

    @model_serializer(mode="wrap")
    def _leave_out_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Format 1 has none of these keys."""
        unused = {
            "projection": self.projection == "pinhole",
            "eyes": not self.eyes,
            "min_fov_deg": not self.min_fov_deg,
        }
        unused |= {key: key not in self.effects for key in EFFECTS}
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
        """Whether it is one unnamed pinhole, the same for every clip."""
        return self.projection == "pinhole" and not self.eyes and not self.min_fov_deg

    def for_clip(self, *names: int | str) -> Self:
        """The camera of one clip, with all that this one leaves to chance drawn from the `stream` of some names."""
        drawn: dict[str, Any] = {
            key: Distribution("choice", (value,)) for key, value in self.draw(*names, keys=self.effects).items()
        }
        if self.min_fov_deg:
            lenses = Distribution("log_uniform", (self.min_fov_deg, self.fov_deg))
            drawn |= {"fov_deg": lenses.draw(stream(*names, "fov_deg")), "min_fov_deg": None}
        return self.model_copy(update=drawn) if drawn else self

    def settings_of(self, clip: "Camera") -> dict[str, float]:
        """What `for_clip` chose for a clip."""
        return ({"fov_deg": clip.fov_deg} if self.min_fov_deg else {}) | {key: clip.effect(key) for key in self.effects}

    @property
    def effects(self) -> list[str]:
        """Those of `EFFECTS` that are on."""
        return [key for key in EFFECTS if getattr(self, key) != ZERO]

    def effect(self, key: str) -> float:
        """An effect's value, in the camera of one clip."""
        (value,) = getattr(self, key).values
        return float(value)

    @property
    def takes_time(self) -> bool:
        """Whether a frame shows more than one moment."""
        return self.exposure_time != ZERO or self.readout_time != ZERO

    def check_effects(self, frames: int, outputs: Collection[str] = ()) -> None:
        if self.takes_time and frames < 2:
            raise InputError("camera.exposure_time and camera.readout_time show motion, so they need 2 frames or more.")
        if self.readout_time != ZERO and outputs:
            raise InputError(
                f'The output "{min(outputs)}" is of one moment, so it would not fit the rows of a rolling shutter. '
                "Leave it out, or camera.readout_time."
            )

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
        if self.min_fov_deg:
            raise InputError("Each clip of this camera has a lens of its own. Use the clip's `intrinsics`.")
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
