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

from dorsalnet.camera.contrast import HEIGHT, WIDTH, blur

ZOOMS = 1.05, 1.45
USUAL_ZOOM = 1.25
BLUR_TAPS = 4
MAX_TURN_GAIN = 2.0
# The shares of clips that teach the model when it cannot know
TRIPOD = 0.05  # these only turn, and so have no heading
STILL = 0.015  # some of those do not even turn
BLANK = 0.02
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
    shares = torch.randn(len(rgb), 1, 3, device=rgb.device).softmax(2)
    return (shares @ rgb.flatten(1, 3).mT).view(rgb.shape[:4])


def softened(frames: Tensor) -> Tensor:
    """Frames (B, T, H, W), blurred if they are so large that sampling them at the model's size would alias."""
    spacing = min(frames.shape[2] / HEIGHT, frames.shape[3] / WIDTH) / USUAL_ZOOM
    return _smoothed(frames, 0.4 * spacing) if spacing > 1.5 else frames


def flip(shots: Shots) -> Shots:
    """Mirror half of the clips, and play half of them backward."""
    frames, fov_deg, omega, heading = shots
    mirror, time = (torch.where(uniform(omega, 0, 1) < 0.5, -1.0, 1.0) for _ in range(2))
    for sign, axis in (mirror, 3), (time, 1):
        frames = frames.flip(axis).lerp_(frames, sign.view(-1, 1, 1, 1).relu())
    omega = torch.cat([omega[:, :1], mirror * omega[:, 1:]], 1)
    return Shots(frames, fov_deg, time * omega, time * torch.cat([mirror * heading[:, :1], heading[:, 1:]], 1))


def narrowed(fov_deg: Tensor, size: Sequence[int], zoom: Tensor | float = USUAL_ZOOM) -> Tensor:
    """The field of view of the largest part of frames (height, width) that has the model's shape, once it is zoomed."""
    height, width = size
    share = min(1, height / width * WIDTH / HEIGHT)
    return 2 * ((fov_deg.deg2rad() / 2).tan() * share / zoom).atan().rad2deg()


def steady_view(shots: Shots) -> Shots:
    """The middle of each clip at the model's size, with nothing left to chance."""
    fov_deg = narrowed(shots.fov_deg, shots.frames.shape[2:])
    return shots._replace(
        frames=_sample(shots, _rays(fov_deg)[:, None].expand(-1, shots.frames.shape[1], -1, -1)), fov_deg=fov_deg
    )


