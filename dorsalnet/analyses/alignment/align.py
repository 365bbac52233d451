"""`align`: how well each layer of a model predicts recorded neurons."""

import itertools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from torch import nn

from dorsalnet.analyses.alignment import scores
from dorsalnet.analyses.alignment.fits import FITS, Fit, fit_neurons
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.alignment.recordings import Recordings
from dorsalnet.analyses.frames import check_size
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import Subject, layers_by_model
from dorsalnet.lens import Lens
from trajectories.errors import InputError

log = logging.getLogger(__name__)

FEW_TESTS = 30
MIN_VALIDATION = 0.01**2  # R squared; a neuron that no layer predicts better has no best layer


@dataclass(frozen=True)
class Alignment:
    """One model's scores. Whatever is chosen in them was chosen on validation folds, never on test samples."""

    fit: str
    size: tuple[int, int]
    layers: list[str]
    all_layers: list[str]  # the model's, among which depth is counted
    neurons: list[str]
    best_layer: str
    test_samples: int  # of the `Recordings` that has fewest
    validation: np.ndarray  # (layers, neurons): cross-validated R squared within the training samples
    layer_r: np.ndarray  # (layers, neurons): Pearson r on the test samples
    r: np.ndarray  # (neurons,): the same at the best layer. With several splits, each split chooses its own
    ceiling: np.ndarray  # (neurons,): the r that noise allows, or NaN without repeats
    predictions: list[np.ndarray]  # for each `Recordings`, (samples, neurons) less the training mean; NaN if not tested

    def normalised(self, r: np.ndarray) -> np.ndarray:
        """r over the noise ceiling, for the neurons that have one."""
        return r / np.nan_to_num(self.ceiling, nan=1)

    @property
    def neuron_layers(self) -> np.ndarray:
        """The index of each neuron's own best layer, or -1."""
        validation = np.nan_to_num(self.validation, nan=-1)
        return np.where(validation.max(0) > MIN_VALIDATION, validation.argmax(0), -1)

    def summary(self) -> dict[str, Any]:
        best = self.neuron_layers[self.neuron_layers >= 0]
        depths = np.array([self.all_layers.index(name) for name in self.layers])[best]
        return {
            "fit": self.fit,
            "size": {"height": self.size[0], "width": self.size[1]},
            "neurons": int(np.isfinite(self.r).sum()),
            "normalised_neurons": int(np.isfinite(self.r * self.ceiling).sum()),
            "test_samples": self.test_samples,
            "best_layer": self.best_layer,
            **self._figures(self.r),
            "depth": {
                "mean": scores.mean_and_error(depths)[0],
                "interval": scores.bootstrap_interval(depths),
                "neurons": len(depths),
                "all_layers_fitted": self.layers == self.all_layers,
            },
            "layers": {
                name: self._figures(self.layer_r[index])
                | {
                    "validation": scores.mean_and_error(self.validation[index])[0],
                    "best_for": int((best == index).sum()),
                }
                for index, name in enumerate(self.layers)
            },
        }

    def against(self, other: "Alignment") -> dict[str, Any]:
        """The mean over neurons of this score less another on the same recordings, with a paired 95% interval."""
        gaps = self.normalised(self.r) - other.normalised(other.r)
        gaps = gaps[np.isfinite(gaps)]
        mean, error = scores.mean_and_error(gaps)
        reach = error * float(stdtrit(len(gaps) - 1, 0.975))
        return {
            "difference": mean,
            "interval": (mean - reach, mean + reach),
            "higher": int((gaps > 0).sum()),
            "neurons": len(gaps),
        }

    def _figures(self, r: np.ndarray) -> dict[str, float]:
        score, error = scores.mean_and_error(self.normalised(r))
        return {"score": score, "sem": error, "r": scores.mean_and_error(r)[0]}


