"""How well a linear classifier reads classes from a frozen model, and whether it errs where subjects do."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from dorsalnet.analyses.subject import Subject
from dorsalnet.behaviour import Consistency, i2n, read_trials
from shards.classes import class_labels, class_names
from shards.images import UNLABELLED
from shards.splits import Dataset, open_split
from shards.store import Location
from train.evaluation.features import central_features, open_subject
from train.evaluation.report import number
from train.progress import Watcher
from trajectories.errors import InputError
from trajectories.settings import tidy
from trajectories.tables import table

PROBE_C, I2N_C = 0.1, 1e-3  # inverse penalties
ITERATIONS = 200


@dataclass(frozen=True)
class ClassProbe:
    """By layer: `accuracy`, `balanced_accuracy` (the mean over classes) and, given a val split, `val_accuracy`."""

    layers: dict[str, dict[str, float]]
    counts: dict[str, int]
    """The scored clips, by class."""
    split: str

    @property
    def best_layer(self) -> str:
        """By accuracy on val. Without a val split, the last."""
        return max(reversed(self.layers), key=lambda name: self.layers[name].get("val_accuracy", 0))

    def summary(self) -> dict[str, Any]:
        clips = sum(self.counts.values())
        guess = {"accuracy": max(self.counts.values()) / clips, "balanced_accuracy": 1 / len(self.counts)}
        about = {"clips": clips, "split": self.split, "classes": self.counts, "guess": guess}
        return about | self.layers[self.best_layer] | {"best_layer": self.best_layer, "layers": self.layers}

    def as_text(self) -> str:
        summary = self.summary()
        scores = self.layers | {"guessing": summary["guess"]}
        rows = [[name, number(one["accuracy"]), number(one["balanced_accuracy"])] for name, one in scores.items()]
        listed = ", ".join(f"{name} {count:,}" for name, count in self.counts.items())
        how = "Best on val" if "val_accuracy" in summary else "With no val split to choose by, the summary is of"
        return (
            f"{summary['clips']:,} {self.split} clips: {listed if len(self.counts) <= 20 else 'many classes'}\n\n"
            f"{table([['layer', 'accuracy', 'balanced'], *rows])}\n\n{how}: {self.best_layer}"
        )


def class_probe(
    model: nn.Module | Location,
    corpus: Location,
    split: str = "test",
    *,
    layers: Iterable[str] | None = None,
    eye: str | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> ClassProbe:
    """Fit one classifier a layer on the train split, and score it on `split`."""
    split, subject = tidy(split), open_subject(model, layers, device)
    datasets = _open(corpus, subject, split, eye)
    if split != "val" and "val" in datasets["train"].splits:
        datasets["val"] = open_split(corpus, "val", (), min(subject.size), eye, subject.eyes)
    labels = {name: _labels(dataset) for name, dataset in datasets.items()}
    features, scores = central_features(subject, datasets, watch), {}
    truth = labels[split][labels[split] != UNLABELLED]
    for layer in subject.names:
        classifier = _fit(features["train"][layer].numpy(), labels["train"], PROBE_C)
        right = {
            name: (classifier.predict(features[name][layer].numpy()) == labels[name])[labels[name] != UNLABELLED]
            for name in {split, "val"} & datasets.keys()
        }
        balanced = np.mean([right[split][truth == k].mean() for k in np.unique(truth)])
        scores[layer] = {"accuracy": float(right[split].mean()), "balanced_accuracy": float(balanced)}
        scores[layer] |= {"val_accuracy": float(right["val"].mean())} if "val" in right else {}
    names = class_names(datasets[split])
    counts = {names[k] if k < len(names) else str(k): n for k, n in enumerate(np.bincount(truth).tolist()) if n}
    return ClassProbe(scores, counts, split)


def consistency(
    model: nn.Module | Location,
    corpus: Location,
    trials: Location,
    split: str = "test",
    *,
    layer: str | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> Consistency:
    """i2n between a layer, by default the last, and a CSV file of subjects' trials on the images of `split`.

    The model's choices are those of a linear classifier fitted on the train split.
    """
    if (split := tidy(split)) == "train":
        raise InputError("The classifier is fitted on the train split, so the trials must be on val or test images.")
    subject = open_subject(model, [layer] if layer else None, device)
    subject = Subject(subject.model, subject.names[-1:])
    datasets = _open(corpus, subject, split)
    fitted, truth = _labels(datasets["train"]), _labels(datasets[split])
    classes, names = np.unique(fitted[fitted != UNLABELLED]), class_names(datasets[split])
    numbers = {names[k].lower(): k for k in classes.tolist() if k < len(names)} | {str(k): k for k in classes.tolist()}
    keys = [key.decode() for key in datasets[split].keys]
    read = read_trials(trials, keys, np.where(np.isin(truth, classes), truth, UNLABELLED), numbers)

    features, (name,) = central_features(subject, datasets, watch), subject.names
    shown, image = np.unique(read.image, return_inverse=True)
    chances = _fit(features["train"][name].numpy(), fitted, I2N_C).predict_proba(
        features[split][name][shown].double().numpy()
    )
    read = read._replace(image=image, distractor=classes.searchsorted(read.distractor))
    return i2n(chances, classes.searchsorted(truth[shown]), read)


def _open(corpus: Location, subject: Subject, split: str, eye: str | None = None) -> dict[str, Dataset]:
    """Images are brought to the model's size."""
    names = dict.fromkeys([split, "train"])
    return {name: open_split(corpus, name, (), min(subject.size), eye, subject.eyes) for name in names}


def _labels(dataset: Dataset) -> np.ndarray:
    labels = class_labels(dataset).numpy()
    found = len(np.unique(labels[labels != UNLABELLED]))
    if found < (2 if dataset.split == "train" else 1):
        raise InputError(f"The {dataset.split} split of {dataset.store} has labels of {found} classes, too few to use.")
    return labels


def _fit(features: np.ndarray, labels: np.ndarray, inverse_penalty: float) -> Pipeline:
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=inverse_penalty, max_iter=ITERATIONS))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the budget is part of the probe
        return classifier.fit(features[labels != UNLABELLED], labels[labels != UNLABELLED])
