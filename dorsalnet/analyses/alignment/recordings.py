"""Neurons that share a stimulus, and how their samples are split."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dorsalnet.analyses.frames import check_frames, fit_frame
from dorsalnet.analyses.subject import CONTRAST, GREY
from trajectories.errors import InputError

WINDOW = 10  # frames
BLOCK_SECONDS = 6
SPLITS = 10  # one block or trial in so many is a test
FOLDS, FOLD_BLOCK = 5, 100
FEW_TRIALS = 100  # below this, a tenth is too small a test set, so each tenth takes its turn
FEWEST_SAMPLES = 6  # to train on


@dataclass(frozen=True)
class Recordings:
    """Responses to samples, each of which is a short clip. Make one with `from_movie` or `from_trials`."""

    frames: Any  # (frames, H, W[, 3]), or (trials, T, H, W[, 3])
    windows: np.ndarray  # each sample's indices into `frames`: (samples, 10), or (samples,) for trials
    responses: np.ndarray  # (repeats, samples, neurons), NaN where missing
    tests: np.ndarray  # (splits, samples), true where held out
    names: list[str] = field(default_factory=list)
    fps: float | None = None
    levels: tuple[float, float] = (GREY, CONTRAST)  # the stored value that is grey, and the step that is contrast 1

    def __post_init__(self) -> None:
        neurons = self.responses.shape[2]
        if not self.names:
            self.names.extend(map(str, range(neurons)))
        if len(self.names) != neurons:
            raise InputError(f"There are {len(self.names)} `names` for {neurons} neurons.")
        if np.isinf(self.responses).any():
            raise InputError("The responses hold infinity. Mark a missing response with NaN.")
        if (fewest := (~self.tests).sum(1).min()) < FEWEST_SAMPLES:
            raise InputError(f"Only {fewest} samples are left to train on. At least {FEWEST_SAMPLES} are needed.")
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
        test: np.ndarray | None = None,
        names: list[str] | None = None,
    ) -> "Recordings":
        """One response for each frame, predicted from the 10 frames that end `delay` frames before it."""
        check_frames(movie, "`movie`")
        if not fps > 0 or delay != int(delay):
            raise InputError(f"`fps` must be above 0 and `delay` a whole number of frames, not {fps:g} and {delay:g}.")
        responses = _by_repeat(responses, len(movie), "frames")
        windows = np.arange(len(movie))[:, None] - int(delay) + np.arange(1 - WINDOW, 1)
        usable = (windows[:, 0] >= 0) & (windows[:, -1] < len(movie)) & ~np.isnan(responses).all((0, 2))
        if test is None:
            block = max(1, min(round(BLOCK_SECONDS * fps), usable.sum() // SPLITS))
            test = (usable.cumsum() - 1) // block % SPLITS == SPLITS - 1
        test = _mask(test, len(movie), "frames")
        usable &= test | ~overlap(windows, test & usable)
        return cls(movie, windows[usable], responses[:, usable], test[None, usable], list(names or []), fps)

    @classmethod
    def from_trials(
        cls,
        trials: Any,
        responses: np.ndarray,
        fps: float | None = None,
        *,
        test: np.ndarray | None = None,
        names: list[str] | None = None,
    ) -> "Recordings":
        """One response for each clip. Identical clips become repeats, so that none is on both sides of a split."""
        check_frames(trials, "`trials`", ("trials", "frames"))
        responses = _by_repeat(responses, len(trials), "trials")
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
        return cls(trials, firsts, merged, tests, list(names or []), fps)

    def __len__(self) -> int:
        return len(self.windows)

    def clips(self, samples: slice, size: tuple[int, int]) -> np.ndarray:
        """Some samples as a model takes them: float RGB (samples, T, height, width, 3)."""
        shown, places = self.shown(samples, size)
        return shown[places]

    def shown(self, samples: slice, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The distinct frames or trials of some samples, as a model takes them, and each sample's indices into them."""
        needed, places = np.unique(self.windows[samples], return_inverse=True)
        stored = self.frames[needed]
        if self.windows.ndim == 1:
            fitted = np.array([[fit_frame(frame, size) for frame in trial] for trial in stored])
        else:
            fitted = np.array([fit_frame(frame, size) for frame in stored])
        grey, step = self.levels
        return GREY + (fitted - grey) * (CONTRAST / step), places

    def folds(self, samples: int) -> np.ndarray:
        """The validation fold of each training sample. A movie's come in blocks, since neighbours share frames."""
        if self.windows.ndim == 1:
            return np.random.default_rng(0).permutation(samples) % FOLDS
        return np.arange(samples) // max(1, min(FOLD_BLOCK, samples // FOLDS)) % FOLDS


def _by_repeat(responses: np.ndarray, samples: int, unit: str) -> np.ndarray:
    responses = np.asarray(responses, np.float64)
    shaped = (
        responses.reshape(1, -1, 1) if responses.size == samples in responses.shape else np.array(responses, ndmin=3)
    )
    if shaped.ndim != 3 or shaped.shape[1] != samples:
        raise InputError(
            f"`responses` has the shape {responses.shape}, but there are {samples} {unit}. "
            f"It must be ({unit}, neurons) or (repeats, {unit}, neurons)."
        )
    if np.isnan(shaped).all():
        raise InputError("`responses` holds no response.")
    return shaped


def _mask(test: np.ndarray, samples: int, unit: str) -> np.ndarray:
    if np.size(test) != samples or not np.isin(test, (0, 1)).all():
        raise InputError(f"`test` must hold true or false for each of the {samples} {unit}.")
    return np.ravel(test).astype(bool)


def overlap(windows: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Which samples share a frame with a test sample. Those are not trained on."""
    return np.isin(windows, windows[test]).sum(1) > 0
