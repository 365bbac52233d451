"""Steps that do not fit in memory: foreseeing them, and saying what to change."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from torch import Tensor

from shards.cache import free_memory
from shards.dataset import Batch
from train.objectives.base import Objective
from trajectories.errors import InputError, RunError

MAX_BYTES_PER_PIXEL = 2000  # several times what a step of the built-in networks keeps
FAILED_ALLOCATION = ("DefaultCPUAllocator", "bad_alloc", "out of memory")  # in torch's plain RuntimeErrors


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Turns a failed allocation, on any device, into an error that names the settings to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(words in str(error) for words in FAILED_ALLOCATION):
            raise RunError("Training ran out of memory. Use a smaller batch_size, or --set cache=false.") from error
        raise


def check_memory(objective: Objective, batch: Batch, clips: int, autocast: torch.autocast) -> None:
    """Refuse a step of so many clips that cannot fit, since the system would kill the process without a word.

    `batch` is a sample of a few clips. What the backward pass needs of each is counted, which is a lower bound.
    """
    free = free_memory() + psutil.swap_memory().free
    if clips * batch["rgb"][0, ..., 0].numel() * MAX_BYTES_PER_PIXEL < free:
        return
    doubled = {name: torch.cat([tensor, tensor]) for name, tensor in batch.items()}
    with autocast:
        each = (_kept_bytes(objective, doubled) - _kept_bytes(objective, batch)) / len(batch["index"])
    if clips * each > free:
        raise InputError(
            f"A step of {clips:,} clips needs over {clips * each / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            "are free. Use a smaller batch_size."
        )


def _kept_bytes(objective: Objective, batch: Batch) -> int:
    sizes = {}

    def count(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    before = [buffer.clone() for buffer in objective.buffers()]
    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        objective.train().loss(batch)
    for buffer, values in zip(objective.buffers(), before, strict=True):
        buffer.copy_(values)
    return sum(sizes.values())
