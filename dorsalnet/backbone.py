"""What every network here has in common: named layers, computed no deeper than is asked."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trajectories.errors import InputError


def usual(conv: nn.Conv2d | nn.Conv3d) -> bool:
    """Whether `convolve` gives what a module's settings ask for. Fusing a batch norm into it, say, adds a bias."""
    halves = tuple(side // 2 for side in conv.weight.shape[2:])
    plain = conv.bias is None and conv.groups == 1 and max(conv.dilation) == 1
    return plain and conv.padding == halves and conv.padding_mode == "zeros"


def convolve(x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
    """A convolution in two or three dimensions, padded with zeros by half of its kernel.

    Left to pad an axis that is shorter than the kernel, oneDNN gives wrong gradients in bfloat16. So such an axis is
    padded here, and the taps that would meet only padding are skipped.
    """
    padding = [side // 2 for side in weight.shape[2:]]
    for axis, half in enumerate(padding, 2):
        if x.shape[axis] <= 2 * half:
            reach, padding[axis - 2] = min(half, x.shape[axis] - 1), 0
            weight = weight.narrow(axis, half - reach, 2 * reach + 1)
            x = F.pad(x, (0, 0) * (x.ndim - 1 - axis) + (reach, reach))
    return (F.conv2d if x.ndim == 4 else F.conv3d)(x, weight, None, stride, padding)


def as_images(clips: Tensor) -> Tensor:
    return clips.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)


def as_clips(images: Tensor, clips: int) -> Tensor:
    return images.unflatten(0, (clips, -1)).transpose(1, 2)


class Residual(nn.Module):
    """A block that ends in a ReLU, which `Backbone.unrectified` leaves out for one call."""

    rectified = True

    def rectify(self, x: Tensor) -> Tensor:
        return F.relu(x) if self.rectified else x


class Backbone(nn.Module):
    """Takes normalised clips (B, 3, T, H, W) of any size. `Model` wraps it for uint8 clips."""

    widths: dict[str, int]
    """Each layer's channels, in order."""
    reach: int
    """The frames that one frame of the last layer depends on."""
    built: list[tuple]
    """Its `structure` before any user could change it."""
    conv: nn.Conv2d | nn.Conv3d
    blocks: Any

    @property
    def last(self) -> str:
        """The layer that heads read."""
        return [*self.widths][-1]

    @property
    def width(self) -> int:
        """The last layer's channels."""
        return self.widths[self.last]

    def forward(self, x: Tensor, names: Iterable[str] | str | None = None) -> dict[str, Tensor]:
        """The named layers (B, C, T, h, w), or all of them."""
        known, wanted = tuple(self.widths), self._wanted(names)
        if len(self.blocks) != len(known) - 2:
            raise InputError(
                f"The network has {len(self.blocks)} blocks, but its layers are named for {len(known) - 2}. "
                "To leave a block out, replace it with nn.Identity(). To add one, join it to another in nn.Sequential."
            )
        depth = max([0, *(known.index(name) + 1 for name in wanted)])
        found = {name: layer for name, layer in zip(known[:depth], self._layers(x), strict=False) if name in wanted}
        return {name: found[name] for name in wanted}

    def unrectified(self, x: Tensor) -> Tensor:
        """The last layer before its ReLU. That is then also what a hook on the last block sees and changes."""
        last, name = self.blocks[-1], self.last
        last.rectified = False
        try:
            return self(x, name)[name]
        finally:
            del last.rectified

    def part(self, name: str) -> nn.Module:
        """The module that makes a layer. For `layer1` it is the batch norm, as the ReLU after it keeps zeros."""
        self._wanted(name)
        return [self.conv, self.get_submodule("bn"), *self.blocks][[*self.widths].index(name)]

    def _wanted(self, names: Iterable[str] | str | None) -> tuple[str, ...]:
        wanted = tuple(self.widths) if names is None else (names,) if isinstance(names, str) else tuple(names)
        for name in wanted:
            if name not in self.widths:
                raise InputError(f"There is no layer {name!r}. Choose from: {', '.join(self.widths)}.")
        return wanted

    def _layers(self, x: Tensor) -> Iterator[Tensor]:
        raise NotImplementedError
