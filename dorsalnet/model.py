"""A network with everything that it needs to be used rightly: preprocessing, head, bins and camera."""

import warnings
from collections.abc import Iterable
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, Field, field_validator
from torch import Tensor, nn

from dorsalnet.bins import TARGETS, Bins
from dorsalnet.centre import centre, middle_frames
from dorsalnet.errors import InputError
from dorsalnet.heads import HEADS
from dorsalnet.network import DorsalNet

Clips = Tensor | np.ndarray
"""RGB (B, T, H, W, 3): uint8, or floats from 0 to 255."""


class Spec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What is stored beside the weights. The defaults describe the published checkpoint's training."""

    head: Literal["mean", "spatial"] | None = "mean"
    bins: dict[str, Bins] = {target: Bins.paper(target) for target in TARGETS}
    mean: float = 123.0
    std: float = Field(75.0, gt=0)
    fps: float = Field(30.0, gt=0)
    fov_deg: float = Field(120.0, gt=0)
    width: int = Field(112, gt=0)
    height: int = Field(112, gt=0)
    frames: int = Field(10, gt=0)
    flipped_pitch: bool = False
    """Trained on the authors' labels, in which a positive heading pitch moves down."""

    @field_validator("bins")
    @classmethod
    def _order_bins(cls, bins: dict[str, Bins]) -> dict[str, Bins]:
        if set(bins) != set(TARGETS):
            raise ValueError(f"expected bins for {', '.join(TARGETS)}")
        return {target: bins[target] for target in TARGETS}


class Model(nn.Module):
    """DorsalNet for clips as they are stored. `Model()` is untrained; `dorsalnet.load` opens a trained one.

    `fps`, `fov_deg` (horizontal), `width`, `height` and `frames` describe the clips that it was trained on.
    """

    def __init__(self, spec: Spec | None = None) -> None:
        super().__init__()
        self.spec = spec = spec or Spec()
        self.fps, self.fov_deg = spec.fps, spec.fov_deg
        self.width, self.height, self.frames = spec.width, spec.height, spec.frames
        self.backbone = DorsalNet()
        self.head = HEADS[spec.head]() if spec.head else None
        self.eval()

    def layers(self, clips: Clips, names: Iterable[str] | str | None = None) -> dict[str, Tensor]:
        """The named layers (B, C, T, h, w), or all six, computing no deeper than is asked."""
        return self.backbone(self.normalise(_checked(clips)), names)

    def forward(self, clips: Clips) -> Tensor:
        """Logits (B, 72 bins, 5 targets)."""
        if self.head is None:
            raise InputError(
                "These weights have no head, so they predict nothing. Use their layers, or a linear probe."
            )
        return self.head(centre(self.backbone, self.normalise(middle_frames(_checked(clips)))))

    @torch.no_grad()
    def predict(self, clips: Clips) -> dict[str, Tensor]:
        """Each target's estimate (B,), in rad, rad/s and m/s."""
        return self.decode(self(clips))

    def decode(self, logits: Tensor) -> dict[str, Tensor]:
        """The mean of the distribution that the logits give each target."""
        chances = logits.softmax(1).unbind(2)
        return {target: bins.mean(p) for (target, bins), p in zip(self.spec.bins.items(), chances, strict=True)}

    def normalise(self, clips: Tensor) -> Tensor:
        """The backbone's input (B, 3, T, H, W), on its device."""
        weight = self.backbone.conv.weight
        x = clips.to(weight.device).to(weight.dtype, copy=True).permute(0, 4, 1, 2, 3)
        return x.sub_(self.spec.mean).div_(self.spec.std)


def _checked(clips: Clips) -> Tensor:
    if not isinstance(clips, Tensor):
        clips = torch.from_numpy(np.require(clips, requirements=["C", "W"]))
    if clips.ndim != 5 or clips.shape[-1] != 3 or 0 in clips.shape:
        raise InputError(
            f"Clips must have the shape (clips, frames, height, width, 3), not {tuple(clips.shape)}. "
            "For a single clip, pass clip[None]."
        )
    if clips.is_floating_point() and 0 < clips.max() <= 1:
        warnings.warn("These clips are all but black. Pixels run from 0 to 255, also as floats.", stacklevel=3)
    return clips
