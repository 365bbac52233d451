"""The scores of a set of estimates, overall and by group."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dorsalnet import Bins
from train.metrics import error
from trajectories.labels import LABELS

SPEED_GROUPS = 4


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
        for name in LABELS:
            truth, estimate = self.truth[name][chosen].double(), self.estimates[name][chosen].double()
            index = self.bins[name].index(self.truth[name][chosen])
            shares = index[index >= 0].unique(return_counts=True)[1] / (index >= 0).sum()
            r = _pearson(*unwrapped(name, truth, estimate))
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
    """Heading yaw is cut open behind the observer, or in front if most travel is backward."""
    if target == "heading_yaw" and truth.cos().mean() < 0:
        return truth % math.tau, estimate % math.tau
    return truth, estimate


def _median(target: str, truth: Tensor) -> Tensor:
    """The constant guess with the least mean absolute error, to a degree for heading yaw."""
    if target != "heading_yaw":
        return truth.median()
    candidates = torch.cat([truth.median()[None], torch.arange(-180.0, 180).deg2rad()])
    return min(candidates, key=lambda guess: error(target, guess, truth).mean().item())


def _pearson(first: Tensor, second: Tensor) -> float | None:
    if first.min() == first.max() or second.min() == second.max():
        return None
    return _number(torch.stack([first, second]).corrcoef()[0, 1])


def _number(value: Tensor) -> float | None:
    return value.item() if value.isfinite() else None
