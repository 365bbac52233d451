"""Instance recognition (Wu et al., 2018): tell which training clip a view is of."""

import torch.nn.functional as F
from torch import Tensor

from shards.dataset import Batch
from train.memory import Remembering
from train.objective import Task
from train.views import STRONG_AREA, view


class InstanceRecognition(Remembering):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = task.model()
        self.remember(task)

    def loss(self, batch: Batch) -> Tensor:
        clips = view(self.model.middle(batch["rgb"]), self.task.settings, STRONG_AREA)
        return F.cross_entropy(self.recall(self.model.pooled(clips)), batch["index"])
