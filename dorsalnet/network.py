"""DorsalNet's layers (Mineault, Bakhtiari, Richards and Pack, NeurIPS 2021)."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.backbone import Backbone, Residual, as_clips, as_images, convolve, usual
from dorsalnet.changes import structure

WIDTHS = {"layer0": 64, "layer1": 64, "layer2": 32, "layer3": 32, "layer4": 32, "layer5": 32}
LAYERS = tuple(WIDTHS)
LEAK = 0.1


class Conv(nn.Conv3d):
    """Takes grey input, of one channel, for as many equal channels as it expects."""

    def forward(self, x: Tensor) -> Tensor:
        if not usual(self):
            return super().forward(x)
        weight = self.weight
        if x.shape[1] == 1:
            weight = weight.sum(1, keepdim=True).to(memory_format=torch.channels_last_3d)
        # On a CPU, torch gives a small batch a slow routine in three dimensions, but not in two.
        flat = x.is_cpu and self.stride == (1, 1, 1)
        if flat and weight.shape[2] == 1:
            return as_clips(convolve(as_images(x), weight[:, :, 0], (1, 1)), x.shape[0])
        if flat and weight.shape[3:] == (1, 1):
            return convolve(x.flatten(3), weight.flatten(3), (1, 1)).unflatten(3, x.shape[3:])
        return convolve(x, weight, self.stride)


def _conv(inputs: int, outputs: int, kernel: tuple[int, int, int], stride: int = 1) -> nn.Conv3d:
    t, y, x = kernel
    return Conv(inputs, outputs, kernel, (1, stride, stride), (t // 2, y // 2, x // 2), bias=False)


class Block(Residual):
    """A residual bottleneck: across time, across space, then across channels."""

    def __init__(self, inputs: int, frames: int) -> None:
        super().__init__()
        self.a, self.a_bn = _conv(inputs, 8, (frames, 1, 1)), nn.BatchNorm3d(8)
        self.b, self.b_bn = _conv(8, 8, (1, 3, 3)), nn.BatchNorm3d(8)
        self.c, self.c_bn = _conv(8, 32, (1, 1, 1)), nn.BatchNorm3d(32)
        self.skip = nn.Sequential(_conv(inputs, 32, (1, 1, 1)), nn.BatchNorm3d(32)) if inputs != 32 else nn.Sequential()

    def forward(self, x: Tensor) -> Tensor:
        branch = F.relu(self.a_bn(self.a(x)))
        branch = F.relu(self.b_bn(self.b(branch)))
        return self.rectify(self.skip(x) + self.c_bn(self.c(branch)))


class DorsalNet(Backbone):
    """`layer0` is the first convolution, `layer1` follows its batch norm and leaky ReLU, and `layer2` to `layer5` are
    the residual blocks.
    """

    widths = WIDTHS
    reach = 9

    def __init__(self, channels: int = 3) -> None:
        super().__init__()
        self.conv, self.bn = _conv(channels, 64, (5, 7, 7), stride=2), nn.BatchNorm3d(64)
        self.blocks = nn.ModuleList([Block(64, 1), Block(32, 3), Block(32, 1), Block(32, 3)])
        self.built = structure(self)

    def after_stem(self, x: Tensor) -> Iterator[Tensor]:
        """`layer1` to `layer5`, from `layer0`. The first two of them treat each frame by itself."""
        yield (x := F.leaky_relu(self.bn(x), LEAK))
        x = as_clips(
            F.max_pool2d(as_images(x), 3, 2, 1), x.shape[0]
        )  # on MPS, torch 2.6 cannot pool in three dimensions
        for block in self.blocks:
            yield (x := block(x))

    def _layers(self, x: Tensor) -> Iterator[Tensor]:
        yield (x := self.conv(x))
        yield from self.after_stem(x)
