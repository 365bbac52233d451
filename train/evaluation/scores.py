"""The scores of a set of estimates, overall and by group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dorsalnet import Bins
from dorsalnet.bins import middle_direction, turned_near, unwrap
from shards.store import Location
from shards.table import in_radians, write_csv
from train.evaluation.groups import FACTOR, MAX_GROUPS, divide
from train.evaluation.source import Source
from train.metrics import difference, error
from trajectories.errors import InputError
from trajectories.labels import LABELS

SPEED_GROUPS = 4
CONSTANT = 2e-7  # labels within this share of each other differ only by rounding, as 180 and -180 degrees do


@dataclass(frozen=True)
class Evaluation:
    """Every clip's labels, estimates and cross-entropies (N,), by target, in the dataset's order."""

    truth: dict[str, Tensor]
    estimates: dict[str, Tensor]
    cross_entropy: dict[str, Tensor]
    bins: dict[str, Bins]
    environments: np.ndarray
    split: str
    notes: list[str]
    source: Source = field(default_factory=Source)

    @property
    def title(self) -> str:
        return f"{self.source.model} on {self.source.corpus}: {len(self.environments):,} {self.split} clips"

    @property
    def targets(self) -> list[str]:
        """In the order in which they are shown."""
        return [name for name in dict.fromkeys([*LABELS, *self.bins]) if name in self.bins]

    def summary(self) -> dict[str, Any]:
        """What `simgen evaluate --json` prints. An undefined score, such as r for a constant label, is None."""
        speed = self.truth["speed"].numpy()
        edges = np.unique(np.quantile(speed, np.linspace(0, 1, SPEED_GROUPS + 1)))
        groups = np.digitize(speed, edges[1:-1])
        return self._scores(np.ones(len(speed), bool)) | {
            "split": self.split,
            "by_environment": {
                name: self._scores(self.environments == name) for name in sorted(set(self.environments))
            },
            "by_speed": [
                {"low": low, "high": high} | self._scores(groups == group)
                for group, (low, high) in enumerate(pairwise(edges.tolist()))
                if (groups == group).any()
            ],
            "notes": self.notes,
        }

    def by(self, *keys: str) -> dict[str, Any]:
        """The scores at each level of a label, condition or factor, or at each combination of several keys' levels.

        Each target gains its `bias`, the mean of estimate minus label, and the standard errors `mae_se` and `bias_se`.
        """
        names = check_keys(self.source, keys)
        blocks = self.source.columns.get("block", np.arange(len(self.environments)))
        errors = {name: self._errors(name) for name in self.targets}
        groups: list[dict[str, Any]] = []
        for parts in product(*(divide(name, self.source.columns[name]) for name in names)):
            if (chosen := np.all([part.chosen for part in parts], axis=0)).any():
                groups.append({"levels": [part.level for part in parts]} | self._scores(chosen))
                for name, scores in groups[-1]["targets"].items():
                    own = errors[name][chosen]
                    scores["bias"] = _number(torch.tensor(own.mean()))
                    scores["mae_se"], scores["bias_se"] = (_se(one, blocks[chosen]) for one in (np.abs(own), own))
        return {"keys": [name.removeprefix(FACTOR) for name in names], "groups": groups}

    def write_csv(self, out: Location) -> None:
        """A row for each clip: its labels, conditions and factors, and each target's estimate and signed error."""
        check_table(path := Path(out).expanduser())
        columns = dict(self.source.columns)
        for name in self.targets:
            for part, values in ("estimate", self.estimates[name].numpy()), ("error", self._errors(name)):
                columns[f"{name}_{part}"] = values = values.astype(np.float32)
                if in_radians(name):
                    columns[f"{name}_{part}_deg"] = np.degrees(values)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, columns)

    def _errors(self, target: str) -> np.ndarray:
        return difference(target, self.estimates[target].double(), self.truth[target].double()).numpy()

    def _scores(self, chosen: np.ndarray) -> dict[str, Any]:
        targets = {}
        for name in self.targets:
            truth, estimate = self.truth[name][chosen].double(), self.estimates[name][chosen].double()
            index = self.bins[name].index(self.truth[name][chosen])
            shares = index[index >= 0].unique(return_counts=True)[1] / (index >= 0).sum()
            r = _correlation(name, truth, estimate)
            targets[name] = {
                "mae": _number(error(name, estimate, truth).mean()),
                "r": r,
                "cross_entropy": _number(self.cross_entropy[name][chosen].nanmean()),
                "outside_bins": int((index < 0).sum()),
                "guess": {
                    "mae": _number(error(name, _median(name, truth), truth).mean()),
                    "r": None if r is None else 0.0,
                    "cross_entropy": _number(torch.special.entr(shares).sum()) if len(shares) else None,
                },
            }
        return {"clips": int(chosen.sum()), "targets": targets}


