"""The indices of visual physiology. Each gives one value for each unit, and NaN where a unit has none.

`tuning` is always a mean response by (unit, wavelength, period, direction), with directions evenly spaced.
"""

import numpy as np
from scipy.optimize import least_squares

FLAT = 1e-6  # a curve that varies by less than this share of its size holds only rounding error
PLAID_CRITERION = 1.35  # in standard errors of a difference between Fisher-transformed correlations
MIN_SPEED_FIT = 0.5  # R squared


def separability(filters: np.ndarray) -> np.ndarray:
    """The share of each filter's (units, colours, T, h, w) power that one product of space and time explains."""
    power = np.linalg.svd(filters.mean(1).reshape(len(filters), filters.shape[2], -1), compute_uv=False) ** 2
    return _ratio(power[:, 0], power.sum(1))


def peak(tuning: np.ndarray) -> tuple[np.ndarray, ...]:
    """The wavelength, period and direction, as indices, of each unit's largest response."""
    return np.unravel_index(tuning.reshape(len(tuning), -1).argmax(1), tuning.shape[1:])


def direction_curves(tuning: np.ndarray) -> np.ndarray:
    """Each unit's responses to the directions of its best grating."""
    wavelength, period, _ = peak(tuning)
    return tuning[np.arange(len(tuning)), wavelength, period]


def circular_variance(curves: np.ndarray) -> np.ndarray:
    """0 for a unit that answers one direction only, and 1 for one that answers opposite directions alike."""
    rectified = curves.clip(0)
    turns = np.exp(2j * np.pi * np.arange(curves.shape[1]) / curves.shape[1])
    return 1 - _ratio(abs(rectified @ turns), rectified.sum(1))


def direction_selectivity(curves: np.ndarray, centred: bool) -> np.ndarray:
    """1 - opposite / preferred, of the rectified curve or, if `centred`, of the curve less its mean."""
    shifted = _centre(curves) if centred else curves.clip(0)
    units, best = np.arange(len(curves)), curves.argmax(1)
    opposite = (best + curves.shape[1] // 2) % curves.shape[1]
    return 1 - _ratio(shifted[units, opposite], shifted[units, best])


def speed_index(tuning: np.ndarray, wavelengths: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The slope of preferred temporal against spatial frequency: 1 is tuned for speed, and 0 is separable."""
    u, w = (axis.ravel() for axis in np.meshgrid(-np.log2(wavelengths), -np.log2(periods), indexing="ij"))
    planes = tuning[np.arange(len(tuning)), :, :, peak(tuning)[2]]
    return np.array([_fit_slope(plane.ravel(), u, w) for plane in planes])


def _fit_slope(responses: np.ndarray, u: np.ndarray, w: np.ndarray) -> float:
    """Fit a tilted Gaussian over log spatial frequency u and log temporal frequency w."""
    top = responses.argmax()
    if responses[top] <= 0 or not _centre(responses).any():
        return np.nan
    responses = responses / responses[top]

    def evaluate(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their Jacobian."""
        height, u0, w0, u_variance, w_variance, slope = parameters
        du = u - u0
        dw = w - w0 - slope * du
        a, b = du / u_variance, dw / w_variance
        fitted = height * (bump := np.exp(-(a * du + b * dw) / 2))
        slopes = fitted * np.array([a - slope * b, b, a * a / 2, b * b / 2, b * du])
        return fitted - responses, np.column_stack([bump, slopes.T])

    bounds = [0, u.min() - 2, w.min() - 2, 0.05, 0.05, -2], [np.inf, u.max() + 2, w.max() + 2, 50, 50, 2]
    fits = [
        least_squares(
            lambda p: evaluate(p)[0], [1, u[top], w[top], 2, 2, slope], lambda p: evaluate(p)[1], bounds, ftol=1e-5
        )
        for slope in (0, 1)
    ]
    best = min(fits, key=lambda fit: fit.cost)
    explained = 1 - 2 * best.cost / (responses.var() * responses.size)
    return best.x[-1] if explained > MIN_SPEED_FIT else np.nan


def plaid_curves(tuning: np.ndarray, plaid_tuning: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's responses by direction to gratings and to plaids, at the frequencies that suit it best overall."""
    units = np.arange(len(tuning))
    best = np.unravel_index(tuning.mean(3).reshape(len(tuning), -1).argmax(1), tuning.shape[1:3])
    return tuning[units, *best], plaid_tuning[units, *best]


def plaid_correlations(tuning: np.ndarray, plaid_tuning: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The partial correlations of the plaid curve with the pattern prediction, and with the component prediction.

    A plaid's gratings lie `steps` directions to either side of its own.
    """
    pattern, plaid = plaid_curves(tuning, plaid_tuning)
    component = np.roll(pattern, steps, axis=1) + np.roll(pattern, -steps, axis=1)
    rp, rc, rpc = correlation(plaid, pattern), correlation(plaid, component), correlation(pattern, component)

    def partial(r: np.ndarray, other: np.ndarray) -> np.ndarray:
        return _ratio(r - other * rpc, np.sqrt((1 - other**2) * (1 - rpc**2))).clip(-1, 1)

    return partial(rp, rc), partial(rc, rp)


def plaid_margin(directions: int) -> float:
    """How far one Fisher-transformed correlation must lead the other for a unit to be classed by it."""
    return PLAID_CRITERION * np.sqrt(2 / (directions - 3))


def plaid_classes(pattern: np.ndarray, component: np.ndarray, directions: int) -> tuple[np.ndarray, np.ndarray]:
    """Which units are pattern cells, and which are component cells."""
    zp, zc = np.arctanh(np.clip([pattern, component], -1 + 1e-12, 1 - 1e-12))
    return zp - zc.clip(0) > plaid_margin(directions), zc - zp.clip(0) > plaid_margin(directions)


def flow_population(flow: np.ndarray) -> np.ndarray:
    """The mean over units of rectified responses (units, kind, step), each divided by its own mean plus 0.1."""
    rectified = flow.clip(0)
    return (rectified / (rectified.mean((1, 2), keepdims=True) + 0.1)).mean(0)


def preference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From 1, for a response to the first stimulus only, to -1, for a response to the second only."""
    first, second = first.clip(0), second.clip(0)
    return _ratio(first - second, first + second)


def cka(x: np.ndarray, y: np.ndarray) -> float:
    """Linear centred kernel alignment of two sets of responses (stimuli, units) to the same stimuli."""
    x, y = (_centre(responses.T.astype(np.float64)) for responses in (x, y))
    return float(_ratio(np.square(x @ y.T).sum(), np.linalg.norm(x @ x.T) * np.linalg.norm(y @ y.T)))


def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis."""
    x, y = _centre(x), _centre(y)
    return _ratio((x * y).sum(-1), np.sqrt((x * x).sum(-1) * (y * y).sum(-1))).clip(-1, 1)


def _centre(curves: np.ndarray) -> np.ndarray:
    varies = np.ptp(curves, axis=-1, keepdims=True) > FLAT * abs(curves).max(-1, keepdims=True)
    return (curves - curves.mean(-1, keepdims=True)) * varies


def _ratio(top: np.ndarray, bottom: np.ndarray | np.floating) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
