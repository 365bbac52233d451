"""A model's errors on a split of a corpus, in physical units."""

import copy
import logging
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dorsalnet import TARGETS, Bins, Model
from dorsalnet.allocator import keep_freed_memory
from dorsalnet.analyses.baselines import open_model
from dorsalnet.centre import FRAMES
from shards.images import Dataset, open_clips
from shards.store import Location
from shards.stream import ClipStream
from train.hardware import pick_device
from train.metrics import cross_entropy, error
from train.progress import Watcher
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.motion import LABELS

log = logging.getLogger(__name__)

BATCH_PIXELS = 2_000_000
SPEED_GROUPS = 4
CAMERA_WORDS = {
    "fov_deg": "field of view (degrees)",
    "fps": "frame rate",
    "width": "width",
    "height": "height",
}


@dataclass(frozen=True)
class Evaluation:
    """Every clip's labels, estimates and cross-entropies (N,), by target, in the dataset's order."""

    truth: dict[str, Tensor]
    estimates: dict[str, Tensor]
    cross_entropy: dict[str, Tensor]
    bins: dict[str, Bins]
    environments: np.ndarray
    split: str
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """What `simgen evaluate --json` prints. An undefined score, such as r for a constant label, is None."""
        speed = self.truth["speed"].numpy()
        edges = np.unique(np.quantile(speed, np.linspace(0, 1, SPEED_GROUPS + 1)))
        groups = np.digitize(speed, edges[1:-1])
        return self._scores(np.ones(len(speed), bool)) | {
            "split": self.split,
            "by_environment": {
                name: self._scores(self.environments == name) for name in sorted(set(self.environments))
            },
            "by_speed": [
                {"low": low, "high": high} | self._scores(groups == group)
                for group, (low, high) in enumerate(pairwise(edges.tolist()))
                if (groups == group).any()
            ],
            "notes": self.notes,
        }

    def _scores(self, chosen: np.ndarray) -> dict[str, Any]:
        targets = {}
        for name in LABELS:
            truth, estimate = self.truth[name][chosen].double(), self.estimates[name][chosen].double()
            index = self.bins[name].index(self.truth[name][chosen])
            shares = index[index >= 0].unique(return_counts=True)[1] / (index >= 0).sum()
            r = _pearson(*unwrapped(name, truth, estimate))
            targets[name] = {
                "mae": _number(error(name, estimate, truth).mean()),
                "r": r,
                "cross_entropy": _number(self.cross_entropy[name][chosen].nanmean()),
                "outside_bins": int((index < 0).sum()),
                "guess": {
                    "mae": _number(error(name, _median(name, truth), truth).mean()),
                    "r": None if r is None else 0.0,
                    "cross_entropy": _number(torch.special.entr(shares).sum()) if len(shares) else None,
                },
            }
        return {"clips": int(chosen.sum()), "targets": targets}


def evaluate(
    model: Model | Location,
    corpus: Location,
    split: str = "test",
    *,
    device: str = "auto",
    watch: Watcher | None = None,
) -> Evaluation:
    """Run a model, or the one that a path or built-in name stands for, on every clip of a split once."""
    place = pick_device(device)
    keep_freed_memory()
    opened = copy.deepcopy(model) if isinstance(model, Model) else open_model(model)
    if not isinstance(opened, Model) or opened.head is None:
        raise InputError("This model has no self-motion head. Score its layers with --linear-probe.")
    model = opened.eval().to(place)
    dataset = open_clips(corpus, split)
    camera, bins = dataset.camera, model.spec.bins
    batches = each_once(dataset, place)
    scores = torch.empty(len(dataset), 2, len(TARGETS), device=place)
    with torch.no_grad():
        for batch in batches:
            logits = model(batch["rgb"])
            estimates = torch.stack(list(model.decode(logits).values()), 1)
            scores[batch["index"]] = torch.stack([estimates, cross_entropy(logits, bins, batch)], 1)
            if watch:
                watch(batches.clips_done, len(dataset), "")
    notes = caveats(model, camera)
    for name in LABELS:
        if outside := int((~bins[name].holds(dataset.labels[name])).sum()):
            notes.append(
                f"{outside:,} clips have a {name} beyond what the model can answer. They count in MAE and r, and are "
                "left out of cross-entropy."
            )
    for note in notes:
        log.warning("Note: %s", note)
    by_target = (dict(zip(TARGETS, part.T, strict=True)) for part in scores.cpu().unbind(1))
    return Evaluation(
        dataset.labels, next(by_target), next(by_target), bins, dataset.environments, dataset.split, notes
    )


def each_once(dataset: Dataset, device: torch.device) -> ClipStream:
    """Every clip in order, on this rank alone, in batches of about `BATCH_PIXELS`."""
    camera = dataset.camera
    size = max(1, BATCH_PIXELS // (camera.frames * camera.height * camera.width))
    return ClipStream(dataset, size, shuffle=False, device=device, cache=False, rank=0, ranks=1)


def caveats(model: Model, camera: Camera) -> list[str]:
    """What makes a corpus's labels mean something else than the model's answers."""
    notes = [
        f"The corpus's {words} is {getattr(camera, key):g}, but the model was trained at {getattr(model, key):g}. "
        "The same motion then moves the image differently, so expect biased estimates."
        for key, words in CAMERA_WORDS.items()
        if not math.isclose(getattr(camera, key), getattr(model, key), rel_tol=1e-4)
    ]
    if camera.frames != model.frames and min(camera.frames, model.frames) < FRAMES:
        notes.append(f"The corpus's clips have {camera.frames} frames, but the model was trained on {model.frames}.")
    if model.spec.flipped_pitch:
        notes.append(
            "These weights learnt heading pitch by the authors' flipped rule, in which a positive pitch travels down. "
            "Against true labels it correlates negatively."
        )
    return notes


def unwrapped(target: str, truth: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
    """Heading yaw is cut open behind the observer, or in front if most travel is backward."""
    if target == "heading_yaw" and truth.cos().mean() < 0:
        return truth % math.tau, estimate % math.tau
    return truth, estimate


def _median(target: str, truth: Tensor) -> Tensor:
    """The constant guess with the least mean absolute error, to a degree for heading yaw."""
    if target != "heading_yaw":
        return truth.median()
    candidates = torch.cat([truth.median()[None], torch.arange(-180.0, 180).deg2rad()])
    return min(candidates, key=lambda guess: error(target, guess, truth).mean().item())


def _pearson(first: Tensor, second: Tensor) -> float | None:
    if first.min() == first.max() or second.min() == second.max():
        return None
    return _number(torch.stack([first, second]).corrcoef()[0, 1])


def _number(value: Tensor) -> float | None:
    return value.item() if value.isfinite() else None
