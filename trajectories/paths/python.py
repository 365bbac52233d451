"""A path in a user's Python file: `path(rng, times, scene, ...)` returns poses in the world."""

import math
import pathlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from trajectories.errors import InputError
from trajectories.paths.base import Draw, Motion, Path, Placement
from trajectories.settings import Settings, explain
from trajectories.simulator import Scene
from trajectories.trajectory import Trajectory, checked_poses
from trajectories.user_function import UserFunction


@dataclass(frozen=True)
class PythonPath(Path, Motion):
    """The function chooses the location too, so after a collision it is simply called again."""

    function: UserFunction
    parameters: dict[str, Any]
    keys = ("parameters",)

    @classmethod
    def read(cls, file: pathlib.Path, parameters: Mapping[str, Any]) -> Self:
        function = UserFunction(str(file), file.read_bytes(), "path", ("rng", "times", "scene"))
        try:
            return cls(function, function.parameters(Settings).model_validate(parameters).model_dump(mode="json"))
        except ValidationError as error:
            raise InputError(f"in parameters, {explain(error)}") from None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.function.file

    @property
    def sha256(self) -> dict[str, str]:
        return self.function.sha256

    def draw(self, values: Mapping[str, float], draw: Draw) -> Self:
        return self

    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        arguments = dict(self.function.parameters(Settings).model_validate(self.parameters))  # of the annotated types
        if (poses := self.function(rng, times.copy(), scene, **arguments)) is None:
            return None
        try:
            poses = checked_poses(poses)
        except InputError as error:
            raise InputError(f"{self.name} returned wrong poses. {error}") from None
        if len(poses) != len(times):
            raise InputError(f"{self.name} returned {len(poses)} poses for {len(times)} times. Return one for each.")
        trajectory = Trajectory(times, poses)
        north, east, down = trajectory.middle_position
        height = float(-down - scene.ground(north, east))
        return Placement(trajectory, {"height": None if math.isnan(height) else height})
