"""A model's pooled layers for every sample of a recording."""

import itertools
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeGuard, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.analyses.alignment.recordings import Recordings
from dorsalnet.analyses.pooling import coarse_grid
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import Subject, evaluating, finite_array
from dorsalnet.changes import hooked, original, unchanged
from dorsalnet.model import Model
from dorsalnet.network import LAYERS, DorsalNet
from dorsalnet.reprojection import View
from trajectories.errors import InputError

MAX_NUMBERS = 2**32  # samples times features of one layer, which is held in memory while it is fitted
BATCH_PIXELS = 640 * 112**2
WINDOWS_AT_ONCE = 4


@contextmanager
def pooled_features(subject: Subject, recordings: Recordings) -> Iterator[dict[str, np.ndarray]]:
    """Each layer's features (samples, C, 4, 8, 8), kept in temporary files. Each clip is shown by itself.

    For slow responses, the lags take the place of the 4 times.
    """
    view = replace(View.of(subject.model), height=subject.size[0], width=subject.size[1])
    shown, indices = recordings.shown(slice(1), view)
    first, lagged = shown[indices], recordings.lagged
    shapes = {}
    for name, rows in subject.read(first if lagged is None else first[0, :1], coarse_grid).items():
        _, channels, times, *grid = rows.shape
        shapes[name] = len(recordings), channels, times if lagged is None else lagged.shape[1], *grid
    _check_room(shapes)
    step = max(1, BATCH_PIXELS // math.prod(first.shape[1:-1]))
    with ExitStack() as stack:
        features: dict[str, np.ndarray] = {
            name: np.memmap(stack.enter_context(tempfile.TemporaryFile()), np.float32, "w+", shape=shape)
            for name, shape in shapes.items()
        }
        for start in steps(range(0, len(recordings.windows), step), "Features"):
            batch = slice(start, start + step)
            shown, indices = recordings.shown(batch, view)
            if lagged is None:
                for name, rows in _read(subject, shown, indices).items():
                    features[name][batch] = rows
                continue
            samples, lags = np.nonzero((lagged >= start) & (lagged < start + step))
            for name, rows in _read(subject, shown, np.concatenate(indices)).items():
                means = rows.reshape(*indices.shape[:2], *rows.shape[1:]).mean((1, 3))
                features[name][samples, :, lags] = means[lagged[samples, lags] - start]
        yield features


def _read(subject: Subject, shown: np.ndarray, indices: np.ndarray) -> dict[str, np.ndarray]:
    overlap = indices.ndim == 2 and (np.diff(indices) == 1).all() and 2 * len(shown) < indices.size
    if not (overlap and _plain_dorsalnet(model := subject.model)):
        return subject.read(shown[indices], coarse_grid)
    with torch.no_grad(), evaluating(model):
        layers = _sliding(cast(DorsalNet, model.backbone), model.normalise(torch.from_numpy(shown)[None]), indices)
    return {name: finite_array(name, layers[name]) for name in subject.names}


def _plain_dorsalnet(model: nn.Module) -> TypeGuard[Model]:
    """Whether it is ours, on the CPU and unchanged. A hook, as for a lesion, must be shown whole windows."""
    if type(model) is not Model or hooked(model) or not isinstance(model.backbone, DorsalNet):
        return False
    weight = next(model.parameters())
    return original(Model) and unchanged(model.backbone) and weight.is_cpu and weight.dtype == torch.float32


def _sliding(net: DorsalNet, movie: Tensor, windows: np.ndarray) -> dict[str, Tensor]:
    """Each layer's `coarse_grid` for windows (samples, T) of consecutive frames of a movie (1, 3, frames, H, W).

    A frame of `layer0` sums five movie frames, each through its own slice of the kernel, less those outside the window.
    So a movie frame has only five versions in all the windows, which share their terms, and so on up to `layer2`.
    """
    length, (half, *padding) = windows.shape[1], (side // 2 for side in net.conv.kernel_size)
    reached = np.arange(length)[:, None] + np.arange(-half, half + 1)
    inside, version = np.unique((reached >= 0) & (reached < length), axis=0, return_inverse=True)
    slices = [part.contiguous(memory_format=torch.channels_last) for part in net.conv.weight.unbind(2)]
    images = F.pad(movie, (0, 0, 0, 0, half, half)).unbind(2)

    kept = []
    for frame in range(movie.shape[2]):
        pairs = zip(images[frame : frame + len(slices)], slices, strict=True)
        terms = torch.cat([F.conv2d(image, part, None, net.conv.stride[1:], padding) for image, part in pairs])
        layer0 = torch.tensordot(torch.from_numpy(inside).to(terms), terms.movedim(1, -1), 1)[:, None].movedim(-1, 1)
        layer1, layer2 = itertools.islice(net.after_stem(layer0), 2)
        kept.append([part[:, :, 0].movedim(1, -1) for part in (*map(coarse_grid, (layer0, layer1)), layer2)])
    early = [torch.stack(parts) for parts in zip(*kept, strict=True)]  # (frames, versions, h, w, C)

    pooled = []
    for some in torch.from_numpy(windows).split(WINDOWS_AT_ONCE):
        layers = [layer[some, version].movedim(-1, 1) for layer in early]
        for block in net.blocks[1:]:
            layers.append(block(layers[-1]))
        pooled.append([coarse_grid(layer) for layer in layers])
    return dict(zip(LAYERS, map(torch.cat, zip(*pooled, strict=True)), strict=True))


def _check_room(shapes: dict[str, tuple[int, ...]]) -> None:
    for name, (samples, *row) in shapes.items():
        if samples * math.prod(row) > MAX_NUMBERS:
            raise InputError(
                f"{samples:,} samples of {math.prod(row):,} features are too many to fit {name}: the limit is "
                f"{MAX_NUMBERS // math.prod(row):,} samples. Use part of the recording, or other layers."
            )
    needed, folder = 4 * sum(map(math.prod, shapes.values())), tempfile.gettempdir()
    if needed > shutil.disk_usage(folder).free:
        raise InputError(
            f"The features need {needed / 1e9:,.1f} GB in {folder}. Set TMPDIR to a folder with more room."
        )
