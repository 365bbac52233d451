"""A small network of a user's own, and neurons planted in it."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import nn

from dorsalnet.analyses import Recordings
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.subject import Subject


class Toy(nn.Module):
    """Three layers, none of which is a linear function of another."""

    height = width = 16

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.layers = nn.ModuleList(nn.Conv3d(3, 3, 3, (1, stride, stride), 1, bias=False) for stride in (2, 2, 1))

    def forward(self, clips):
        x, found = (clips.movedim(-1, 1) - 123) / 75, {}
        for name, layer in zip(("early", "middle", "late"), self.layers, strict=True):
            found[name] = x = 3 * layer(x).abs()
            x = x - 1
        return found


def noise_movie(frames, side=16, seed=0):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(frames, side, side, 3)), (0.5, 1, 1, 0))
    return (123 + 50 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def planted(model, movie, layer, neurons=6, repeats=8, seed=0):
    """Poisson counts (repeats, frames, neurons) of neurons that each read one channel at one place of a layer."""
    rng = np.random.default_rng(seed)
    every_frame = Recordings.from_movie(movie, np.zeros(len(movie)), 30, test=np.arange(len(movie)) == len(movie) - 1)
    with pooled_features(Subject(model, [layer]), every_frame) as features:
        x = np.array(features[layer])
    picks = [(rng.integers(x.shape[1]), *rng.integers(1, x.shape[3] - 1, 2)) for _ in range(neurons)]
    drive = np.stack([x[:, channel, :, row, column] @ [0, 0.2, 0.6, 1] for channel, row, column in picks], 1)
    counts = np.full((repeats, len(movie), neurons), np.nan)
    rates = (4 + 1.5 * (drive - drive.mean(0)) / drive.std(0)).clip(0)
    counts[:, every_frame.windows[:, -1]] = rng.poisson(rates, (repeats, *rates.shape))
    return counts
