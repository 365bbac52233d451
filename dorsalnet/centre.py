"""The part of DorsalNet's last layer that the head reads, computed from its receptive field alone.

At 10 x 112 x 112 that is frames 1-9 and pixels 7-101, and under a third of the arithmetic. Each layer is run without
padding on just what the next one reads. Padding returns only where a small clip's edge is reached, so in evaluation
mode the result equals the full network's at any size. In training, batch norm takes its statistics from the crop.
A network that a user has hooked or changed is run whole instead.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.backbone import as_clips, as_images
from dorsalnet.changes import unchanged
from dorsalnet.network import LEAK, Block, DorsalNet
from dorsalnet.stem import can_fuse, fused_stem

FRAMES = DorsalNet.reach

Window = Sequence[tuple[int, int]]
"""Start and stop along time, rows and columns."""


class Reach(NamedTuple):
    """What a layer reads to fill a window: the part that exists, and the padding before and after it."""

    window: Window
    padding: Window


def centre(
    net: nn.Module,
    x: Tensor,
    branch_dropout: float = 0.0,
    *,
    crop: bool = True,
    whole: bool = False,
    fuse: bool = False,
) -> Tensor:
    """The middle frame and central half (B, 32, h, w) of `layer5`, for normalised clips (B, 3, T, H, W).

    Each residual branch is dropped for each clip with the chance `branch_dropout`. Without `crop`, every position
    is computed, so that batch norm sees them all. With `whole`, all of the middle frame is returned.
    `fuse` allows a quicker training step on a CPU, whose gradient cannot be differentiated again.
    """
    if isinstance(net, DorsalNet) and unchanged(net):
        return _cropped(net, x, _wanted(_last_size(x), whole), branch_dropout, crop, fuse).squeeze(2)
    with ExitStack() as hooks:
        for block in net.modules():
            if branch_dropout and isinstance(block, Block):
                hooks.enter_context(block.c_bn.register_forward_hook(lambda _, __, y: _drop(y, branch_dropout)))
        layer = net(x)["layer5"]
    return _cut(layer, _wanted(layer.shape[2:], whole)).squeeze(2)


def along(net: DorsalNet, x: Tensor, *, whole: bool) -> Tensor:
    """The frames (T - 8, 32, h, w) of `layer5` that meet no padding in time, for one clip and an unchanged network."""
    _, *sides = _wanted(_last_size(x), whole)
    return _cropped(net, x, [(FRAMES // 2, x.shape[2] - FRAMES // 2), *sides])[0].transpose(0, 1)


def _last_size(x: Tensor) -> tuple[int, int, int]:
    return x.shape[2], (x.shape[3] + 3) // 4, (x.shape[4] + 3) // 4


def _wanted(size: Sequence[int], whole: bool) -> Window:
    frames, *sides = size
    return [(frames // 2, frames // 2 + 1), *((0, n) if whole else (n // 4, max(3 * n // 4, 1)) for n in sides)]


def _drop(branch: Tensor, chance: float) -> Tensor:
    return branch * F.dropout(branch.new_ones(len(branch), 1, 1, 1, 1), chance) if chance else branch


def _cropped(
    net: DorsalNet, x: Tensor, wanted: Window, branch_dropout: float = 0.0, crop: bool = True, fuse: bool = False
) -> Tensor:
    size = frames, height, width = x.shape[2:]
    stem_size = frames, (height + 1) // 2, (width + 1) // 2
    block_size = _last_size(x)
    last = wanted if crop else [(0, n) for n in block_size]

    blocks, reaches = cast(Sequence[Block], net.blocks), [Reach(last, [])]
    for block in reversed(blocks):
        reaches.insert(0, _reach(reaches[0].window, (block.a.kernel_size[0], 3, 3), (1, 1, 1), block_size))
    pool = _reach(reaches[0].window, (1, 3, 3), (1, 2, 2), stem_size)
    weight = net.conv.weight[:, :, 2:3] if frames == 1 else net.conv.weight  # the other taps would meet only padding
    weight = weight.sum(1, keepdim=True) if x.shape[1] == 1 else weight  # grey stands for three equal channels
    stem = _reach(pool.window, weight.shape[2:], (1, 2, 2), size)

    x = _pad(_cut(x, stem.window), stem.padding)
    if fuse and can_fuse(x, weight, net.bn) and not any(map(any, pool.padding)):
        x = fused_stem(x, weight, net.bn)
    else:
        x = _pool(_pad(net.bn(_stem(x, weight)), pool.padding, -torch.inf))
    x = F.leaky_relu(x, LEAK)  # this commutes with pooling, and is cheaper after it
    for block, reach, after in zip(blocks, reaches, reaches[1:], strict=False):
        branch = _drop(_branch(block, x, reach.padding), branch_dropout)
        x = F.relu(block.skip(_cut(x, after.window, reach.window)) + branch)
    return _cut(x, wanted, last)


def middle_frames(clips: Tensor, count: int = FRAMES) -> Tensor:
    """The frames of clips (B, T, ...) that the centre depends on. Cutting first spares work on long clips."""
    middle = clips.shape[1] // 2
    return clips[:, max(middle - count // 2, 0) : middle + count // 2 + 1]


def _reach(window: Window, kernel: Sequence[int], stride: Sequence[int], size: Sequence[int]) -> Reach:
    inside, padding = [], []
    for (start, stop), k, s, n in zip(window, kernel, stride, size, strict=True):
        low, high = start * s - k // 2, (stop - 1) * s + k // 2 + 1
        inside.append((max(low, 0), min(high, n)))
        padding.append((max(-low, 0), max(high - n, 0)))
    return Reach(inside, padding)


def _cut(x: Tensor, window: Window, held: Window = ((0, 0),) * 3) -> Tensor:
    """A window of a layer, from a tensor that holds a larger window of it."""
    if x.requires_grad and x.is_cpu:  # the gradient of three slices would be filled and copied three times
        sides = zip(window, held, x.shape[2:], strict=True)
        padding = [(first - start, stop - first - size) for (start, stop), (first, _), size in sides]
        return _pad(x.movedim(1, 4), [*padding, (0, 0)]).movedim(4, 1)
    t, y, z = (slice(start - first, stop - first) for (start, stop), (first, _) in zip(window, held, strict=True))
    return x.movedim(1, 4)[:, t, y, z].movedim(4, 1)  # so that the gradient keeps its channels last too


def _pad(x: Tensor, padding: Window, value: float = 0.0) -> Tensor:
    amounts = [amount for pair in reversed(padding) for amount in pair]
    return F.pad(x, amounts, value=value) if any(amounts) else x


def _stem(x: Tensor, weight: Tensor) -> Tensor:
    if not x.is_cuda and x.shape[1] == 1:  # one channel cannot be put last, so the kernel's frames become channels
        stacks = x[:, 0].unfold(1, weight.shape[2], 1).flatten(0, 1).contiguous().permute(0, 3, 1, 2)
        return as_clips(F.conv2d(stacks, weight[:, 0], stride=2), x.shape[0])
    if not x.is_cuda or weight.shape[2] == 1:
        return F.conv3d(x.contiguous(memory_format=torch.channels_last_3d), weight, stride=(1, 2, 2))
    return folded_stem(x, weight)


def folded_stem(x: Tensor, weight: Tensor) -> Tensor:
    """The first convolution as a 4x4 one on 64 channels, since 3 channels leave tensor cores idle.

    Each 2x2 patch of pixels, in each of the kernel's 5 frames, becomes 60 channels of one position.
    """

    def fold(v: Tensor) -> Tensor:
        v = F.pad(v, (0, 1, 0, 1)).unflatten(3, (-1, 2)).unflatten(5, (-1, 2)).unfold(2, 5, 1)
        v = v.permute(0, 2, 3, 5, 7, 4, 6, 1).flatten(4).flatten(0, 1)
        return F.pad(v, (0, 4)).permute(0, 3, 1, 2)

    return F.conv2d(fold(x), fold(weight)).unflatten(0, (x.shape[0], -1)).transpose(1, 2)


def _pool(x: Tensor) -> Tensor:
    """Frame by frame, as pooling in two dimensions is much the faster."""
    return as_clips(F.max_pool2d(as_images(x), 3, 2), x.shape[0])


def _branch(block: Block, x: Tensor, padding: Window) -> Tensor:
    none = (0, 0)
    x = F.relu(block.a_bn(F.conv3d(_pad(x, [padding[0], none, none]), block.a.weight)))
    x = F.relu(block.b_bn(F.conv3d(_pad(x, [none, *padding[1:]]), block.b.weight)))
    return block.c_bn(block.c(x))
