"""The embedded simulator's entry in a configuration."""

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from simgen.worlds.catalog import BUILT_IN, find_builder, parameters_of
from simgen.worlds.parameters import Parameters
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.settings import tidy
from trajectories.simulator import Environment, Output

if TYPE_CHECKING:
    from simgen.render.simulator import EmbeddedSimulator


class EmbeddedEnvironment(Environment):
    simulator: Literal["embedded"] = "embedded"
    world: str = Field("neighborhood", description=f"{', '.join(BUILT_IN)}, or a file")
    parameters: dict[str, Any] = Field({}, description="The world's own")

    @field_validator("world")
    @classmethod
    def _check_world(cls, world: str) -> str:
        world = tidy(world) if tidy(world) in BUILT_IN else world
        find_builder(world)
        return world

    @field_validator("parameters")
    @classmethod
    def _check_parameters(cls, parameters: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "world" not in info.data:
            return parameters
        return parameters_of(find_builder(info.data["world"])).model_validate(parameters).model_dump(mode="json")

    @property
    def label(self) -> str:
        return self.name or Path(self.world).stem

    def check(self, outputs: tuple[Output, ...]) -> str:
        return _code_digest() + (
            "" if self.world in BUILT_IN else hashlib.sha256(Path(self.world).read_bytes()).hexdigest()
        )

    def open_simulator(self, camera: Camera, outputs: tuple[Output, ...], worker: int = 0) -> "EmbeddedSimulator":
        from simgen.render.simulator import EmbeddedSimulator  # so that reading a configuration does not load Numba

        return EmbeddedSimulator(camera, outputs)

    def build(self, seed: int) -> World:
        own = {name: value for name, value in self.parameters.items() if name not in Parameters.model_fields}
        try:
            world = find_builder(self.world)(np.random.default_rng(seed), **own)
        except Exception as error:
            if self.world in BUILT_IN or isinstance(error, InputError):
                raise
            raise InputError(f"{self.world} failed to build its world: {type(error).__name__}: {error}") from error
        if not isinstance(world, World):
            raise InputError(f"The function in {self.world} should return a World, not {type(world).__name__}.")
        if not any(map(len, world.floors)):
            raise InputError(f"{self.world} has no place to stand. Give it one with `world.stand_on(mesh)`.")
        return world


@cache
def _code_digest() -> str:
    """Of the source that decides what a clip's pixels are."""
    here = Path(__file__)
    files = [here, *here.parent.glob("render/*.py"), *here.parent.glob("worlds/*.py")]
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in sorted(files)).encode()).hexdigest()
