"""Heads: from the centre of the last layer (B, channels, h, w) to logits (B, 72 bins, 5 targets)."""

from typing import Any

import torch
from torch import Tensor, nn

from dorsalnet.bins import COUNT, TARGETS

GRID, WIDTH = 7, 96


class MeanHead(nn.Linear):
    """The paper's: a linear map of each channel's mean, blind to where things move."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, COUNT * len(TARGETS))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mean((2, 3))).view(-1, COUNT, len(TARGETS))


class SpatialHead(nn.Module):
    """A small transformer over a 7x7 grid. It sees the layout of the flow, which is where heading lies."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.patches, self.norm, self.place = (
            nn.Conv2d(channels, WIDTH, 4, 2, 1),
            nn.LayerNorm(WIDTH),
            nn.Linear(2, WIDTH),
        )
        options: dict[str, Any] = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.mix = nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, **options) for _ in range(2)))
        self.read = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, COUNT * len(TARGETS))
        )

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):  # adaptive pooling would do, but MPS lacks it for sizes that do not divide
            if x.shape[axis] != 2 * GRID:
                x = x.repeat_interleave(2 * GRID, axis).unflatten(axis, (2 * GRID, -1)).mean(axis + 1)
        line = torch.linspace(-1, 1, GRID, device=x.device, dtype=x.dtype)
        cells = self.norm(self.patches(x).flatten(2).mT) + self.place(torch.cartesian_prod(line, line))
        return self.read(self.mix(cells).mean(1)).view(-1, COUNT, len(TARGETS))


HEADS = {"mean": MeanHead, "spatial": SpatialHead}
