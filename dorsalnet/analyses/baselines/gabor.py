"""A pyramid of spatiotemporal Gabor energy filters: the textbook model of complex cells in V1."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.analyses.subject import CONTRAST, GREY

LEVELS, ORIENTATIONS, DRIFTS = 4, 4, (-1, 0, 1)


class GaborPyramid(nn.Module):
    """One layer, `energy`, of (level, orientation, drift) channels. Without `motion`, opposite drifts are averaged."""

    def __init__(self, motion: bool = True) -> None:
        super().__init__()
        self.motion = motion
        kernels = _quadrature_pairs()
        self.filters = nn.Conv3d(1, len(kernels), (7, 9, 9), padding=(3, 4, 4), bias=False, device="meta")
        self.filters.weight = nn.Parameter(kernels[:, None], requires_grad=False)
        taps = torch.tensor([1.0, 2, 1]) / 4
        self.blur = nn.Buffer(torch.outer(taps, taps)[None, None, None])

    def forward(self, clips: Tensor) -> dict[str, Tensor]:
        grey = ((clips - GREY) / CONTRAST).sum(-1)[:, None]
        size, levels = grey.shape[-2:], []
        for _ in range(LEVELS):
            even, odd = self.filters(grey).chunk(2, 1)
            energy = (even**2 + odd**2 + 1e-12).sqrt()  # which has a gradient at 0
            if not self.motion:
                back, still, forth = energy.unflatten(1, (ORIENTATIONS, len(DRIFTS))).unbind(2)
                energy = torch.stack([(back + forth) / 2, still], 2).flatten(1, 2)
            levels.append(F.interpolate(energy.flatten(1, 2), size, mode="bilinear").unflatten(1, energy.shape[1:3]))
            grey = F.conv3d(grey, self.blur, stride=(1, 2, 2), padding=(0, 1, 1))
        return {"energy": torch.cat(levels, 1)}


def _quadrature_pairs() -> Tensor:
    """Every cosine kernel, then every sine kernel, each blind to a uniform field."""
    t, y, x = torch.meshgrid(torch.arange(-3.0, 4), torch.arange(-4.0, 5), torch.arange(-4.0, 5), indexing="ij")
    envelope = torch.exp(-(x**2 + y**2 + (9 * t / 7) ** 2) / 8)
    pairs = []
    for step, drift in itertools.product(range(ORIENTATIONS), DRIFTS):
        angle = math.pi * step / ORIENTATIONS
        phase = 0.8 * (x * math.cos(angle) + y * math.sin(angle)) + math.tau * drift * t / 7
        pair = envelope * torch.stack([phase.cos(), phase.sin()])
        pair -= envelope * pair.mean((1, 2, 3), keepdim=True) / envelope.mean()
        pairs.append(pair / pair[0].norm())
    return torch.stack(pairs, 1).flatten(0, 1)
