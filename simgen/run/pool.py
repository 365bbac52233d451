"""The driver's side of a run on Ray: keeping actors busy, and replacing those that die.

Each actor writes its shards itself, so only counts come back. Each has one call under way, whose answer arrives on one
queue, so an answer costs the same however many actors there are.
"""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

from shards.manifest import Shard
from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.actor import Actor
from simgen.run.plan import Job
from simgen.run.worker import Report, Reports
from trajectories.errors import InputError, RunError

log = logging.getLogger(__name__)

ATTEMPTS = 4  # at one shard, or at starting one worker
SHARDS_AT_ONCE = {"cpu": 1, "cuda": 256}  # a GPU worker starts processes of its own to write them
TURN_SECONDS = 0.4
TURNS_A_SECOND = 200  # of all actors together: with many, turns grow longer
SURVEY_SECONDS = 1.0  # between looks at the cluster's size
PATIENCE_SECONDS = 30.0  # before saying that no worker has started
CLOSING_SECONDS = 3.0


@dataclass
class _Seat:
    """A worker's number, and the actor that has it now."""

    number: int
    actor: Any
    stage: Literal["starting", "working", "closing"] = "starting"
    jobs: list[Job] = field(default_factory=list)


class Pool:
    """Up to `most` actors: all at once, or with `elastic` as many as the cluster has room for at each moment.

    Each asks for a core and `gpus` of a GPU.
    """

    def __init__(
        self, ray: Any, config: Config, store: Store, fingerprint: str, most: int, *, gpus: float, elastic: bool = False
    ) -> None:
        self.ray, self.config, self.store, self.fingerprint = ray, config, store, fingerprint
        self.most, self.elastic = most, elastic
        self.resource, self.share = ("GPU", gpus) if gpus else ("CPU", 1)
        self.kind = ray.remote(num_cpus=1, num_gpus=gpus, scheduling_strategy="SPREAD", enable_task_events=False)(Actor)
        self.seats: dict[int, _Seat] = {}
        self.waiting: deque[Job] = deque()
        self.answers: SimpleQueue[tuple[_Seat, Future[Any]]] = SimpleQueue()
        self.failures: Counter[str] = Counter()

    def run(self, jobs: list[Job]) -> Reports:
        """Reports as they come. A shard that has to be redone reports that it is back at nothing."""
        self.waiting.extend(jobs)
        left, surveyed, heard = len(jobs), -math.inf, time.monotonic()
        try:
            while left:
                if (now := time.monotonic()) > surveyed + SURVEY_SECONDS:
                    surveyed = now
                    self._grow(left)
                if now > heard + PATIENCE_SECONDS and all(seat.stage == "starting" for seat in self.seats.values()):
                    log.warning("No worker is running. Waiting for Ray to find a free %s.", self.resource)
                    heard = math.inf
                try:
                    seat, answer = self.answers.get(timeout=SURVEY_SECONDS)
                except Empty:
                    continue
                heard = time.monotonic()
                for job, report in self._handle(seat, answer):
                    left -= isinstance(report, Shard)
                    yield job, report
        finally:
            self._close()

    def _grow(self, left: int) -> None:
        present = self.ray.cluster_resources().get(self.resource, 0)
        room = max(1, int(present) * int(1 / self.share)) if self.elastic else self.most
        for number in range(min(room, self.most, left) if self.waiting else 0):
            if number not in self.seats:
                self._start(number)

    def _start(self, number: int) -> None:
        seat = self.seats[number] = _Seat(number, self.kind.remote())
        self._expect(seat, seat.actor.start.remote(self.config, self.store, number, self.fingerprint, str(Path.cwd())))

    def _expect(self, seat: _Seat, call: Any) -> None:
        call.future().add_done_callback(lambda answer: self.answers.put((seat, answer)))

    def _handle(self, seat: _Seat, answer: Future[Any]) -> Iterator[tuple[Job, Report]]:
        if seat.stage == "closing":
            self.ray.kill(self.seats.pop(seat.number).actor)
            return
        try:
            result = answer.result()
        except self.ray.exceptions.RayError as error:
            lost, seat.jobs = seat.jobs, []
            self._recover(seat, lost, error)
            yield from ((job, (0, 0)) for job in lost)
            return
        if seat.stage == "starting":
            del self.failures[f"Starting worker {seat.number}"]
            self._next_turn(seat)
            return
        news, records = result
        seat.jobs = [job for job in seat.jobs if not isinstance(news.get(job), Shard)]
        self._next_turn(seat)  # first, so that it works while the manifest is saved
        for record in records:
            logging.getLogger(record.name).handle(record)
        yield from news.items()

    def _next_turn(self, seat: _Seat) -> None:
        new = []
        if not seat.jobs:
            count = min(SHARDS_AT_ONCE[self.config.device], math.ceil(len(self.waiting) / len(self.seats)))
            new = seat.jobs = [self.waiting.popleft() for _ in range(count)]
        seat.stage = "working" if seat.jobs else "closing"
        self._expect(seat, seat.actor.work.remote(new, self._turn) if seat.jobs else seat.actor.close.remote())

    @property
    def _turn(self) -> float:
        return max(TURN_SECONDS, len(self.seats) / TURNS_A_SECOND)

    def _recover(self, seat: _Seat, lost: list[Job], error: Any) -> None:
        """Have lost shards redone and a dead actor replaced, or stop the run if trying again cannot help."""
        raised = isinstance(error, self.ray.exceptions.RayTaskError)
        cause = error.cause if raised else error
        if isinstance(cause, InputError):
            raise cause from None
        problem = str(cause) if isinstance(cause, RunError) else f"{type(cause).__name__}: {cause}"
        if not raised:
            problem = f"its process died. Ray says: {' '.join(str(error).split())}"
        tasks = [f"Making {job.name}" for job in lost] or [f"Starting worker {seat.number}"]
        self.failures.update(tasks)
        task = max(tasks, key=self.failures.__getitem__)
        if self.failures[task] >= ATTEMPTS:
            raise RunError(
                f"{task} failed {ATTEMPTS} times. Finished shards are kept. The last time: {problem}"
            ) from error
        log.warning("%s failed, and is tried again: %s", task, problem if raised else f"worker {seat.number} died.")
        self.waiting.extendleft(lost)
        if raised and seat.stage == "working":
            self._next_turn(seat)
        else:
            self.ray.kill(seat.actor)  # it may only be out of reach
            self._start(seat.number)

    def _close(self) -> None:
        """Let every worker drop its unfinished shards and close its simulators, but wait for none that is stuck."""
        seats = self.seats.values()
        try:
            closing = [seat.actor.close.remote().future() for seat in seats if seat.stage != "starting"]
            wait(closing, self._turn + CLOSING_SECONDS)
        finally:
            for seat in seats:
                with suppress(self.ray.exceptions.RayError):
                    self.ray.kill(seat.actor)
