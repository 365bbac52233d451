"""Keeping one GPU busy. It draws a clip far faster than a core can place and encode one, so a worker that has a GPU
spreads its shards over a process for each of its share of the cores. They all share that GPU."""

import logging
import os
import signal
from concurrent.futures import Future
from queue import Empty, SimpleQueue

from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.machine import cores
from simgen.run.plan import Job
from simgen.run.processes import activity
from simgen.run.watch import ATTEMPTS, Limits, Watch
from simgen.run.worker import Report, Reports, Worker
from trajectories.errors import RunError

log = logging.getLogger(__name__)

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
        self.config, self.count = config, count
        self._open()

    def write_all(self, store: Store, jobs: list[Job]) -> Reports:
        """If a process hangs, the others finish what there is to do. Then all are replaced, and its shard is redone."""
        limits, left = Limits.of(self.config, store), dict.fromkeys(jobs)
        for attempt in range(ATTEMPTS):
            pending = {self._pool.submit(_write, store, job): job for job in left}
            ended: SimpleQueue[Future[Report]] = SimpleQueue()
            for future in pending:
                future.add_done_callback(ended.put)
            watch, sign = Watch(limits.doubled(attempt)), None
            while pending and not sign:
                try:
                    done = ended.get(timeout=limits.interval)
                except Empty:
                    sign = watch.look(activity(os.getpid()))
                    continue
                del left[pending[done]]
                yield pending.pop(done), done.result()
                watch = Watch(limits.doubled(attempt))
            if not sign:
                return
            problem = f"The process that was making {next(iter(left)).name} on the GPU hung: {sign}."
            self.close()
            self._open()
            if attempt + 1 < ATTEMPTS:
                log.warning("%s It is replaced.", problem)
        raise RunError(f"{problem} That happened {ATTEMPTS} times. Finished shards are kept.")

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def _open(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        # Unlike multiprocessing, loky does not run the user's script again in each process.
        self._pool = ProcessPoolExecutor(
            self.count, initializer=_start, initargs=(self.config,), env=ONE_THREAD, timeout=IDLE_SECONDS
        )


def _start(config: Config) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run answers Ctrl-C, and then ends this process
    _worker = Worker(config)


def _write(store: Store, job: Job) -> Report:
    *_, entry = _worker.write(store, job)
    return entry
