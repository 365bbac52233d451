"""Batches of clips, in an order that depends on the seed and the epoch alone."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import joblib
import numpy as np
import psutil
import torch
import torch.distributed as dist

from shards.dataset import Batch
from shards.images import Dataset
from trajectories.distributions import stream
from trajectories.errors import InputError

CACHE_SHARE = 0.6  # of the free memory
MAX_WORKERS = 32


class ClipStream:
    """Iterating gives the rest of the current epoch, as batches on `device`, and then moves on to the next epoch.

    Every clip comes exactly once an epoch, in one permutation of the whole split. Under `torch.distributed` each
    batch of `batch_size` is divided among the ranks, and when shuffling they all take `len(stream)` steps. `workers`
    threads decode a few batches ahead. With `cache`, a split that fits in the GPU's memory, or else in the
    machine's, is decoded once and kept there.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        device: torch.device | str = "cpu",
        cache: bool = True,
        workers: int | None = None,
        rank: int | None = None,
        ranks: int | None = None,
    ) -> None:
        self.dataset, self.batch_size, self.shuffle, self.seed = dataset, batch_size, shuffle, seed
        self.device = torch.device(device)
        joined = dist.is_available() and dist.is_initialized()
        self.rank = rank if rank is not None else dist.get_rank() if joined else 0
        self.ranks = ranks if ranks is not None else dist.get_world_size() if joined else 1
        if batch_size < 1 or not 0 <= self.rank < self.ranks:
            raise InputError("batch_size must be at least 1, and rank between 0 and ranks - 1.")
        sizes = _batch_sizes(len(dataset), batch_size)
        self._starts = [0, *accumulate(sizes)]
        if shuffle and min(sizes) < self.ranks:
            raise InputError(
                f"{len(dataset):,} clips in batches of {batch_size} leave a batch of {min(sizes)}, too few for "
                f"{self.ranks} processes. Use a larger batch_size, more clips or fewer processes."
            )
        self.workers = workers or max(1, min(joblib.cpu_count() // _local_ranks(), MAX_WORKERS))
        self.epoch = self.step = 0

        self.cache_device = self._room() if cache else None
        """Where decoded clips are kept, if anywhere."""
        self._cache = self._empty(len(dataset), self.cache_device) if self.cache_device else {}
        self._cached = np.zeros(len(dataset), bool)
        self._labels = {name: labels.to(self.device) for name, labels in dataset.labels.items()}

    def __len__(self) -> int:
        """Steps in an epoch."""
        return len(self._starts) - 1

    @property
    def clips_done(self) -> int:
        """The clips handed out so far, over all epochs and ranks."""
        return self.epoch * len(self.dataset) + self._starts[self.step]

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch handed out. It is the same on every rank."""
        return {"epoch": self.epoch, "step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.step = state["epoch"], state["step"]

    def order(self, epoch: int) -> list[np.ndarray]:
        """This rank's clips at each step of an epoch."""
        count = len(self.dataset)
        order = stream(self.seed, "order", epoch).permutation(count) if self.shuffle else np.arange(count)
        return [batch[self.rank :: self.ranks] for batch in np.split(order, self._starts[1:-1])]

    def __iter__(self) -> Iterator[Batch]:
        return self.follow(self.order(self.epoch))

    def follow(self, order: list[np.ndarray]) -> Iterator[Batch]:
        """The rest of the epoch, with these clips at each of its steps."""
        for batch in self.fetch(order[self.step :]):
            self.epoch, self.step = divmod(self.epoch * len(self) + self.step + 1, len(self))
            if len(batch["index"]):
                yield batch

    def fetch(self, order: list[np.ndarray]) -> Iterator[Batch]:
        """A batch for each list of clips. The position does not move."""
        # One copy for the epoch, as each copy to a GPU would wait for the steps queued there.
        indices = torch.from_numpy(np.concatenate(order)).to(self.device).split([len(clips) for clips in order])
        missing = [clips[~self._cached[clips]] for clips in order]
        for index, clips, arrays in zip(indices, missing, self._decode(missing), strict=True):
            if self.cache_device:
                arrays = self._through_cache(index, clips, arrays)
            batch = {name: array.to(self.device, non_blocking=array.is_pinned()) for name, array in arrays.items()}
            yield batch | {name: labels[index] for name, labels in self._labels.items()} | {"index": index}

    def _through_cache(self, index: torch.Tensor, fresh: np.ndarray, arrays: Batch) -> Batch:
        for name, array in arrays.items():
            self._cache[name][torch.from_numpy(fresh)] = array.to(self.cache_device)
        self._cached[fresh] = True
        return {name: kept.index_select(0, index.to(kept.device)) for name, kept in self._cache.items()}

    def _decode(self, batches: Iterable[np.ndarray]) -> Iterator[Batch]:
        """The arrays of each list of clips, decoded on threads a little ahead of their use."""

        def fill(arrays: dict[str, np.ndarray], row: int, clip: int) -> None:
            for name, array in self.dataset.read(clip).items():
                arrays[name][row] = array

        def oldest() -> Batch:
            arrays, jobs = pending.popleft()
            for job in jobs:
                job.result()
            return arrays

        ahead = 2 + 2 * self.workers * self.ranks // self.batch_size
        pending: deque[tuple[Batch, list[Future[None]]]] = deque()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for clips in batches:
                arrays = self._empty(len(clips), pinned=self.device.type == "cuda") if len(clips) else {}
                views = {name: array.numpy() for name, array in arrays.items()}
                pending.append((arrays, [pool.submit(fill, views, row, clip) for row, clip in enumerate(clips)]))
                if len(pending) > ahead:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            pool.shutdown(cancel_futures=True)

    def _empty(self, clips: int, device: torch.device | str = "cpu", *, pinned: bool = False) -> Batch:
        return {
            name: torch.empty(clips, *shape, dtype=dtype, device=device, pin_memory=pinned)
            for name, (shape, dtype) in self.dataset.arrays.items()
        }

    def _room(self) -> torch.device | None:
        size = len(self.dataset) * sum(
            math.prod(shape) * dtype.itemsize for shape, dtype in self.dataset.arrays.values()
        )
        if self.device.type == "cuda" and size < CACHE_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            return self.device
        return torch.device("cpu") if size < CACHE_SHARE * _free_memory() / _local_ranks() else None


def _batch_sizes(clips: int, batch_size: int) -> list[int]:
    """Full batches, but for the last two, which share the remainder so that neither is tiny."""
    full, rest = divmod(clips, batch_size)
    if not rest or not full:
        return [batch_size] * full or [rest]
    return [batch_size] * (full - 1) + [(batch_size + rest + 1) // 2, (batch_size + rest) // 2]


def _local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _free_memory() -> int:
    """Bytes free on the machine, or under the limit of a container or SLURM job (cgroup v2) if that is less."""
    free = psutil.virtual_memory().available
    membership = Path("/proc/self/cgroup")
    if membership.exists():
        group = Path("/sys/fs/cgroup" + membership.read_text().rpartition("0::")[2].strip())
        for file in (folder / "memory.max" for folder in (group, *group.parents)):
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free
