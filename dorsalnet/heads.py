"""Heads: from the centre of the last layer (B, channels, h, w) to logits (B, 72 bins, 5 targets)."""

from torch import Tensor, nn

from dorsalnet.bins import COUNT, TARGETS

GRID = 4


class MeanHead(nn.Linear):
    """The paper's: a linear map of each channel's mean, blind to where things move."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, COUNT * len(TARGETS))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mean((2, 3))).view(-1, COUNT, len(TARGETS))


class SpatialHead(nn.Sequential):
    """A small perceptron over a 4x4 grid. It sees the layout of the flow, which is where heading lies."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            nn.Linear(channels * GRID**2, 128),
            nn.LayerNorm(128),
            nn.GELU(),
            nn.Linear(128, 128),
            nn.GELU(),
            nn.Linear(128, COUNT * len(TARGETS)),
        )

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):  # adaptive pooling would do, but MPS lacks it for sizes that the grid does not divide
            x = x.repeat_interleave(GRID, axis).unflatten(axis, (GRID, -1)).mean(axis + 1)
        return super().forward(x.flatten(1)).view(-1, COUNT, len(TARGETS))


HEADS = {"mean": MeanHead, "spatial": SpatialHead}
