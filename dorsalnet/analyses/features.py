"""`save_features`: a model's layers for a video of any length, in bounded memory."""

import itertools
import logging
import math
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import torch
from torch import Tensor, nn

from dorsalnet.analyses.frames import check_size, fitter
from dorsalnet.analyses.physiology.electrode import centre
from dorsalnet.analyses.pooling import grid_mean
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import Subject
from dorsalnet.analyses.video import open_video, resample
from dorsalnet.lens import Lens
from dorsalnet.reprojection import View
from trajectories.errors import InputError
from trajectories.files import rename

log = logging.getLogger(__name__)

Rows = dict[str, np.ndarray]  # by layer, each with time first

CHUNK_PIXELS = 64 * 112**2
MAX_CONTEXT = 32  # frames to either side
ALIGNMENT = 8  # chunks start at multiples of this, so that layers with a stride in time keep their phase
MAX_MAT_BYTES = 2**31 - 2**10
BLOCK_BYTES = 2**24


def save_features(
    model: nn.Module,
    video: str | os.PathLike[str] | np.ndarray,
    out: str | os.PathLike[str],
    *,
    layers: Iterable[str] | None = None,
    pool: str | int = "mean",
    bin_seconds: float | None = None,
    size: tuple[int, int] | None = None,
    fps: float | None = None,
    lens: Lens | None = None,
) -> dict[str, tuple[int, ...]]:
    """Write each layer's response over time to a .npz, .h5 or .mat file, and return the shapes of its arrays.

    `pool` is "mean" or "centre" for (time, channels), or "none" or the side of a grid for (time, channels, y, x).
    There is a row for each frame at the model's rate, or the mean of each `bin_seconds`; `time` is when it starts.
    `size` (height, width) replaces the model's, and `fps` the video's own rate. With the video's `lens`, frames are
    reprojected to the model's angular scale, and `size` shows more or less of them.
    """
    subject, readout, out = Subject(model, layers), _readout(pool), Path(out).expanduser()
    source = Path(video).expanduser() if isinstance(video, str | os.PathLike) else np.asarray(video)
    subject.size = size or subject.size
    check_size(subject.size)
    own = View.of(model)
    fit = fitter(replace(own, height=subject.size[0], width=subject.size[1]).with_focal(own.focal), lens)
    _check_destination(out, source)
    if bin_seconds is not None and not 1 <= round(bin_seconds * subject.fps, 6) < math.inf:
        raise InputError(f"A bin must last at least one frame, which is {1 / subject.fps:.4g} s, not {bin_seconds} s.")
    frames_a_row = bin_seconds * subject.fps if bin_seconds else 1
    keys = {
        name: re.sub(r"^(?![A-Za-z])", "layer_", re.sub(r"\W", "_", name, flags=re.ASCII)) for name in subject.names
    }
    if len({*keys.values(), "time"}) <= len(keys):
        raise InputError(
            f"The layers would be saved as {', '.join(keys.values())}, beside `time`. Rename those that clash."
        )

    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        open_video(source, fps, subject.fps) as opened,
        tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as folder,
        h5py.File(spool := Path(folder, "spool.h5"), "w", track_order=True, rdcc_nbytes=0) as file,
    ):
        expected = opened.seconds * subject.fps
        frames = steps(resample(opened.fitted(fit), subject.fps), "Features", expected)
        for rows in _binned(_responses(subject, frames, readout), frames_a_row):
            if not len(file):
                _check_room(out, [values[0].nbytes * expected / frames_a_row for values in rows.values()])
            for name, values in rows.items():
                _append(file, keys[name], values)
        file["time"] = np.arange(len(file[keys[subject.names[0]]])) * frames_a_row / subject.fps
        shapes = {name: array.shape for name, array in file.items()}
        if convert := CONVERTERS[out.suffix.lower()]:
            convert(file, spool := Path(folder, "converted"))
        file.close()
        rename(spool, out)
    return shapes


def _readout(pool: str | int) -> Callable[[Tensor], Tensor]:
    word = str(pool).strip().lower()
    if word.isdecimal() and int(word) > 0:
        return lambda layer: grid_mean(layer, int(word))
    named = {
        "mean": lambda layer: layer.mean((-2, -1)),
        "centre": centre,
        "center": centre,
        "none": lambda layer: layer,
    }
    if word not in named:
        raise InputError(f"There is no pooling {pool!r}. Choose mean, centre, none, or the side of a grid, such as 8.")
    return named[word]


