"""Conversions of sRGB pixels (..., 3) that run from 0 to 255."""

import torch
from torch import Tensor

XYZ = ((0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227))
KNEE = 6 / 29  # where Lab's cube root gives way to a line


def lab(pixels: Tensor) -> Tensor:
    """CIE L, a and b (..., 3), under D65."""
    linear = _linear(pixels)
    x, y, z = (_response(linear, row) for row in XYZ)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)


def lightness(pixels: Tensor) -> Tensor:
    """CIE L (...), from 0 to 100."""
    return 116 * _response(_linear(pixels), XYZ[1]) - 16


def sobel(pixels: Tensor) -> Tensor:
    """Of images (..., H, W, 3): the grey level's slope to the right, its slope downward, and a channel of zeros."""
    grey = (
        pixels[..., 0] + pixels[..., 1] + pixels[..., 2]
    ) / 3  # several times as fast as a mean over so short an axis
    grey = torch.cat([grey[..., :1], grey, grey[..., -1:]], -1)
    grey = torch.cat([grey[..., :1, :], grey, grey[..., -1:, :]], -2)
    across, down = grey[..., 2:] - grey[..., :-2], grey[..., 2:, :] - grey[..., :-2, :]
    across = across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    return torch.stack([across, down, torch.zeros_like(down)], -1)


def _linear(pixels: Tensor) -> Tensor:
    x = pixels / 255
    return torch.where(x > 0.04045, ((x.clamp(min=0) + 0.055) / 1.055) ** 2.4, x / 12.92)


def _response(linear: Tensor, weights: tuple[float, float, float]) -> Tensor:
    """One of X, Y and Z as a share of white's, through Lab's curve."""
    red, green, blue = linear.unbind(-1)
    share = (weights[0] * red + weights[1] * green + weights[2] * blue) / sum(weights)
    return torch.where(share > KNEE**3, share.clamp(min=KNEE**3) ** (1 / 3), share / (3 * KNEE**2) + 4 / 29)
