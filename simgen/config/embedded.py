"""The embedded simulator's entry in a configuration."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from simgen.movers.settings import MoverSettings
from simgen.worlds.catalog import BUILT_IN, Source, find_world
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.settings import explain
from trajectories.simulator import Environment, Output

if TYPE_CHECKING:
    from simgen.simulator import EmbeddedSimulator


class EmbeddedEnvironment(Environment):
    simulator: Literal["embedded"] = Field("embedded", description="What draws the frames: embedded, or airsim")
    world: str = Field("neighborhood", description=f"{', '.join(BUILT_IN)}, or a file")
    parameters: dict[str, Any] = Field({}, description="The world's own")
    movers: MoverSettings = MoverSettings()

    _source: Source = PrivateAttr()  # it is pickled with the rest, and so reaches every worker

    @model_validator(mode="wrap")
    @classmethod
    def _find_source(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """`sha256` is no setting: it is written into a manifest, and checked when that is used as a configuration."""
        if not isinstance(table, Mapping):
            return validate(table)
        recorded = table.get("sha256")
        environment = validate({key: value for key, value in table.items() if key != "sha256"})
        source = find_world(environment.world)
        if recorded is not None and recorded != source.sha256:
            raise ValueError(f"{source.name}, or a file that it uses, has changed: its sha256 is not the one given")
        try:
            parameters = source.parameters.model_validate(environment.parameters).model_dump(mode="json")
        except ValidationError as error:
            raise ValueError(f"in parameters, {explain(error)}") from None
        vars(environment).update(world=source.name, parameters=parameters)
        environment._source = source
        return environment

    @model_serializer(mode="wrap")
    def _add_digests(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return dump(self) | ({"sha256": self._source.sha256} if self._source.sha256 else {})

    @property
    def label(self) -> str:
        return self.name or Path(self.world).stem[:70]

    @property
    def source(self) -> Source:
        return self._source

    @property
    def seeded(self) -> bool:
        """Whether each seed gives another world, which it does not in a scene."""
        return self._source.seeded

    @property
    def draws_movers(self) -> bool:
        return self.movers.wanted

    def check(self, outputs: tuple[Output, ...]) -> str:
        self.movers.imported()
        if self.world not in BUILT_IN:
            self.build(0)
        return ""

    def open_simulator(
        self, camera: Camera, outputs: tuple[Output, ...], worker: int = 0, device: str = "cpu"
    ) -> "EmbeddedSimulator":
        from simgen.simulator import EmbeddedSimulator  # so that reading a configuration does not load Numba

        return EmbeddedSimulator(camera, outputs, device)

    def build(self, seed: int) -> World:
        return self._source.build(seed, self.parameters)
