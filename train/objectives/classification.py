"""The supervised control: tell a clip's class, learning from the labelled clips alone."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from shards.dataset import Batch
from train.objectives.parts.classifying import ClassObjective
from train.objectives.parts.labels import cycle


class Classification(ClassObjective):
    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.model.classify(self.view(batch)).float(), self.labels[batch["index"]])

    def arrange(self, order: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """However few the labels, an epoch has as many steps as under any other objective."""
        if len(self.known) == len(self.labels):
            return order
        return cycle(self.known.cpu().numpy(), [len(clips) for clips in order], rng)
