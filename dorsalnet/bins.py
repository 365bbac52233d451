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
COVERAGE = 0.9  # the share of labels that an interval should hold
MIN_USED = 6  # labels that span fewer of the paper's bins get finer ones
MARGIN = 0.1  # of the labels' span, left free at each end for labels not yet seen


def turned_near(angles: Tensor, middle: float = 0.0) -> Tensor:
    """The same directions, within half a turn of `middle`."""
    return angles - math.tau * ((angles - middle) / math.tau).round()


def middle_direction(angles: Tensor) -> float:
    """Ahead, behind, right or left: the one about which some angles lie closest together. Ahead wins a near tie."""
    variances = {
        middle: turned_near(angles.double(), middle).var(correction=0).item()
        for middle in (0.0, math.pi, math.pi / 2, -math.pi / 2)
    }
    return next(
        middle for middle, variance in variances.items() if not variance > 1.05 * min(variances.values()) + 1e-12
    )


def unwrap(target: str, labels: Tensor) -> Tensor:
    """Labels on a line, so that their range and spread mean something. A heading of -179 degrees may become 181."""
    return turned_near(labels, middle_direction(labels)) if target == "heading_yaw" else labels


class Bins(BaseModel, frozen=True, allow_inf_nan=False):
    """72 equal bins that cover `first * width` up to `(first + 72) * width`.

    A value's bin is `floor(value / width) mod 72`, as in the paper, so negative values take the last bins.
    """

    width: float = Field(gt=0)
    first: int
    circular: bool = False
    """Values a whole turn apart are the same. The bins may cover the whole circle, or any arc of it."""

    @classmethod
    def paper(cls, target: str) -> Self:
        if target == "speed":
            return cls(width=3 / COUNT, first=0)
        return cls(width=math.tau / COUNT, first=-COUNT // 2, circular=target == "heading_yaw")

    @classmethod
    def fit(cls, target: str, labels: Tensor) -> Self:
        """The paper's bins if they hold and resolve these labels, and otherwise bins that do."""
        paper = cls.paper(target)
        low, high = (bound.item() for bound in unwrap(target, labels).aminmax())
        if target in TARGETS and paper.suit(target, labels):
            return paper
        span = max(high - low, 1e-2 * max(abs(low), abs(high), 1))  # a constant label needs bins too
        width = span * (1 + 2 * MARGIN) / COUNT
        return cls(width=width, first=round((low + high) / 2 / width) - COUNT // 2, circular=paper.circular)

    @property
    def whole_circle(self) -> bool:
        return self.circular and math.isclose(COUNT * self.width, math.tau, rel_tol=1e-6)

    def suit(self, target: str, labels: Tensor) -> bool:
        """Whether these bins hold and resolve some labels."""
        low, high = (bound.item() for bound in unwrap(target, labels).aminmax())
        return bool(self.holds(labels).all()) and high - low >= MIN_USED * self.width

    def holds(self, values: Tensor) -> Tensor:
        """Which values have a bin."""
        position = self._positions(values).floor() - self.first
        return (position >= 0) & (position < COUNT) | self.whole_circle

    def index(self, values: Tensor) -> Tensor:
        """Each value's bin, or -1 if it has none."""
        return torch.where(self.holds(values), self._positions(values).floor().long() % COUNT, -1)

    def soft(self, values: Tensor, sd: float) -> Tensor:
        """Each value as a distribution over the bins (B, 72): its own bin, or a Gaussian with an SD in bins."""
        if not sd:
            return (self.index(values)[:, None] == torch.arange(COUNT, device=values.device)).float()
        gap = self.centres(values.device) - values[:, None]
        return (-0.5 * ((turned_near(gap) if self.circular else gap) / (sd * self.width)) ** 2).softmax(1)

    def laplace(self, centres: Tensor, margins: Tensor) -> Tensor:
        """Logits (B, 72) of the Laplace distributions whose 90% intervals reach `margins` (B,) to either side."""
        gaps, scale = self.centres(centres.device) - centres[:, None], margins[:, None] / -math.log(1 - COVERAGE)
        distance, half = (turned_near(gaps) if self.circular else gaps).abs() / scale, self.width / 2 / scale
        beside = half - distance + (-(-2 * half).expm1() / 2).log()
        around = (-((distance - half).clamp(max=0).expm1() + (-distance - half).expm1()) / 2).log()
        return torch.where(distance > half, beside, around)

    def centres(self, device: torch.device | None = None) -> Tensor:
        return ((torch.arange(COUNT, device=device) - self.first) % COUNT + self.first + 0.5) * self.width

    def mean(self, probabilities: Tensor) -> Tensor:
        """The expected value (...) of distributions over the bins (..., 72). An angle is from -pi to pi."""
        centres = self.centres(probabilities.device).to(probabilities.dtype)
        if self.whole_circle:
            # The small term keeps the gradient finite for a uniform distribution, whose mean has no direction.
            return torch.atan2(probabilities @ centres.sin(), probabilities @ centres.cos() + 1e-6)
        return turned_near(probabilities @ centres) if self.circular else probabilities @ centres

    def interval(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The ends (B,) of the central 90% of distributions (B, 72). An angle's lie about its `mean`, even past pi."""
        mean = self.mean(probabilities)
        gaps = self.centres(probabilities.device).to(mean.dtype) - mean[:, None]
        gaps, order = (turned_near(gaps) if self.circular else gaps).sort(1)
        chances = probabilities.gather(1, order)
        totals, ends = chances.cumsum(1), []
        for share in (1 - COVERAGE) / 2, (1 + COVERAGE) / 2:
            at = (totals < share).sum(1, keepdim=True).clamp(max=COUNT - 1)
            beyond = (totals.gather(1, at) - share) / chances.gather(1, at)
            ends.append(mean + (gaps.gather(1, at) + (0.5 - beyond) * self.width)[:, 0])
        return ends[0], ends[1]

    def _positions(self, values: Tensor) -> Tensor:
        """Values in units of a bin's width."""
        if self.circular and not self.whole_circle:
            values = turned_near(values, (self.first + COUNT / 2) * self.width)
        return values / self.width