def check_keys(source: Source, keys: Sequence[str]) -> list[str]:
    """The columns that some keys stand for, if clips can be divided by them."""
    names = [source.column(key) for key in keys]
    if not names or len(set(names)) < len(names):
        raise InputError("Name one or more keys to divide the clips by, each once.")
    if (count := math.prod(len(divide(name, source.columns[name])) for name in names)) > MAX_GROUPS:
        raise InputError(f"{' and '.join(keys)} make {count:,} groups, and the limit is {MAX_GROUPS:,}.")
    return names


def check_table(path: Path) -> None:
    """Refuse to replace anything but an earlier evaluation's table."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"--csv takes a file that ends in .csv, not {path}.")
    if path.is_file():
        with path.open("rb") as file:
            header = file.readline(2**16)
        if not header or (header.startswith(b"key,") and b"_estimate," in header):
            return
    if path.exists():
        raise InputError(f"{path} exists and is not an evaluation's table. Name another file.")


def _se(values: np.ndarray, blocks: np.ndarray) -> float | None:
    """The standard error of a mean. The clips of a block share a location, so they count as one observation."""
    sums = np.bincount(np.unique(blocks, return_inverse=True)[1], values - values.mean())
    if len(sums) < 2 or not np.isfinite(sums).all():
        return None
    return math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values)


def unwrapped(target: str, truth: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
    """Labels and estimates on one line. Heading yaw's circle is cut open on the side away from the labels."""
    if target != "heading_yaw":
        return truth, estimate
    middle = middle_direction(truth)
    return turned_near(truth, middle), turned_near(estimate, middle)


def _median(target: str, truth: Tensor) -> Tensor:
    """The constant guess with the least mean absolute error, to a degree for headings all round the circle."""
    if target != "heading_yaw":
        return truth.median()
    candidates = torch.cat([unwrap(target, truth).median()[None], torch.arange(-180.0, 180).deg2rad()])
    return min(candidates, key=lambda guess: error(target, guess, truth).mean().item())


def _correlation(target: str, truth: Tensor, estimate: Tensor) -> float | None:
    """Pearson's r or, for headings that leave the circle no quiet place to cut, that of Fisher and Lee (1983)."""
    truth, estimate = unwrapped(target, truth, estimate)
    if truth.max() - truth.min() <= CONSTANT * truth.abs().max() or estimate.min() == estimate.max():
        return None
    if target == "heading_yaw" and _goes_round(truth):
        a, b = (torch.stack([angles.cos(), angles.sin()]) for angles in (truth, estimate))
        return _number((a @ b.T).det() / ((a @ a.T).det() * (b @ b.T).det()).sqrt())
    return _number(torch.stack([truth, estimate]).corrcoef()[0, 1])


def _goes_round(angles: Tensor) -> bool:
    """Whether over 5% of some angles lie in the eighth of the circle where it is cut."""
    at_cut = turned_near(angles - middle_direction(angles)).abs() > 7 / 8 * math.pi
    return bool(at_cut.sum() > max(1, 0.05 * len(angles)))


def _number(value: Tensor) -> float | None:
    return value.item() if value.isfinite() else None
