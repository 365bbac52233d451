"""From tracks to the parallax of each cell, with errors that a network learns from the signs of bad tracking."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dorsalnet.camera.cells import Cells
from dorsalnet.camera.egomotion import FlowField
from dorsalnet.camera.perceptron import FEATURES, GAIN, perceptron
from dorsalnet.camera.tracking import Tracking

SIGNS = 22
LEAST_ERROR = 0.004  # pixels a frame, before training scales it


class Parallax(NamedTuple):
    omega: Tensor
    """The rotation that best explains the tracks (B, 3)."""
    flow: Tensor
    """The flow that it leaves (B, 3, N)."""
    errors: Tensor
    """The standard errors (B, 2, N) of that in pixels, across each cell's edges and along them."""
    gauges: Tensor
    """As `FlowField` takes them."""
    features: Tensor
    """What the network made of each cell (B, N, FEATURES)."""


class ParallaxReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.signs, self.errors = nn.Linear(SIGNS, FEATURES), perceptron(FEATURES, FEATURES, 6)

    def forward(self, features: Tensor, cells: Cells, tracking: Tracking, start: Tensor, doubt: Tensor) -> Parallax:
        """`start` is the flow that tracking started from, and `doubt` the error that was expected of it."""
        short, long, edges = tracking
        (short_rays, short_flow), (long_rays, long_flow) = cells.flow(short), cells.flow(long)
        moves = [cells.squared_pixels(flow) for flow in (short_flow, short_flow - start, long_flow - short_flow)]
        sizes = torch.cat([short.quality(), long.quality(), edges.strengths, *moves], 1)
        signs = torch.cat([(sizes + 1e-4).log() / 3 + 1, doubt.log(), cells.rays[:, 2:], cells.off_centre()], 1)
        features = 0.5 * features + self.signs(signs.mT)
        scales, least, preference = (GAIN * self.errors(features).mT).clamp(-8, 8).split([4, 1, 1], 1)
        rough = torch.cat([short.errors(edges), long.errors(edges)], 1)
        short_errors, long_errors = _hypot(rough * scales.exp(), LEAST_ERROR * least.exp()).chunk(2, 1)
        gauges = cells.gauges(edges.normal)

        def fit(rays: Tensor, flow: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
            omega = FlowField(rays, flow, gauges / errors[:, :, None]).rotation()
            return omega, flow - torch.linalg.cross(rays, omega[..., None], dim=1)

        omega, parallax = fit(short_rays, short_flow, short_errors)
        # A shaking camera turns at another mean rate over the long span, but its parallax is the same, and is clearer.
        _, correction = fit(long_rays, long_flow - parallax, _hypot(short_errors, long_errors))
        share = (preference + 2 * (short_errors[:, :1] / long_errors[:, :1]).log()).sigmoid()
        errors = _hypot((1 - share) * short_errors, share * long_errors)
        return Parallax(omega, parallax + share * correction, errors, gauges / errors[:, :, None], features)


def _hypot(first: Tensor, second: Tensor) -> Tensor:
    """ONNX lacks torch's own."""
    return (first**2 + second**2).sqrt()
