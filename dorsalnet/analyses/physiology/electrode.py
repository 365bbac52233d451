"""Recording the units at the centre of each layer, while drawing and computing only what they see."""

import numpy as np
import torch
from torch import Tensor

from dorsalnet.analyses.physiology.stimuli import Size
from dorsalnet.analyses.subject import CONTRAST, GREY, Subject
from dorsalnet.changes import hooked


def centre(layer: Tensor) -> Tensor:
    """The time course (B, C, T) of each channel's central unit."""
    return layer[..., layer.shape[-2] // 2, layer.shape[-1] // 2]


def record(subject: Subject, stimuli: np.ndarray) -> dict[str, np.ndarray]:
    """Each layer's central units (B, C, T) for grey stimuli (B, T, h, w) in units of contrast."""
    pixels = GREY + CONTRAST * torch.from_numpy(stimuli)
    return subject.read(pixels[..., None].expand(*pixels.shape, 3), centre)


def receptive_windows(subject: Subject) -> tuple[Size, dict[str, Size]]:
    """The smallest central window on which all layers answer noise as on the whole screen, and that for each alone.

    They are found by trial, so they hold for any architecture. The first can exceed all the others: on another
    layer's window, a layer with a long stride may have a different unit at its centre. A hook may mean
    particular rows and columns, so a model that has one is shown the whole screen.
    """
    if hooked(subject.model):
        return subject.size, dict.fromkeys(subject.names, subject.size)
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
        window, served = (
            (height - 2 * top, width - 2 * left),
            [name for name in whole if _same(cropped[name], whole[name])],
        )
        windows = dict.fromkeys(served, window) | windows
        if len(served) == len(whole):
            return window, {name: windows[name] for name in whole}
    return subject.size, {name: windows.get(name, subject.size) for name in whole}


def _same(cropped: np.ndarray, whole: np.ndarray) -> bool:
    """A layer that noise does not move proves nothing."""
    return cropped.shape == whole.shape and bool(abs(cropped - whole).max() < 1e-5 * np.ptp(whole, axis=(0, 2)).max())
