"""Keeping one GPU busy. It draws a clip far faster than a core can place and encode one, so a worker that has a GPU
spreads its shards over a process for each of its share of the cores. They all share that GPU."""

import signal
from concurrent.futures import as_completed

from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.machine import cores
from simgen.run.plan import Job
from simgen.run.worker import Report, Reports, Worker

MAX_PROCESSES = 16
PROCESS_BYTES = 2**30  # of the GPU's memory: a context, a world and a batch
IDLE_SECONDS = 20  # after which a process ends, as it must if the run was killed
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

_worker: Worker  # in each process of the pool


def gpu_processes(gpus: int) -> int:
    """How many feed one GPU, on a machine whose cores serve `gpus` of them."""
    from numba import cuda

    room = int(cuda.current_context().get_memory_info().free) // PROCESS_BYTES
    return max(1, min(cores() // gpus, room, MAX_PROCESSES))


def open_worker(config: Config, jobs: list[Job], number: int = 0, gpus: int = 1) -> "Worker | GpuPool":
    """What writes these shards best. `gpus` is how many GPU workers share this machine's cores."""
    embedded = all(environment.simulator == "embedded" for environment in config.environments)
    if config.device == "cuda" and embedded and sum(len(job.indices) for job in jobs) > config.shard_size:
        return GpuPool(config, min(gpu_processes(gpus), len(jobs)))
    return Worker(config, number)


class GpuPool:
    def __init__(self, config: Config, count: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        # Unlike multiprocessing, loky does not run the user's script again in each process.
        self._pool = ProcessPoolExecutor(
            count, initializer=_start, initargs=(config,), env=ONE_THREAD, timeout=IDLE_SECONDS
        )

    def write_all(self, store: Store, jobs: list[Job]) -> Reports:
        pending = {self._pool.submit(_write, store, job): job for job in jobs}
        for done in as_completed(pending):
            yield pending.pop(done), done.result()

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _start(config: Config) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run answers Ctrl-C, and then ends this process
    _worker = Worker(config)


def _write(store: Store, job: Job) -> Report:
    *_, entry = _worker.write(store, job)
    return entry
