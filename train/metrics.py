"""Scores of single clips, shared by validation and evaluation."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from dorsalnet.bins import HEADINGS, Bins


def difference(target: str, guess: Tensor, truth: Tensor) -> Tensor:
    """Guess minus truth. For a heading it is the short way round."""
    gap = guess - truth
    return (gap + math.pi) % math.tau - math.pi if target in HEADINGS else gap


def error(target: str, guess: Tensor, truth: Tensor) -> Tensor:
    return difference(target, guess, truth).abs()


def cross_entropy(logits: Tensor, bins: Mapping[str, Bins], labels: Mapping[str, Tensor]) -> Tensor:
    """In nats (B, 5), from logits (B, 72, 5). NaN where a label lies outside the bins."""
    index = torch.stack([one.index(labels[target]) for target, one in bins.items()], 1)
    return torch.where(index < 0, torch.nan, -logits.log_softmax(1).gather(1, index.clamp(min=0)[:, None])[:, 0])
