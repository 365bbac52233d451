"""Mean Teacher (Tarvainen and Valpola, 2017): fit the labels, and agree with a running average of oneself."""

import copy
import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from shards.dataset import Batch
from shards.images import UNLABELLED
from train.objectives.base import Objective, Task
from train.objectives.parts.classifying import SemiSupervised

MAX_DECAY, KL_WEIGHT = 0.99, 10.0
RAMP, MEMORY = 0.1, 0.01  # of the stage. In a short one, a teacher with a longer memory holds the student back


class MeanTeacher(SemiSupervised):
    """`model` is the teacher. It gets no gradient, and gathers batch-norm statistics of its own."""

    class Settings(SemiSupervised.Settings):
        consistency: float | None = Field(
            None,
            ge=0,
            le=1e10,
            description="The weight on agreement, reached after a tenth of the steps. By default classes^1.5, or 10"
            " with kl",
        )
        divergence: Literal["squared", "kl"] = Field(
            "squared", description="How disagreement is measured. Use kl for hundreds of classes"
        )

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        assert task.labels
        self.student = copy.deepcopy(self.model)
        self.model.requires_grad_(False)
        usual = int(task.labels.counts.count_nonzero()) ** 0.5 * task.labels.classes
        usual = KL_WEIGHT if self.settings.divergence == "kl" else usual
        self.max_weight = usual if self.settings.consistency is None else self.settings.consistency
        self.decay = min(MAX_DECAY, 1 - 1 / max(2, MEMORY * task.steps))
        self.weight = nn.Buffer(torch.tensor(self.max_weight * ramp(0)))

    def loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            taught = self.model.classify(self.view(batch)).float()
        logits = self.student.classify(self.view(batch)).float()
        supervised = F.cross_entropy(logits, self.labels[batch["index"]], ignore_index=UNLABELLED, reduction="sum")
        return supervised / len(logits) + self.weight * disagreement(logits, taught, self.settings.divergence)

    def inherit(self, previous: Objective) -> None:
        super().inherit(previous)
        self.student.load_state_dict(self.model.state_dict())

    def after_step(self, batch: Batch, step: int) -> None:
        average(self.model, self.student, step, self.decay)
        self.weight.fill_(self.max_weight * ramp(step / (RAMP * self.task.steps)))


def disagreement(logits: Tensor, taught: Tensor, divergence: str) -> Tensor:
    if divergence == "kl":
        return F.kl_div(logits.log_softmax(1), taught.log_softmax(1), reduction="batchmean", log_target=True)
    return F.mse_loss(logits.softmax(1), taught.softmax(1))


def ramp(progress: float) -> float:
    return math.exp(-5 * (1 - min(progress, 1)) ** 2)


@torch.no_grad()
def average(teacher: nn.Module, student: nn.Module, step: int, decay: float) -> None:
    """A plain mean of the student's weights so far, until an exponential one forgets faster."""
    torch._foreach_lerp_([*teacher.parameters()], [*student.parameters()], max(1 / (step + 1), 1 - decay))
