"""A head over the whole frame, for any pinhole lens: rotation and heading, each with its uncertainty.

Each cell of a grid reads its own optic flow. A least-squares fit takes out the rotation that explains most of it. What
is left is parallax, from which a small transformer reads the heading, and corrects the rotation.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet import pyramid
from dorsalnet.bins import COVERAGE, Bins, turned_near
from dorsalnet.heads import WIDTH, EncoderLayer

TARGETS = ("heading_pitch", "heading_yaw", "omega_x", "omega_y", "omega_z")
CELL = 8  # pixels
GAIN = 0.25  # of the layers that give numbers, which Muon's steps would otherwise throw about


class Reading(NamedTuple):
    """Vectors are in the camera's axes, and time is in frames."""

    rays: Tensor
    """Each cell's unit direction (B, cells, 3)."""
    flow: Tensor
    """How fast that direction changes for the point that the cell sees (B, cells, 3)."""
    flow_error: Tensor
    """The expected size of its error (B, cells)."""
    omega: Tensor
    heading: Tensor
    """A unit vector (B, 3)."""
    log_margins: Tensor
    """The logarithm of half of each target's interval (B, 5)."""


class CameraHead(nn.Module):
    def __init__(self, channels: int, fps: float) -> None:
        super().__init__()
        self.fps = fps
        self.fine = nn.Conv2d(channels, WIDTH, 4, 2, 1)
        self.middle, self.coarse = (nn.Conv2d(channels, WIDTH, 3, 1, 1, bias=False) for _ in range(2))
        self.norm = nn.LayerNorm(WIDTH)
        self.local = nn.ModuleList(_perceptron(WIDTH, 2 * WIDTH, WIDTH) for _ in range(2))
        self.cells, self.flow = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3)
        self.parallax = nn.Sequential(nn.Linear(15, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
        self.mix = nn.Sequential(EncoderLayer(), EncoderLayer(), EncoderLayer())
        self.answer = _perceptron(WIDTH, WIDTH, 6 + len(TARGETS))

    def forward(self, layer: Tensor, fov_deg: Tensor) -> Tensor:
        """Each target's estimate and half of its interval (B, 2, 5), from the last layer of a `pyramid`."""
        return self.outputs(self.read(layer, fov_deg))

    def outputs(self, reading: Reading) -> Tensor:
        estimates = torch.cat([heading_angles(reading.heading), reading.omega * self.fps], 1)
        margins = reading.log_margins.exp()
        return torch.stack([estimates, torch.cat([margins[:, :2].clamp(max=math.pi), margins[:, 2:] * self.fps], 1)], 1)

    def read(self, layer: Tensor, fov_deg: Tensor) -> Reading:
        fine, middle, coarse = pyramid.levels(layer)
        cells = self.fine(fine) + self.middle(middle) + F.interpolate(self.coarse(coarse), scale_factor=2.0)
        cells = self.norm(cells.flatten(2).mT)
        for block in self.local:
            cells = cells + block(cells)
        cells, precise = self.cells(cells), self.flow.weight.dtype
        with torch.autocast(layer.device.type, enabled=False):
            pixel = (fov_deg.to(precise).deg2rad() / 2).tan().view(-1, 1, 1) * 2 / pyramid.WIDTH  # in radians
            local = (GAIN * self.flow(cells.to(precise))).clamp(-5, 5)
            rays, flow = _on_sphere(0.5 * local[..., :2].sinh(), pixel)
            error = 0.3 * local[..., 2:].exp() * pixel * rays[..., 2:]
            weights = (-1.5 * error.log()).softmax(1)
            omega = fit_rotation(rays, flow, weights)
            rest = flow - torch.linalg.cross(rays, omega[:, None])
            scale = ((weights * rest**2).sum((1, 2), keepdim=True) + (0.01 * pixel) ** 2).sqrt()
            rest = rest * (scale**2 + 0.1 * (rest**2).sum(2, keepdim=True)).rsqrt()
            sizes = torch.cat(torch.broadcast_tensors(error / scale, scale / pixel, 100 * pixel), 2).log() / 2
            turn = (omega[:, None] / scale).asinh().expand_as(rays) / 2
            parallax = torch.cat([2 * rays, rest, 2 * torch.linalg.cross(rays, rest), sizes, turn], 2)
        pooled = self.mix(0.5 * cells + self.parallax(parallax)).mean(1)
        with torch.autocast(layer.device.type, enabled=False):
            heading, correction, angles, rates = (GAIN * self.answer(pooled.to(precise))).split([3, 3, 2, 3], 1)
            margins = torch.cat([2 * angles, 2 * rates + scale[:, 0].detach().log()], 1)
            heading = heading * ((heading**2).sum(1, keepdim=True) + 1e-8).rsqrt()
            return Reading(rays, flow, error[..., 0], omega + 4 * scale[:, 0] * correction, heading, margins)


def fit_rotation(rays: Tensor, flow: Tensor, weights: Tensor) -> Tensor:
    """The angular velocity (B, 3) whose flow, `ray x omega`, is nearest to some. The weights (B, N, 1) sum to 1."""
    spread = (weights[..., None] * rays[..., None] * rays[..., None, :]).sum(1)
    a, b, c = (1.0001 * torch.eye(3, device=rays.device) - spread).unbind(1)
    moment = (weights * torch.linalg.cross(flow, rays)).sum(1)
    # Cramer's rule, since a CUDA graph cannot hold torch's solver.
    adjugate = torch.stack([torch.linalg.cross(*pair) for pair in ((b, c), (c, a), (a, b))], 1)
    return (adjugate * moment[:, None]).sum(2) / (adjugate[:, 0] * a).sum(1, keepdim=True)


def heading_angles(heading: Tensor) -> Tensor:
    """The pitch and yaw (B, 2) of directions (B, 3)."""
    right, down, forward = heading.unbind(1)
    return torch.stack([torch.atan2(-down, (right**2 + forward**2).sqrt()), torch.atan2(right, forward)], 1)


def as_logits(outputs: Tensor, bins: dict[str, Bins]) -> Tensor:
    """Logits (B, 72, 5) of the Laplace distributions that have the head's estimates and intervals."""
    columns = []
    for one, (estimate, margin) in zip(bins.values(), outputs.permute(2, 1, 0)[..., None], strict=True):
        gaps = one.centres(outputs.device) - estimate
        scale = margin / -math.log(1 - COVERAGE)
        distance, half = (turned_near(gaps) if one.circular else gaps).abs() / scale, one.width / 2 / scale
        beside = half - distance + (-(-2 * half).expm1() / 2).log()
        around = (-((distance - half).clamp(max=0).expm1() + (-distance - half).expm1()) / 2).log()
        columns.append(torch.where(distance > half, beside, around))
    return torch.stack(columns, 2)


def _on_sphere(flow: Tensor, pixel: Tensor) -> tuple[Tensor, Tensor]:
    """The cells' unit rays, and their flow (B, cells, 2) in pixels as the change of those rays."""
    rows, columns = (
        torch.arange(0, size, CELL, device=flow.device) + (CELL - size) / 2 for size in (pyramid.HEIGHT, pyramid.WIDTH)
    )
    places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2).flatten(0, 1)
    points, moves = F.pad(places * pixel, (0, 1), value=1.0), F.pad(flow * pixel, (0, 1))
    shrink = (points**2).sum(2, keepdim=True).rsqrt()
    rays = points * shrink
    return rays, (moves - rays * (rays * moves).sum(2, keepdim=True)) * shrink


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
