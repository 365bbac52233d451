"""What the training loop needs of the thing that it optimises."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from dorsalnet import Model
from shards.dataset import Batch


class Objective(nn.Module, ABC):
    """Owns the model, its augmentation and its loss.

    All its state lives in parameters and buffers, so that `state_dict` is enough to resume it, and it draws random
    numbers from torch's own generators, which the loop seeds at every step.
    """

    model: Model
    """What is saved as the run's weights."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The batch's mean loss. On CUDA this is recorded as a graph, so it may not read a tensor's value."""

    @abstractmethod
    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """Each clip's scores (B,), without augmentation. The lowest mean `loss` picks the best weights."""

    def on_epoch_start(self, epoch: int) -> None:
        """Called before an epoch's first step, and not again when the epoch is resumed."""

    def after_step(self) -> None:
        """Called after each update of the parameters."""
