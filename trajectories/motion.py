"""The `motion` table of a configuration."""

import math
import pathlib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from trajectories.distributions import ZERO, Distribution, Drawn, between
from trajectories.errors import InputError, suggest
from trajectories.gaze.fixation import GAZE_KEYS, Gaze, Looking
from trajectories.gaze.pursuit import Pursuit
from trajectories.paths.base import Draw, Motion, Path
from trajectories.paths.python import PythonPath
from trajectories.paths.straight import Straight
from trajectories.paths.walk import Walk
from trajectories.recordings.replay import Replay
from trajectories.recordings.settings import RecordingSettings
from trajectories.settings import tidy

BUILT_IN_PATHS: dict[str, Path] = {path.name: path for path in [Straight(), Walk()]}

ONE = Distribution("choice", (1,))
SHARED = "shared by cells"
Scale = Annotated[Distribution, between(0, 10)]


class MotionSettings(Drawn):
    """The defaults are those of Mineault et al. (2021)."""

    path: str = Field("straight", description="straight, walk, a recording or a folder of them, or a .py file")
    gaze: Literal["turn", "fixate", "saccade", "pursue"] = Field(
        "turn", description="turn with the head, fixate, saccade, or pursue a mover"
    )
    heading_yaw_deg: Annotated[Distribution, between(-720, 720)] = Field(
        Distribution("von_mises", (0, 2.5)), description="Direction of travel, to the right of gaze"
    )
    heading_pitch_deg: Annotated[Distribution, between(-90, 90)] = Field(
        Distribution("von_mises", (0, 16)), description="Direction of travel, above gaze"
    )
    yaw_rate_deg: Annotated[Distribution, between(-3600, 3600)] = Field(
        Distribution("normal", (0, 30)), description="Turning to the right, a second"
    )
    pitch_rate_deg: Annotated[Distribution, between(-3600, 3600)] = Field(
        Distribution("normal", (0, 10)), description="Turning upward, a second"
    )
    speed: Annotated[Distribution, between(0, 100)] = Field(
        Distribution("uniform", (0, 3)), description="Metres a second"
    )
    height: Annotated[Distribution, between(0.005, 500)] = Field(
        Distribution("uniform", (1.4, 2)), description="Metres from the ground to the eye"
    )
    gaze_pitch_deg: Annotated[Distribution, between(-90, 90)] = Field(
        Distribution("uniform", (-14.32, 14.32)), description="Gaze above the horizon"
    )
    roll_deg: Annotated[Distribution, between(-720, 720)] = Field(ZERO, description="Tilt of the head, clockwise")
    roll_rate_deg: Annotated[Distribution, between(-3600, 3600)] = Field(
        ZERO, description="Rolling clockwise, a second"
    )
    curvature: Annotated[Distribution, between(-1000, 1000)] = Field(
        ZERO, description="Of the path seen from above, in 1/m, positive to the right"
    )
    gait: Scale = Field(ONE, description="Scales bob, sway and head rotation together. 0 glides")
    step_rate_scale: Scale = Field(ONE, description="Scales the steps a second")
    bob_scale: Scale = Field(ONE, description="Scales the rise and fall with each step")
    sway_scale: Scale = Field(ONE, description="Scales the movement from side to side")
    head_rotation_scale: Scale = Field(ONE, description="Scales the head's yaw, pitch and roll with each step")
    fixation_yaw_deg: Annotated[Distribution, between(-180, 180)] = Field(
        ZERO, description="Direction of each point, to the right of where the head faces"
    )
    fixation_pitch_deg: Annotated[Distribution, between(-90, 90)] = Field(
        ZERO, description="Direction of each point, above where the head faces"
    )
    fixation_distance: Annotated[Distribution, between(0, 1000)] = Field(
        ZERO, description="Metres ahead of each point on the ground. 0 draws points by direction"
    )
    fixation_gain: Annotated[Distribution, between(0, 2)] = Field(
        ONE, description="1 holds the point still, and 0 holds the eye still in the head"
    )
    fixation_duration: Annotated[Distribution, between(0.02, 600)] = Field(
        Distribution("uniform", (0.2, 0.3)), description="Seconds from one saccade to the next"
    )
    saccade_scatter_deg: Annotated[Distribution, between(0, 90)] = Field(
        Distribution("choice", (5,)), description="SD of the yaw and pitch that are added for each new point"
    )
    saccade_duration_scale: Annotated[Distribution, between(0.05, 20)] = Field(
        ONE, description="Against a person's saccade of the same amplitude"
    )
    parameters: dict[str, Any] = Field({}, description="A Python path's own")
    recording: RecordingSettings = RecordingSettings()

    _path: Path = PrivateAttr()
    _unused: dict[str, str] = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _find_path(cls, table: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        """`sha256` is no setting: it is written into a manifest, and checked when that is used as a configuration."""
        if not isinstance(table, Mapping):
            return validate(table)
        settings = validate({key: value for key, value in table.items() if key != "sha256"})
        settings._path = path = settings._open_path()
        if table.get("sha256", path.sha256) != path.sha256:
            raise ValueError(f"{path.name} has changed: its sha256 is not the one given")
        settings._unused = settings._unused_keys()
        if info.context != SHARED:
            settings.check_keys_are_used(settings.model_fields_set)
        settings._check_fixation_distance()
        vars(settings).update(path=path.name)
        if isinstance(path, PythonPath):
            vars(settings).update(parameters=path.parameters)
        return settings

    @classmethod
    def shared(cls, table: Any) -> Self:
        """A table that several cells share. It may have keys that only some use, so the caller checks those."""
        return cls.model_validate(table, context=SHARED)

    def uses(self, key: str) -> bool:
        return key not in self._unused

    def _unused_keys(self) -> dict[str, str]:
        """Each key that would have no effect, with what leaves it so."""
        path, gaze = f"the path {pathlib.Path(self._path.name).name!r}", f"the gaze {self.gaze!r}"
        used = {"path", "gaze", *self._path.keys, *GAZE_KEYS[self.gaze]}
        unused = {key: gaze if key in GAZE_KEYS["saccade"] else path for key in type(self).model_fields.keys() - used}
        if self.gaze != "turn":
            unused = dict.fromkeys(["yaw_rate_deg", "pitch_rate_deg"], gaze) | unused
            if self.fixation_distance != ZERO:  # a straight path still takes its slope from gaze_pitch_deg
                keys = ["fixation_pitch_deg", *["gaze_pitch_deg"] * isinstance(self._path, Walk)]
                unused |= dict.fromkeys(keys, "a point that is drawn by fixation_distance")
        return unused

    def check_keys_are_used(self, checked: Collection[str]) -> None:
        unused = self._unused
        if given := [key for key in type(self).model_fields if key in checked and key in unused]:
            cause = unused[given[0]]
            keys = [key for key in given if unused[key] == cause]
            raise ValueError(f"{cause} does not use {', '.join(keys)}. Leave {'them' if keys[1:] else 'it'} out.")

    def _check_fixation_distance(self) -> None:
        distance = self.fixation_distance
        if distance.family == "choice" and any(distance.values) and not all(distance.values):
            raise ValueError("fixation_distance = 0 draws points by direction, so it cannot be one of some choices.")

    def _open_path(self) -> Path:
        if tidy(self.path) in BUILT_IN_PATHS:
            return BUILT_IN_PATHS[tidy(self.path)]
        file = pathlib.Path(self.path).expanduser()
        if not (self.path and file.exists()):
            hint = f"there is no file {file.absolute()}" if file.suffix else suggest(tidy(self.path), BUILT_IN_PATHS)
            raise InputError(f"unknown path {self.path!r}: {hint}")
        if file.is_dir():
            return Replay.read(file.resolve(), self.recording)
        file = file.parent.resolve() / file.name
        if file.suffix.lower() == ".py":
            return PythonPath.read(file, self.parameters)
        return Replay.read(file, self.recording)

    @property
    def source(self) -> Path:
        return self._path

    @property
    def labels_are_drawn(self) -> bool:
        """Otherwise they are measured from each clip's poses."""
        return isinstance(self._path, Straight) and self.gaze == "turn"

    def for_corpus(self, shares: Mapping[str, float], times: np.ndarray) -> Self:
        """The same, with any recording divided among the splits."""
        settings = self.model_copy()
        settings._path = self._path.for_corpus(shares, times)
        return settings

    @model_serializer(mode="wrap")
    def _dump_used_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        used = {key: value for key, value in dump(self).items() if self.uses(key) or key in self.model_fields_set}
        return used | ({"sha256": self._path.sha256} if self._path.sha256 else {})

    def sample(self, seed: int = 0, split: str = "train", index: int = 0, dropped: int = 0) -> Motion:
        """A clip's motion, or the one that it takes after some were dropped."""
        draw = Draw(seed, split, index, dropped)
        motion, gaze = self._path.draw(self._values(self._path.keys, *draw.names), draw), self.sample_gaze(draw)
        return motion if gaze is None else Looking(motion, gaze)

    def sample_gaze(self, draw: Draw) -> Gaze | Pursuit | None:
        """What aims the eye, or None if it turns with the head."""
        if self.gaze == "turn":
            return None
        values = self._values(GAZE_KEYS[self.gaze], *draw.names)
        return (
            Pursuit(values["fixation_gain"], draw.names) if self.gaze == "pursue" else Gaze(values, draw, self._values)
        )

    def _values(self, keys: Collection[str], *names: int | str) -> dict[str, float]:
        """In SI units, and named without `_deg`. A rate or an angle that the gaze replaces is 0."""
        unused = self._unused
        values = self.draw(*names, keys=set(keys) - unused.keys()) | {key: 0.0 for key in keys if key in unused}
        return {
            key.removesuffix("_deg"): math.radians(value) if key.endswith("_deg") else value
            for key, value in values.items()
        }
