"""Filming a clip again with another camera, on its own device.

A turn of the camera moves every pixel by an amount that does not depend on depth. So a narrower view of a rendered clip
can be given any other rotation, with exact labels, and with the blur and the rolling shutter of that rotation.
"""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dorsalnet import pyramid

ZOOMS = 1.05, 1.45
USUAL_ZOOM = 1.25
BLUR_TAPS = 5
MAX_TURN_GAIN = 2.0
LABEL_FRAMES = 4  # the span over which the rate of a shaking camera is measured


class Shots(NamedTuple):
    """Vectors are in the camera's axes, and time is in frames."""

    frames: Tensor
    """Grey levels (B, T, H, W)."""
    fov_deg: Tensor
    omega: Tensor
    heading: Tensor
    """Unit vectors (B, 3)."""


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """A random number for each clip, with as many axes as `like`."""
    return low + (high - low) * torch.rand(len(like), *[1] * (like.ndim - 1), device=like.device)


def log_uniform(like: Tensor, low: float, high: float) -> Tensor:
    return uniform(like, math.log(low), math.log(high)).exp()


def any_grey(rgb: Tensor) -> Tensor:
    """A random mix of the three channels of clips (B, T, H, W, 3)."""
    shares = torch.randn(len(rgb), 1, 1, 1, 3, device=rgb.device).softmax(4)
    return rgb[..., 0] * shares[..., 0] + rgb[..., 1] * shares[..., 1] + rgb[..., 2] * shares[..., 2]


def flip(shots: Shots) -> Shots:
    """Mirror half of the clips, and play half of them backward."""
    frames, fov_deg, omega, heading = shots
    mirror, time = (torch.where(uniform(omega, 0, 1) < 0.5, -1.0, 1.0) for _ in range(2))
    frames = torch.where(mirror.view(-1, 1, 1, 1) < 0, frames.flip(3), frames)
    frames = torch.where(time.view(-1, 1, 1, 1) < 0, frames.flip(1), frames)
    omega = torch.cat([omega[:, :1], mirror * omega[:, 1:]], 1)
    return Shots(frames, fov_deg, time * omega, time * torch.cat([mirror * heading[:, :1], heading[:, 1:]], 1))


def narrowed(fov_deg: Tensor, size: Sequence[int], zoom: Tensor | float = USUAL_ZOOM) -> Tensor:
    """The field of view of the largest part of frames (height, width) that has the model's shape, once it is zoomed."""
    height, width = size
    share = min(1, height / width * pyramid.WIDTH / pyramid.HEIGHT)
    return 2 * ((fov_deg.deg2rad() / 2).tan() * share / zoom).atan().rad2deg()


def steady_view(shots: Shots) -> Shots:
    """The middle of each clip at the model's size, with nothing left to chance."""
    fov_deg = narrowed(shots.fov_deg, shots.frames.shape[2:])
    return shots._replace(frames=_sample(shots, _project(_rays(fov_deg))), fov_deg=fov_deg)


