"""Relative position (Doersch, Gupta and Efros, 2015): tell in which of eight directions one patch lies from another."""

from itertools import permutations, product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Objective, Task
from train.objectives.parts.views import ColourSettings, recolour
from trajectories.errors import InputError

PATCH = 2 / 7  # of the frame's shorter side: 32 pixels of 112
MIN_SIDE, HIDDEN = 14, 256
CORNERS = tuple(product((0, 1), repeat=2))
OFFSETS = tuple(offset for offset in product((-1, 0, 1), repeat=2) if any(offset))
"""The classes, as (down, right)."""
PAIRS = tuple(
    (first, second, OFFSETS.index((CORNERS[second][0] - CORNERS[first][0], CORNERS[second][1] - CORNERS[first][1])))
    for first, second in permutations(range(len(CORNERS)), 2)
)
"""Two patches of the 2x2 grid, and their class."""


class RelativePosition(Objective):
    class Settings(ColourSettings):
        pass

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        side = min(task.training.camera.height, task.training.camera.width)
        if side < MIN_SIDE:
            raise InputError(f"relative_position needs frames of {MIN_SIDE} pixels or more a side, not {side}.")
        self.model, self.patch = task.model(), round(PATCH * side)
        width = self.model.backbone.width
        self.head = nn.Sequential(nn.Linear(2 * width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(OFFSETS)))
        self.pairs, self.corners, self.offsets = (
            nn.Buffer(torch.tensor(table), persistent=False) for table in (PAIRS, CORNERS, OFFSETS)
        )

    def loss(self, batch: Batch) -> Tensor:
        patches = recolour(self.patches(self.model.middle(batch["rgb"])), self.settings.colour_jitter)
        return self._losses(self._logits(patches)).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """Sky and ground give the vertical away, so the two axes are scored apart."""
        logits = self._logits(self.patches(self.model.middle(batch["rgb"])))
        right = self.offsets[logits.argmax(2)] == self.offsets[self.pairs[:, 2]]
        scores = {"accuracy": right.all(2), "vertical_accuracy": right[..., 0], "horizontal_accuracy": right[..., 1]}
        return {"loss": self._losses(logits)} | {name: hits.float().mean(1) for name, hits in scores.items()}

    def patches(self, clips: Tensor) -> Tensor:
        """Four of each clip (4B, T, p, p, 3), from a grid placed at random, half a patch apart and then jittered."""
        count, device, patch = len(clips), clips.device, self.patch
        pitch, jitter = patch + patch // 2, max(1, patch // 10)
        rows, columns = (
            torch.randint(side - pitch - patch - jitter + 1, (count, 1, 1), device=device)
            + pitch * self.corners[:, axis, None]
            + torch.randint(jitter + 1, (count, len(CORNERS), 1), device=device)
            + torch.arange(patch, device=device)
            for axis, side in enumerate(clips.shape[2:4])
        )
        clip = torch.arange(count, device=device).view(-1, 1, 1, 1)
        return clips[clip, :, rows[..., None], columns[:, :, None]].flatten(0, 1).movedim(3, 1)

    def _logits(self, patches: Tensor) -> Tensor:
        features = self.model.pooled(patches).unflatten(0, (-1, len(CORNERS)))
        return self.head(features[:, self.pairs[:, :2]].flatten(2)).float()

    def _losses(self, logits: Tensor) -> Tensor:
        return F.cross_entropy(logits.mT, self.pairs[:, 2].expand(len(logits), -1), reduction="none").mean(1)
