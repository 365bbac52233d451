"""The `motion` table of a configuration."""

import math
import pathlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from trajectories.distributions import ZERO, Distribution, Drawn, between
from trajectories.errors import InputError, suggest
from trajectories.paths.base import Draw, Motion, Path
from trajectories.paths.python import PythonPath
from trajectories.paths.straight import Straight
from trajectories.recordings.replay import Replay
from trajectories.recordings.settings import RecordingSettings
from trajectories.settings import tidy

BUILT_IN_PATHS: dict[str, Path] = {path.name: path for path in [Straight()]}


class MotionSettings(Drawn):
    """The defaults are those of Mineault et al. (2021)."""

    path: str = Field("straight", description="straight, a recorded trajectory or a folder of them, or a .py file")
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
    parameters: dict[str, Any] = Field({}, description="A Python path's own")
    recording: RecordingSettings = RecordingSettings()

    _path: Path = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _find_path(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """`sha256` is no setting: it is written into a manifest, and checked when that is used as a configuration."""
        if not isinstance(table, Mapping):
            return validate(table)
        settings = validate({key: value for key, value in table.items() if key != "sha256"})
        settings._path = path = settings._open_path()
        if table.get("sha256", path.sha256) != path.sha256:
            raise ValueError(f"{path.name} has changed: its sha256 is not the one given")
        if ignored := [key for key in cls.model_fields if key in settings.model_fields_set - {"path", *path.keys}]:
            raise ValueError(
                f"the path {pathlib.Path(path.name).name!r} does not use {', '.join(ignored)}. "
                f"Leave {'them' if ignored[1:] else 'it'} out."
            )
        vars(settings).update(path=path.name)
        if isinstance(path, PythonPath):
            vars(settings).update(parameters=path.parameters)
        return settings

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

    def for_corpus(self, shares: Mapping[str, float], times: np.ndarray) -> Self:
        """The same, with any recording divided among the splits."""
        settings = self.model_copy()
        settings._path = self._path.for_corpus(shares, times)
        return settings

    @model_serializer(mode="wrap")
    def _dump_used_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        used = {key: value for key, value in dump(self).items() if key in ("path", *self._path.keys)}
        return used | ({"sha256": self._path.sha256} if self._path.sha256 else {})

    def sample(self, seed: int = 0, split: str = "train", index: int = 0, dropped: int = 0) -> Motion:
        """A clip's motion, or the one that it takes after some were dropped."""
        path, draw = self._path, Draw(seed, split, index, dropped)
        values = {
            key.removesuffix("_deg"): math.radians(value) if key.endswith("_deg") else value
            for key, value in self.draw(*draw.names, keys=path.keys).items()
        }
        return path.draw(values, draw)
