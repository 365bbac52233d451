"""DorsalNet's layers (Mineault, Bakhtiari, Richards and Pack, NeurIPS 2021)."""

from collections.abc import Iterable, Iterator

import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.errors import InputError

WIDTHS = {"layer0": 64, "layer1": 64, "layer2": 32, "layer3": 32, "layer4": 32, "layer5": 32}
LAYERS = tuple(WIDTHS)
LEAK = 0.1


def _conv(inputs: int, outputs: int, kernel: tuple[int, int, int], stride: int = 1) -> nn.Conv3d:
    t, y, x = kernel
    return nn.Conv3d(inputs, outputs, kernel, (1, stride, stride), (t // 2, y // 2, x // 2), bias=False)


class Block(nn.Module):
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
        return F.relu(self.skip(x) + self.c_bn(self.c(branch)))


class DorsalNet(nn.Module):
    """Takes normalised clips (B, 3, T, H, W) of any size. `Model` wraps it for uint8 clips.

    `layer0` is the first convolution, `layer1` follows its batch norm and leaky ReLU, and `layer2` to `layer5` are
    the residual blocks.
    """

    widths = WIDTHS

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.bn = _conv(3, 64, (5, 7, 7), stride=2), nn.BatchNorm3d(64)
        self.blocks = nn.ModuleList([Block(64, 1), Block(32, 3), Block(32, 1), Block(32, 3)])

    def forward(self, x: Tensor, names: Iterable[str] | str | None = None) -> dict[str, Tensor]:
        """The named layers (B, C, T, h, w), or all of them, computing no deeper than is asked."""
        wanted = LAYERS if names is None else (names,) if isinstance(names, str) else tuple(names)
        for name in wanted:
            if name not in LAYERS:
                raise InputError(f"There is no layer {name!r}. Choose from: {', '.join(LAYERS)}.")
        depth = max((LAYERS.index(name) + 1 for name in wanted), default=0)
        found = {name: layer for name, layer in zip(LAYERS[:depth], self._layers(x), strict=False) if name in wanted}
        return {name: found[name] for name in wanted}

    def _layers(self, x: Tensor) -> Iterator[Tensor]:
        yield (x := self.conv(x))
        yield (x := F.leaky_relu(self.bn(x), LEAK))
        x = F.max_pool3d(x, (1, 3, 3), (1, 2, 2), (0, 1, 1))
        for block in self.blocks:
            yield (x := block(x))
