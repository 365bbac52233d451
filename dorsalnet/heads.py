"""Heads: from the centre of the last layer (B, 32, h, w) to logits (B, 72 bins, 5 targets)."""

import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.bins import COUNT, TARGETS

GRID = 7


class MeanHead(nn.Linear):
    """The paper's: a linear map of each channel's mean, blind to where things move."""

    def __init__(self) -> None:
        super().__init__(32, COUNT * len(TARGETS))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mean((2, 3))).view(-1, COUNT, len(TARGETS))


class SpatialHead(nn.Sequential):
    """A small perceptron over a 7x7 grid. It sees the layout of the flow, which is where heading lies."""

    def __init__(self) -> None:
        super().__init__(
            nn.Linear(32 * GRID**2, 128),
            nn.LayerNorm(128),
            nn.GELU(),
            nn.Linear(128, 128),
            nn.GELU(),
            nn.Linear(128, COUNT * len(TARGETS)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.adaptive_avg_pool2d(x, GRID).flatten(1)).view(-1, COUNT, len(TARGETS))


HEADS = {"mean": MeanHead, "spatial": SpatialHead}
