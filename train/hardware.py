"""The device that this process computes on, and the other processes that `torchrun` started beside it."""

import hashlib
import itertools
import os
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from trajectories.errors import InputError
from trajectories.settings import tidy

ISA_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKLDNN_MAX_CPU_ISA")  # oneDNN obeys the first that is set
SET_ON_FIRST_USE = ("TORCHINDUCTOR_CACHE_DIR", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK")  # by torch and scikit-learn
_GROUPS = itertools.count()


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is never MPS, whose 3D convolutions and batch norms have given wrong numbers without any error."""
    present = {"cuda": torch.cuda.is_available(), "cpu": True, "mps": torch.backends.mps.is_available()}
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
    return torch.device(name, number)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 arithmetic. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    limit = next(filter(None, map(os.environ.get, ISA_LIMITS)), "").upper()
    return (
        device.type == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and not limit.startswith(("SSE", "AVX2"))
        and limit not in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI")
    )


@contextmanager
def borrowed(device: torch.device) -> Iterator[None]:
    """Make a device current. Afterward the caller has its own again, with its random states and environment."""
    unset = [name for name in SET_ON_FIRST_USE if name not in os.environ]
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stack.callback(random.setstate, random.getstate())  # importing scikit-learn draws from it
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type != "cpu":
            module = torch.get_device_module(device)
            stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        for name in unset:
            stack.callback(os.environ.pop, name, None)
        yield


def seed_generators(seed: int, device: torch.device) -> None:
    """Like `torch.manual_seed` for one device, and quick enough to call at every step."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@dataclass(frozen=True)
class Ranks:
    """This process's rank among those that share a run. Alone, every exchange does nothing."""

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

    def agree(self, text: str) -> bool:
        """Whether every rank has the same text."""
        digests = self.gather(torch.tensor([[*hashlib.sha256(text.encode()).digest()]], device=self.device))
        return bool((digests == digests[0]).all())

    def follow_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite some tensors with the first rank's."""
        if self.count > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), 0)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """The caller's process group, which stays as it is, or else one that lasts as long as this block."""
    with ExitStack() as stack:
        if not _in_group() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            stack.callback(setattr, sys, "excepthook", sys.excepthook)  # torch replaces it
            store, rank, count = next(dist.rendezvous("env://"))
            store = dist.PrefixStore(f"simgen{next(_GROUPS)}", store)  # an earlier group's addresses are still in it
            backend = "nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, store=store, rank=rank, world_size=count)
            stack.callback(dist.destroy_process_group)
        if not _in_group() or dist.get_world_size() == 1:
            yield Ranks(device)
            return
        if f"{device.type}:" not in (backends := dist.get_backend_config()):
            raise InputError(
                f"This process group ({backends}) cannot carry {device.type} tensors. Set another device, or backend."
            )
        yield Ranks(device, dist.get_rank(), dist.get_world_size())
        # Nobody goes on before the run is saved, or exits while a thread of gloo's holds a tensor, which aborts.
        dist.barrier()


def _in_group() -> bool:
    return dist.is_available() and dist.is_initialized()
