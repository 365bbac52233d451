"""Three ways to predict neurons from a layer, and the cross-validation that tunes each.

A fit is a path: from centred features, centred responses (samples, neurons) and new features, it predicts the new
responses (candidates, samples, neurons) for each of its candidate strengths, the most cautious first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

COMPONENTS = 500
FEW_SAMPLES = 2000  # up to which exact components, from the samples' products, are quicker than randomised ones
RIDGE_PENALTIES = np.logspace(5, 0, 11)
BOOSTING_STEPS, BOOSTING_RATE = 100, 0.1
FACTOR_PENALTIES, FACTOR_SWEEPS = np.logspace(1, -3, 5), 3
BATCH_NEURONS, BATCH_NUMBERS = 512, 2**26  # the most that are fitted together, and the size of their working arrays


def standardise(train: np.ndarray, test: np.ndarray) -> None:
    """In place, by the training rows. The 0.1 keeps features that hardly vary from being blown up."""
    mean = train.mean(0, dtype=np.float64).astype(np.float32)
    train -= mean
    test -= mean
    spread = np.sqrt(np.einsum("i...,i...->...", train, train) / len(train))
    scale = 1 / (spread + 0.1)
    scale /= (spread * scale).max() or 1  # so that a layer of small numbers is fitted like any other
    train *= scale
    test *= scale


def principal_components(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sets on the training rows' leading components, in units of the first one's SD."""
    train, test = train.reshape(len(train), -1), test.reshape(len(test), train[0].size)
    count = min(COMPONENTS, *train.shape)
    if len(train) <= FEW_SAMPLES:
        power, scores = np.linalg.eigh((train @ train.T).astype(np.float64))
        power, scores = power[::-1][:count], scores[:, ::-1][:, :count]
        lengths = np.sqrt(power.clip(1e-12 * power[0] or 1))
        train, test = scores * power.clip(0) / lengths, test @ train.T @ scores / lengths
    else:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        # Without a normaliser, float32 loses every component under a twentieth of the first.
        axes = randomized_svd(train, count, n_iter=2, power_iteration_normalizer="LU", random_state=0)[2].T
        train, test = (train @ axes).astype(np.float64), (test @ axes).astype(np.float64)
    scale = train[:, 0].std() or 1
    return train / scale, test / scale


