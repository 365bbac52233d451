"""Depth prediction: tell the middle frame's depth, up to a scale and an offset."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Epoch, Objective, Task
from train.objectives.parts.views import MILD_AREA, ViewSettings, recolour, sample, windows

STRIDE, HIDDEN = 4, 32


class Depth(Objective):
    outputs, one_eye = ("depth",), True

    class Settings(ViewSettings):
        pass

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model, camera = task.model(), task.training.camera
        self.size = math.ceil(camera.height / STRIDE), math.ceil(camera.width / STRIDE)
        self.decoder = nn.Sequential(
            nn.Conv2d(self.model.backbone.width, HIDDEN, 1),
            nn.Upsample(self.size, mode="bilinear"),
            nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(HIDDEN, 1, 3, padding=1),
        )
        self.mean_map = nn.Buffer(torch.zeros(self.size))  # of the training clips: the score to beat

    def loss(self, batch: Batch) -> Tensor:
        clips, depth = self.model.middle(batch["rgb"]), _middle(batch)
        grid = windows(clips, self.settings, MILD_AREA)
        clips = recolour(sample(clips, grid), self.settings.colour_jitter)
        depth = sample(depth.nan_to_num(0, 0, 0)[..., None], grid, "nearest")[..., 0]  # never blended across an edge
        return squared_error(self._predict(clips), *self._targets(depth)).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        targets = self._targets(_middle(batch))
        return {
            "loss": squared_error(self._predict(batch["rgb"]), *targets),
            "mean_map_loss": squared_error(self.mean_map, *targets),
        }

    def on_epoch_start(self, epoch: Epoch) -> None:
        sums = self.mean_map.new_zeros(2, *self.size)  # of the targets, and of the valid pixels

        def add(batch: Batch) -> Tensor:
            sums.add_(torch.stack(self._targets(_middle(batch))).sum(1))
            return batch["index"]

        if epoch.number == 0:
            epoch.sweep(add)
            targets, counts = self.task.ranks.total(sums)
            self.mean_map.copy_(targets / counts.clamp(min=1))

    def _predict(self, clips: Tensor) -> Tensor:
        return self.decoder(self.model.last_layer(clips, whole=True))[:, 0].float()

    def _targets(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        depth = F.interpolate(depth, self.size, mode="nearest-exact")[:, 0]
        valid = depth.isfinite() & (depth > 0)
        return standardise(depth, valid), valid.float()


def standardise(depth: Tensor, valid: Tensor) -> Tensor:
    """Each map (B, h, w) at mean 0 and SD 1 over its valid pixels, and 0 at the others."""
    count = valid.sum((1, 2), keepdim=True).clamp(min=1)
    centred = torch.where(valid, depth - torch.where(valid, depth, 0).sum((1, 2), keepdim=True) / count, 0)
    return centred / (centred.square().sum((1, 2), keepdim=True).clamp(min=1) / count).sqrt()


def squared_error(guess: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Half of each map's mean (B,) over its valid pixels."""
    return 0.5 * ((guess - target).square() * valid).sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)


def _middle(batch: Batch) -> Tensor:
    return batch["depth"][:, batch["depth"].shape[1] // 2, None]
