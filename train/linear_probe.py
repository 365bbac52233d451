"""How well a linear decoder reads self-motion from each frozen layer of any model."""

import itertools
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.bins import COUNT, TARGETS, Bins, unwrap
from shards.splits import open_clips
from shards.store import Location
from train.evaluation.features import central_features, open_subject
from train.evaluation.report import in_degrees, number, readable
from train.evaluation.scores import Evaluation
from train.evaluation.source import Source
from train.metrics import cross_entropy, error
from train.progress import Watcher
from trajectories.labels import LABELS
from trajectories.settings import tidy
from trajectories.tables import table

log = logging.getLogger(__name__)

EPOCHS, PATIENCE, LEARNING_RATE = 50, 8, 0.01
SMOOTHING = 0.7  # in SDs of the label


@dataclass(frozen=True)
class LinearProbe:
    layers: dict[str, Evaluation]
    validation_loss: dict[str, float]  # cross-entropy, the mean over the targets

    @property
    def best_layer(self) -> str:
        return min(self.layers, key=self.validation_loss.__getitem__)

    def summary(self) -> dict[str, Any]:
        """The summary of the best layer's `Evaluation`, with every layer's scores under `layers`."""
        summaries = {name: evaluation.summary() for name, evaluation in self.layers.items()}
        layers = {
            name: {"validation_loss": self.validation_loss[name], "targets": summary["targets"]}
            for name, summary in summaries.items()
        }
        return summaries[self.best_layer] | {"best_layer": self.best_layer, "layers": layers}

    def as_text(self) -> str:
        summary = self.summary()

        def row(name: str, scores: list[dict[str, Any]]) -> list[str]:
            losses = [one["cross_entropy"] for one in scores]
            by_label = zip(LABELS, scores, strict=True)
            cells = (f"{readable(label, one['mae'])} ({number(one['r'], 2)})" for label, one in by_label)
            return [name, *cells, number(None if None in losses else sum(losses) / len(losses))]

        rows = [
            ["MAE (r) by layer", *LABELS, "cross-entropy"],
            ["", *(in_degrees(label)[1] for label in LABELS), "nats"],
            *(row(name, list(layer["targets"].values())) for name, layer in summary["layers"].items()),
            row("guessing", [scores["guess"] for scores in summary["targets"].values()]),
        ]
        return f"{summary['clips']:,} {summary['split']} clips\n\n{table(rows)}\n\nBest on val: {self.best_layer}"


def linear_probe(
    model: nn.Module | Location,
    corpus: Location,
    split: str = "test",
    *,
    layers: Iterable[str] | None = None,
    eye: str | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> LinearProbe:
    """Fit one decoder a layer on the train split, stop it on val, and score it on `split`.

    `model` returns named layers, or is a name that `dorsalnet.analyses.open_model` opens. It needs no head.
    """
    split = tidy(split)
    subject = open_subject(model, layers, device)
    datasets = {name: open_clips(corpus, name, eye, subject.eyes) for name in dict.fromkeys([split, "val", "train"])}
    features = central_features(subject, datasets, watch)
    train, val, scored = (datasets[name] for name in ("train", "val", split))
    bins = {target: Bins.fit(target, train.labels[target]) for target in TARGETS}
    notes = [] if split == "test" else [f"The decoders were tuned on the {split} split, so its scores flatter them."]
    for note in notes:
        log.warning("Note: %s", note)

    evaluations, losses, source = {}, {}, Source.of(model, scored)
    for name in subject.names:
        decoder, losses[name] = _fit(features["train"][name], train.labels, features["val"][name], val.labels, bins)
        logits = decoder(features[split][name])
        estimates = {target: bins[target].mean(logits[..., i].softmax(1)) for i, target in enumerate(TARGETS)}
        entropies = dict(zip(TARGETS, cross_entropy(logits, bins, scored.labels).T, strict=True))
        probed = replace(source, model=f"{source.model} (a linear probe of {name})")
        evaluations[name] = Evaluation(
            scored.labels, estimates, entropies, bins, scored.environments, split, notes, probed
        )
    return LinearProbe(evaluations, losses)


@torch.enable_grad()
def _fit(
    train: Tensor, labels: dict[str, Tensor], val: Tensor, val_labels: dict[str, Tensor], bins: dict[str, Bins]
) -> tuple[Callable[[Tensor], Tensor], float]:
    """A map from features to logits (B, 72, 5), and its validation loss. Each target keeps its own best epoch."""
    mean, spread = train.mean(0), train.std(0, correction=0)
    spread += 0.01 * spread.max() + 1e-12  # a channel that is all but dead stays small

    smoothing = torch.stack([_smoothing(target, bins[target], labels[target]) for target in TARGETS])
    counts = torch.stack([bins[target].index(labels[target]).bincount(minlength=COUNT) for target in TARGETS])
    guess = (counts + 0.1).log()

    def logits(features: Tensor, weights: Tensor) -> Tensor:
        standard = F.pad((features - mean) / spread, (0, 1), value=1)
        return (standard @ (weights @ smoothing) + guess[:, None]).permute(1, 2, 0)

    weights = torch.zeros(len(TARGETS), train.shape[1] + 1, COUNT)
    best, best_loss, improved = weights.clone(), torch.full((len(TARGETS),), torch.inf), 0
    optimiser = torch.optim.Adam([weights.requires_grad_()], LEARNING_RATE)
    generator, batch_size = torch.Generator().manual_seed(0), min(256, max(16, len(train) // 32))
    for epoch in itertools.count():
        with torch.no_grad():
            loss = cross_entropy(logits(val, weights), bins, val_labels).nanmean(0)
            if (better := loss < best_loss).any():
                best[better], best_loss[better], improved = weights[better], loss[better], epoch
        if epoch == EPOCHS or epoch - improved == PATIENCE:
            break
        for rows in torch.randperm(len(train), generator=generator).split(batch_size):
            optimiser.zero_grad()
            batch = {target: labels[target][rows] for target in TARGETS}
            cross_entropy(logits(train[rows], weights), bins, batch).mean().backward()
            optimiser.step()
    return lambda features: logits(features, best), best_loss[best_loss.isfinite()].mean().item()


def _smoothing(target: str, bins: Bins, labels: Tensor) -> Tensor:
    """A bump (72, 72) about each bin. Weights are sums of these, so that a broad trend needs few clips to show."""
    width = SMOOTHING * unwrap(target, labels).std(correction=0).clamp(min=bins.width)
    return (-0.5 * (error(target, bins.centres()[:, None], bins.centres()) / width) ** 2).clamp(min=-30).softmax(1)