def refilm(shots: Shots, effects: Container[str]) -> Shots:
    """Another view of each clip at the model's size: zoomed, and turning faster or slower."""
    omega, count = shots.omega, shots.frames.shape[1]
    fov_deg = narrowed(shots.fov_deg, shots.frames.shape[2:], log_uniform(shots.fov_deg, *ZOOMS))
    gain = MAX_TURN_GAIN * uniform(omega, 0.1, 1) ** 2
    pace = gain * omega.norm(dim=1, keepdim=True) + 0.003
    extra = (gain - 1) * omega + 0.2 * pace * torch.randn_like(omega)
    rates = extra[:, None].expand(-1, count - 1, -1)  # from each frame to the next
    if "shake" in effects:
        jolts = (pace * log_uniform(omega, 0.02, 0.3))[:, None] * torch.randn_like(rates)
        drift = jolts.cumsum(1)
        rates = rates + drift - drift.mean(1, keepdim=True)
    turns = F.pad(rates.cumsum(1), (0, 0, 1, 0))
    turns = turns - turns[:, count // 2, None]
    outer = max(count - 1 - LABEL_FRAMES, 0) // 2
    omega = omega + rates[:, outer : count - 1 - outer].mean(1)

    rays = _rays(fov_deg)
    spin = torch.linalg.cross(omega.view(-1, 1, 1, 1, 3), rays)  # how the rays swing in one frame
    if "rolling_shutter" in effects:
        rows = torch.linspace(-0.5, 0.5, pyramid.HEIGHT, device=rays.device).view(-1, 1, 1)
        rays = rays + uniform(rays, -0.3, 1).clamp(min=0) * rows * spin
    matrices = _rotations(turns)[:, :, None, None]
    points = _project(sum(matrices[..., axis] * rays[..., axis, None] for axis in range(3)))  # type: ignore[arg-type]
    if "blur" not in effects:
        return Shots(_sample(shots, points), fov_deg, omega, shots.heading)
    smear = _project(rays + uniform(rays, -0.2, 1).clamp(min=0) * spin) - _project(rays)
    taps = [_sample(shots, points + ((tap + 0.5) / BLUR_TAPS - 0.5) * smear) for tap in range(BLUR_TAPS)]
    return Shots(sum(taps[1:], taps[0]) / BLUR_TAPS, fov_deg, omega, shots.heading)


def develop(frames: Tensor, effects: Container[str]) -> Tensor:
    """Grey frames (B, T, H, W) with another sharpness, contrast and gamma, rounded as a file would hold them."""
    frames = frames + uniform(frames, -0.8, 1.2) * (frames - pyramid.blur(frames, 0.8))
    frames = 255 * (frames / 255).clamp(min=0) ** log_uniform(frames, 0.7, 1.4)
    frames = frames.lerp(frames.mean((1, 2, 3), keepdim=True), 1 - log_uniform(frames, 0.4, 1.6))
    if "exposure_drift" in effects:
        steps = log_uniform(frames, 0.001, 0.04) * torch.randn_like(frames[:, :, :1, :1])
        frames = frames * steps.cumsum(1).exp()
    if "noise" in effects:
        frames = frames + log_uniform(frames, 0.1, 2.5) * torch.randn_like(frames)
    return frames.round().clamp(0, 255)


def add_borders(frames: Tensor, fill: float) -> Tensor:
    """Hide the edges of some clips, as a lens of another shape or with distortion would leave them unseen."""
    across, down = (torch.linspace(-1, 1, size, device=frames.device).abs() for size in frames.shape[:1:-1])
    down, bend = down[:, None], uniform(frames, -0.06, 0.06)
    tall = down * (1 + bend * across**2) > uniform(frames, 0.7, 1.6)
    wide = across * (1 + bend * down**2) > uniform(frames, 0.5, 4)
    return frames.masked_fill(tall | wide, fill)


def _rays(fov_deg: Tensor) -> Tensor:
    """Through the model's pixels (B, 1, H, W, 3)."""
    lines = (torch.arange(size, device=fov_deg.device) - (size - 1) / 2 for size in (pyramid.WIDTH, pyramid.HEIGHT))
    pixel = (fov_deg.deg2rad() / 2).tan().view(-1, 1, 1, 1, 1) * 2 / pyramid.WIDTH
    return F.pad(torch.stack(torch.meshgrid(*lines, indexing="xy"), 2) * pixel, (0, 1), value=1.0)


def _project(rays: Tensor) -> Tensor:
    return rays[..., :2] / rays[..., 2:].clamp(min=0.05)


def _sample(shots: Shots, points: Tensor) -> Tensor:
    """The frames at points (B, T or 1, h, w, 2) of the plane z = 1. Beyond their edges they are reflected."""
    clips, count, height, width = shots.frames.shape
    points = points / (shots.fov_deg.deg2rad() / 2).tan().view(-1, 1, 1, 1, 1)
    grid = torch.stack([points[..., 0], points[..., 1] * (width / height)], 4).expand(-1, count, -1, -1, -1)
    images = shots.frames.flatten(0, 1)[:, None]
    found = F.grid_sample(images, grid.flatten(0, 1), padding_mode="reflection", align_corners=False)
    return found[:, 0].unflatten(0, (clips, count))


def _rotations(turns: Tensor) -> Tensor:
    """The matrices (..., 3, 3) of rotation vectors (..., 3), by Rodrigues's formula."""
    angle = turns.norm(dim=-1)[..., None, None] + 1e-9
    eye = torch.eye(3, device=turns.device).expand(*turns.shape[:-1], 3, 3)
    cross, outer = torch.linalg.cross(eye, turns[..., None, :]), turns[..., None] * turns[..., None, :]
    return angle.cos() * eye + angle.sin() / angle * cross + 2 * ((angle / 2).sin() / angle) ** 2 * outer
