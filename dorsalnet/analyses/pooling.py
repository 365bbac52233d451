"""Ways to reduce a layer (B, C, T, h, w) to fewer numbers."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

BINS, GRID = 4, 8


def central_mean(layer: Tensor) -> Tensor:
    """The mean (B, C, T) over the central half of the rows and columns, which is what DorsalNet's head reads."""
    rows, columns = (slice(n // 4, max(3 * n // 4, n // 4 + 1)) for n in layer.shape[-2:])
    return layer[..., rows, columns].mean((-2, -1))


def grid_mean(layer: Tensor, side: int) -> Tensor:
    """Adaptive average pooling to at most `side` rows and columns, as two products, since MPS lacks the operation."""
    rows, columns = (F.adaptive_avg_pool1d(torch.eye(n), min(side, n)).to(layer) for n in layer.shape[-2:])
    return rows.T @ layer @ columns


def coarse_grid(layer: Tensor) -> Tensor:
    """The paper's pooling for alignment: (B, C, 4, 8, 8), or less along an axis that is already shorter."""
    clips, channels, frames, height, width = layer.shape
    x = layer.movedim(1, -1)  # one matrix product for each axis, with the channels innermost
    x = x.reshape(clips, frames, -1)
    if frames > 1:
        x = _over_time(frames).to(x) @ x
    x = _over_space(height).to(x) @ x.unflatten(2, (height, -1))
    x = _over_space(width).to(x) @ x.unflatten(3, (width, channels))
    return x.movedim(-1, 1)


@functools.cache
def _over_time(frames: int) -> Tensor:
    """Drop the first and last frames, which padding distorts most, and average the rest in bins."""
    kept = torch.eye(frames)[:, 1:-1] if frames >= BINS + 2 else torch.eye(frames)
    return F.adaptive_avg_pool1d(kept, min(BINS, frames)).T


@functools.cache
def _over_space(side: int) -> Tensor:
    """Blur and halve down to at most 16 positions, then interpolate."""
    impulses, blur = torch.eye(side)[:, None], torch.tensor([[[1.0, 2, 1]]])
    while impulses.shape[-1] > 2 * GRID:
        weight = F.conv1d(torch.ones_like(impulses), blur, stride=2, padding=1)
        impulses = F.conv1d(impulses, blur, stride=2, padding=1) / weight
    return F.interpolate(impulses, min(GRID, side), mode="linear", align_corners=True)[:, 0].T
