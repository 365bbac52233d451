"""Heads: from the centre of the last layer (B, channels, h, w) to logits (B, 72 bins, 5 targets)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dorsalnet.bins import COUNT, TARGETS

GRID, WIDTH = 7, 96


class MeanHead(nn.Linear):
    """The paper's: a linear map of each channel's mean, blind to where things move."""

    def __init__(self, channels: int, targets: int = len(TARGETS)) -> None:
        super().__init__(channels, COUNT * targets)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.mean((2, 3))).unflatten(1, (COUNT, -1))


class Attention(nn.MultiheadAttention):
    """Calls `out_proj`, where torch's own only reads its weights and so would skip a hook on it."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        parts = map(F.linear, (query, key, value), self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3))
        query, key, value = (part.unflatten(2, (self.num_heads, -1)).transpose(1, 2) for part in parts)
        return self.out_proj(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)), None


class EncoderLayer(nn.Module):
    """A pre-norm `nn.TransformerEncoderLayer` without its fused kernel, which goes round the submodules."""

    def __init__(self) -> None:
        super().__init__()
        self.self_attn = Attention(WIDTH, 4, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        x = x + self.self_attn(normed, normed, normed)[0]
        return x + self.linear2(F.gelu(self.linear1(self.norm2(x))))


class SpatialHead(nn.Module):
    """A small transformer over a 7x7 grid. It sees the layout of the flow, which is where heading lies."""

    def __init__(self, channels: int, targets: int = len(TARGETS)) -> None:
        super().__init__()
        self.patches, self.norm, self.place = (
            nn.Conv2d(channels, WIDTH, 4, 2, 1),
            nn.LayerNorm(WIDTH),
            nn.Linear(2, WIDTH),
        )
        self.mix = nn.Sequential(EncoderLayer(), EncoderLayer())
        self.read = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, COUNT * targets)
        )

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):  # adaptive pooling would do, but MPS lacks it for sizes that do not divide
            if x.shape[axis] != 2 * GRID:
                x = x.repeat_interleave(2 * GRID, axis).unflatten(axis, (2 * GRID, -1)).mean(axis + 1)
        line = torch.linspace(-1, 1, GRID, device=x.device, dtype=x.dtype)
        cells = self.norm(self.patches(x).flatten(2).mT) + self.place(torch.cartesian_prod(line, line))
        return self.read(self.mix(cells).mean(1)).unflatten(1, (COUNT, -1))


HEADS = {"mean": MeanHead, "spatial": SpatialHead}
