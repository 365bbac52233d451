"""The five self-motion targets, and the bins that turn each into a classification."""

import math
from typing import Self

import torch
from pydantic import BaseModel, Field
from torch import Tensor

TARGETS = ("heading_pitch", "heading_yaw", "pitch_rate", "yaw_rate", "speed")
"""In the order of the logits. Units are rad, rad/s and m/s."""
HEADINGS = ("heading_pitch", "heading_yaw")
COUNT = 72
FEWEST_USED = 6  # labels that span fewer of the paper's bins get finer ones
MARGIN = 0.1  # of the labels' span, left free at each end for labels not yet seen


class Bins(BaseModel, frozen=True, allow_inf_nan=False):
    """72 equal bins that cover `first * width` up to `(first + 72) * width`.

    A value's bin is `floor(value / width) mod 72`, as in the paper, so negative values take the last bins.
    """

    width: float = Field(gt=0)
    first: int
    circular: bool = False

    @classmethod
    def paper(cls, target: str) -> Self:
        if target == "speed":
            return cls(width=3 / COUNT, first=0)
        return cls(width=math.tau / COUNT, first=-COUNT // 2, circular=target == "heading_yaw")

    @classmethod
    def fit(cls, target: str, labels: Tensor) -> Self:
        """The paper's bins if they hold and resolve these labels, and otherwise bins that do."""
        paper = cls.paper(target)
        low, high = labels.min().item(), labels.max().item()
        if paper.holds(labels).all() and high - low >= FEWEST_USED * paper.width:
            return paper
        span = max(high - low, 1e-2 * max(abs(low), abs(high), 1))  # a constant label needs bins too
        width = span * (1 + 2 * MARGIN) / COUNT
        return cls(width=width, first=round((low + high) / 2 / width) - COUNT // 2)

    def holds(self, values: Tensor) -> Tensor:
        """Which values have a bin."""
        place = (values / self.width).floor() - self.first
        return (place >= 0) & (place < COUNT) | self.circular

    def index(self, values: Tensor) -> Tensor:
        """Each value's bin, or -1 if it has none."""
        return torch.where(self.holds(values), (values / self.width).floor().long() % COUNT, -1)

    def centres(self, device: torch.device | None = None) -> Tensor:
        return ((torch.arange(COUNT, device=device) - self.first) % COUNT + self.first + 0.5) * self.width

    def mean(self, probabilities: Tensor) -> Tensor:
        """The expected value (...) of distributions over the bins (..., 72)."""
        centres = self.centres(probabilities.device).to(probabilities.dtype)
        if self.circular:
            # The small term keeps the gradient finite for a uniform distribution, whose mean has no direction.
            return torch.atan2(probabilities @ centres.sin(), probabilities @ centres.cos() + 1e-6)
        return probabilities @ centres
