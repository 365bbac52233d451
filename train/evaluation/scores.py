"""The scores of a set of estimates, overall and by group."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dorsalnet import Bins
from dorsalnet.bins import middle_direction, turned_near, unwrap
from train.metrics import error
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
