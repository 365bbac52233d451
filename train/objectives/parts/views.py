"""Random views of clips (B, T, H, W, C), made on their own device. A clip's frames share window and colours."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from train.objectives.base import Objective, float32

WIDEST = 4 / 3  # a window's shape, against the frame's
GREY_CHANCE = 0.2
MILD_AREA, STRONG_AREA = 0.7, 0.2


class CropSettings(Objective.Settings):
    mirror: bool = Field(True, description="Swap left and right. Turn it off for digits or text")
    least_area: float | None = Field(
        None,
        ge=0.01,
        le=1,
        description="The smallest random crop, as a share of the frame. By default 0.2 for deep_cluster, "
        "instance_recognition and local_aggregation, and 0.7 for the others",
    )
    rotation_deg: float = Field(0.0, ge=0, le=180, description="The largest random turn of a crop")


class ColourSettings(Objective.Settings):
    colour_jitter: float = Field(
        0.4,
        ge=0,
        le=0.5,
        description="Range of brightness, contrast, saturation and hue. A fifth of views are also made grey. "
        "With class labels, hue turns a quarter as far and none is grey. 0 turns it all off",
    )


class ViewSettings(CropSettings, ColourSettings):
    pass


def view(clips: Tensor, settings: ViewSettings, least_area: float) -> Tensor:
    """Cropped, turned, mirrored and recoloured, as floats from 0 to 255."""
    return recolour(sample(clips, windows(clips, settings, least_area)), settings.colour_jitter)


def windows(clips: Tensor, settings: CropSettings, least_area: float) -> Tensor:
    """Where each pixel of a view lies in its clip (B, H, W, 2), from -1 to 1. A `least_area` in the settings wins."""
    (height, width), least = clips.shape[2:4], settings.least_area or least_area
    area, shape, left, top, angle, side = 2 * torch.rand(6, len(clips), 1, 1, device=clips.device) - 1
    scale, stretch = (least + (1 - least) * (area + 1) / 2).sqrt(), (shape * math.log(min(WIDEST, 1 / least)) / 2).exp()
    wide, high = (scale * stretch).clamp(max=1), (scale / stretch).clamp(max=1)
    x = wide * ((2 * torch.arange(width, device=clips.device) + 1) / width - 1)
    y = high * ((2 * torch.arange(height, device=clips.device)[:, None] + 1) / height - 1)
    if settings.mirror and clips.shape[4] == 3:  # not with several eyes
        x = torch.where(side < 0, -x, x)
    angle = angle * math.radians(settings.rotation_deg)
    x, y = x * angle.cos() - y * angle.sin() * height / width, x * angle.sin() * width / height + y * angle.cos()
    return torch.stack([x + left * (1 - wide), y + top * (1 - high)], -1)


def sample(clips: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """The clips' values at `grid`, as floats. Beyond the frame, its edge goes on."""
    planes = clips.movedim(4, 2).flatten(1, 2).float()
    inside = 1 - 1 / clips.shape[3], 1 - 1 / clips.shape[2]  # by hand, as Apple's GPUs lack padding_mode="border"
    grid = torch.stack([axis.clamp(-edge, edge) for axis, edge in zip(grid.unbind(3), inside, strict=True)], 3)
    return F.grid_sample(planes, grid, mode, align_corners=False).unflatten(1, (clips.shape[1], -1)).movedim(2, 4)


def recolour(clips: Tensor, amount: float, grey_chance: float = GREY_CHANCE, hue_share: float = 1.0) -> Tensor:
    """Scale brightness, contrast and saturation by 1 +/- `amount`, turn hue by up to `amount * hue_share` of a
    circle, and make some clips grey.
    """
    if not amount:
        return clips.float()
    draws = torch.rand(5, len(clips), 1, 1, device=clips.device)
    brightness, contrast, saturation, hue = amount * (2 * draws[:4] - 1)
    saturation, hue = (1 + saturation) * (draws[4] >= grey_chance), math.tau * hue_share * hue
    same = torch.eye(3, device=clips.device)
    turn = hue.cos() * (same - 1 / 3) + hue.sin() * (same.roll(1, 0) - same.roll(-1, 0)) / math.sqrt(3)
    matrix = (1 + brightness) * (1 + contrast) * (1 / 3 + saturation * turn)
    pixels = clips.reshape(len(clips), -1, 3).float()  # several eyes change alike
    with float32(pixels):
        offset = -(1 + brightness) * contrast * pixels.mean((1, 2), keepdim=True)
        return torch.baddbmm(offset, pixels, matrix).clamp_(0, 255).view(clips.shape)
