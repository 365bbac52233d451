"""The `movers` table of an environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from simgen.movers.figures.figure import Figure
from simgen.movers.figures.imported import imported
from simgen.worlds.mesh import Material
from simgen.worlds.scenes.assembly import open_scene
from trajectories.distributions import ZERO, Distribution, among, between
from trajectories.errors import InputError
from trajectories.settings import Settings, tidy

BUILT_IN_KINDS = ("ball", "car", "person", "animal")
MAX_COUNT = 100
MODEL_FILES = (".glb", ".gltf")
USED_BY = {"model": "model", "category": "model", "bounce": "ball"}
Angle = Annotated[Distribution, between(-360, 360)]


class MoverSettings(Settings):
    """A key that is left out takes what is typical of each mover's kind."""

    count: Annotated[Distribution, between(0, MAX_COUNT)] = Field(
        ZERO, description="Balls, cars, people and animals in view in each clip"
    )
    kind: Annotated[Distribution, among(*BUILT_IN_KINDS, "model")] | None = Field(
        None, description="By default all four built-in kinds, but cars only where there are roads"
    )
    size: Annotated[Distribution, between(0.001, 100)] | None = Field(None, description="Height in metres")
    speed: Annotated[Distribution, between(0, 100)] | None = Field(None, description="Metres a second, seen from above")
    distance: Annotated[Distribution, between(0.005, 500)] | None = Field(
        None, description="Metres from the eye to its middle at t = 0, seen from above"
    )
    bearing_deg: Angle | None = Field(
        None, description="Where it is then, to the right of the gaze or the heading. By default across the view"
    )
    direction_deg: Angle | None = Field(
        None,
        description="Where it goes, to the right of the line from the eye to it: 90 crosses to the right, and "
        "180 looms. By default any",
    )
    relative_to: Literal["gaze", "heading"] | None = Field(
        None, description="What bearing_deg is measured from. By default, and for an observer at rest, the gaze"
    )
    lift: Annotated[Distribution, between(0, 500)] | None = Field(
        None, description="Metres from the ground to its underside. By default 0"
    )
    bounce: Annotated[Distribution, between(0, 50)] | None = Field(
        None,
        description="Metres that a ball bounces. With 0 it rolls. By default one of 0, 0, 0.3 and 0.7, "
        "and less for a size under 0.4",
    )
    model: str | None = Field(
        None, description="A .glb or .gltf file of up to 500,000 triangles. It makes model the default kind"
    )
    category: str | None = Field(None, description="The model's segmentation class. By default object")

    _sha256: dict[str, str] = PrivateAttr({})

    @field_validator("count")
    @classmethod
    def _check_count(cls, count: Distribution) -> Distribution:
        if count.family == "choice" and any(value % 1 for value in count.values):
            raise ValueError(f"expected whole numbers, not {count.to_toml()}")
        return Distribution("choice", tuple(map(int, count.values))) if count.family == "choice" else count

    @field_validator("relative_to", "category", mode="before")
    @classmethod
    def _tidy(cls, word: Any) -> Any:
        return tidy(word)

    @model_validator(mode="wrap")
    @classmethod
    def _find_model(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """`sha256` is no setting: it is written into a manifest, and checked when that is used as a configuration."""
        if not isinstance(table, Mapping):
            return validate(table)
        settings = validate({key: value for key, value in table.items() if key != "sha256"})
        if "model" in settings.kinds and settings.model is None:
            raise ValueError('the kind "model" needs a file. Name it in model.')
        if settings.model is not None:
            path = Path(settings.model).expanduser()
            if path.is_dir():
                raise ValueError(f"{path} is a folder. Name the model's {' or '.join(MODEL_FILES)} file in it.")
            if path.suffix.lower() not in MODEL_FILES:
                raise ValueError(f"model is a {' or '.join(MODEL_FILES)} file, not {settings.model!r}")
            if not path.is_file():
                raise ValueError(f"there is no file {path.absolute()}")
            vars(settings).update(model=str(path.parent.resolve() / path.name))
            settings._sha256 = open_scene(path).files.sha256
            Material(settings.category or "object")
        if table.get("sha256", settings.sha256) != settings.sha256:
            raise ValueError(f"{settings.model}, or a file that it uses, has changed: its sha256 is not the one given")
        return settings

    @model_serializer(mode="wrap")
    def _dump_given_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        given = {key: value for key, value in dump(self).items() if value is not None}
        return given | ({"sha256": self.sha256} if self.sha256 else {})

    @property
    def sha256(self) -> dict[str, str]:
        """Of the model's files, by name."""
        return self._sha256

    def imported(self) -> dict[str, Figure]:
        """The user's model, by its kind, if there is one."""
        files = tuple(self.sha256.items())
        return {} if self.model is None else {"model": imported(self.model, files, self.category or "object")}

    @property
    def wanted(self) -> bool:
        return self.count.family != "choice" or any(self.count.values)

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.kind.values if self.kind else BUILT_IN_KINDS if self.model is None else ("model",)

    @property
    def roaming(self) -> bool:
        """Whether nothing says where they go, so that in a long clip they may be met at any time, and turn back."""
        return self.distance is None and self.bearing_deg is None and self.direction_deg is None


def check_keys_are_used(cells: Sequence[MoverSettings]) -> None:
    """Each key that is given must have an effect in one environment's settings, or in some cell's of them."""
    kinds = {kind for settings in cells if settings.wanted for kind in settings.kinds}
    for key in (key for settings in cells for key, value in settings if value is not None and key != "count"):
        if not kinds:
            raise InputError(f"movers.{key} would have no effect, as movers.count is 0. Set movers.count.")
        if (kind := USED_BY.get(key)) and kind not in kinds:
            raise InputError(f'movers.{key} is only for the kind "{kind}". Add that to movers.kind, or leave it out.')
