"""Values from uniform numbers, so that a mover's many tries need only one random stream."""

from functools import lru_cache
from typing import Any

import numpy as np

from trajectories.distributions import Distribution

STEPS = 4096
TAIL = 6  # standard deviations


def quantile(distribution: Distribution, share: float) -> float:
    if distribution.family == "choice":
        return float(distribution.values[int(share * len(distribution.values))])
    return float(quantiles(distribution, share))


def quantiles(distribution: Distribution, shares: Any) -> Any:
    """The values below which these shares of a distribution lie. The shares are less than 1."""
    if distribution.family == "choice":
        return np.take(distribution.values, (shares * len(distribution.values)).astype(int))
    low, high = distribution.values
    if distribution.family == "uniform":
        return low + shares * (high - low)
    if distribution.family == "log_uniform":
        return low * (high / low) ** shares
    return np.interp(shares, *_table(distribution))


@lru_cache(maxsize=256)
def _table(distribution: Distribution) -> tuple[np.ndarray, np.ndarray]:
    mean, spread = distribution.values
    reach = TAIL * spread if distribution.family == "normal" else min(np.degrees(2 * TAIL / spread**0.5), 180)
    values = np.linspace(max(mean - reach, distribution.low), min(mean + reach, distribution.high), STEPS)
    shares = distribution.law.cdf(values)
    return (shares - shares[0]) / (shares[-1] - shares[0]), values
