"""The layouts of the paper's MT and MST data, with one file a cell."""

from dataclasses import replace
from typing import Any

import numpy as np

from dorsalnet.analyses.alignment.recordings import WINDOW, Recordings, overlap
from dorsalnet.analyses.arrays import Arrays, Transposed, numbers
from dorsalnet.analyses.frames import check_frames
from trajectories.errors import InputError


def read_mt2(arrays: Arrays) -> Recordings:
    """One cell of CRCNS mt-2 (Nishimoto and Gallant)."""
    movie = arrays["rawstims"].stored if isinstance(arrays["rawstims"], Transposed) else arrays["rawstims"]
    check_frames(movie, "`rawStims`")
    responses = numbers(arrays, "psths").ravel()
    train, test = (
        _indices(numbers(arrays, f"ranges/{name}").ravel() - 1, len(responses), name) for name in ("crange", "vrange")
    )
    used = np.isin(np.arange(len(responses)), [*train, *test])
    held_out = np.isin(np.arange(len(responses)), test)
    found = Recordings.from_movie(movie, np.where(used, responses, np.nan), 83, delay=1, test=held_out)
    return replace(found, levels=(115, 59))


def read_derived(arrays: Arrays) -> Recordings:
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
