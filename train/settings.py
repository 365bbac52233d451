"""The settings that all objectives share, and the recipes."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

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

RESNET = {"optimiser": "adam", "learning_rate": 0.001}
"""Making its large filters' updates orthogonal would take a CPU longer than the rest of the step."""

ADJUSTABLE = ("epochs", "device", "precision", "compile", "cache", "workers")
"""The keys that may change when a run is resumed."""


class TrainSettings(Settings):
    """The keys that every objective has. Each objective's `Settings` adds its own.

    `recipe` and `backbone` supply other defaults for some keys. A key that is given wins.
    """

    objective: str = "self_motion"
    backbone: BackboneName = "dorsalnet"
    recipe: Literal["default", "paper"] = "default"
    seed: int = Field(0, ge=0, lt=2**32)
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
        defaults = RESNET if tidy(given.get("backbone")) == "resnet18" else {}
        defaults = defaults | PAPER if tidy(given.get("recipe")) == "paper" else defaults
        return {key: defaults[key] for key in cls.model_fields if key in defaults and key not in given} | dict(table)

    def unused(self) -> dict[str, str]:
        """The keys that the values of others leave without effect, each with the reason."""
        return {}
