"""The settings that all objectives share, and the recipes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dorsalnet import custom
from dorsalnet.model import BackboneName
from trajectories.settings import Settings, tidy

PAPER = {
    "epochs": 100,
    "batch_size": 64,
    "optimiser": "adam",
    "learning_rate": 0.003,
    "schedule": "constant",
    "branch_dropout": 0.2,
    "channel_dropout": 0.1,
    "blur": True,
    "jitter": 0.3,
    "mirror": False,
    "soft_bins": 0.0,
    "regression": 0.0,
    "start_from_prior": False,
    "zero_mean_filters": False,
}
"""Mineault et al. (2021)."""

OTHER_BACKBONES = {"optimiser": "adam", "learning_rate": 0.001}
"""Making large filters' updates orthogonal would take a CPU longer than the rest of the step."""

FINE_TUNING_RATE = 0.1  # of the usual learning rate

ADJUSTABLE = ("epochs", "device", "precision", "compile", "cache", "workers")
"""The keys that may change when a run is resumed."""

Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class TrainSettings(Settings):
    """The keys that every objective has. Each objective's `Settings` adds its own.

    `recipe`, `backbone` and `init` supply other defaults for some keys. A key that is given wins.
    """

    objective: str = "self_motion"
    backbone: BackboneName = "dorsalnet"
    init: str | None = Field(None, min_length=1)
    freeze: Names = ()
    recipe: Literal["default", "paper"] = "default"
    seed: int = Field(0, ge=0, lt=2**32)
    eye: Annotated[str, BeforeValidator(tidy)] | None = None
    image_size: int | None = Field(None, ge=2, le=4096)

    epochs: int = Field(20, ge=1, le=1_000_000)
    batch_size: int = Field(16, ge=2, le=65_536)
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = Field(0.02, gt=0, le=10)
    schedule: Literal["linear", "constant"] = "linear"
    weight_decay: float = Field(0.0, ge=0, le=1)

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    compile: bool | Literal["auto"] = "auto"
    cache: bool = True
    workers: int = Field(0, ge=0, le=1024)

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        given = {tidy(key): value for key, value in table.items()}
        defaults: dict[str, Any] = {} if tidy(given.get("backbone", "dorsalnet")) == "dorsalnet" else OTHER_BACKBONES
        defaults = defaults | PAPER if tidy(given.get("recipe")) == "paper" else defaults
        if given.get("init"):
            usual: Any = defaults.get("learning_rate", cls.model_fields["learning_rate"].default)
            defaults = defaults | {"learning_rate": round(FINE_TUNING_RATE * usual, 12)}
        return {key: defaults[key] for key in cls.model_fields if key in defaults and key not in given} | dict(table)

    @field_validator("backbone", mode="before")
    @classmethod
    def _tidy_backbone(cls, name: Any) -> Any:
        return custom.absolute(name) if isinstance(name, str) and custom.is_custom(name) else tidy(name)

    def unused(self) -> dict[str, str]:
        """The keys that the values of others leave without effect, each with the reason."""
        return {}