def _responses(subject: Subject, frames: Iterator[np.ndarray], readout: Callable[[Tensor], Tensor]) -> Iterator[Rows]:
    """What the model would give for the whole video at once, from chunks that overlap by as much as it sees."""
    chunk = ALIGNMENT * max(2, CHUNK_PIXELS // math.prod(subject.size) // ALIGNMENT)
    held = list(itertools.islice(frames, chunk + 1))
    context = _context(subject) if len(held) > chunk else 0
    chunk = max(chunk, 4 * ALIGNMENT * math.ceil(context / ALIGNMENT))
    done = 0  # of the held frames
    while True:
        held += itertools.islice(frames, done + chunk + context + 1 - len(held))
        last = len(held) <= done + chunk + context
        clip = np.stack(held if last else held[:-1])
        stop = len(clip) if last else done + chunk
        yield {
            name: np.moveaxis(layer[0], 1, 0)[_by_frame(len(clip), layer.shape[2])[done:stop]]
            for name, layer in subject.read(clip[None], readout).items()
        }
        if last:
            return
        drop = max(0, stop - context)
        held, done = held[drop:], stop - drop


def _by_frame(frames: int, outputs: int) -> np.ndarray:
    """Which output belongs to each frame, in a layer that may have a stride in time."""
    stride = 2 ** round(math.log2(frames / outputs))
    return np.minimum(np.arange(frames) // max(1, stride), outputs - 1)


def _context(subject: Subject) -> int:
    """How many frames to either side sway an output: found by changing one half of a clip of noise."""
    noise = 255 * torch.rand((2, 2, MAX_CONTEXT, *subject.size, 3), generator=torch.Generator().manual_seed(0))
    clips = torch.stack([torch.cat([noise[0, first], noise[1, second]]) for first, second in [(0, 0), (0, 1), (1, 0)]])
    reach, stride = 0, 1
    for layer in subject.read(clips, lambda layer: layer.mean((-2, -1))).values():
        same, new_end, new_start = layer[..., _by_frame(2 * MAX_CONTEXT, layer.shape[2])]
        ahead, behind = (same != new_end).any(0)[:MAX_CONTEXT], (same != new_start).any(0)[MAX_CONTEXT:]
        reach = max([reach, *(MAX_CONTEXT - np.flatnonzero(ahead)), *(1 + np.flatnonzero(behind))])
        stride = max(stride, round(2 * MAX_CONTEXT / layer.shape[2]))
    if reach == MAX_CONTEXT:
        log.warning("This model sees more than %d frames away, but is sure to be shown only that many.", MAX_CONTEXT)
    return stride * math.ceil(reach / stride)


def _binned(chunks: Iterator[Rows], frames_a_row: float) -> Iterator[Rows]:
    """The mean over the frames that start in each bin. The last bin may be short."""
    if frames_a_row == 1:
        yield from chunks
        return
    seen, current, count = 0, 0, 0
    totals: Rows = {}
    for rows in chunks:
        for index in range(len(next(iter(rows.values())))):
            if (row := int(seen / frames_a_row + 1e-6)) != current:
                yield {name: total / count for name, total in totals.items()}
                totals, current, count = {}, row, 0
            totals = {name: totals.get(name, 0) + values[None, index].astype(float) for name, values in rows.items()}
            seen, count = seen + 1, count + 1
    yield {name: total / count for name, total in totals.items()}


def _append(file: h5py.File, name: str, values: np.ndarray) -> None:
    row = values.shape[1:]
    if name not in file:
        chunks = max(1, 2**14 // math.prod(row)), *row
        file.create_dataset(name, (0, *row), np.float32, maxshape=(None, *row), chunks=chunks)
    file[name].resize(len(file[name]) + len(values), axis=0)
    file[name][-len(values) :] = values


def _check_destination(out: Path, source: Path | np.ndarray) -> None:
    if out.suffix.lower() not in CONVERTERS or out.is_dir():
        raise InputError(f"{out} must be a file whose name ends in one of: {', '.join(CONVERTERS)}.")
    if out.exists() and isinstance(source, Path) and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the video itself. Write the features to another file.")


def _check_room(out: Path, layer_bytes: list[float]) -> None:
    if out.suffix.lower() == ".mat" and max(layer_bytes) > MAX_MAT_BYTES:
        raise InputError(
            "A .mat file holds at most 2 GB a layer. Pool more, or write .h5, which MATLAB's h5read opens."
        )
    needed, free = sum(layer_bytes) * (2 if CONVERTERS[out.suffix.lower()] else 1), shutil.disk_usage(out.parent).free
    if needed > free:
        raise InputError(f"{out} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. Pool more.")


def _to_npz(spool: h5py.File, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in spool.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(member, header)
                step = max(1, BLOCK_BYTES // array[0].nbytes)
                for start in range(0, len(array), step):
                    member.write(array[start : start + step].tobytes())


def _to_mat(spool: h5py.File, path: Path) -> None:
    with path.open("wb") as file:
        for name, array in spool.items():  # one layer in memory at a time
            scipy.io.savemat(file, {name: array[:]}, oned_as="column")


CONVERTERS = {".npz": _to_npz, ".h5": None, ".hdf5": None, ".mat": _to_mat}
