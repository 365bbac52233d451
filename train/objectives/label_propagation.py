"""Local label propagation (Zhuang et al., 2019): labelled neighbours vote on a clip's class, and classes aggregate."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shards.dataset import Batch
from shards.images import UNLABELLED
from train.objectives.base import Epoch, Task
from train.objectives.parts.classifying import SemiSupervised
from train.objectives.parts.kmeans import chunks
from train.objectives.parts.memory_bank import MemoryBankObjective, aggregation_loss, blend

MAX_VOTES, MAX_NEIGHBOURS = 10, 50


class LabelPropagation(SemiSupervised, MemoryBankObjective):
    class Settings(SemiSupervised.Settings, MemoryBankObjective.Settings):
        pass

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        assert task.labels
        self.add_bank(task)
        count, counts = len(task.training), task.labels.counts
        self.votes = min(MAX_VOTES, int(counts[counts > 0].median()))  # one rare class should not silence the rest
        self.neighbours = min(MAX_NEIGHBOURS, max(1, count // (4 * int(counts.count_nonzero()))))
        self.guesses, self.confidence = nn.Buffer(self.labels.clone()), nn.Buffer(torch.ones(count))
        self.log_density = nn.Buffer(torch.zeros(len(self.known)))

    def loss(self, batch: Batch) -> Tensor:
        features, guesses = self.model.pooled(self.view(batch)), self.guesses[batch["index"]]
        assert self.model.classifier
        losses = F.cross_entropy(self.model.classifier(features).float(), guesses, reduction="none")
        losses = losses + aggregation_loss(self.compare_batch(features), self.guesses == guesses[:, None])
        return (self.confidence[batch["index"]] * losses).mean()

    def on_epoch_start(self, epoch: Epoch) -> None:
        super().on_epoch_start(epoch)
        parts = chunks(self.bank[self.known], len(self.bank))
        self.log_density.copy_(torch.cat([log_density(self.similarities(part), self.neighbours) for part in parts]))
        if epoch.number == 0:
            for index in chunks(torch.arange(len(self.bank), device=self.bank.device), len(self.known)):
                self._guess(index, self.bank[index])

    def after_step(self, batch: Batch, step: int) -> None:
        index, embeddings = self.last_batch(self.without_added(batch["index"]))
        self._guess(index, embeddings)
        blend(self.bank, index, embeddings)

    def gauges(self) -> dict[str, Tensor]:
        return {"confidence": self.confidence.mean()}

    def _guess(self, index: Tensor, embeddings: Tensor) -> None:
        similarities = embeddings / self.settings.temperature @ self.bank[self.known].T
        voters, given = self.labels[self.known], self.labels[index]
        confidence, guesses = vote(similarities - self.log_density, voters, self.votes)
        self.guesses[index] = torch.where(given == UNLABELLED, guesses, given)
        self.confidence[index] = torch.where(given == UNLABELLED, confidence, 1)


def log_density(similarities: Tensor, neighbours: int) -> Tensor:
    """How crowded each row's surroundings are. A label in a crowd speaks for less."""
    return similarities.topk(neighbours).values.logsumexp(1)


def vote(log_weights: Tensor, voters: Tensor, votes: int) -> tuple[Tensor, Tensor]:
    """The winning share and class of each row, among its heaviest voters."""
    weights, chosen = log_weights.topk(votes)
    classes = voters[chosen]
    shares, winners = ((classes[:, :, None] == classes[:, None]) * weights.softmax(1)[:, None]).sum(2).max(1)
    return shares, classes.gather(1, winners[:, None])[:, 0]
