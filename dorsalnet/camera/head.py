"""A head over the whole frame, for any pinhole lens: rotation and heading, each with its uncertainty.

The last layer gives each cell's optic flow, `tracking` refines that against the frames, `parallax` says how far to
trust each cell, and `motion` fits the camera's motion to them. Vectors are in the camera's axes, and time is in frames.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dorsalnet.camera.cells import Cells
from dorsalnet.camera.egomotion import FlowField
from dorsalnet.camera.motion import Motion, MotionReader
from dorsalnet.camera.parallax import Parallax, ParallaxReader
from dorsalnet.camera.perceptron import FEATURES, GAIN, perceptron
from dorsalnet.camera.tracking import track

TARGETS = ("heading_pitch", "heading_yaw", "omega_x", "omega_y", "omega_z")


class Guess(NamedTuple):
    """What the layers alone read."""

    flow: Tensor
    """Each cell's (B, 3, N)."""
    error: Tensor
    """The expected size of its error (B, 1, N), in pixels."""
    omega: Tensor
    """The rotation that best explains it (B, 3)."""
    start: Tensor
    """The flow from which tracking starts: that of the rotation, with as much of the rest as is trusted."""


class Reading(NamedTuple):
    """The result of each stage."""

    cells: Cells
    guess: Guess
    parallax: Parallax
    motion: Motion


class CameraHead(nn.Module):
    def __init__(self, channels: int, fps: float) -> None:
        super().__init__()
        self.fps = fps
        self.embed, self.local = nn.Conv2d(channels, FEATURES, 3, 1, 1), perceptron(FEATURES, FEATURES, FEATURES)
        self.flow = perceptron(FEATURES, FEATURES, 4)
        self.parallax, self.motion = ParallaxReader(), MotionReader()

    def forward(self, layer: Tensor, halves: Tensor, clips: Tensor, fov_deg: Tensor) -> Tensor:
        """Each target's estimate and half of its interval (B, 2, 5)."""
        omega, heading, log_margins = self.read(layer, halves, clips, fov_deg).motion
        angles, rates = log_margins.exp().split([2, 3], 1)
        estimates = torch.cat([heading_angles(heading), omega * self.fps], 1)
        return torch.stack([estimates, torch.cat([angles.clamp(max=math.pi), rates * self.fps], 1)], 1)

    def read(self, layer: Tensor, halves: Tensor, clips: Tensor, fov_deg: Tensor) -> Reading:
        """From the contrast of clips (B, 9, H, W), that of their `halves`, and the last layer's response to those."""
        features = self.embed(layer).flatten(2).mT
        features = (features + self.local(features)).to(clips.dtype)
        with torch.autocast(layer.device.type, enabled=False):
            cells = Cells(fov_deg.to(clips.dtype))
            guess = self._guess(features, cells)
            # Training gives the guess a loss of its own, and spares itself the gradient of tracking.
            told = Guess(*(part.detach() for part in guess)) if self.training else guess
            tracking = track(halves, clips, cells.to_pixels(told.start))
            parallax = self.parallax(features, cells, tracking, told.start, told.error)
            return Reading(cells, guess, parallax, self.motion(cells, parallax, told.omega))

    def _guess(self, features: Tensor, cells: Cells) -> Guess:
        moves, error, trust = (GAIN * self.flow(features).mT).clamp(-5, 5).split([2, 1, 1], 1)
        flow, error = cells.from_pixels(moves.sinh()), 0.5 * error.exp()
        omega = FlowField(cells.rays, flow, cells.gauges() / error[:, None]).rotation()
        return Guess(flow, error, omega, torch.lerp(cells.turned(omega), flow, trust.sigmoid()))


def heading_angles(heading: Tensor) -> Tensor:
    """The pitch and yaw (B, 2) of directions (B, 3)."""
    right, down, forward = heading.unbind(1)
    return torch.stack([torch.atan2(-down, (right**2 + forward**2).sqrt()), torch.atan2(right, forward)], 1)
