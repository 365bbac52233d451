"""The rotation and heading that best explain the flow of a still world, whatever its depths.

For a given heading, each point's flow across its epipolar line comes from rotation alone, which makes rotation a linear
fit (Heeger and Jepson, 1992). Vectors are in the camera's axes, time is in frames, and the last axis is of N cells.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

TAIL = 3.0  # the degrees of freedom of the errors' t distribution


class Fits(NamedTuple):
    """Of K headings."""

    omega: Tensor
    """(B, K, 3)."""
    across: Tensor
    """The flow that is left across each epipolar line (B, K, N), in standard errors."""
    along: Tensor
    """That along it. For a point in front of the camera it is positive."""

    def costs(self, sign: int = 1) -> Tensor:
        """Minus the log likelihood (B, K, N) of each cell's flow, for the headings or their opposites."""
        behind = self.along.clamp(max=0) if sign > 0 else self.along.relu()
        return (TAIL + 1) / 2 * (1 + (self.across**2 + behind**2) / TAIL).log()

    def weights(self) -> Tensor:
        """For each cell (B, K, N) in the next fit, so that outliers count for little."""
        return (1 + self.across**2 / TAIL).reciprocal()


class Posterior(NamedTuple):
    """Over the headings of each of R rounds."""

    heading: Tensor
    """Its mean (B, R, 3), which is the shorter the more they spread."""
    omega: Tensor
    omega_sd: Tensor
    cost: Tensor
    """The mean cost of a cell (B, R)."""


class FlowField:
    """A flow field (B, 3, N), as the change of unit rays (B, 3, N).

    `gauges` (B, 2, 3, N) turn a ray's change into two numbers whose errors are independent and about 1.
    """

    def __init__(self, rays: Tensor, flow: Tensor, gauges: Tensor) -> None:
        self.gauges = gauges
        turns = torch.linalg.cross(gauges, rays[:, None], dim=2)  # a turn moves a ray by ray x omega
        self.terms = torch.cat([turns, (gauges * flow[:, None]).sum(2, keepdim=True)], 2)

    def rotation(self) -> Tensor:
        """The angular velocity (B, 3) that best explains the flow alone."""
        return _least_squares(self.terms.transpose(1, 2).flatten(2))

    def fit(self, headings: Tensor, weights: Tensor) -> Fits:
        """For unit headings (B, K, 3), with weights (B, 1, N)."""
        (x, y), (across, along) = self.gauges.unbind(1), self._epipolar
        shrink = ((headings @ x) ** 2 + (headings @ y) ** 2 + 1e-6).rsqrt()
        rows = (headings @ across.flatten(2)).unflatten(2, (4, -1))
        omega = _least_squares(rows * (shrink * weights.sqrt())[:, :, None])
        products = (headings[..., None] * F.pad(omega, (0, 1), value=-1.0)[:, :, None]).flatten(2)
        return Fits(omega, products @ across.flatten(1, 2) * shrink, products @ along.flatten(1, 2) * shrink)

    @cached_property
    def _epipolar(self) -> tuple[Tensor, Tensor]:
        """The `terms` across and along the epipolar lines (B, 3, 4, N), for a heading along each axis."""
        (x, y), (first, second) = self.gauges[:, :, :, None].unbind(1), self.terms[:, :, None].unbind(1)
        return x * second - y * first, x * first + y * second


def search(field: FlowField, caps: Iterable[tuple[float, int]], prior: Tensor, sharpness: Tensor) -> Posterior:
    """Try the headings in caps of some radii and counts, each around the best of the last, and their opposites.

    `prior` (B, 3) is a von Mises-Fisher distribution's direction times its concentration. `sharpness` (B, caps) stands
    for the number of cells whose errors are independent.
    """
    axis, weights, rounds = F.pad(torch.ones_like(prior[:, :1]), (2, 0)), torch.ones_like(field.terms[:, :1, 0]), []
    for (radius_deg, count), power in zip(caps, sharpness.unbind(1), strict=True):
        headings = cap(axis, radius_deg, count)
        fits, signed = field.fit(headings, weights), torch.cat([headings, -headings], 1)
        costs = torch.cat([fits.costs(1).mean(2), fits.costs(-1).mean(2)], 1) + 1e-6
        chances = ((signed * prior[:, None]).sum(2) - power[:, None] * costs.log()).softmax(1)[:, None]
        either = chances[..., :count] + chances[..., count:]
        omega = either @ fits.omega
        sd = (either @ (fits.omega - omega) ** 2 + 1e-12).sqrt()
        rounds.append((chances @ signed, omega, sd, (chances * costs[:, None]).sum(2)))
        weights = either @ fits.weights()
        best = headings.gather(1, either.argmax(2)[..., None].expand(-1, -1, 3))
        axis = F.normalize((either * (best @ headings.mT) @ headings)[:, 0])
    return Posterior(*(torch.cat(parts, 1) for parts in zip(*rounds, strict=True)))


def _least_squares(rows: Tensor) -> Tensor:
    """The weights (..., 3) with which the first three of some rows (..., 4, N) best make the fourth.

    It uses Cramer's rule, since neither a CUDA graph nor ONNX can hold torch's solver.
    """
    products = (rows @ rows.mT)[..., :3, :]
    products = products / (products[..., :3].abs().sum((-2, -1), keepdim=True) + 1e-9)
    a, b, c, moment = (products + 1e-6 * torch.eye(3, 4, device=rows.device)).unbind(-1)
    adjugate = torch.stack([torch.linalg.cross(*pair) for pair in ((b, c), (c, a), (a, b))], -2)
    return (adjugate * moment[..., None, :]).sum(-1) / (adjugate[..., 0, :] * a).sum(-1, keepdim=True)


def cap(axis: Tensor, radius_deg: float, count: int) -> Tensor:
    """Unit vectors (B, count, 3) on a Fibonacci spiral, evenly around a unit axis (B, 3) or its opposite."""
    numbers = torch.arange(count, device=axis.device, dtype=axis.dtype)
    z, turn = 1 - (1 - math.cos(math.radians(radius_deg))) * (numbers + 0.5) / count, math.pi * (3 - 5**0.5) * numbers
    spiral = torch.stack([(1 - z**2).sqrt() * turn.cos(), (1 - z**2).sqrt() * turn.sin(), z], 1)
    axis = torch.where(axis[:, 2:] < 0, -axis, axis)
    mirror = F.normalize(axis + F.pad(torch.ones_like(axis[:, :1]), (2, 0)))[:, None]  # halfway to the z axis
    return 2 * (spiral * mirror).sum(2, keepdim=True) * mirror - spiral
