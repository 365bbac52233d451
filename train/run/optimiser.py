"""The optimisers and the schedule of their learning rate."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from dorsalnet.spec import BACKBONES
from train.objectives.base import Objective
from train.settings import TrainSettings

WARM_UP = 0.03  # of the run
MOMENTUM = 0.9


def make_optimisers(objective: Objective, rate: Tensor) -> list[torch.optim.Optimizer]:
    """Optimisers that read their learning rate from a tensor, which a recorded CUDA graph sees change."""
    parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    # Muon roughens the first filters. That helps the spatial head's errors, but only spoils the model of V1.
    settings, brain_model = objective.settings, objective.model.spec.head == "mean"
    smooth = objective.model.backbone.conv.weight if brain_model and settings.backbone in BACKBONES else None
    orthogonal = [settings.optimiser == "muon" and one.ndim > 1 and one is not smooth for one in parameters]
    matrices = list(compress(parameters, orthogonal))
    others = list(compress(parameters, [not chosen for chosen in orthogonal]))
    adam = torch.optim.Adam(others, rate, fused=True, capturable=rate.is_cuda)
    return [adam, Muon(matrices, rate)] if matrices else [adam]


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """The rate of a step, counting from 0. A `linear` schedule rises briefly and then falls to nothing."""
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * min((step + 1) / (WARM_UP * steps), 1 - step / steps)


class Muon(torch.optim.Optimizer):
    """Momentum, with each weight matrix's update made orthogonal (Jordan et al., 2024).

    Motion lies in the faint differences between frames, which plain gradients are slow to reach. Torch's own Muon
    takes neither convolutions nor CUDA graphs.
    """

    def __init__(self, matrices: Iterable[Tensor], rate: Tensor) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike = defaultdict(list)
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            alike[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM).flatten(1)))
        for pairs in alike.values():
            weights, directions = zip(*pairs, strict=True)
            rows, columns = directions[0].shape
            updates = orthogonalise(torch.stack(directions)) * (group["lr"] * max(1, rows / columns) ** 0.5)
            for weight, update in zip(weights, updates, strict=True):
                weight.sub_(update.view_as(weight))


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of some matrices (N, rows, columns) near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT.contiguous()
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
