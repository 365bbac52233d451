"""A model's errors on a split of a corpus, in physical units."""

import logging

import torch

from dorsalnet import Model
from dorsalnet.analyses.baselines import open_model
from dorsalnet.analyses.subject import evaluating, on_device
from dorsalnet.bins import HEADINGS
from shards.splits import open_clips
from shards.store import Location
from train.evaluation.features import each_once
from train.evaluation.scores import Evaluation
from train.evaluation.showing import caveats, run
from train.evaluation.source import Source
from train.hardware import pick_device
from train.metrics import cross_entropy
from train.progress import Watcher
from train.targets import add_targets
from trajectories.errors import InputError
from trajectories.labels import AT_REST

log = logging.getLogger(__name__)


def evaluate(
    model: Model | Location,
    corpus: Location,
    split: str = "test",
    *,
    eye: str | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> Evaluation:
    """Run a model, or the one that a path or built-in name stands for, on every clip of a split once."""
    chosen_device = pick_device(device)
    opened = model if isinstance(model, Model) else open_model(model)
    if not isinstance(opened, Model) or opened.head is None:
        raise InputError("This model has no self-motion head. Score its layers with --linear-probe.")
    dataset = open_clips(corpus, split, eye, opened.eyes)
    source, model = Source.of(model, dataset), on_device(opened, chosen_device)
    camera, bins = dataset.camera, model.spec.bins
    add_targets(dataset, bins)
    batches = each_once(dataset, chosen_device)
    scores = torch.empty(len(dataset), 2, len(bins), device=chosen_device)
    with torch.no_grad(), evaluating(model):
        for batch in batches:
            outputs, gains = run(model, camera, batch)
            estimates = torch.stack([gains[name] * one for name, one in model.decode(outputs).items()], 1)
            labels = {name: batch[name] / gain for name, gain in gains.items()}
            losses = cross_entropy(model.logits(outputs), bins, model.switch_convention(labels))
            scores[batch["index"]] = torch.stack([estimates, losses], 1)
            if watch:
                watch(batches.clips_done, len(dataset), "")
    notes = caveats(model, camera)
    for name in bins:
        if outside := int((~bins[name].holds(dataset.labels[name] / gains[name])).sum()):
            notes.append(
                f"{outside:,} clips have a {name} beyond what the model can answer. They count in MAE and r, and are "
                "left out of cross-entropy."
            )
    if set(HEADINGS) & set(bins) and (resting := int((dataset.labels["speed"] <= AT_REST).sum())):
        notes.append(f"{resting:,} clips are at rest, so they show no heading. They still count in its scores.")
    for note in notes:
        log.warning("Note: %s", note)
    by_target = (dict(zip(bins, part.T, strict=True)) for part in scores.cpu().unbind(1))
    return Evaluation(
        dataset.labels, next(by_target), next(by_target), bins, dataset.environments, dataset.split, notes, source
    )
