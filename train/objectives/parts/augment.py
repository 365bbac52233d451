"""Random changes to normalised clips (B, 3, T, H, W), made on their own device."""

from collections.abc import Sequence

import torch
from torch import Tensor


def blur(x: Tensor) -> Tensor:
    """A 5x5 Gaussian blur with reflected edges. Its SD is uniform from 0.1 to 2 pixels, and one serves the batch."""
    sd = 0.1 + 1.9 * torch.rand((), device=x.device)
    taps = (-0.5 * (torch.arange(-2, 3, device=x.device) / sd) ** 2).softmax(0)
    x = x.permute(0, 2, 3, 4, 1)  # as it lies in memory
    for axis in (2, 3):
        n = x.shape[axis]
        edges = [x.narrow(axis, max(0, min(i, n - 1)), 1) for i in (2, 1, n - 2, n - 3)]
        padded = torch.cat([*edges[:2], x, *edges[2:]], axis)
        x = padded.narrow(axis, 0, n) * taps[0]
        for shift in range(1, 5):
            x.addcmul_(padded.narrow(axis, shift, n), taps[shift])
    return x.permute(0, 4, 1, 2, 3)


def jitter(x: Tensor, amount: float) -> Tensor:
    """Add up to `amount` either way to each clip, and then scale it by up to that share either way."""
    offset, gain = amount * (2 * torch.rand(2, len(x), 1, 1, 1, 1, device=x.device) - 1)
    return (x + offset).mul_(1 + gain)


def mirror(x: Tensor, chosen: Tensor, partners: Sequence[int] = ()) -> Tensor:
    """Swap left and right in the chosen clips (B,). Of several eyes, each then shows its partner's picture."""
    flipped = x.flip(4)
    if len(partners) > 1:
        flipped = torch.cat([flipped[:, 3 * eye : 3 * eye + 3] for eye in partners], 1)
    return torch.where(chosen.view(-1, 1, 1, 1, 1), flipped, x)
