"""One saccade, on the human main sequence: its amplitude sets its duration and its peak speed."""

import math
from typing import NamedTuple

import numpy as np


def duration(degrees: float) -> float:
    """In seconds."""
    return 0.021 + 0.0022 * degrees


def peak_speed(degrees: float) -> float:
    """In degrees a second."""
    return -600 * math.expm1(-degrees / 6)


def amplitude(first: np.ndarray, second: np.ndarray) -> float:
    """The degrees between two unit vectors."""
    return math.degrees(2 * math.atan2(math.dist(first, second), math.dist(first, -second)))


class Saccade(NamedTuple):
    """Its times, and the lines of sight at those times."""

    start: float
    end: float
    origin: np.ndarray
    target: np.ndarray

    def sights(self, times: np.ndarray) -> np.ndarray:
        """Lines of sight (n, 3) along a great circle. The speed rises from 0 to its peak and falls again."""
        degrees = max(amplitude(self.origin, self.target), 1e-6)
        peak = peak_speed(degrees) * duration(degrees) / degrees  # against the mean speed
        elapsed = (times[:, None] - self.start) / (self.end - self.start)
        share = elapsed**peak / (elapsed**peak + (1 - elapsed) ** peak)  # its slope in the middle is `peak`
        angle = math.radians(degrees)
        return (np.sin((1 - share) * angle) * self.origin + np.sin(share * angle) * self.target) / math.sin(angle)