def ridge_path(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """One eigendecomposition serves every neuron and every penalty."""
    power, axes = np.linalg.eigh(x.T @ x)
    return (new @ axes) @ (axes.T @ (x.T @ y) / (power + RIDGE_PENALTIES[:, None])[..., None])


def boosting_path(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Each step moves the one weight with the steepest gradient a tenth of the way."""
    x, new = x.reshape(len(x), -1), new.reshape(len(new), x[0].size)
    neurons = np.arange(y.shape[1])
    gradients = y.T.astype(x.dtype) @ x / len(x)
    covariances: dict[int, np.ndarray] = {}  # of a chosen feature with all others; most are chosen many times
    moves = []
    for _ in range(BOOSTING_STEPS):
        chosen = abs(gradients).argmax(1)
        if fresh := list(set(chosen.tolist()) - covariances.keys()):
            covariances.update(zip(fresh, x[:, fresh].T @ x / len(x), strict=True))
        step = BOOSTING_RATE * gradients[neurons, chosen]
        gradients -= step[:, None] * np.array([covariances[feature] for feature in chosen])
        moves.append(step * new[:, chosen])
    return np.cumsum(moves, axis=0)


def factorised_path(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Weights that are a product of channel, time and space factors (Klindt et al., 2017), by alternating ridge.

    While one factor is solved for, the others have unit length, so the penalty is on the whole product.
    """
    samples, channels, bins = x.shape[:3]
    x, neurons = x.reshape(samples, channels * bins, -1), y.shape[1]
    by_cell = np.ascontiguousarray(x.swapaxes(1, 2))
    targets = y.T.astype(x.dtype)[..., None]

    def solve(design: np.ndarray, penalty: float) -> np.ndarray:
        gram = (design.mT @ design).astype(np.float64) + samples * penalty * np.eye(design.shape[2])
        return np.linalg.solve(gram, design.mT @ targets)[..., 0].astype(x.dtype)

    def unit(factor: np.ndarray) -> np.ndarray:
        return factor / np.linalg.norm(factor, axis=1, keepdims=True).clip(1e-30)

    def contract(factor: np.ndarray, features: np.ndarray) -> np.ndarray:
        return (factor @ features.reshape(-1, features.shape[2]).T).reshape(neurons, samples, -1)

    covariance = (targets[..., 0] @ x.reshape(samples, -1)).reshape(neurons, *x.shape[1:])
    mixture, _, maps = np.linalg.svd(covariance, full_matrices=False)  # its best product is the first guess
    space, time = (
        maps[:, 0],
        np.linalg.svd(mixture[..., 0].reshape(neurons, channels, bins), full_matrices=False)[2][:, 0],
    )
    predictions = []
    for penalty in FACTOR_PENALTIES:
        for _ in range(FACTOR_SWEEPS):
            local = contract(unit(space), x)
            channel = unit(
                solve((local.reshape(neurons, -1, bins) @ time[..., None]).reshape(neurons, samples, -1), penalty)
            )
            spread = (channel[:, :, None, None] * np.eye(bins, dtype=x.dtype)).reshape(neurons, -1, bins)
            time = unit(solve(local @ spread, penalty))
            both = (channel[:, :, None] * time[:, None]).reshape(neurons, -1)
            space = solve(contract(both, by_cell), penalty)
        weights = (both[:, :, None] * space[:, None]).reshape(neurons, -1)
        predictions.append(new.reshape(len(new), weights.shape[1]) @ weights.T)
    return np.array(predictions)


@dataclass(frozen=True)
class Fit:
    path: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    width: int  # about how many numbers it holds for each sample and neuron
    on_components: bool = False


FITS = {
    "ridge": Fit(ridge_path, len(RIDGE_PENALTIES), on_components=True),
    "boosting": Fit(boosting_path, BOOSTING_STEPS),
    "factorised": Fit(factorised_path, 256),
}


def fit_neurons(
    fit: Fit, train: np.ndarray, responses: np.ndarray, folds: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's cross-validated R squared, and its predicted departure (test samples, neurons) from its mean.

    Features are (samples, C, T, h, w) and are overwritten. A neuron with too little to learn from gets NaN.
    """
    standardise(train, test)
    if fit.on_components:
        train, test = principal_components(train, test)
    validation, predicted = np.full(responses.shape[1], np.nan), np.full((len(test), responses.shape[1]), np.nan)
    groups: dict[bytes, list[int]] = {}  # neurons that were recorded on the same samples
    for neuron, values in enumerate(responses.T):
        seen = ~np.isnan(values)
        if len(set(folds[seen])) > 1 and np.ptp(values[seen]) > 0:
            groups.setdefault(seen.tobytes(), []).append(neuron)
    step = max(1, min(BATCH_NEURONS, BATCH_NUMBERS // (fit.width * len(train))))
    for pattern, group in groups.items():
        seen = np.frombuffer(pattern, bool)
        for start in range(0, len(group), step):
            neurons = group[start : start + step]
            validation[neurons], predicted[:, neurons] = _tune(fit, train, responses[:, neurons], seen, folds, test)
    return validation, predicted


def _tune(
    fit: Fit, x: np.ndarray, y: np.ndarray, seen: np.ndarray, folds: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def path(rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        # Centred afresh: rows centred on all folds would sum to minus the held-out fold, and so give it away.
        known = x[rows]
        known -= (mean := known.mean(0))
        return fit.path(known, y[rows] - y[rows].mean(0), new - mean)

    errors: np.ndarray = np.zeros(1)
    total = 0
    for fold in set(folds[seen]):
        rows, held = seen & (folds != fold), seen & (folds == fold)
        truth = y[held] - y[rows].mean(0)
        errors = errors + np.square(path(rows, x[held]) - truth).sum(1)
        total += np.square(truth).sum(0)
    best = errors.argmin(0)
    return 1 - errors.min(0) / total, np.take_along_axis(path(seen, test), best[None, None], 0)[0]
