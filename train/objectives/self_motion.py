"""The paper's objective: tell heading, rotation and speed from a clip."""

import logging
import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dorsalnet import TARGETS, Bins, DorsalNet, Model
from dorsalnet.bins import unwrap
from dorsalnet.centre import centre
from dorsalnet.changes import unchanged
from dorsalnet.spec import BACKBONES, MAX_TARGETS
from shards.dataset import Batch
from train.metrics import cross_entropy, difference, error
from train.objectives.base import Objective, Task, float32
from train.objectives.parts import augment
from train.settings import Names
from train.targets import SIDED, UNITS
from trajectories.errors import InputError

log = logging.getLogger(__name__)

MAX_ASYMMETRY = 4.0  # standard errors
PRIOR_CLIPS = 20_000


class SelfMotion(Objective):
    class Settings(Objective.Settings):
        targets: Names = Field(
            TARGETS,
            min_length=1,
            max_length=MAX_TARGETS,
            description="Any numbers that every clip's JSON has. Only heading_yaw wraps as an angle",
        )
        head: Literal["mean", "spatial"] = Field(
            "mean",
            description="mean is the paper's. spatial is two transformer layers over a 7x7 grid, and estimates better",
        )
        crop: bool = Field(
            True,
            description="Compute only what the head reads. The logits are the same, but batch norm takes its "
            "statistics from the crop, where the authors took them from whole clips",
        )
        branch_dropout: float = Field(
            0.0, ge=0, lt=1, description="Chance of dropping a residual branch, for each clip"
        )
        channel_dropout: float = Field(0.0, ge=0, lt=1, description="Chance of dropping a channel before the head")
        blur: bool = Field(False, description="Blur with a 5x5 Gaussian whose SD is 0.1 to 2 pixels")
        jitter: float = Field(0.3, ge=0, lt=1, description="Range of the random brightness and contrast")
        mirror: bool = Field(
            True,
            description="Swap left and right. It is off, and true is refused, unless the corpus's motion is "
            "symmetric and every target is a label of motion",
        )
        soft_bins: float = Field(0.5, ge=0, le=10, description="The SD, in bins, over which each label is spread")
        regression: float = Field(1.0, ge=0, le=1000, description="Weight of a smooth L1 loss on the estimates")
        start_from_prior: bool = Field(True, description="Begin by answering with the labels' distributions")
        zero_mean_filters: bool = Field(
            True,
            description="Hold the first layer's filters at zero mean across space. With init, only if they have it",
        )

        def unused(self) -> dict[str, str]:
            reasons = super().unused()
            if self.backbone != "dorsalnet":
                reasons["branch_dropout"] = f"it is a setting of the backbone dorsalnet, and not of {self.backbone}"
            if self.backbone not in BACKBONES:
                reasons |= dict.fromkeys(("crop", "zero_mean_filters"), "it is a setting of the built-in backbones")
            return reasons

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        settings, training, validation = self.settings, task.training, task.validation
        if not training.labels:
            raise InputError(
                f"{training.store} holds images, which have no motion to learn. Choose another objective, such as "
                "--set objective=classification, or make a corpus with `simgen generate`."
            )
        if training.camera.min_fov_deg:
            raise InputError(
                f"Each clip of {training.store} has its own lens, and the heads of self_motion know only one. "
                "Use --set objective=camera_motion."
            )
        if settings.backbone == "resnet18":
            log.warning("resnet18 sees one frame at a time, so it can only guess self-motion from a still.")
        self.skipped: dict[str, str] = {}
        self.sided = [target for target in SIDED if target in settings.targets]
        self._choose_mirror()
        splits = [split for split in (training, validation) if split]
        labels = {name: torch.cat([split.labels[name] for split in splits]) for name in settings.targets}
        if self.mirror:
            labels |= {name: torch.cat([labels[name], -labels[name]]) for name in self.sided}
        bins = {name: Bins.fit(name, values) for name, values in labels.items()}
        kept = self._head_to_keep(labels, bins)
        if task.bins and task.bins.keys() == bins.keys():
            bins = task.bins
            self.mirror &= all(bool(bins[name].holds(-training.labels[name]).all()) for name in self.sided)
        elif kept:
            bins = kept.spec.bins
        self.model = task.model(head=settings.head, bins=bins)
        # A constant label has no spread to measure errors by, so a bin's width is the least.
        self.spreads = {name: max(unwrap(name, training.labels[name]).std().item(), bins[name].width) for name in bins}
        if kept:
            self.model.get_submodule("head").load_state_dict(kept.get_submodule("head").state_dict())
            self.skipped["start_from_prior"] = "the head of init is kept"
        elif settings.start_from_prior:
            self._start_from_prior()
        self._choose_centring()
        self._centre_filters()

    def _choose_mirror(self) -> None:
        labels, reason = self.task.training.labels, None
        self.partners = self.task.training.camera.mirrored_eyes()
        if self.partners is None:
            reason = "an eye that is off the head's middle has no partner among the eyes that are shown"
        elif unknown := [target for target in self.settings.targets if target not in UNITS]:
            reason = f"it is not known what a mirror does to {unknown[0]}"
        elif not all(_symmetric(target, labels[target]) for target in self.sided):
            reason = "this corpus's motion differs between left and right"
        self.mirror = self.settings.mirror and not reason
        if self.settings.mirror and reason:
            log.info("Clips are not mirrored, as %s.", reason)
            self.skipped["mirror"] = reason

    def _head_to_keep(self, labels: dict[str, Tensor], fitted: dict[str, Bins]) -> Model | None:
        """`init`, if its head is of the kind that is asked for, and its bins serve these labels."""
        init = self.task.init
        if not (init and init.head and self.task.first):
            return None
        bins = init.spec.bins
        alike = init.spec.head == self.settings.head and bins.keys() == labels.keys() and not init.spec.flipped_pitch
        if alike and all(bins[name] == fitted[name] or bins[name].suit(name, labels[name]) for name in bins):
            return init
        log.info("The head of init does not fit these settings and labels, so a new one is trained.")
        return None

    def _choose_centring(self) -> None:
        self.centring = self.settings.zero_mean_filters and self.settings.backbone in BACKBONES
        if self.centring:
            filters = self.model.backbone.conv.weight
            if not filters.requires_grad:
                self.skipped["zero_mean_filters"] = "the first layer is frozen"
            elif self.task.init and filters.mean((-2, -1)).abs().max() > 1e-3 * filters.abs().max():
                self.skipped["zero_mean_filters"] = "centring the filters of init would undo what they have learnt"
            self.centring = "zero_mean_filters" not in self.skipped

    def loss(self, batch: Batch) -> Tensor:
        settings, model = self.settings, self.model
        clips = model.middle(batch["rgb"]) if settings.crop else batch["rgb"]
        labels = {target: batch[target] for target in model.spec.bins}
        chosen = torch.rand(len(clips), device=clips.device) < 0.5 if self.mirror else None
        if chosen is not None:
            labels |= {target: torch.where(chosen, -labels[target], labels[target]) for target in self.sided}
        x = self._augmented(clips, chosen)
        assert model.head is not None
        if isinstance(model.backbone, DorsalNet):
            features = centre(model.backbone, x, settings.branch_dropout, crop=settings.crop, fuse=True)
        else:
            features = model.read(x)
        with float32(x):
            logits = model.head(F.dropout2d(features.float(), settings.channel_dropout))
            wanted = [bins.soft(labels[target], settings.soft_bins) for target, bins in model.spec.bins.items()]
            loss = F.cross_entropy(logits, torch.stack(wanted, 2))
            if settings.regression:
                estimates = model.decode(logits)
                gaps = torch.stack([difference(t, estimates[t], labels[t]) / self.spreads[t] for t in labels])
                loss = loss + settings.regression * F.smooth_l1_loss(gaps, torch.zeros_like(gaps), beta=0.1)
            return loss

    def _augmented(self, clips: Tensor, mirrored: Tensor | None) -> Tensor:
        """The backbone's input."""
        settings, backbone = self.settings, self.model.backbone
        sd = augment.draw_blur(clips.device) if settings.blur else None
        drawn = augment.draw_jitter(len(clips), settings.jitter, clips.device) if settings.jitter else None

        def make(some: slice) -> Tensor:
            x = self.model.normalise(clips[some])
            x = x if mirrored is None else augment.mirror(x, mirrored[some], self.partners or ())
            x = x if sd is None else augment.blur(x, sd)
            return x if drawn is None else augment.jitter(x, drawn[:, some])

        rounded = torch.is_autocast_enabled("cpu") and unchanged(backbone)  # as its first convolution would do
        return augment.piecewise(make, clips, torch.get_autocast_dtype("cpu") if rounded else None)

    def unused(self) -> dict[str, str]:
        return self.skipped

    def after_step(self, batch: Batch, step: int) -> None:
        self._centre_filters()

    @torch.no_grad()
    def _centre_filters(self) -> None:
        """Filters that sum to zero across space are blind to brightness, which otherwise swamps texture and motion."""
        if self.centring:
            filters = self.model.backbone.conv.weight
            filters -= filters.mean((-2, -1), keepdim=True)

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.model(batch["rgb"]).float()
        with float32(logits):
            errors = {
                f"mae_{name}": error(name, guess, batch[name]) for name, guess in self.model.decode(logits).items()
            }
            return {"loss": cross_entropy(logits, self.model.spec.bins, batch).mean(1)} | errors

    @torch.no_grad()
    def _start_from_prior(self) -> None:
        """Begin by answering with the labels' own distributions."""
        *_, last = (module for module in self.model.get_submodule("head").modules() if isinstance(module, nn.Linear))
        training = self.task.training
        sample = slice(None, None, max(1, len(training) // PRIOR_CLIPS))
        priors = [bins.soft(training.labels[name][sample], 1).mean(0) for name, bins in self.model.spec.bins.items()]
        last.weight.zero_()
        last.bias.copy_((torch.stack(priors, 1) + 1e-5).log().flatten())


def _symmetric(target: str, labels: Tensor) -> bool:
    """Whether labels could come from a distribution that is its own mirror image, by Butler's test.

    Counted from the smallest magnitude up, their signs are then a fair random walk.
    """
    if target == "heading_yaw":  # straight back is its own mirror image, as straight ahead is
        labels = labels.where((labels.abs() - math.pi).abs() > 1e-6, 0)
    signs = labels[labels.abs().argsort(stable=True)].sign()
    return bool(signs.cumsum(0).abs().max() <= MAX_ASYMMETRY * math.sqrt(len(labels)))
