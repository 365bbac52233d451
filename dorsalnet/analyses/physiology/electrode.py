"""Recording the units at the centre of each layer, while drawing and computing only what they see."""

import numpy as np
import torch
from torch import Tensor

from dorsalnet.analyses.physiology.stimuli import Size
from dorsalnet.analyses.subject import CONTRAST, GREY, Subject


def centre(layer: Tensor) -> Tensor:
    """The time course (B, C, T) of each channel's central unit."""
    return layer[..., layer.shape[-2] // 2, layer.shape[-1] // 2]


def record(subject: Subject, stimuli: np.ndarray) -> dict[str, np.ndarray]:
    """Each layer's central units (B, C, T) for grey stimuli (B, T, h, w) in units of contrast."""
    pixels = GREY + CONTRAST * torch.from_numpy(stimuli)
    return subject.read(pixels[..., None].expand(*pixels.shape, 3), centre)


def receptive_windows(subject: Subject) -> dict[str, Size]:
    """For each layer, the smallest central window on which it answers noise as on the whole screen, to 1e-5.

    This is found by trial, so it holds for any architecture. A layer that sees everything gets the whole screen.
    """
    height, width = subject.size
    noise = 255 * torch.rand((2, 10, height, width, 3), generator=torch.Generator().manual_seed(0))
    whole = subject.read(noise, centre)
    windows: dict[str, Size] = {}
    for side in range(8, max(subject.size), 8):
        top, left = (max(0, (n - side) // 8 * 4) for n in subject.size)  # multiples of 4 keep the usual strides' phase
        try:
            cropped = subject.read(noise[:, :, top : height - top, left : width - left], centre)
        except (RuntimeError, ValueError, AssertionError):  # the model cannot take this size
            continue
        for name, expected in whole.items():
            if cropped[name].shape == expected.shape and _same(cropped[name], expected):
                windows.setdefault(name, (height - 2 * top, width - 2 * left))
        if len(windows) == len(whole):
            break
    return {name: windows.get(name, subject.size) for name in whole}


def _same(cropped: np.ndarray, whole: np.ndarray) -> bool:
    """A layer that noise does not move proves nothing."""
    return bool(np.abs(cropped - whole).max() < 1e-5 * np.ptp(whole, axis=(0, 2)).max())
