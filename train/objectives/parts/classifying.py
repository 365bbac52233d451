"""What the objectives that see class labels share."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from shards.dataset import Batch
from shards.images import UNLABELLED
from train.objectives.base import Objective, Task
from train.objectives.parts.labels import cycle
from train.objectives.parts.views import MILD_AREA, ViewSettings, recolour, sample, windows

HUE_SHARE = 0.25


class ClassObjective(Objective):
    """An objective that sees some class labels, and whose model has a classifier."""

    class Settings(ViewSettings):
        usual_share: ClassVar[float] = 1.0

        labelled: float | None = Field(
            None,
            gt=0,
            le=1,
            description="The share of clips whose class is seen. By default 0.03, but 1 for classification",
        )
        balance_labels: bool = Field(
            False, description="Draw up to an equal share of labels from each class. It reads all labels to do so"
        )

        @property
        def share(self) -> float:
            return self.labelled or self.usual_share

        def unused(self) -> dict[str, str]:
            reasons = {"balance_labels": "it chooses which labels are seen, so it needs labelled below 1"}
            return super().unused() | (reasons if self.share == 1 else {})

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        assert task.labels
        self.model = task.model(classes=task.labels.classes)
        self.labels = nn.Buffer(task.labels.training, persistent=False)
        self.known = nn.Buffer(task.labels.known, persistent=False)
        self.register_buffer("held_out", task.labels.validation, persistent=False)

    def view(self, batch: Batch) -> Tensor:
        """A mild one, since a class is that of the centre, and colour is evidence of it."""
        clips, settings = self.model.middle(batch["rgb"]), self.settings
        return recolour(sample(clips, windows(clips, settings, MILD_AREA)), settings.colour_jitter, 0, HUE_SHARE)

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """There is no `loss` here: picking weights by it would use more labels than the run was given."""
        truth = self.get_buffer("held_out")[batch["index"]]
        return {"accuracy": (self.model.classify(batch["rgb"]).argmax(1) == truth)[truth != UNLABELLED].float()}


class SemiSupervised(ClassObjective):
    """At 3%, most batches would hold one label or none. So labelled clips are added, to make a quarter of each."""

    class Settings(ClassObjective.Settings):
        usual_share = 0.03

    def arrange(self, order: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        added = cycle(self.known.cpu().numpy(), [math.ceil(len(clips) / 3) for clips in order], rng)
        return [np.concatenate(pair) for pair in zip(order, added, strict=True)]

    @staticmethod
    def without_added(index: Tensor) -> Tensor:
        """The clips that the stream brought, which lead the batch."""
        return index[: 3 * len(index) // 4]
