"""A run's stages: each one's objective, and the clips and labels that they need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import torch

from dorsalnet import Bins, Model
from dorsalnet.network import DorsalNet
from shards.classes import class_labels, class_names
from shards.dataset import ClipDataset, Corpora
from shards.images import ImageDataset
from shards.splits import Dataset, open_split
from train.hardware import Ranks, seed_generators
from train.objectives import OBJECTIVES
from train.objectives.base import Objective, Task
from train.objectives.parts.classifying import ClassObjective
from train.objectives.parts.labels import Labels, hide
from train.objectives.parts.views import CropSettings
from train.objectives.self_motion import SelfMotion
from train.run.plan import Plan
from train.targets import add_targets
from trajectories.errors import InputError


@dataclass(frozen=True)
class Stage:
    objective: Objective
    first_epoch: int
    steps: range
    """Counted over the whole run."""


def open_splits(corpus: Corpora, plan: Plan) -> tuple[Dataset, Dataset | None]:
    """The training split and any validation split, with the outputs that the stages need."""
    outputs = sorted({output for stage in plan.stages for output in OBJECTIVES[stage.objective].outputs})
    training = open_split(corpus, "train", outputs, plan.shared.image_size, plan.shared.eye)
    if not isinstance(training, ImageDataset):
        for number in range(len(plan.stages)):
            plan.skip(number, {"image_size": "it scales image tars, and a corpus's clips keep their size"})
    if len(training) < 2:
        raise InputError(f"{training.store} has only one training clip. Generate it with more clips.")
    validation = None
    if "val" in training.splits:
        validation = open_split(corpus, "val", outputs, training.camera.width, plan.shared.eye)
    targets = [name for stage in plan.stages if isinstance(stage, SelfMotion.Settings) for name in stage.targets]
    for split in training, validation:
        if isinstance(split, ClipDataset):
            add_targets(split, targets)
    return training, validation


def make_stages(
    plan: Plan,
    training: Dataset,
    validation: Dataset | None,
    ranks: Ranks,
    epoch_steps: int,
    init: Model | None = None,
    resumed_bins: Mapping[int, dict[str, Bins] | None] = {},
) -> list[Stage]:
    """Every stage is built at the start, so that one which cannot run is refused before any has trained."""
    _check_eyes(plan, training.camera.eye_names, init)
    classes = cache(class_labels)

    @cache
    def labels(share: float, balanced: bool) -> Labels:
        visible = hide(classes(training), share, plan.shared.seed, balanced=balanced)
        found = Labels(visible, classes(validation) if validation else None)
        found.check(class_names(training))
        return found

    stages: list[Stage] = []
    epoch = 0
    for number, own in enumerate(plan.stages):
        kind, steps = OBJECTIVES[own.objective], range(epoch * epoch_steps, (epoch + own.epochs) * epoch_steps)
        seen = labels(own.share, own.balance_labels) if isinstance(own, ClassObjective.Settings) else None
        colour = stages[-1].objective.model.spec.colour if stages else init.spec.colour if init else "rgb"
        seed_generators(plan.shared.seed + number, ranks.device)
        objective = kind(
            Task(own, training, validation, ranks, len(steps), seen, colour, resumed_bins.get(number), init, not stages)
        )
        plan.skip(number, objective.unused())
        if not (stages or init) and kind is not SelfMotion and own.backbone == "dorsalnet":
            _clear_unreached_taps(objective, kind.span or training.camera.frames)
        stages.append(Stage(objective, epoch, steps))
        epoch += own.epochs
    return stages


def _check_eyes(plan: Plan, eyes: tuple[str, ...], init: Model | None) -> None:
    """What follows from showing a network several eyes at once."""
    if init and max(len(init.eyes), len(eyes)) > 1 and init.eyes != eyes:
        seen = (", ".join(names) if len(names) > 1 else "one eye" for names in (init.eyes, eyes))
        raise InputError("init sees through {}, and this run through {}. Choose another eye or init.".format(*seen))
    for number, stage in enumerate(plan.stages if len(eyes) > 1 else ()):
        if OBJECTIVES[stage.objective].one_eye:
            raise InputError(f"The objective {stage.objective} takes one eye. Choose it, as with --set eye={eyes[0]}.")
        if isinstance(stage, CropSettings):
            plan.skip(number, {"mirror": "a mirrored view would give each eye the other's side"})


def labelled_keys(stages: list[Stage], training: Dataset) -> list[bytes]:
    """The clips whose class any stage sees."""
    seen = [labels.known for stage in stages if (labels := stage.objective.task.labels)]
    return training.keys[torch.cat(seen).unique().numpy()].tolist() if seen else []


@torch.no_grad()
def _clear_unreached_taps(objective: Objective, frames: int) -> None:
    """Zero the weights for frames that training never shows. Left random, they would spoil the answers to video."""
    for network in objective.modules():
        if isinstance(network, DorsalNet):
            for filters in (parameter for parameter in network.parameters() if parameter.ndim == 5):
                distance = (torch.arange(filters.shape[2]) - filters.shape[2] // 2).abs()
                filters[:, :, distance >= frames] = 0
