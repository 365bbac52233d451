"""The class labels that a run may see."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shards.images import UNLABELLED
from trajectories.distributions import stream
from trajectories.errors import InputError

log = logging.getLogger(__name__)

DOMINANT = 0.8  # the share of the labels from which one class makes accuracy mean little


@dataclass(frozen=True)
class Labels:
    training: Tensor
    """(N,), and -1 where hidden."""
    validation: Tensor | None

    @property
    def classes(self) -> int:
        return int(self.training.max()) + 1

    @property
    def known(self) -> Tensor:
        """The indices of the labelled clips."""
        return (self.training != UNLABELLED).nonzero()[:, 0]

    @property
    def counts(self) -> Tensor:
        """Labels by class."""
        return self.training[self.known].bincount()

    def check(self, names: Sequence[str]) -> None:
        """Refuse labels that can teach nothing, and say how balanced the others are."""
        counts = {names[k] if k < len(names) else str(k): n for k, n in enumerate(self.counts.tolist()) if n}
        if not counts:
            raise InputError("No training image has a class. Add KEY.cls members, or use a self-supervised objective.")
        if len(counts) < 2:
            raise InputError(
                f"All {len(self.known):,} labels in use are of one class. Raise labelled, or use more varied clips."
            )
        commonest = sorted(counts, key=counts.__getitem__, reverse=True)
        listed = ", ".join(f"{name}: {counts[name]:,}" for name in commonest[:15]) + ", ..." * (len(counts) > 15)
        log.info("Using %s labels of %s classes (%s).", f"{len(self.known):,}", f"{len(counts):,}", listed)
        if counts[commonest[0]] > DOMINANT * len(self.known):
            log.warning("Most labels are of one class, so accuracy says little. Try balance_labels with labelled < 1.")


def hide(labels: Tensor, share: float, seed: int, *, balanced: bool = False) -> Tensor:
    """Keep the labels of a random share of all clips, and make the rest -1.

    A plain draw never looks at a label's value. A balanced one takes the classes in turn, until each runs out.
    """
    order = stream(seed, "labelled").permutation(len(labels))
    order = order[labels.numpy()[order] != UNLABELLED]
    count = max(1, round(share * len(labels)))
    if balanced:
        values = labels.numpy()[order]
        by_class = values.argsort(kind="stable")
        turn = np.empty_like(order)
        turn[by_class] = np.arange(len(order)) - np.searchsorted(values[by_class], values[by_class])
        order, count = order[turn.argsort(kind="stable")], max(count, int((turn == 0).sum()))
    visible = torch.full_like(labels, UNLABELLED)
    visible[order[:count]] = labels[order[:count]]
    return visible


def cycle(indices: np.ndarray, sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Batches of these sizes, from one shuffle of the indices after another."""
    rounds = -(-sum(sizes) // len(indices))
    drawn = rng.permuted(np.tile(indices, (rounds, 1)), axis=1).ravel()
    return np.split(drawn, np.cumsum(sizes))[:-1]
