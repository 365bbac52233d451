"""From parallax to the camera's motion.

One network says from the layout of the parallax which headings are likely. `egomotion` then searches among them, and
another network weighs the rounds of that search and states how far the result may err.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.camera.cells import Cells
from dorsalnet.camera.egomotion import FlowField, Posterior, search
from dorsalnet.camera.parallax import Parallax
from dorsalnet.camera.perceptron import FEATURES, GAIN, perceptron

CAPS = (90, 36), (36, 16), (14, 14), (5, 14), (2, 14)  # each round's radius in degrees, and its count of headings
ROUNDS = len(CAPS)
SHARPNESS = 100  # before training scales it


class Motion(NamedTuple):
    omega: Tensor
    heading: Tensor
    """A unit vector (B, 3)."""
    log_margins: Tensor
    """The logarithm of half of the interval (B, 5) of heading's pitch and yaw, and of each rate."""


class MotionReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.layout = nn.Linear(11, FEATURES), perceptron(FEATURES, FEATURES, FEATURES)
        self.prior = perceptron(FEATURES, 2 * FEATURES, 3 + ROUNDS)
        self.signs = nn.Linear(9 + 13 * ROUNDS, 2 * FEATURES)
        self.answer = perceptron(3 * FEATURES, 3 * FEATURES, 7 + 2 * ROUNDS)

    def forward(self, cells: Cells, parallax: Parallax, guess: Tensor) -> Motion:
        """`guess` is the rotation that the layers alone read."""
        weights = (-parallax.errors.log().mean(1, keepdim=True)).softmax(2)
        pixels = ((weights * (cells.squared_pixels(parallax.flow) + 1e-5).log()).sum(2) / 2).exp()  # of usual parallax
        radians = pixels / cells.focal[:, 0]
        layout = (weights @ self._layout(cells, parallax, pixels[..., None]))[:, 0]
        prior, sharpness = (GAIN * self.prior(layout)).split([3, ROUNDS], 1)
        field = FlowField(cells.rays, parallax.flow, parallax.gauges)
        found = search(field, CAPS, 2 * prior, SHARPNESS * (4 * (sharpness / 4).tanh()).exp())

        turns = torch.cat([(guess - parallax.omega)[:, None], found.omega], 1)  # each a correction to parallax.omega
        sizes = [pixels, cells.focal[:, 0] / 100, (weights * parallax.errors[:, :1]).sum(2), parallax.omega / radians]
        signs = _signs(found, prior, torch.cat([*sizes, turns.flatten(1) / radians], 1), radians)
        answer = GAIN * self.answer(torch.cat([layout, self.signs(signs.detach() if self.training else signs)], 1))
        of_turns, of_headings, angles, rates = answer.split([2 + ROUNDS, ROUNDS, 2, 3], 1)
        omega = parallax.omega + (of_turns.softmax(1)[:, None, 1:] @ turns)[:, 0]  # the first share is for none
        heading = F.normalize((of_headings.softmax(1)[:, None] @ found.heading)[:, 0] + 1e-3 * prior)
        scale = radians.detach() if self.training else radians
        return Motion(omega, heading, torch.cat([angles - 1, rates + scale.log()], 1))

    def _layout(self, cells: Cells, parallax: Parallax, pixels: Tensor) -> Tensor:
        """Features (B, N, FEATURES) of where each cell is and how it moves, whatever the speed."""
        flow = parallax.flow * cells.focal / pixels
        flow = flow * (1 + 0.1 * (flow**2).sum(1, keepdim=True)).rsqrt()
        parts = 2 * cells.rays, flow, 2 * torch.linalg.cross(cells.rays, flow, dim=1), (parallax.errors / pixels).log()
        return self.layout(0.5 * parallax.features + self.embed(torch.cat(parts, 1).mT))


def _signs(found: Posterior, prior: Tensor, sizes: Tensor, radians: Tensor) -> Tensor:
    """How well each round went, with other `sizes`. All are the same in a mirror and with time reversed."""
    spread, moved = 1 - (found.heading**2).sum(2), ((found.heading - found.heading[:, -1:]) ** 2).sum(2)
    sizes = torch.cat([sizes, found.omega_sd.flatten(1) / radians, found.cost, spread, moved], 1)
    agreement = (found.heading * prior[:, None]).sum(2).tanh()
    return torch.cat([(sizes.abs() + 1e-4).log() / 3, found.heading.abs().flatten(1), agreement], 1)
