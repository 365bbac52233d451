"""What the training loop needs of the thing that it optimises, and what it offers in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from dorsalnet import Bins, Model, Spec
from dorsalnet.spec import Colour
from shards.dataset import Batch
from shards.splits import Dataset
from train.hardware import Ranks
from train.objectives.parts.labels import Labels
from train.settings import TrainSettings
from trajectories.camera import EFFECTS


@dataclass(frozen=True)
class Task:
    """One stage of a run, as its objective sees it."""

    settings: TrainSettings
    training: Dataset
    validation: Dataset | None
    ranks: Ranks
    steps: int
    labels: Labels | None = None
    colour: Colour = "rgb"
    """What the stage before showed its network."""
    bins: dict[str, Bins] | None = None
    """Those of the head that is being resumed, which its weights are bound to."""
    init: Model | None = None
    """The weights that the run starts from."""
    first: bool = True
    """Whether this is the run's first stage."""

    def model(self, **spec: Any) -> Model:
        """A network for these clips, with any backbone of `init`. It has no head unless one is named."""
        usual = {"backbone": self.settings.backbone, "colour": self.colour, "head": None}
        if self.init:
            usual |= {key: getattr(self.init.spec, key) for key in ("mean", "std", "lesions")}
        camera = self.training.camera.model_dump(exclude={"min_fov_deg", *EFFECTS})
        model = Model(Spec(**usual | camera | spec))
        if self.init:
            model.backbone.load_state_dict(self.init.backbone.state_dict())
        model.freeze(*self.settings.freeze)
        return model


@dataclass(frozen=True)
class Epoch:
    """An epoch that is about to begin."""

    number: int
    """Within its stage, from 0."""
    sweep: Callable[[Callable[[Batch], Tensor]], Tensor]
    """Gives a function's rows for every training clip, in the order of their indices, without gradients."""
    forget: Callable[[Iterable[nn.Parameter]], None]
    """Clears what the optimisers remember of some parameters."""


class Objective(nn.Module, ABC):
    """Owns the model, its augmentation and its loss.

    All its state lives in parameters and buffers, so that `state_dict` is enough to resume it, and is changed in
    place, so that a CUDA graph sees the change. It draws random numbers from torch's own generators, which the loop
    seeds at every step.
    """

    outputs: ClassVar[tuple[str, ...]] = ()
    """What a batch must hold beside the frames."""
    span: ClassVar[int | None] = None
    """The frames that the network sees at once, if not the whole clip."""
    max_gradient: ClassVar[float | None] = None
    """The length to which a step's gradient is clipped, if any."""
    one_eye: ClassVar[bool] = False
    """Whether it predicts a map of one image, and so cannot take several eyes as channels."""

    class Settings(TrainSettings):
        """The keys that it uses. Any other is refused."""

    settings: Settings
    model: Model
    """What is saved as the run's weights."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.settings = task, cast(Any, task.settings)

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The batch's mean loss.

        On CUDA this is recorded as a graph, so it may not read a tensor's value, make a tensor from Python's numbers,
        or set an attribute.
        """

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """Scores to be averaged over the validation clips. The lowest mean `loss`, if there is one, picks the best."""
        return {}

    def unused(self) -> dict[str, str]:
        """The keys that have no effect on this corpus, each with the reason."""
        return {}

    def gauges(self) -> dict[str, Tensor]:
        """Numbers to record beside the loss."""
        return {}

    def inherit(self, previous: "Objective") -> None:
        """Take over from the stage before."""
        self.model.backbone.load_state_dict(previous.model.backbone.state_dict())

    def arrange(self, order: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """The clips of each step of an epoch, given those that the stream would bring."""
        return order

    def on_epoch_start(self, epoch: Epoch) -> None:
        """Called before an epoch's first step, and not again when it is resumed. The first rank's result is kept."""

    def after_step(self, batch: Batch, step: int) -> None:
        """Called after each update of the parameters. `step` counts the stage's updates, from 1."""


def float32(x: Tensor) -> torch.autocast:
    """A block that computes in full precision on a tensor's device."""
    return torch.autocast(x.device.type, enabled=False)
