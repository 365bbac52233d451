"""Local aggregation (Zhuang, Zhai and Yamins, 2019): among a view's neighbours, draw near to its own cluster."""

import torch
from pydantic import Field
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Epoch, Task
from train.objectives.parts.kmeans import cluster_count, kmeans
from train.objectives.parts.memory_bank import MemoryBankObjective, aggregation_loss
from train.objectives.parts.views import STRONG_AREA, view

CLUSTERINGS, CLUSTER_SIZE, MAX_NEIGHBOURS = 3, 40, 4096


class LocalAggregation(MemoryBankObjective):
    class Settings(MemoryBankObjective.Settings):
        clusters: int | None = Field(None, ge=2, le=1_000_000, description="By default one for 40 clips")

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = task.model()
        self.add_bank(task)
        count = len(task.training)
        self.neighbours = min(MAX_NEIGHBOURS, max(2, count // 4))
        self.cluster_count = cluster_count(self.settings.clusters, max(8, count // CLUSTER_SIZE), count)
        self.clusters = nn.Buffer(torch.zeros(CLUSTERINGS, count, dtype=torch.int32))
        self.stranded = nn.Buffer(torch.zeros(2))  # the epoch's views that had no close neighbour, and all of them
        self.just_stranded = nn.Buffer(torch.zeros(2), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        clips = view(self.model.middle(batch["rgb"]), self.settings, STRONG_AREA)
        similarities = self.compare_batch(self.model.pooled(clips))
        background, close = neighbourhood(similarities, self.clusters, batch["index"], self.neighbours)
        self.just_stranded[0].copy_((~close.any(1)).sum())
        self.just_stranded[1].fill_(len(close))
        return aggregation_loss(background, close).mean()

    def on_epoch_start(self, epoch: Epoch) -> None:
        super().on_epoch_start(epoch)
        self.clusters.copy_(torch.stack([kmeans(self.bank, self.cluster_count) for _ in range(CLUSTERINGS)]))
        self.stranded.zero_()

    def after_step(self, batch: Batch, step: int) -> None:
        super().after_step(batch, step)
        self.stranded.add_(self.task.ranks.total(self.just_stranded))

    def gauges(self) -> dict[str, Tensor]:
        return {"no_close_neighbour": self.stranded[0] / self.stranded[1]}


def neighbourhood(similarities: Tensor, clusters: Tensor, index: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest similarities of each row, and which of those clips share any of the row's clusters."""
    background, nearest = similarities.topk(count, sorted=False)
    return background, (clusters[:, nearest] == clusters[:, index, None]).any(0)
