"""What the camera head's backbone sees: the local contrast of grey frames, at three scales side by side."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trajectories.errors import InputError

WIDTH, HEIGHT = 112, 80
SURROUND = 3.0  # pixels: the SD of the neighbourhood whose mean and contrast are taken out
FAINT = 2.0  # grey levels. Contrast below this is mostly noise, and is not amplified in full


def grey(pixels: Tensor) -> Tensor:
    """The luma (...) of RGB (..., 3)."""
    return 0.299 * pixels[..., 0] + 0.587 * pixels[..., 1] + 0.114 * pixels[..., 2]


def blur(images: Tensor, sd: float, stride: int = 1) -> Tensor:
    """A Gaussian blur of images (..., H, W), which also shrinks them by `stride`."""

    def weights(size: int) -> Tensor:
        pixels = torch.arange(size, device=images.device, dtype=images.dtype)
        gaps = (pixels[: size // stride, None] * stride + (stride - 1) / 2 - pixels) / sd
        return (-0.5 * gaps**2).masked_fill(gaps.abs() > 3, -torch.inf).softmax(1)

    with torch.autocast(images.device.type, enabled=False):
        return ((images @ weights(images.shape[-1]).T).mT @ weights(images.shape[-2]).T).mT


def contrast(images: Tensor) -> Tensor:
    """Grey images (..., H, W) less their local mean, over their local SD. Exposure then hardly matters."""
    detail = images - blur(images, SURROUND)
    return detail * (blur(detail**2, SURROUND) + FAINT**2).rsqrt()


def pyramid(clips: Tensor) -> Tensor:
    """The backbone's input (B, 1, T, 80, 168), from grey clips (B, T, H, W).

    DorsalNet's filters follow a few pixels a frame at most, so fast motion is read from the smaller copies.
    """
    height, width = clips.shape[2:]
    if abs(height * WIDTH / width - HEIGHT) > 0.5:
        raise InputError(
            f"This model reads frames of {WIDTH}x{HEIGHT}, or others of that shape, and these are {width}x{height}. "
            "Crop or pad them evenly, or use `simgen predict`, which does so."
        )
    if (height, width) != (HEIGHT, WIDTH):
        clips = F.interpolate(clips, (HEIGHT, WIDTH), mode="bilinear", antialias=True)
    half = blur(clips, 0.9, 2)
    quarter = F.pad(contrast(blur(half, 0.9, 2)), (WIDTH // 4, 0, HEIGHT // 4, 0))
    return torch.cat([contrast(clips), torch.cat([contrast(half), quarter], 2)], 3)[:, None]


def levels(layer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of a layer (B, C, h, w) that show the whole, the half and the quarter scale."""
    height, width = layer.shape[2], layer.shape[3] * 2 // 3
    return layer[..., :width], layer[..., : height // 2, width:], layer[..., -height // 4 :, -width // 4 :]
