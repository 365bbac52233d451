"""Random changes to normalised clips (B, 3, T, H, W), made on their own device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

VALUES_PER_THREAD = 400_000  # in one piece of a batch: a default clip


def piecewise(make: Callable[[slice], Tensor], clips: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """`make` for all of a batch. A CPU takes a few clips at a time, which then stay in its cache through every pass."""
    if not clips.is_cpu or torch.compiler.is_compiling():
        return make(slice(None))
    size = max(1, VALUES_PER_THREAD * torch.get_num_threads() // clips[0].numel())
    first = make(slice(size))
    shape, layout = (len(clips), *first.shape[1:]), torch.channels_last_3d
    whole = torch.empty(shape, dtype=dtype or first.dtype, device=first.device, memory_format=layout)
    for start in range(0, len(clips), size):
        whole[start : start + size] = make(slice(start, start + size)) if start else first
    return whole


def draw_blur(device: torch.device) -> Tensor:
    """An SD that is uniform from 0.1 to 2 pixels. One serves a batch."""
    return 0.1 + 1.9 * torch.rand((), device=device)


def blur(x: Tensor, sd: Tensor) -> Tensor:
    """A 5x5 Gaussian blur with reflected edges."""
    taps = (-0.5 * (torch.arange(-2, 3, device=x.device) / sd) ** 2).softmax(0)
    x = x.permute(0, 2, 3, 4, 1)  # as it lies in memory
    for axis in (2, 3):
        n = x.shape[axis]
        edges = [x.narrow(axis, max(0, min(i, n - 1)), 1) for i in (2, 1, n - 2, n - 3)]
        padded = torch.cat([*edges[:2], x, *edges[2:]], axis)
        x = padded.narrow(axis, 0, n) * taps[0]
        for shift in range(1, 5):
            x.addcmul_(padded.narrow(axis, shift, n), taps[shift])
    return x.permute(0, 4, 1, 2, 3)


def draw_jitter(clips: int, amount: float, device: torch.device) -> Tensor:
    """Each clip's offset and change of gain (2, B), of up to `amount` either way."""
    return amount * (2 * torch.rand(2, clips, device=device) - 1)


def jitter(x: Tensor, drawn: Tensor) -> Tensor:
    """Add its offset to each clip, and then scale it."""
    offset, gain = drawn.reshape(2, -1, 1, 1, 1, 1)
    return (x + offset).mul_(1 + gain)


def mirror(x: Tensor, chosen: Tensor, partners: Sequence[int] = ()) -> Tensor:
    """Swap left and right in the chosen clips (B,). Of several eyes, each then shows its partner's picture."""
    known = x.is_cpu and not torch.compiler.is_compiling()  # a GPU would have to wait for the answer
    if known and not chosen.any():
        return x
    flipped = x.flip(4)
    if len(partners) > 1:
        flipped = torch.cat([flipped[:, 3 * eye : 3 * eye + 3] for eye in partners], 1)
    return flipped if known and chosen.all() else torch.where(chosen.view(-1, 1, 1, 1, 1), flipped, x)
