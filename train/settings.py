"""The configuration of a training run."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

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

ADJUSTABLE = ("epochs", "device", "precision", "compile", "cache", "workers")
"""The keys that may change when a run is resumed."""


class TrainSettings(Settings):
    """`recipe` supplies the defaults of the keys from `epochs` to `zero_mean_filters`; a key that is given wins."""

    recipe: Literal["default", "paper"] = "default"
    head: Literal["mean", "spatial"] = "mean"
    seed: int = Field(0, ge=0, lt=2**32)
    crop: bool = True

    epochs: int = Field(20, ge=1, le=1_000_000)
    batch_size: int = Field(16, ge=2, le=65_536)
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = Field(0.02, gt=0, le=10)
    schedule: Literal["linear", "constant"] = "linear"
    branch_dropout: float = Field(0.0, ge=0, lt=1)
    channel_dropout: float = Field(0.0, ge=0, lt=1)
    blur: bool = False
    jitter: float = Field(0.3, ge=0, lt=1)
    mirror: bool = True
    soft_bins: float = Field(0.5, ge=0, le=10)
    regression: float = Field(1.0, ge=0, le=1000)
    start_from_prior: bool = True
    zero_mean_filters: bool = True

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    compile: bool = False
    cache: bool = True
    workers: int = Field(0, ge=0, le=1024)

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        given = {tidy(key): value for key, value in table.items()}
        if tidy(given.get("recipe")) != "paper":
            return table
        return {key: value for key, value in PAPER.items() if key not in given} | dict(table)
