"""Behavioural consistency, i2n (Rajalingham et al., 2018): does a model find the same images hard as subjects do?"""

import csv
import io
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
from scipy.special import ndtri

from trajectories.errors import InputError, unreadable

COLUMNS = ("image", "distractor", "choice")
MAX_D_PRIME = 5.0
HALVINGS = 10
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those in which Excel saves
MAX_TITLE_LINES = 20


class Trials(NamedTuple):
    """Choices between an image's true class and one distractor. Each array has an entry for each trial."""

    image: np.ndarray  # its number
    distractor: np.ndarray  # a class
    wrong: np.ndarray  # whether the distractor was chosen


@dataclass(frozen=True)
class Consistency:
    raw: float
    """Pearson's r between the model's matrix and that of half of the trials. 0 if the model's is flat."""
    ceiling: float
    """The same between the two halves."""
    score: float | None
    """raw / sqrt(ceiling). None if the halves do not agree."""
    trials: int
    images: int


def i2n(probabilities: np.ndarray, truth: np.ndarray, trials: Trials, seed: int = 0) -> Consistency:
    """Compare a model's class probabilities (images, classes) with trials on images of the classes `truth`.

    Only the pairs of an image and a distractor that have trials count, for the model as for the subjects.
    """
    shape, rng = probabilities.shape, np.random.default_rng(seed)
    tried = np.isfinite(subject_errors(trials, shape))
    model = normalised(d_primes(np.where(tried, model_errors(probabilities, truth), np.nan), truth), truth)
    raws, ceilings = [], []
    for _ in range(HALVINGS):
        halves = [
            normalised(d_primes(subject_errors(Trials(*(column[half] for column in trials)), shape), truth), truth)
            for half in np.array_split(rng.permutation(len(trials.image)), 2)
        ]
        raws += [correlation(model, half) for half in halves]
        ceilings.append(correlation(*halves))
    raw, ceiling = float(np.nan_to_num(raws).mean()), float(np.mean(ceilings))
    if math.isnan(ceiling):
        raise InputError(
            "These trials are too few, or too alike, to tell hard images from easy ones. i2n needs several images of "
            "each class, some errors, and several trials for each image and distractor."
        )
    score = raw / math.sqrt(ceiling) if ceiling > 0 else None
    return Consistency(raw, ceiling, score, len(trials.image), int(tried.any(1).sum()))


def model_errors(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The chance (images, classes) of choosing each distractor over the true class. NaN for the true class."""
    chances, rows = np.maximum(probabilities.astype(float), np.finfo(float).tiny), np.arange(len(truth))
    errors = chances / (chances + chances[rows, truth, None])
    errors[rows, truth] = np.nan
    return errors


def subject_errors(trials: Trials, shape: tuple[int, ...]) -> np.ndarray:
    """The share (images, classes) of trials on which each distractor was chosen. NaN where there were none."""
    cells, size = np.ravel_multi_index((trials.image, trials.distractor), shape), math.prod(shape)
    with np.errstate(invalid="ignore"):
        return (np.bincount(cells, trials.wrong, size) / np.bincount(cells, minlength=size)).reshape(shape)


def d_primes(errors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each image's d' against each distractor. False alarms are the distractor's images taken for its class."""
    false_alarms = _class_means(errors, truth).T[truth]
    with np.errstate(invalid="ignore"):  # never a hit and never a false alarm: the cell stays missing
        return np.clip(ndtri(1 - errors) - ndtri(false_alarms), -MAX_D_PRIME, MAX_D_PRIME)


def normalised(sensitivities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Without what all images of a class share against a distractor."""
    return sensitivities - _class_means(sensitivities, truth)[truth]


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r over the cells that both have, or NaN if one does not vary."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 3 or min(np.ptp(first[both]), np.ptp(second[both])) < 1e-12:
        return math.nan
    return float(np.corrcoef(first[both], second[both])[0, 1])


def _class_means(cells: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean (true class, distractor) of the cells that are not missing."""
    sums, counts = np.zeros((2, cells.shape[1], cells.shape[1]))
    np.add.at(sums, truth, np.nan_to_num(cells))
    np.add.at(counts, truth, np.isfinite(cells))
    with np.errstate(invalid="ignore"):
        return sums / counts


def read_trials(
    path: str | os.PathLike[str], keys: Sequence[str], truth: np.ndarray, classes: Mapping[str, int]
) -> Trials:
    """A CSV file with a row for each trial. `keys` names the images, and `classes` numbers the lower-case names."""
    images = {key: number for number, key in enumerate(keys)}
    if len(images) < len(keys):
        raise InputError("Some images share a key, so a trial cannot name one. Give each image a key of its own.")

    def trial(row: dict[str, str]) -> tuple[int, int, bool]:
        image, *names = (row[column] for column in COLUMNS)
        if image not in images or truth[images[image]] < 0:
            raise ValueError(f"the split has no labelled image {image!r:.80}. Its keys look like {keys[0]!r}")
        for name in names:
            if name.lower() not in classes:
                raise ValueError(f"{name!r:.80} is not a class of the training split ({', '.join(classes):.200})")
        distractor, choice, right = classes[names[0].lower()], classes[names[1].lower()], truth[images[image]]
        if distractor == right:
            raise ValueError(f"the distractor {names[0]!r} is the image's own class")
        if choice not in (distractor, right):
            raise ValueError(f"the choice {names[1]!r} is neither the image's class ({right}) nor the distractor")
        return images[image], distractor, choice == distractor

    found = []
    for line, row in _rows(Path(path).expanduser()):
        try:
            found.append(trial(row))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    if not found:
        raise InputError(f"{path} has no trials below its header.")
    return Trials(*map(np.array, zip(*found, strict=True)))


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the cells of each row that is below the header and is not empty."""
    try:
        text = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best()
    except OSError as error:
        raise unreadable(path, error) from None
    if text is None:
        raise InputError(f"{path} is not text. Save it as CSV.")
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(str(text), newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in itertools.islice(rows, MAX_TITLE_LINES):
                header = [cell.strip().lower() for cell in cells]
                if all(header.count(column) == 1 for column in COLUMNS):
                    for cells in rows:
                        row = dict.fromkeys(COLUMNS, "") | dict(zip(header, map(str.strip, cells), strict=False))
                        if any(row[column] for column in COLUMNS):
                            yield rows.line_num, row
                    return
        except csv.Error as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}.") from None
    raise InputError(
        f"{path}, line 1: expected the columns {', '.join(COLUMNS)}, once each, between commas, semicolons or tabs."
    )
