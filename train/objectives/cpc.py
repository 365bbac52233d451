"""Dense contrastive predictive coding (Han, Xie and Zisserman, 2019): pick out a clip's future at each position."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shards.dataset import Batch
from train.objectives.base import Objective, Task, float32
from train.objectives.parts.views import MILD_AREA, ViewSettings, recolour, sample, windows
from trajectories.errors import InputError

BLOCK, MAX_BLOCKS, AHEAD = 2, 8, 2  # frames in a block, blocks used, and blocks predicted
GRID, DROPOUT, GREY_CHANCE = 7, 0.1, 0.5


class PredictiveCoding(Objective):
    span = BLOCK

    class Settings(ViewSettings):
        pass

    settings: Settings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        frames, fewest = task.training.camera.frames, BLOCK * (AHEAD + 1)
        if frames < fewest:
            raise InputError(
                f"cpc needs clips of {fewest} frames or more, and those in {task.training.store} have {frames}. "
                "Generate a corpus with --set camera.frames=10."
            )
        self.model, self.blocks = task.model(), min(frames // BLOCK, MAX_BLOCKS)
        width = self.model.backbone.width
        self.context = nn.GRUCell(width, width)  # at each position alone, so a convolutional GRU with a 1x1 kernel
        self.predictor = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def loss(self, batch: Batch) -> Tensor:
        clips, settings = batch["rgb"][:, : BLOCK * self.blocks], self.settings
        frames = sample(clips, windows(clips, settings, MILD_AREA)).flatten(0, 1)[:, None]
        clips = recolour(frames, settings.colour_jitter, GREY_CHANCE).reshape(clips.shape)  # each frame its own way
        return contrastive_losses(scores(*self.predict(clips))).mean()

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        matrix = scores(*self.predict(batch["rgb"][:, : BLOCK * self.blocks]))
        right = matrix.argmax(1) == torch.arange(len(matrix), device=matrix.device)
        return {"loss": contrastive_losses(matrix), "accuracy": right.float()}

    def predict(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The last blocks' codes (steps, B * positions, C): as predicted from the earlier ones, and as they are."""
        blocks = clips.reshape(-1, BLOCK, *clips.shape[2:])  # each is encoded alone, so that no future leaks
        maps = self.model.backbone.unrectified(self.model.normalise(blocks)).float().mean(2)
        if max(maps.shape[2:]) > GRID:
            maps = F.avg_pool2d(maps, [-(-side // GRID) for side in maps.shape[2:]], ceil_mode=True)
        codes = maps.unflatten(0, (len(clips), -1)).permute(1, 0, 3, 4, 2).flatten(1, 3)
        with float32(codes):
            state = torch.zeros_like(codes[0])
            predictions: list[Tensor] = []
            for step in range(len(codes) - 1):
                seen = codes[step] if not predictions else predictions[-1]
                state = F.dropout(self.context(F.relu(seen), state), DROPOUT, self.training)
                if step >= len(codes) - AHEAD - 1:
                    predictions.append(self.predictor(state))
        return torch.stack(predictions), codes[-AHEAD:]


def scores(predicted: Tensor, actual: Tensor) -> Tensor:
    """Every prediction against every true code. The matching pairs lie on the diagonal."""
    with float32(predicted):
        return predicted.flatten(0, 1) @ actual.flatten(0, 1).T


def contrastive_losses(matrix: Tensor) -> Tensor:
    return F.cross_entropy(matrix, torch.arange(len(matrix), device=matrix.device), reduction="none")
