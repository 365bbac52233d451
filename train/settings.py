"""The configuration of a training run."""

from collections.abc import Mapping
from typing import Any, Literal, Self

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

ObjectiveName = Literal[
    "self_motion", "cpc", "relative_position", "colorization", "depth", "deep_cluster", "instance_recognition",
    "local_aggregation", "mean_teacher", "label_propagation", "classification",
]  # fmt: skip
NEED_A_BANK = ("local_aggregation", "label_propagation")

ADJUSTABLE = ("epochs", "device", "precision", "compile", "cache", "workers")
"""The keys that may change when a run is resumed."""


class StageSettings(Settings):
    """One entry of `stages`. A key that is left out is the run's."""

    objective: ObjectiveName
    epochs: int = Field(ge=1, le=1_000_000)
    learning_rate: float | None = Field(None, gt=0, le=10)
    labelled: float | None = Field(None, gt=0, le=1)


class TrainSettings(Settings):
    """`recipe` supplies the defaults of the keys from `epochs` to `zero_mean_filters`; a key that is given wins."""

    objective: ObjectiveName = "self_motion"
    backbone: BackboneName = "dorsalnet"
    stages: tuple[StageSettings, ...] = Field((), max_length=100)
    recipe: Literal["default", "paper"] = "default"
    head: Literal["mean", "spatial"] = "mean"
    seed: int = Field(0, ge=0, lt=2**32)
    crop: bool = True
    weight_decay: float = Field(0.0, ge=0, le=1)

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

    labelled: float | None = Field(None, gt=0, le=1)
    balance_labels: bool = False
    warm_up: int | None = Field(None, ge=0, le=1_000_000)
    temperature: float = Field(0.1, ge=0.01, le=10)
    clusters: int | None = Field(None, ge=2, le=1_000_000)
    recluster_every: int = Field(2, ge=1, le=1_000_000)
    consistency: float | None = Field(None, ge=0, le=1e10)
    divergence: Literal["squared", "kl"] = "squared"
    least_area: float | None = Field(None, ge=0.01, le=1)
    rotation_deg: float = Field(0.0, ge=0, le=180)
    colour_jitter: float = Field(0.4, ge=0, le=0.5)
    image_size: int | None = Field(None, ge=2, le=4096)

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
        if given.get("stages"):
            defaults = {key: value for key, value in defaults.items() if key != "epochs"}
        return {key: value for key, value in defaults.items() if key not in given} | dict(table)

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if self.stages and (both := {"objective", "epochs", "warm_up"} & self.model_fields_set):
            raise ValueError(f"{min(both)} cannot be set beside stages, each of which has its own objective and epochs")
        if self._warm_up() >= self.epochs:
            raise ValueError(f"warm_up ({self.warm_up}) is a part of epochs ({self.epochs}), so it must be less")
        return self

    def plan(self) -> list[Self]:
        """The settings of each stage. An objective that starts from a memory bank gets a stage that makes one."""
        stages = [stage.model_dump(exclude_none=True) for stage in self.stages]
        if warm_up := self._warm_up():
            stages = [{"objective": "instance_recognition", "epochs": warm_up}, {"epochs": self.epochs - warm_up}]
        return [self.model_copy(update=stage) for stage in stages] or [self]

    def table(self) -> dict[str, Any]:
        """As a run's folder keeps it. The warm-up is written out, so that it stays when `epochs` is raised."""
        table = self.model_dump(
            mode="json", exclude_none=True, exclude={"objective", "epochs"} if self.stages else None
        )
        return table | {"warm_up": self._warm_up()} if self.objective in NEED_A_BANK else table

    def _warm_up(self) -> int:
        if self.objective not in NEED_A_BANK:
            return 0
        return min(max(5, self.epochs // 10), self.epochs // 2) if self.warm_up is None else self.warm_up
