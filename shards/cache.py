"""Decoded clips, kept in memory. All the caches of a process draw on one budget for each device."""

import math
import os
import weakref
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import psutil
import torch

from shards.dataset import Batch
from shards.splits import Dataset

CACHE_SHARE = 0.6  # of the memory that would be free without any cache


class DecodedCache:
    _alive: ClassVar[weakref.WeakSet["DecodedCache"]] = weakref.WeakSet()

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.device, self.size = device, _decoded_bytes(dataset)
        self._arrays, self._held = empty_batch(dataset, len(dataset), device), np.zeros(len(dataset), bool)
        self._alive.add(self)

    @classmethod
    def where_it_fits(cls, dataset: Dataset, device: torch.device) -> Self | None:
        """A cache for a whole split on the GPU that it is read on, or else in the machine's memory, or else none."""
        for holder in [device] * (device.type == "cuda") + [torch.device("cpu")]:
            if _decoded_bytes(dataset) < cls.room(holder):
                return cls(dataset, holder)
        return None

    @classmethod
    def room(cls, device: torch.device) -> float:
        """The bytes of a device's budget that no cache has claimed."""
        others = [cache for cache in cls._alive if _same(cache.device, device)]
        claimed = sum(cache.size for cache in others)
        if device.type == "cuda":
            return CACHE_SHARE * (torch.cuda.mem_get_info(device)[0] + claimed) - claimed
        filled = sum(cache.size * cache._held.mean() for cache in others)  # the rest still counts as free
        return CACHE_SHARE * (free_memory() / local_ranks() + filled) - claimed

    def missing(self, clips: np.ndarray) -> np.ndarray:
        return clips[~self._held[clips]]

    def put(self, clips: np.ndarray, arrays: Batch) -> None:
        for name, array in arrays.items():
            self._arrays[name][torch.from_numpy(clips)] = array.to(self.device)
        self._held[clips] = True

    def get(self, index: torch.Tensor) -> Batch:
        return {name: kept.index_select(0, index.to(kept.device)) for name, kept in self._arrays.items()}


def empty_batch(dataset: Dataset, clips: int, device: torch.device | str = "cpu", *, pinned: bool = False) -> Batch:
    return {
        name: torch.empty(clips, *shape, dtype=dtype, device=device, pin_memory=pinned)
        for name, (shape, dtype) in dataset.arrays.items()
    }


def _decoded_bytes(dataset: Dataset) -> int:
    return len(dataset) * sum(math.prod(shape) * dtype.itemsize for shape, dtype in dataset.arrays.values())


def _same(one: torch.device, other: torch.device) -> bool:
    """Whether two devices may be the same. "cuda" may be any GPU."""
    return one.type == other.type and (one.index == other.index or None in (one.index, other.index))


def local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def free_memory() -> int:
    """Bytes free on the machine, or under the limit of a container or SLURM job (cgroup v2) if that is less."""
    free = psutil.virtual_memory().available
    membership = Path("/proc/self/cgroup")
    if membership.exists():
        group = Path("/sys/fs/cgroup" + membership.read_text().rpartition("0::")[2].strip())
        for file in (folder / "memory.max" for folder in (group, *group.parents)):
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free
