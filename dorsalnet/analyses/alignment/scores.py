"""Scoring predictions against noisy responses."""

import math

import numpy as np

MIN_EXPLAINABLE = 0.1
RESAMPLES = 10_000


def repeat_mean(responses: np.ndarray) -> np.ndarray:
    """The mean along the first axis of what is not missing, and NaN where all is."""
    counts = np.isfinite(responses).sum(0)
    return np.nansum(responses, 0) / np.where(counts, counts, np.nan)


def pearson(predicted: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """For each neuron, over the samples where it has both. A constant prediction scores 0, and too little data NaN."""
    both = np.isfinite(predicted) & np.isfinite(responses)
    x, y = (np.where(both, values, np.nan) for values in (predicted, responses))
    varies = np.where(both, y, -np.inf).max(0) > np.where(both, y, np.inf).min(0)
    x, y = x - repeat_mean(x), y - repeat_mean(y)
    norm = np.sqrt(np.nansum(x * x, 0) * np.nansum(y * y, 0))
    return np.where((both.sum(0) >= 3) & varies, np.nansum(x * y, 0) / np.where(norm, norm, np.inf), np.nan)


def noise_ceiling(responses: np.ndarray) -> np.ndarray:
    """The r that a perfect model would reach, from responses (repeats, samples, neurons). NaN without repeats.

    This is the estimate of Sahani and Linden (2003), extended to samples that were repeated unequally often.
    """
    counts = np.isfinite(responses).sum(0)
    mean = repeat_mean(responses)
    residuals = np.where(counts > 1, responses - mean, np.nan)
    residuals -= repeat_mean(residuals.swapaxes(0, 1))[:, None]  # a repeat's own offset does not harm a correlation
    freedom = (counts - 1).clip(0).sum(0)
    trial_noise = np.nansum(residuals**2, (0, 1)) / np.where(freedom, freedom, np.nan)
    noise = trial_noise * repeat_mean(1 / np.where(counts, counts, np.nan))
    variance = repeat_mean((mean - repeat_mean(mean)) ** 2)
    return np.sqrt((1 - noise / np.where(variance, variance, np.nan)).clip(MIN_EXPLAINABLE))


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """The mean over the neurons that have a value, and its standard error."""
    values = values[np.isfinite(values)]
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return float(repeat_mean(values)), float(error)


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a mean over neurons."""
    if len(values) < 2:
        return math.nan, math.nan
    kinds, counts = np.unique(values, return_counts=True)
    means = np.random.default_rng(0).multinomial(len(values), counts / len(values), RESAMPLES) @ kinds / len(values)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
