"""Colorization (Zhang, Isola and Efros, 2016): tell each position's colour from lightness alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.colour import lab
from shards.dataset import Batch
from train.objectives.base import Epoch, Objective, Task
from train.objectives.parts.views import MILD_AREA, CropSettings, sample, windows

STRIDE = 8  # pixels between the positions that are scored
BIN, NEAREST, SD = 10.0, 5, 5.0  # lengths are in units of a and b
REACH = 12  # bins from grey: beyond any colour of sRGB


class Colorization(Objective):
    one_eye = True

    class Settings(CropSettings):
        pass

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = task.model(colour="lightness")
        self.bins = nn.Buffer(colour_bins(), persistent=False)
        self.head = nn.Linear(self.model.backbone.width, len(self.bins))
        self.prior = nn.Buffer(torch.zeros(len(self.bins)))  # the log of each bin's share of the training clips

    def loss(self, batch: Batch) -> Tensor:
        clips = self.model.middle(batch["rgb"])
        clips = sample(clips, windows(clips, self.settings, MILD_AREA))
        return self._losses(clips, *self._targets(clips)).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        weights, bins = self._targets(batch["rgb"])
        prior = -(weights * self.prior[bins]).sum(3).mean((1, 2))
        return {"loss": self._losses(batch["rgb"], weights, bins), "prior_loss": prior}

    def on_epoch_start(self, epoch: Epoch) -> None:
        def histograms(batch: Batch) -> Tensor:
            weights, bins = (part.flatten(1) for part in self._targets(batch["rgb"]))
            return weights.new_zeros(len(bins), len(self.bins)).scatter_add_(1, bins, weights)

        if epoch.number == 0:
            counts = epoch.sweep(histograms).sum(0) + 0.1
            self.prior.copy_((counts / counts.sum()).log())

    def _targets(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        frame = clips[:, clips.shape[1] // 2].movedim(3, 1).float()
        size = [math.ceil(side / STRIDE) for side in frame.shape[2:]]
        return soft_bins(lab(F.interpolate(frame, size, mode="nearest-exact").movedim(1, 3))[..., 1:], self.bins)

    def _losses(self, clips: Tensor, weights: Tensor, bins: Tensor) -> Tensor:
        layer = F.interpolate(self.model.last_layer(clips, whole=True).float(), bins.shape[1:3], mode="bilinear")
        logits = self.head(layer.movedim(1, 3)).float() + self.prior
        return -(weights * logits.log_softmax(3).gather(3, bins)).sum(3).mean((1, 2))


def colour_bins() -> Tensor:
    """The centres (Q, 2) of the cells of the a, b plane that sRGB reaches."""
    lattice = torch.cartesian_prod(*[torch.linspace(0, 255, 64)] * 3)
    cells = (lab(lattice)[:, 1:] / BIN).round().long() + REACH
    reached = torch.zeros(2 * REACH, 2 * REACH, dtype=torch.bool).index_put_(cells.unbind(1), torch.tensor(True))
    return BIN * (reached.nonzero() - REACH)


def soft_bins(colours: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and numbers (..., 5) of the bins nearest to colours (..., 2)."""
    squares = (colours[..., :1] - bins[:, 0]).square() + (colours[..., 1:] - bins[:, 1]).square()
    squares, nearest = squares.topk(NEAREST, largest=False)
    return (-squares / (2 * SD**2)).softmax(-1), nearest
