"""The device that this process computes on, and the other processes that `torchrun` started beside it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from trajectories.errors import InputError
from trajectories.settings import tidy


def pick_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if (name := tidy(name)) == "auto":
        name = next(kind for kind in present if present[kind])
    if not present.get(name):
        usable = ", ".join(kind for kind in present if present[kind])
        raise InputError(f"PyTorch {torch.__version__} finds no device {name!r} here. Choose from: auto, {usable}.")
    if name != "cuda":
        return torch.device(name)
    number = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    if number >= torch.cuda.device_count():
        raise InputError(f"There are more processes than GPUs. Use --nproc-per-node {torch.cuda.device_count()}.")
    torch.cuda.set_device(number)
    return torch.device(name, number)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 arithmetic. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def seed_generators(seed: int, device: torch.device) -> None:
    """Like `torch.manual_seed` for one device, and quick enough to call at every step."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that share a run. Alone, every exchange does nothing."""

    device: torch.device
    rank: int = 0
    count: int = 1

    def total(self, tensor: Tensor) -> Tensor:
        """Sum a tensor over the ranks, in place."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, rows: Tensor) -> Tensor:
        """Every rank's rows, the first rank's first. They may differ in number."""
        if self.count == 1:
            return rows
        sizes = self.total(len(rows) * (torch.arange(self.count, device=self.device) == self.rank)).tolist()
        everyone = rows.new_zeros(sum(sizes), *rows.shape[1:])
        everyone.split(sizes)[self.rank].copy_(rows)
        return self.total(everyone)

    def anyone(self, flag: bool) -> bool:
        return flag if self.count == 1 else bool(self.total(torch.tensor(int(flag), device=self.device)))

    def follow_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite some tensors with the first rank's."""
        if self.count > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), 0)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, dist.get_rank(), dist.get_world_size())
        dist.barrier()  # or Python may exit while a thread of gloo's still holds the last tensor, which aborts
    finally:
        dist.destroy_process_group()
