"""Neurons that share a stimulus, and how their samples are split."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dorsalnet.analyses.alignment.axes import Axes, by_repeat
from dorsalnet.analyses.frames import check_frames, fitter
from dorsalnet.analyses.subject import CONTRAST, GREY
from dorsalnet.lens import Lens
from dorsalnet.reprojection import View
from trajectories.errors import InputError

WINDOW = 10  # frames
BLOCK_SECONDS = 6
SPLITS = 10  # one block or trial in so many is a test
FOLDS, FOLD_BLOCK = 5, 100
FEW_TRIALS = 100  # below this, a tenth is too small a test set, so each tenth takes its turn
MIN_SAMPLES = 6  # to train on
MAX_LAGS = 32


@dataclass(frozen=True)
class Recordings:
    """Responses to samples, each of which is a short clip. Make one with `from_movie`, `from_trials` or `from_images`.

    In each of those, `axes` gives the order of the responses' axes, such as "neurons,samples,repeats", and
    `pixel_range` the stored values of black and white.
    """

    frames: Any  # (frames, H, W[, 3]), or (trials, T, H, W[, 3])
    windows: np.ndarray  # each sample's indices into `frames`: (samples, 10), or (samples,) for trials
    responses: np.ndarray  # (repeats, samples, neurons), NaN where missing
    tests: np.ndarray  # (splits, samples), true where held out
    names: list[str] = field(default_factory=list)
    fps: float | None = None
    levels: tuple[float, float] = (GREY, CONTRAST)  # the stored value that is grey, and the step that is contrast 1
    still: bool = False  # whether each trial is one image, which is shown for 10 frames
    lagged: np.ndarray | None = None
    """For slow responses, each sample's intervals (samples, lags). `windows` is then (intervals, clips, 10)."""
    lens: Lens | None = None
    """What the stimulus spans in the subject's eye. Without it, the stimulus fills the model's input."""

    def __post_init__(self) -> None:
        neurons = self.responses.shape[2]
        if not self.names:
            self.names.extend(map(str, range(neurons)))
        if len(self.names) != neurons:
            raise InputError(f"There are {len(self.names)} `names` for {neurons} neurons.")
        if (fewest := (~self.tests).sum(1).min()) < MIN_SAMPLES:
            raise InputError(f"Only {fewest} samples are left to train on. At least {MIN_SAMPLES} are needed.")
        if not self.tests.any():
            raise InputError("No sample with a response is in the test set. Mark some in `test`.")

    @classmethod
    def from_movie(
        cls,
        movie: Any,
        responses: np.ndarray,
        fps: float,
        *,
        delay: int = 0,
        interval: float | None = None,
        lags: Sequence[int] | None = None,
        test: np.ndarray | None = None,
        names: list[str] | None = None,
        axes: Axes | None = None,
        pixel_range: tuple[float, float] | None = None,
    ) -> "Recordings":
        """One response for each frame, predicted from the 10 frames that end `delay` frames before it.

        Or one every `interval` seconds, predicted from the mean features of the intervals that lie `lags` before it.
        """
        check_frames(movie, "`movie`", pixel_range=pixel_range)
        if not (0 < fps < math.inf and float(delay).is_integer()):
            raise InputError(f"`fps` must be above 0 and `delay` a whole number of frames, not {fps:g} and {delay:g}.")
        lagged, block = None, round(BLOCK_SECONDS * fps)
        if interval is None and lags is None:
            unit = "frames"
            responses = by_repeat(responses, range(len(movie), len(movie) + 1), unit, axes, names)
            seen = windows = np.arange(len(movie))[:, None] - int(delay) + np.arange(1 - WINDOW, 1)
        else:
            unit, length = "intervals", 1 if interval is None else interval * fps
            steps = _checked_lags(lags, length, delay)
            whole = int(len(movie) / length + 1e-6)
            responses = by_repeat(responses, range(max(1, whole - 1), whole + max(0, steps[-1]) + 2), unit, axes, names)
            lagged = np.arange(responses.shape[1])[:, None] - steps
            seen = _interval_windows(lagged, length).reshape(len(lagged), -1)
            block = max(round(block / length), SPLITS * int(np.ptp(steps) + 1))  # or most would border on a test
        usable = (seen.min(1) >= 0) & (seen.max(1) < len(movie)) & ~np.isnan(responses).all((0, 2))
        if test is None:
            block = max(1, min(block, usable.sum() // SPLITS))
            test = (usable.cumsum() - 1) // block % SPLITS == SPLITS - 1
        test = _mask(test, len(usable), unit)
        usable &= test | ~overlap(seen, test & usable)
        if lagged is None:
            windows = windows[usable]
        else:
            needed, lagged = np.unique(lagged[usable], return_inverse=True)
            windows = _interval_windows(needed, length)
        levels = _levels(pixel_range)
        return cls(
            movie, windows, responses[:, usable], test[None, usable], list(names or []), fps, levels, lagged=lagged
        )

    @classmethod
    def from_trials(
        cls,
        trials: Any,
        responses: np.ndarray,
        fps: float | None = None,
        *,
        test: np.ndarray | None = None,
        names: list[str] | None = None,
        axes: Axes | None = None,
        pixel_range: tuple[float, float] | None = None,
    ) -> "Recordings":
        """One response for each clip. Identical clips become repeats, so that none is on both sides of a split."""
        check_frames(trials, "`trials`", ("trials", "frames"), pixel_range)
        responses = by_repeat(responses, range(len(trials), len(trials) + 1), "trials", axes, names)
        return replace(cls._merged(trials, responses, test, names), fps=fps, levels=_levels(pixel_range))

    @classmethod
    def from_images(
        cls,
        images: Any,
        responses: np.ndarray,
        *,
        test: np.ndarray | None = None,
        names: list[str] | None = None,
        axes: Axes | None = None,
        pixel_range: tuple[float, float] | None = None,
    ) -> "Recordings":
        """One response for each still image. Identical images become repeats."""
        check_frames(images, "`images`", ("images",), pixel_range)
        responses = by_repeat(responses, range(len(images), len(images) + 1), "images", axes, names)
        return replace(cls._merged(images, responses, test, names), still=True, levels=_levels(pixel_range))

    @classmethod
    def _merged(
        cls, trials: Any, responses: np.ndarray, test: np.ndarray | None, names: list[str] | None
    ) -> "Recordings":
        showings: dict[bytes, list[int]] = {}
        for index in np.flatnonzero(~np.isnan(responses).all((0, 2))).tolist():
            showings.setdefault(hashlib.sha256(trials[index].tobytes()).digest(), []).append(index)
        groups = list(showings.values())
        merged = np.full((len(responses) * max(map(len, groups)), len(groups), responses.shape[2]), np.nan)
        for sample, group in enumerate(groups):
            merged[: len(responses) * len(group), sample] = np.concatenate(responses[:, group])
        firsts = np.array([group[0] for group in groups])
        if test is None:
            # Trials often come in a regular order, in which every tenth would be of one kind.
            tests = np.random.default_rng(0).permutation(len(groups)) % SPLITS == np.arange(SPLITS)[:, None]
            tests = tests[: len(groups)] if len(groups) < FEW_TRIALS else tests[:1]
        else:
            test = _mask(test, len(trials), "trials")
            if torn := [group for group in groups if len(set(test[group])) > 1]:
                raise InputError(f"Trials {torn[0]} are the same clip, but `test` holds only some of them out.")
            tests = test[None, firsts]
        return cls(trials, firsts, merged, tests, list(names or []))

    def __len__(self) -> int:
        return self.responses.shape[1]

    def clips(self, samples: slice, size: tuple[int, int]) -> np.ndarray:
        """Some samples as a model takes them: float RGB (samples, T, height, width, 3)."""
        shown, indices = self.shown(samples, View(*size, fov_deg=120))
        return shown[indices]

    def shown(self, samples: slice, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The distinct frames or trials of some samples, as a model takes them, and each sample's indices into them."""
        needed, indices = np.unique(self.windows[samples], return_inverse=True)
        stored, (grey, step) = self.frames[needed], self.levels
        fit = fitter(replace(view, fill=grey), self.lens)
        if self.windows.ndim == 1 and not self.still:
            fitted = np.array([[fit(frame, 1) for frame in trial] for trial in stored])
        else:
            fitted = np.array([fit(frame, 1) for frame in stored])
        fitted = GREY + (fitted - grey) * (CONTRAST / step)
        return fitted[:, None].repeat(WINDOW, 1) if self.still else fitted, indices

    def folds(self, samples: int) -> np.ndarray:
        """The validation fold of each training sample. A movie's come in blocks, since neighbours share frames."""
        if self.windows.ndim == 1:
            return np.random.default_rng(0).permutation(samples) % FOLDS
        return np.arange(samples) // max(1, min(FOLD_BLOCK, samples // FOLDS)) % FOLDS


def _levels(pixel_range: tuple[float, float] | None) -> tuple[float, float]:
    black, white = pixel_range or (0, 255)
    return black + GREY * (white - black) / 255, CONTRAST * (white - black) / 255


def _checked_lags(lags: Sequence[int] | None, length: float, delay: int) -> np.ndarray:
    """The lags in order, for intervals that last `length` frames."""
    if not 1 - 1e-6 <= length < math.inf:
        raise InputError(f"An `interval` must last at least one frame, not {length:.3g}. Sum the responses by frame.")
    steps = np.unique([] if lags is None else lags)
    if delay or not 0 < len(steps) <= MAX_LAGS or (steps % 1 != 0).any():
        raise InputError(
            f"Give 1 to {MAX_LAGS} `lags`, in whole intervals, and no `delay`. "
            "For fMRI with an interval of 2 s, --lags 1,2,3,4 covers the response."
        )
    return steps.astype(int)


def _interval_windows(intervals: np.ndarray, length: float) -> np.ndarray:
    """Clips (..., clips, 10) that cover intervals of `length` frames. That of a short interval starts before it."""
    first, last = (np.ceil(edge * length - 1e-6) for edge in (intervals, intervals + 1))
    clips = max(1, math.ceil((length - 2) / (WINDOW - 2)))  # pooling drops each clip's first and last frame
    ends = np.linspace(last - 1, np.minimum(first + WINDOW, last) - 1, clips, axis=-1)[..., ::-1]
    return ends.round().astype(int)[..., None] + np.arange(1 - WINDOW, 1)


def _mask(test: np.ndarray, samples: int, unit: str) -> np.ndarray:
    if np.size(test) != samples or not np.isin(test, (0, 1)).all():
        raise InputError(f"`test` must hold true or false for each of the {samples} {unit}.")
    return np.ravel(test).astype(bool)


def overlap(windows: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Which samples share a frame with a test sample. Those are not trained on."""
    return np.isin(windows, windows[test]).sum(1) > 0
