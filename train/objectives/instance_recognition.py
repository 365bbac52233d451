"""Instance recognition (Wu et al., 2018): tell which training clip a view is of."""

import torch.nn.functional as F
from torch import Tensor

from shards.dataset import Batch
from train.objectives.base import Task
from train.objectives.parts.memory_bank import MemoryBankObjective
from train.objectives.parts.views import STRONG_AREA, view


class InstanceRecognition(MemoryBankObjective):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = task.model()
        self.add_bank(task)

    def loss(self, batch: Batch) -> Tensor:
        clips = view(self.model.middle(batch["rgb"]), self.settings, STRONG_AREA)
        return F.cross_entropy(self.compare_batch(self.model.pooled(clips)), batch["index"])
