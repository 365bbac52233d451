"""ResNet-18 (He, Zhang, Ren and Sun, 2016), applied to each frame alone."""

from collections.abc import Iterator
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.backbone import Backbone, Residual, as_clips, as_images, convolve, usual
from dorsalnet.changes import structure

CHANNELS = (64, 64, 64, 64, 128, 128, 256, 256, 512, 512)


class Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.stride) if usual(self) else super().forward(x)


def _conv(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Conv2d:
    conv = Conv(inputs, outputs, side, stride, side // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class BasicBlock(Residual):
    """Two 3x3 convolutions beside a shortcut. A block that widens also halves the map."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.a, self.a_bn = _conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.b, self.b_bn = _conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.skip = nn.Sequential(*((_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)) if stride > 1 else ()))

    def forward(self, x: Tensor) -> Tensor:
        return self.rectify(self.skip(x) + self.b_bn(self.b(F.relu(self.a_bn(self.a(x))))))


class ResNet18(Backbone):
    """`layer0` is the first convolution, `layer1` follows its batch norm and ReLU, and the rest are the blocks."""

    widths = {f"layer{number}": channels for number, channels in enumerate(CHANNELS)}  # noqa: RUF012
    reach = 1

    def __init__(self, channels: int = 3) -> None:
        super().__init__()
        self.conv, self.bn = _conv(channels, CHANNELS[0], 7, stride=2), nn.BatchNorm2d(CHANNELS[0])
        self.blocks = nn.ModuleList(BasicBlock(*pair) for pair in pairwise(CHANNELS[1:]))
        self.built = structure(self)

    def _layers(self, x: Tensor) -> Iterator[Tensor]:
        yield as_clips(images := self.conv(as_images(x)), x.shape[0])
        yield as_clips(images := F.relu(self.bn(images)), x.shape[0])
        images = F.max_pool2d(images, 3, 2, 1)
        for block in self.blocks:
            yield as_clips(images := block(images), x.shape[0])
