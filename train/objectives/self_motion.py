"""The paper's objective: tell heading, rotation and speed from a clip."""

import logging
import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dorsalnet import TARGETS, Bins, DorsalNet
from dorsalnet.bins import unwrap
from dorsalnet.centre import centre
from shards.dataset import Batch
from train.metrics import cross_entropy, difference, error
from train.objectives.base import Objective, Task, float32
from train.objectives.parts import augment
from trajectories.errors import InputError

log = logging.getLogger(__name__)

SIDED = ("heading_yaw", "yaw_rate")  # the labels whose sign a mirror changes
MAX_ASYMMETRY = 4.0  # standard errors
PRIOR_CLIPS = 20_000
ASYMMETRIC = "this corpus's motion differs between left and right"


class SelfMotion(Objective):
    class Settings(Objective.Settings):
        head: Literal["mean", "spatial"] = "mean"
        crop: bool = True
        branch_dropout: float = Field(0.0, ge=0, lt=1)
        channel_dropout: float = Field(0.0, ge=0, lt=1)
        blur: bool = False
        jitter: float = Field(0.3, ge=0, lt=1)
        mirror: bool = True
        soft_bins: float = Field(0.5, ge=0, le=10)
        regression: float = Field(1.0, ge=0, le=1000)
        start_from_prior: bool = True
        zero_mean_filters: bool = True

        def unused(self) -> dict[str, str]:
            reasons = {"branch_dropout": f"it is a setting of the backbone dorsalnet, and not of {self.backbone}"}
            return super().unused() | (reasons if self.backbone != "dorsalnet" else {})

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        settings, training, validation = self.settings, task.training, task.validation
        if not training.labels:
            raise InputError(
                f"{training.store} holds images, which have no motion to learn. Choose another objective, such as "
                "--set objective=classification, or make a corpus with `simgen generate`."
            )
        if settings.backbone != "dorsalnet":
            log.warning(
                "%s sees one frame at a time, so it can only guess self-motion from a still.", settings.backbone
            )
        self.mirror = settings.mirror and all(_symmetric(target, training.labels[target]) for target in SIDED)
        bins = {}
        for target in TARGETS:
            labels = torch.cat([split.labels[target] for split in (training, validation) if split])
            bins[target] = Bins.fit(target, torch.cat([labels, -labels]) if self.mirror and target in SIDED else labels)
        if task.bins:
            bins = task.bins
            self.mirror &= all(bool(bins[target].holds(-training.labels[target]).all()) for target in SIDED)
        if settings.mirror and not self.mirror:
            log.info("Clips are not mirrored, as %s.", ASYMMETRIC)
        self.model = task.model(head=settings.head, bins=bins)
        # A constant label has no spread to measure errors by, so a bin's width is the least.
        self.spreads = {
            name: max(unwrap(name, training.labels[name]).std().item(), bins[name].width) for name in TARGETS
        }
        if settings.start_from_prior:
            self._start_from_prior()
        self._centre_filters()

    def loss(self, batch: Batch) -> Tensor:
        settings, model = self.settings, self.model
        x = model.normalise(model.middle(batch["rgb"]) if settings.crop else batch["rgb"])
        labels = {target: batch[target] for target in TARGETS}
        if self.mirror:
            chosen = torch.rand(len(x), device=x.device) < 0.5
            x = augment.mirror(x, chosen)
            labels |= {target: torch.where(chosen, -labels[target], labels[target]) for target in SIDED}
        if settings.blur:
            x = augment.blur(x)
        if settings.jitter:
            x = augment.jitter(x, settings.jitter)
        assert model.head is not None
        if isinstance(model.backbone, DorsalNet):
            features = centre(model.backbone, x, settings.branch_dropout, crop=settings.crop)
        else:
            features = model.backbone(x, "layer9")["layer9"][:, :, x.shape[2] // 2]
        with float32(x):
            logits = model.head(F.dropout2d(features.float(), settings.channel_dropout))
            wanted = [bins.soft(labels[target], settings.soft_bins) for target, bins in model.spec.bins.items()]
            loss = F.cross_entropy(logits, torch.stack(wanted, 2))
            if settings.regression:
                estimates = model.decode(logits)
                gaps = torch.stack([difference(t, estimates[t], labels[t]) / self.spreads[t] for t in TARGETS])
                loss = loss + settings.regression * F.smooth_l1_loss(gaps, torch.zeros_like(gaps), beta=0.1)
            return loss

    def unused(self) -> dict[str, str]:
        return {"mirror": ASYMMETRIC} if self.settings.mirror and not self.mirror else {}

    def after_step(self, batch: Batch, step: int) -> None:
        self._centre_filters()

    @torch.no_grad()
    def _centre_filters(self) -> None:
        """Filters that sum to zero across space are blind to brightness, which otherwise swamps texture and motion."""
        if self.settings.zero_mean_filters:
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
        *_, last = (module for module in self.model.modules() if isinstance(module, nn.Linear))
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
