"""DeepCluster (Caron et al., 2018): cluster the network's own features, and learn to tell the clusters."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Epoch, Objective, Task
from train.objectives.parts.kmeans import cluster_count, kmeans
from train.objectives.parts.views import STRONG_AREA, ViewSettings, view

CLUSTER_SIZE, MIN_CLUSTERS, MAX_COMPONENTS = 128, 50, 256


class DeepCluster(Objective):
    class Settings(ViewSettings):
        clusters: int | None = Field(
            None, ge=2, le=1_000_000, description="By default one for 128 clips, but at least 50"
        )
        recluster_every: int = Field(
            2, ge=1, le=1_000_000, description="Epochs between clusterings, each of which costs a pass over the clips"
        )

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = task.model(colour="sobel")  # or else the clusters would be of mean colour
        count = len(task.training)
        usual = max(min(MIN_CLUSTERS, count // 4), count // CLUSTER_SIZE, 2)
        self.head = nn.Linear(self.model.backbone.width, cluster_count(self.settings.clusters, usual, count))
        self.clusters, self.weights = nn.Buffer(torch.zeros(count, dtype=torch.long)), nn.Buffer(torch.ones(count))
        self.agreement = nn.Buffer(torch.zeros(()))

    def loss(self, batch: Batch) -> Tensor:
        clips, index = view(self.model.middle(batch["rgb"]), self.settings, STRONG_AREA), batch["index"]
        logits = self.head(self.model.pooled(clips)).float()
        return (self.weights[index] * F.cross_entropy(logits, self.clusters[index], reduction="none")).mean()

    def on_epoch_start(self, epoch: Epoch) -> None:
        from sklearn.metrics import normalized_mutual_info_score  # slow to import, and only needed here

        if epoch.number % self.settings.recluster_every:
            return
        clusters = kmeans(whiten(epoch.sweep(lambda batch: self.model.pooled(batch["rgb"]))), self.head.out_features)
        self.agreement.fill_(normalized_mutual_info_score(self.clusters.cpu(), clusters.cpu()))
        self.clusters.copy_(clusters)
        self.weights.copy_(balancing_weights(clusters))
        nn.init.normal_(self.head.weight, std=0.01)  # the new clusters' numbers have nothing to do with the old
        nn.init.zeros_(self.head.bias)
        epoch.forget(self.head.parameters())

    def gauges(self) -> dict[str, Tensor]:
        return {"cluster_nmi": self.agreement, "largest_cluster": self.clusters.bincount().max() / len(self.clusters)}


def whiten(features: Tensor) -> Tensor:
    """The leading principal components at equal variance, in rows of unit length."""
    centred = features - features.mean(0)
    variances, axes = torch.linalg.eigh((centred.T @ centred).nan_to_num().cpu().double())
    kept = (variances > 1e-6 * variances[-1]).nonzero()[-MAX_COMPONENTS:, 0]
    return F.normalize(centred @ (axes[:, kept] / variances[kept].sqrt()).to(features))


def balancing_weights(clusters: Tensor) -> Tensor:
    """Each clip's weight, such that every cluster counts alike and the mean is 1."""
    sizes = clusters.bincount()
    return len(clusters) / (sizes.count_nonzero() * sizes[clusters])
