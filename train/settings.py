"""The settings that all objectives share, and the recipes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dorsalnet import custom
from dorsalnet.spec import BackboneName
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

    objective: str = Field("self_motion", description="What the network learns")
    backbone: BackboneName = Field(
        "dorsalnet", description="dorsalnet, resnet18 or FILE.py:FUNCTION. All but dorsalnet default to Adam at 0.001"
    )
    init: str | None = Field(
        None,
        min_length=1,
        description="A shipped model, run or weights file to start from. It sets the defaults of backbone, head"
        " and targets, and makes the default learning rate a tenth as large",
    )
    freeze: Names = Field((), description="Layers whose weights and batch-norm statistics stay as they are")
    recipe: Literal["default", "paper"] = Field(
        "default", description="paper gives other keys the defaults of Mineault et al. (2021)"
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="Of the first weights, the order, the augmentation and the labelled share"
    )
    eye: Annotated[str, BeforeValidator(tidy)] | None = Field(
        None, description="For a corpus with several eyes: the name of one, or all"
    )
    image_size: int | None = Field(
        None, ge=2, le=4096, description="The side that images in tars are scaled to. By default their own, up to 112"
    )

    epochs: int = Field(20, ge=1, le=1_000_000, description="Passes over the training split")
    batch_size: int = Field(16, ge=2, le=65_536, description="Clips a step, over all processes. Raise it to fill a GPU")
    optimiser: Literal["muon", "adam"] = Field(
        "muon",
        description="Muon makes each matrix's update orthogonal. It leaves vectors to Adam, and with the mean "
        "head the first filters too, which keeps them smooth",
    )
    learning_rate: float = Field(0.02, gt=0, le=10, description="Its peak")
    schedule: Literal["linear", "constant"] = Field(
        "linear", description="linear rises over 3% of the run and then falls to nothing"
    )
    weight_decay: float = Field(
        0.0, ge=0, le=1, description="For long runs. It shrinks matrices and filters as AdamW does"
    )

    device: Literal["auto", "cpu", "cuda", "mps"] = Field("auto", description="auto picks CUDA if there is one")
    precision: Literal["auto", "bfloat16", "float32"] = Field(
        "auto", description="auto is bfloat16 where the processor has it and oneDNN may use it"
    )
    compile: bool | Literal["auto"] = Field(
        "auto",
        description="Use torch.compile, which can take a minute to start. auto does for self-motion runs of 1.5"
        " million clips or more on CUDA. CUDA graphs are used either way",
    )
    cache: bool = Field(True, description="Keep the decoded clips in memory, if they fit")
    workers: int = Field(0, ge=0, le=1024, description="Threads that decode clips. 0 is one for each core")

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
