"""Silencing some channels of a layer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trajectories.errors import InputError


@dataclass(frozen=True)
class Lesion:
    """A forward hook for the module that makes a layer. Without `channels` it silences them all."""

    layer: str
    channels: tuple[int, ...] | None = None

    def __call__(self, module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        count = output.shape[1]
        channels = range(count) if self.channels is None else self.channels
        if wrong := [channel for channel in channels if not 0 <= channel < count]:
            raise InputError(f"{self.layer} has no channel {wrong[0]}. Its channels are 0 to {count - 1}.")
        return output.index_fill(1, torch.tensor(channels, dtype=torch.long, device=output.device), 0)
