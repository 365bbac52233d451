"""The memory bank that instance recognition, local aggregation and label propagation share."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Epoch, Objective, Task, float32
from train.objectives.parts.views import ViewSettings

DIMENSIONS = 128
MOMENTUM = 0.5


class MemoryBankObjective(Objective):
    """An objective that keeps a running embedding of every training clip. The bank is the same on every rank."""

    class Settings(ViewSettings):
        temperature: float = Field(0.1, ge=0.01, le=10, description="Of similarities to the memory bank")

    settings: Settings

    projection: nn.Linear
    bank: Tensor
    filled: Tensor
    recent: Tensor

    def add_bank(self, task: Task) -> None:
        """Add the projection and the bank, once there is a model."""
        self.projection = nn.Linear(self.model.backbone.width, DIMENSIONS)
        self.bank, self.filled = nn.Buffer(torch.zeros(len(task.training), DIMENSIONS)), nn.Buffer(torch.tensor(False))
        self.recent = nn.Buffer(torch.zeros(2 * self.settings.batch_size, DIMENSIONS), persistent=False)

    def project(self, features: Tensor) -> Tensor:
        with float32(features):
            return F.normalize(self.projection(features.float()))

    def similarities(self, embeddings: Tensor) -> Tensor:
        """To every row of the bank (B, N), divided by the temperature."""
        with float32(embeddings):
            return embeddings / self.settings.temperature @ self.bank.T

    def compare_batch(self, features: Tensor) -> Tensor:
        """The similarities of a training batch, whose embeddings are kept until the step has been taken."""
        embeddings = self.project(features)
        self.recent[: len(embeddings)] = embeddings.detach()
        return self.similarities(embeddings)

    def last_batch(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The indices and embeddings, from all ranks, of the clips that led the step just taken."""
        gather = self.task.ranks.gather
        return gather(index), gather(self.recent[: len(index)])

    def inherit(self, previous: Objective) -> None:
        super().inherit(previous)
        if isinstance(previous, MemoryBankObjective):
            self.projection.load_state_dict(previous.projection.state_dict())
            self.bank.copy_(previous.bank)
            self.filled.fill_(True)

    def on_epoch_start(self, epoch: Epoch) -> None:
        if not self.filled:
            self.bank.copy_(epoch.sweep(lambda batch: self.project(self.model.pooled(batch["rgb"]))))
            self.filled.fill_(True)

    def after_step(self, batch: Batch, step: int) -> None:
        blend(self.bank, *self.last_batch(batch["index"]))


def blend(bank: Tensor, index: Tensor, embeddings: Tensor) -> None:
    """Move some rows of a bank toward new embeddings. No index comes twice, as an epoch holds each clip once."""
    bank[index] = F.normalize(embeddings.lerp(bank[index], MOMENTUM))


def aggregation_loss(similarities: Tensor, close: Tensor) -> Tensor:
    """Minus the log of each row's softmax mass (B,) on its close columns. It is finite even if there are none."""
    return -((similarities.softmax(1) * close).sum(1) + 1e-7).log()
