"""Reading recordings from files: our own layout, and those of the paper's MT and MST data."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dorsalnet.analyses.alignment.recordings import WINDOW, Recordings, overlap
from dorsalnet.analyses.arrays import SUFFIXES, Reversed, numbers, open_arrays, scalar
from dorsalnet.analyses.frames import check_frames
from trajectories.errors import InputError

Arrays = Mapping[str, Any]


@contextmanager
def open_recordings(path: str | os.PathLike[str]) -> Iterator[list[Recordings]]:
    """The recordings of a file, or of each file in a folder. Files that share a stimulus are joined."""
    path = Path(path).expanduser()
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
        if not files:
            raise InputError(f"{path} holds no .h5, .npz or .mat file.")
    with ExitStack() as stack:
        sessions: dict[object, Recordings] = {}
        for file in files:
            arrays = stack.enter_context(open_arrays(file))
            try:
                found = _read(arrays)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            if path.is_dir():
                found = replace(
                    found, names=[file.stem if len(found.names) == 1 else f"{file.stem}/{name}" for name in found.names]
                )
            key = _stimulus_key(found) if len(files) > 1 else None
            sessions[key] = _join(sessions[key], found) if key in sessions else found
        yield list(sessions.values())


def _read(arrays: Arrays) -> Recordings:
    if "rawstims" in arrays:
        return _read_mt2(arrays)
    if "x_traintune" in arrays:
        return _read_derived(arrays)
    if ("movie" in arrays) == ("trials" in arrays):
        raise InputError(f"It must hold either `movie` or `trials`. It holds: {', '.join(arrays) or 'nothing'}.")
    responses, test = numbers(arrays, "responses"), numbers(arrays, "test") if "test" in arrays else None
    names = _texts(arrays["names"]) if "names" in arrays else None
    if "trials" in arrays:
        fps = scalar(arrays, "fps") if "fps" in arrays else None
        return Recordings.from_trials(arrays["trials"], responses, fps, test=test, names=names)
    delay: Any = scalar(arrays, "delay") if "delay" in arrays else 0
    return Recordings.from_movie(arrays["movie"], responses, scalar(arrays, "fps"), delay=delay, test=test, names=names)


def _read_mt2(arrays: Arrays) -> Recordings:
    """One cell of CRCNS mt-2 (Nishimoto and Gallant)."""
    movie = arrays["rawstims"].stored if isinstance(arrays["rawstims"], Reversed) else arrays["rawstims"]
    check_frames(movie, "`rawStims`")
    responses = numbers(arrays, "psths").ravel()
    train, test = (
        _indices(numbers(arrays, f"ranges/{name}").ravel() - 1, len(responses), name) for name in ("crange", "vrange")
    )
    used = np.isin(np.arange(len(responses)), [*train, *test])
    held_out = np.isin(np.arange(len(responses)), test)
    found = Recordings.from_movie(movie, np.where(used, responses, np.nan), 83, delay=1, test=held_out)
    return replace(found, levels=(115, 59))


def _read_derived(arrays: Arrays) -> Recordings:
    """One cell of mt1 or MST, as Mineault et al. derived them."""
    movies = [arrays[name] for name in ("x_traintune", "x_report") if name in arrays]
    windows, responses = [], []
    for part, movie, offset in [("traintune", movies[0], 0), ("report", movies[-1], sum(map(len, movies[:-1])))]:
        check_frames(movie, f"`X_{part}`")
        windows.append(offset + _indices(numbers(arrays, f"xidx_{part}"), len(movie), f"Xidx_{part}"))
        responses.append(numbers(arrays, f"y_{part}").ravel())
        if windows[-1].shape != (len(responses[-1]), WINDOW) or movie.shape[1:] != movies[0].shape[1:]:
            raise InputError(f"`Xidx_{part}` must name {WINDOW} frames, all of one size, for each of `Y_{part}`.")
    samples, values = np.concatenate(windows), np.concatenate(responses)
    test = np.arange(len(samples)) >= len(windows[0])
    kept = ~np.isnan(values) & (test | ~overlap(samples, test))
    return Recordings(
        _Joined(movies), samples[kept], values[None, kept, None], test[None, kept], fps=30, levels=(0, 100)
    )


class _Joined:
    """Movies on disk, one after the other."""

    def __init__(self, movies: list[Any]) -> None:
        self.movies, self.starts = movies, np.cumsum([0, *map(len, movies)])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        return np.concatenate(
            [movie[part - start] for movie, part, start in zip(self.movies, parts, self.starts, strict=False)]
        )


def _indices(values: np.ndarray, frames: int, name: str) -> np.ndarray:
    if not np.isin(values, np.arange(frames)).all():
        raise InputError(f"`{name}` names a frame that is not among the {frames}.")
    return values.astype(int)


def _texts(array: Any) -> list[str]:
    if isinstance(array, Reversed) and array.dtype.kind == "O":
        array = np.array(["".join(map(chr, array.stored.file[cell][:].ravel())) for cell in array[:].ravel()])
    items = [
        np.squeeze(item).item() if np.size(item) == 1 else "" for item in np.ravel(array[:] if array.shape else array)
    ]
    return [(item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip() for item in items]


def _stimulus_key(recordings: Recordings) -> object:
    digest = hashlib.sha256(recordings.windows.tobytes() + recordings.tests.tobytes())
    shown = np.unique(recordings.windows)
    for start in range(0, len(shown), 64):
        digest.update(recordings.frames[shown[start : start + 64]].tobytes())
    return digest.digest(), recordings.levels, recordings.fps, len(recordings.responses)


def _join(first: Recordings, second: Recordings) -> Recordings:
    responses = np.concatenate([first.responses, second.responses], axis=2)
    return replace(first, responses=responses, names=first.names + second.names)