def align(
    model: nn.Module,
    recordings: Recordings | Sequence[Recordings],
    *,
    fit: str = "ridge",
    layers: Iterable[str] | None = None,
    scale: float = 1.0,
    lens: Lens | None = None,
) -> Alignment:
    """Fit every neuron from every layer by "ridge", "boosting" or "factorised", at `scale` times the model's size.

    With a `lens`, the stimulus is shown at its true angular size, on grey.
    """
    sessions = list(recordings) if isinstance(recordings, Iterable) else [recordings]
    if (fit := fit.strip().lower().replace("factorized", "factorised")) not in FITS:
        raise InputError(f"There is no fit {fit!r}. Choose from: {', '.join(FITS)}.")
    if not sessions or not all(isinstance(session, Recordings) for session in sessions):
        raise InputError("Give one or more `Recordings`. `open_recordings` reads them from a file.")
    sessions = [replace(session, lens=lens or session.lens) for session in sessions]
    subject = Subject(model, layers)
    subject.size = _scaled(subject.size, scale)
    for fps in {session.fps for session in sessions if session.fps and abs(session.fps / subject.fps - 1) > 0.05}:
        log.warning(
            "The stimulus has %g frames a second, and the model %g. It is shown frame for frame.", fps, subject.fps
        )

    fitted = []
    for session in steps(sessions, "Recordings"):
        with pooled_features(subject, session) as features:
            fitted.append(fit_layers(features, session, FITS[fit]))

    # A split's layer is chosen within that split's training samples, as they hold the other splits' test samples.
    splits = max(len(validation) for validation, _ in fitted)
    chosen = [
        np.nansum(np.hstack([validation[split % len(validation)] for validation, _ in fitted]), axis=1).argmax()
        for split in range(splits)
    ]
    predictions, layer_r, r, ceilings = [], [], [], []
    for session, (_, predicted) in zip(sessions, fitted, strict=True):
        best, observed = np.full_like(predicted[0], np.nan), scores.repeat_mean(session.responses)
        for test, layer in zip(session.tests, chosen, strict=False):
            best[test] = predicted[layer, test]
        predictions.append(best)
        layer_r.append([scores.pearson(one, observed) for one in predicted])
        r.append(scores.pearson(best, observed))
        ceilings.append(scores.noise_ceiling(session.responses[:, session.tests.any(0)]))
    if (fewest := min(session.tests.sum() for session in sessions)) < FEW_TESTS:
        log.warning("Only %d samples are tested: too few to rank layers or models.", fewest)
    if lost := np.isnan(np.hstack(r)).sum():
        problem = "responses that never vary, or fewer than 3 test samples"
        if lost == len(np.hstack(r)):
            raise InputError(f"No neuron can be scored: all have {problem}.")
        log.warning("Neurons left out for %s: %d.", problem, lost)
    return Alignment(
        fit=fit,
        size=subject.size,
        layers=subject.names,
        all_layers=subject.all_names,
        neurons=[name for session in sessions for name in session.names],
        best_layer=subject.names[np.bincount(chosen).argmax()],
        test_samples=int(fewest),
        validation=np.hstack([scores.repeat_mean(validation) for validation, _ in fitted]),
        layer_r=np.hstack(layer_r),
        r=np.hstack(r),
        ceiling=np.hstack(ceilings),
        predictions=predictions,
    )


def compare(
    models: Mapping[str, nn.Module],
    recordings: Recordings | Sequence[Recordings],
    *,
    fit: str = "ridge",
    layers: Iterable[str] | None = None,
    scales: Iterable[float] = (1,),
    lens: Lens | None = None,
) -> dict[str, Alignment]:
    """`align` each model at each scale. A model that has none of the `layers` is fitted from all of its own."""
    subjects, scales = {name: Subject(model) for name, model in models.items()}, list(scales)
    own = layers_by_model(models, layers)
    for subject, scale in itertools.product(subjects.values(), scales):
        _scaled(subject.size, scale)  # to fail now, and not after the first fits
    results = {}
    for (name, subject), scale in itertools.product(subjects.items(), scales):
        label = name if scale == 1 else f"{name} x{scale:g}"
        log.info("Aligning %s", label)
        results[label] = align(subject.model, recordings, fit=fit, layers=own[name], scale=scale, lens=lens)
    return results


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    if not 0 < scale < math.inf:
        raise InputError(f"A scale must be above 0, not {scale}.")
    scaled = round(size[0] * scale), round(size[1] * scale)
    check_size(scaled)
    return scaled


def fit_layers(features: dict[str, np.ndarray], recordings: Recordings, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Validation scores (splits, layers, neurons), and predictions (layers, samples, neurons) of the test samples."""
    responses = scores.repeat_mean(recordings.responses)
    validation = np.empty((len(recordings.tests), len(features), responses.shape[1]))
    predicted = np.full((len(features), *responses.shape), np.nan)
    for index, layer in enumerate(steps(features.values(), "Fitting layers")):
        for split, test in enumerate(recordings.tests):
            folds = recordings.folds((~test).sum())
            validation[split, index], predicted[index, test] = fit_neurons(
                fit, np.asarray(layer[~test]), responses[~test], folds, np.asarray(layer[test])
            )
    return validation, predicted
