"""Gratings, plaids and moving dots, as grey clips (B, T, h, w) in units of contrast.

Each is drawn on a window at the centre of the screen. Lengths are in pixels and times in frames. Directions are in
radians, anticlockwise from rightward as the screen is seen.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

Size = tuple[int, int]  # height, width
Field = Callable[[np.ndarray], np.ndarray]
"""Velocities at positions (B, dots). Both are complex: x + iy from the screen's centre, with y up."""

FLOWS = ("translation", "spiral", "deformation")
FLOW_STEPS = 8
DOT_DENSITY = 400 / 112**2  # per pixel
DOT_CONTRAST = 2.55


def gratings(
    window: Size, directions: np.ndarray, wavelength: float, period: float, frames: int, radius: float
) -> np.ndarray:
    """One drifting grating for each direction, from -1 to 1 inside a disc and 0 outside it."""
    t, y, x = np.ix_(*(np.arange(n) - (n - 1) / 2 for n in (frames, *window)))
    angle = np.reshape(directions, (-1, 1, 1, 1))
    space, time = 2 * np.pi * (x * np.cos(angle) - y * np.sin(angle)) / wavelength, 2 * np.pi * t / period
    wave = (np.exp(1j * space) * (x**2 + y**2 <= radius**2)).astype(np.complex64)
    return (wave * np.exp(-1j * time).astype(np.complex64)).real


def plaids(components: np.ndarray, steps: int) -> np.ndarray:
    """From gratings in evenly spaced directions, the sums of those that lie `steps` to either side of each."""
    return np.roll(components, steps, axis=0) + np.roll(components, -steps, axis=0)


def flow_field(kind: str, speed: float, gradient: float) -> Field:
    """The eight fields of one kind, in steps of 45 degrees.

    Translations move at `speed`; the others at `gradient` times the distance from the centre. Spirals start at
    expansion and pass through anticlockwise rotation, contraction and clockwise rotation.
    """
    turn = np.exp(2j * np.pi * np.arange(FLOW_STEPS) / FLOW_STEPS)[:, None]
    return {
        "translation": lambda positions: speed * turn * np.ones_like(positions),
        "spiral": lambda positions: gradient * turn * positions,
        "deformation": lambda positions: gradient * turn * positions.conj(),
    }[kind]


def grid_field(velocities: np.ndarray, screen: Size) -> Field:
    """Fields interpolated from complex velocities (B, rows, columns) on a grid that covers the screen."""
    grid = torch.view_as_real(torch.from_numpy(velocities.astype(np.complex128))).movedim(-1, 1)

    def field(positions: np.ndarray) -> np.ndarray:
        at = torch.from_numpy(np.stack([2 * positions.real / screen[1], -2 * positions.imag / screen[0]], axis=-1))
        x, y = F.grid_sample(grid, at[:, None], padding_mode="border", align_corners=False)[:, :, 0].unbind(1)
        return x.numpy() + 1j * y.numpy()

    return field


def dot_paths(
    field: Field, clips: int, screen: Size, frames: int, lifetime: int, rng: np.random.Generator
) -> np.ndarray:
    """The positions (B, T, dots) of dots that follow a field. Each frame, one in `lifetime` is redrawn, in turn."""
    height, width = screen
    shape = clips, frames, round(DOT_DENSITY * height * width)
    paths = (rng.random(shape) - 0.5) * width + 1j * (rng.random(shape) - 0.5) * height
    for t in range(1, frames):
        moved = paths[:, t - 1] + field(paths[:, t - 1])
        lives = np.arange(shape[2]) % lifetime != t % lifetime
        lives = lives & (abs(moved.real) < width / 2) & (abs(moved.imag) < height / 2)
        paths[:, t] = np.where(lives, moved, paths[:, t])
    return paths


def draw_dots(paths: np.ndarray, window: Size, spread: float) -> np.ndarray:
    """Bright Gaussian dots of SD `spread` on a background of 0. Unlike discs, they move smoothly within a pixel."""

    def profiles(positions: np.ndarray, side: int) -> torch.Tensor:
        offsets = torch.arange(side) - (side - 1) / 2 - torch.from_numpy(positions).float()[..., None]
        return offsets.square_().mul_(-0.5 / spread**2).clamp_(min=-30).exp_()  # smaller numbers are slow to multiply

    clips = [profiles(-clip.imag, window[0]).mT @ profiles(clip.real, window[1]) for clip in paths]
    return DOT_CONTRAST * torch.stack(clips).clamp_(max=1).numpy()
