"""What a model with the head "camera" sees: the local contrast of grey frames, which exposure hardly changes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from trajectories.errors import InputError

WIDTH, HEIGHT = 128, 96
UNSEEN = 123.5  # the grey level of what a lens does not see. No whole number, so that no stored pixel has it
SURROUND = 3.0  # pixels: the SD of the neighbourhood whose mean and contrast are taken out
FAINT = 2.0  # grey levels. Contrast below this is mostly noise, and is not amplified in full


def grey(pixels: Tensor) -> Tensor:
    """The luma (...) of RGB (..., 3)."""
    return 0.299 * pixels[..., 0] + 0.587 * pixels[..., 1] + 0.114 * pixels[..., 2]


def blur(images: Tensor, sd: float, stride: int = 1) -> Tensor:
    """A Gaussian blur of images (B, T, H, W), which also shrinks them by `stride`. Beyond their edges lies 0."""
    count, reach = images.shape[1], math.floor(2.5 * sd)
    gaps = torch.arange(2 * reach + stride, device=images.device, dtype=images.dtype) - reach - (stride - 1) / 2
    weights = (-0.5 * (gaps / sd) ** 2).softmax(0).repeat(count, 1, 1, 1)
    with torch.autocast(images.device.type, enabled=False):
        images = images.contiguous(memory_format=torch.channels_last)  # ten times as fast on a CPU
        images = F.conv2d(images, weights, stride=(1, stride), padding=(0, reach), groups=count)
        return F.conv2d(images, weights.mT, stride=(stride, 1), padding=(reach, 0), groups=count)


def contrast(images: Tensor, stride: int = 1) -> Tensor:
    """Grey images (B, T, H, W), shrunk by `stride`, less their local mean and over their local SD.

    Areas that are `UNSEEN` become 0, so that their still edge is not taken for a still world.
    """
    sd, images = 0.3 + 0.35 * stride, images.contiguous(memory_format=torch.channels_last) - UNSEEN
    inside = blur(torch.ones_like(images[:1, :1]), sd, stride)
    unseen = blur(_below(images.abs(), 0.01), 0.5 + 0.5 * stride, stride)
    images, seen = blur(images, sd, stride) / inside, _below(unseen, 0.2)
    scale = blur(seen, SURROUND).add_(1e-6).reciprocal_()
    detail = seen * images.addcmul(blur(seen * images, SURROUND), scale, value=-1)
    return (detail * blur(detail**2, SURROUND).mul_(scale).add_(FAINT**2).rsqrt_()).contiguous()


def _below(values: Tensor, limit: float) -> Tensor:
    """As ones and zeros. On a CPU, this is quicker than a comparison."""
    return (limit - values.detach()).relu_().sign_()


def at_size(clips: Tensor) -> Tensor:
    """Grey clips (B, T, H, W) at the size that the head reads."""
    height, width = clips.shape[2:]
    if abs(height * WIDTH / width - HEIGHT) > 0.5:
        raise InputError(
            f"This model reads frames of {WIDTH}x{HEIGHT}, or others of that shape, and these are {width}x{height}. "
            "Crop or pad them evenly, or use `simgen predict`, which does so."
        )
    if (height, width) == (HEIGHT, WIDTH):
        return clips
    return F.interpolate(clips, (HEIGHT, WIDTH), mode="bilinear", antialias=True)
