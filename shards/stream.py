"""Batches of clips, in an order that depends on the seed and the epoch alone."""

import logging
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate
from typing import Any

import joblib
import numpy as np
import torch
import torch.distributed as dist

from shards.cache import DecodedCache, empty_batch, local_ranks
from shards.dataset import Batch
from shards.reader import REQUESTS
from shards.splits import Dataset
from trajectories.distributions import stream
from trajectories.errors import InputError

log = logging.getLogger(__name__)

MAX_WORKERS = 32


class ClipStream:
    """Iterating gives one whole epoch, as batches on `device`. After `load_state_dict` it gives the rest of one.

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
        cores = max(1, min(joblib.cpu_count() // local_ranks(), MAX_WORKERS))
        self.workers = workers or (REQUESTS if dataset.remote else cores)
        self.epoch = 0
        self._done = 0  # the clips of this epoch that have been handed out, over all ranks
        self._resuming = False
        self._cache = DecodedCache.where_it_fits(dataset, self.device) if cache else None
        numbers = dataset.labels | dataset.entries
        self._numbers = {name: one.to(self.device) for name, one in numbers.items() if isinstance(one, torch.Tensor)}
        self._words = {name: one for name, one in numbers.items() if name not in self._numbers}

    def __len__(self) -> int:
        """Steps in an epoch."""
        return len(self._starts) - 1

    @property
    def cache_device(self) -> torch.device | None:
        """Where decoded clips are kept, if anywhere."""
        return self._cache.device if self._cache else None

    @property
    def step(self) -> int:
        """The steps of this epoch that have been taken."""
        return bisect_right(self._starts, self._done) - 1

    @step.setter
    def step(self, step: int) -> None:
        self._done = self._starts[step]

    @property
    def clips_done(self) -> int:
        """The position in clips, over all epochs and ranks."""
        return self.epoch * len(self.dataset) + self._done

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass, as with a `DistributedSampler`. A loaded position in it is kept."""
        if not (self._resuming and epoch == self.epoch):
            self.epoch, self._done = epoch, 0

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, and what its order depends on. It is the same on every rank."""
        return {"epoch": self.epoch, "clips": self._done} | self._ordering

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a position, which may have been saved at any batch size or number of ranks."""
        if state.keys() == {"epoch", "step"} and 0 <= state["step"] < len(self):
            log.warning("This state is from simgen 0.1.0, so its seed, corpus and batch size cannot be checked.")
            state = {"epoch": state["epoch"], "clips": self._starts[state["step"]]} | self._ordering
        for name, value in self._ordering.items():
            if name in state and state[name] != value:
                raise InputError(
                    f"This state was saved with {name} = {state[name]!r}, and this stream has {value!r}, so its clips "
                    f"come in another order. Use the same {name}, or start without the state."
                )
        if not (state.keys() >= self.state_dict().keys() and 0 <= state["clips"] < len(self.dataset)):
            raise InputError(f"{dict(state)!r:.200} is not a position in this stream. Give what state_dict returned.")
        self.epoch, self._done, self._resuming = int(state["epoch"]), int(state["clips"]), True

    @cached_property
    def _ordering(self) -> dict[str, Any]:
        seed = {"seed": int(self.seed)} if self.shuffle else {}
        corpus = self.dataset.identity()["sha256"]
        return {"corpus": corpus, "split": self.dataset.split, "shuffle": bool(self.shuffle)} | seed

    def order(self, epoch: int) -> list[np.ndarray]:
        """This rank's clips at each step of an epoch."""
        return self._shares(np.split(self._permutation(epoch), self._starts[1:-1]))

    def __iter__(self) -> Iterator[Batch]:
        if self._done and not self._resuming:  # a loop that always stops early must not always get the same clips
            self.set_epoch(self.epoch + 1)
        self._resuming = False
        batches = self._rest_of_epoch()
        yield from self._advance(self._shares(batches), map(len, batches))

    def follow(self, order: list[np.ndarray]) -> Iterator[Batch]:
        """The epoch from `step` on, with these clips at each of its steps."""
        return self._advance(order[self.step :], np.diff(self._starts[self.step :]).tolist())

    def fetch(self, order: list[np.ndarray]) -> Iterator[Batch]:
        """A batch for each list of clips. The position does not move."""
        # One copy for the epoch, as each copy to a GPU would wait for the steps queued there.
        indices = torch.from_numpy(np.concatenate(order)).to(self.device).split([len(clips) for clips in order])
        missing = list(map(self._cache.missing, order)) if self._cache else order
        for index, clips, fresh, arrays in zip(indices, order, missing, self._decode(missing), strict=True):
            if self._cache:
                self._cache.put(fresh, arrays)
                arrays = self._cache.get(index)
            batch: dict[str, Any] = {name: words[clips].tolist() for name, words in self._words.items()}
            batch |= {name: array.to(self.device, non_blocking=array.is_pinned()) for name, array in arrays.items()}
            yield batch | {name: numbers[index] for name, numbers in self._numbers.items()} | {"index": index}

    def _permutation(self, epoch: int) -> np.ndarray:
        count = len(self.dataset)
        return stream(self.seed, "order", epoch).permutation(count) if self.shuffle else np.arange(count)

    def _shares(self, batches: list[np.ndarray]) -> list[np.ndarray]:
        return [batch[self.rank :: self.ranks] for batch in batches]

    def _rest_of_epoch(self) -> list[np.ndarray]:
        """The batches of all ranks together. When shuffling, each has a clip for every rank."""
        rest = self._permutation(self.epoch)[self._done :]
        if self.shuffle and len(rest) < self.ranks:  # too few for a step, so they join the next epoch's first
            first, *others = np.split(self._permutation(self.epoch + 1), self._starts[1:-1])
            return [np.concatenate([rest, first]), *others]
        sizes = _batch_sizes(len(rest), self.batch_size)
        if self.shuffle and min(sizes) < self.ranks:
            sizes[-2:] = [sum(sizes[-2:])]
        return np.split(rest, np.cumsum(sizes)[:-1])

    def _advance(self, order: list[np.ndarray], sizes: Iterable[int]) -> Iterator[Batch]:
        """Hand out this rank's batches, moving the position by each step's clips over all ranks."""
        position = self.clips_done
        for batch, size in zip(self.fetch(order), sizes, strict=True):
            position += size
            self.epoch, self._done = divmod(position, len(self.dataset))
            if len(batch["index"]):
                yield batch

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
                arrays = empty_batch(self.dataset, len(clips), pinned=self.device.type == "cuda") if len(clips) else {}
                views = {name: array.numpy() for name, array in arrays.items()}
                pending.append((arrays, [pool.submit(fill, views, row, clip) for row, clip in enumerate(clips)]))
                if len(pending) > ahead:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            pool.shutdown(cancel_futures=True)


def _batch_sizes(clips: int, batch_size: int) -> list[int]:
    """Full batches, but for the last two, which share the remainder so that neither is tiny."""
    full, rest = divmod(clips, batch_size)
    if not rest or not full:
        return [batch_size] * full or [rest]
    return [batch_size] * (full - 1) + [(batch_size + rest + 1) // 2, (batch_size + rest) // 2]
