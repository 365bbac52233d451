"""Keeping one GPU busy. It draws a clip some fifty times faster than a core can place and encode one, so a worker
that has a GPU spreads its shards over a process for each core. They all share that GPU."""

from collections.abc import Generator

from joblib.externals.loky import ProcessPoolExecutor, as_completed

from shards.store import Store
from simgen.config import Config
from simgen.machine import cores
from simgen.plan import Job
from simgen.worker import Report, Worker

PROCESS_BYTES = 2**30  # of the GPU's memory: a context, a world and a batch
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

_worker: Worker  # in each process of the pool


def gpu_processes() -> int:
    from numba import cuda

    return min(cores(), int(cuda.current_context().get_memory_info().free) // PROCESS_BYTES)


def write_in_processes(
    config: Config, store: Store, jobs: list[Job], count: int
) -> Generator[tuple[Job, Report], None, None]:
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    pool = ProcessPoolExecutor(count, initializer=_start, initargs=(config,), env=ONE_THREAD)
    try:
        pending = {pool.submit(_write, store, job): job for job in jobs}
        for done in as_completed(pending):
            yield pending.pop(done), done.result()
    finally:
        pool.shutdown(kill_workers=True)


def _start(config: Config) -> None:
    global _worker
    _worker = Worker(config)


def _write(store: Store, job: Job) -> Report:
    *_, entry = _worker.write(store, job)
    return entry