def refilm(shots: Shots, effects: Container[str]) -> Shots:
    """Another view of each clip at the model's size: zoomed, and turning faster or slower, or from a tripod."""
    omega, count = shots.omega, shots.frames.shape[1]
    fov_deg = narrowed(shots.fov_deg, shots.frames.shape[2:], log_uniform(shots.fov_deg, *ZOOMS))
    gain = MAX_TURN_GAIN * uniform(omega, 0.1, 1) ** 2
    pace = gain * omega.norm(dim=1, keepdim=True) + 0.003
    chance = uniform(omega, 0, 1)
    tripod, pace = chance < TRIPOD, pace * (chance >= STILL)
    extra = torch.where(tripod, gain / MAX_TURN_GAIN * (chance >= STILL), gain - 1) * omega
    extra, omega = extra + 0.2 * pace * torch.randn_like(omega), omega * ~tripod
    shots = shots._replace(frames=torch.where(tripod[..., None, None], shots.frames[:, count // 2, None], shots.frames))
    rates = extra[:, None].expand(-1, count - 1, -1)  # from each frame to the next
    if "shake" in effects:
        jolts = (pace * log_uniform(omega, 0.02, 0.3))[:, None] * torch.randn_like(rates)
        drift = jolts.cumsum(1)
        rates = rates + drift - drift.mean(1, keepdim=True)
    turns = F.pad(rates.cumsum(1), (0, 0, 1, 0))
    turns = turns - turns[:, count // 2, None]
    outer = max(count - 1 - LABEL_FRAMES, 0) // 2
    label = omega + rates[:, outer : count - 1 - outer].mean(1)

    rays = _rays(fov_deg)
    if "lens_error" in effects:
        radii = (rays[:, :2] ** 2).sum(1, keepdim=True)
        errors = uniform(rays, -0.02, 0.03).clamp(min=0) * torch.randn_like(rays[..., :2])[:, :1]
        stretch = 1 + errors[..., :1] + errors[..., 1:] * radii / radii[..., :1]
        rays = torch.cat([rays[:, :2] * stretch, rays[:, 2:]], 1)
    matrices = _rotations(turns)
    if "rolling_shutter" in effects:
        spins = omega[:, None] + (torch.cat([rates[:, :1], rates], 1) + torch.cat([rates, rates[:, -1:]], 1)) / 2
        delays = uniform(rays, -0.3, 1).clamp(min=0) * rays[:, 1:2] / (2 * rays[:, 1:2, -1:])  # of each row, in frames
        matrices, rays = torch.cat([matrices, matrices @ _crossing(spins)], 3), torch.cat([rays, delays * rays], 1)
    frames = _sample(shots, (matrices.flatten(1, 2) @ rays).unflatten(1, (count, 3)))
    shots = Shots(frames, fov_deg, label, shots.heading)
    return shots._replace(frames=_blurred(shots)) if "blur" in effects else shots


def develop(frames: Tensor, effects: Container[str]) -> Tensor:
    """Grey frames (B, T, H, W) with another sharpness, contrast and gamma, rounded as a file would hold them."""
    frames = frames.lerp(_smoothed(frames, 0.8), uniform(frames, -1.2, 0.8))
    frames = 255 * (frames / 255).clamp(min=0) ** log_uniform(frames, 0.7, 1.4)
    gain = log_uniform(frames, 0.4, 1.6) * (uniform(frames, 0, 1) >= BLANK)
    frames = frames.mean((1, 2, 3), keepdim=True).lerp(frames, gain)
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


def _smoothed(frames: Tensor, sd: float) -> Tensor:
    return blur(frames, sd) / blur(torch.ones_like(frames[:1, :1]), sd)


def _blurred(shots: Shots) -> Tensor:
    """The frames, smeared by the turn during an exposure of up to a frame."""
    rays = _rays(shots.fov_deg)
    smear = uniform(rays, -0.2, 1).clamp(min=0) * _crossing(shots.omega) @ rays
    grids = (_grid(shots, rays + ((tap + 0.5) / BLUR_TAPS - 0.5) * smear) for tap in range(BLUR_TAPS))
    taps = [F.grid_sample(shots.frames, grid, padding_mode="border", align_corners=False) for grid in grids]
    return sum(taps[1:], taps[0]) / BLUR_TAPS


def _rays(fov_deg: Tensor) -> Tensor:
    """Through the model's pixels (B, 3, H * W), to the plane z = 1."""
    lines = (torch.arange(size, device=fov_deg.device) - (size - 1) / 2 for size in (WIDTH, HEIGHT))
    pixel = (fov_deg.deg2rad() / 2).tan().view(-1, 1, 1) * 2 / WIDTH
    return F.pad(torch.stack(torch.meshgrid(*lines, indexing="xy")).flatten(1) * pixel, (0, 0, 0, 1), value=1.0)


def _grid(shots: Shots, rays: Tensor) -> Tensor:
    """Where rays (B, ..., 3, H * W) meet the frames, as `grid_sample` takes it."""
    height, width = shots.frames.shape[2:]
    across = (shots.fov_deg.deg2rad() / 2).tan().view(-1, *[1] * (rays.ndim - 1))
    points = rays[..., :2, :] / (rays[..., 2:, :].clamp(min=0.05) * torch.cat([across, across * (height / width)], -2))
    return points.view(-1, 2, HEIGHT, WIDTH).movedim(1, 3)


def _sample(shots: Shots, rays: Tensor) -> Tensor:
    """What each frame shows along its rays (B, T, 3, H * W). Beyond their edges the frames are reflected."""
    images = shots.frames.flatten(0, 1)[:, None]
    found = F.grid_sample(images, _grid(shots, rays), padding_mode="reflection", align_corners=False)
    return found.view(len(rays), -1, HEIGHT, WIDTH)


def _crossing(vectors: Tensor) -> Tensor:
    """The matrices (..., 3, 3) that take the cross product of vectors (..., 3) with another."""
    return torch.linalg.cross(torch.eye(3, device=vectors.device).expand(*vectors.shape, 3), vectors[..., None, :])


def _rotations(turns: Tensor) -> Tensor:
    """The matrices (..., 3, 3) of rotation vectors (..., 3), by Rodrigues's formula."""
    angle = turns.norm(dim=-1)[..., None, None] + 1e-9
    eye, outer = torch.eye(3, device=turns.device), turns[..., None] * turns[..., None, :]
    return angle.cos() * eye + angle.sin() / angle * _crossing(turns) + 2 * ((angle / 2).sin() / angle) ** 2 * outer
