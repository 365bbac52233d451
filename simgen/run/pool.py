"""The driver's side of a run on Ray: keeping actors busy, and replacing those that die or hang.

Each actor writes its shards itself, so only counts come back. Each has one call under way, whose answer arrives on one
queue, so an answer costs the same however many actors there are.
"""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

from shards.clip import Clip
from shards.manifest import Shard
from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.actor import Actor, Host
from simgen.run.clip_maker import Tally
from simgen.run.cluster import on_node
from simgen.run.fingerprint import installation
from simgen.run.plan import Job
from simgen.run.processes import Activity, activities, kill_tree
from simgen.run.redraw import check_node, draw_sample
from simgen.run.watch import ATTEMPTS, Limits, Watch
from simgen.run.worker import Report, Reports
from trajectories.errors import InputError, RunError

log = logging.getLogger(__name__)

SHARDS_AT_ONCE = {"cpu": 1, "cuda": 256}  # a GPU worker starts processes of its own to write them
TURN_SECONDS = 0.4
TURNS_A_SECOND = 200  # of all actors together: with many, turns grow longer
SURVEY_SECONDS = 1.0  # between looks at the cluster's size
PATIENCE_SECONDS = 30.0  # before saying that no worker has started
CLOSING_SECONDS = 3.0


@dataclass
class _Slot:
    """A worker's number, and the actor that has it now."""

    number: int
    actor: Any
    stage: Literal["waiting", "starting", "comparing", "working", "closing"] = "waiting"
    jobs: list[Job] = field(default_factory=list)
    host: Host | None = None
    """Known once Ray has found room for the actor."""
    watch: Watch | None = None


class Pool:
    """Up to `max_actors` actors: all at once, or with `elastic` as many as the cluster has room for at each moment.

    Each asks for a core and `gpus` of a GPU.
    """

    def __init__(
        self,
        ray: Any,
        config: Config,
        store: Store,
        fingerprint: str,
        max_actors: int,
        *,
        gpus: float,
        elastic: bool = False,
    ) -> None:
        self.ray, self.config, self.store, self.fingerprint = ray, config, store, fingerprint
        self.max_actors, self.elastic = max_actors, elastic
        self.resource = "GPU" if gpus else "CPU"
        self.share: float = gpus or 1
        self.kind = ray.remote(num_cpus=1, num_gpus=gpus, scheduling_strategy="SPREAD", enable_task_events=False)(Actor)
        self.slots: dict[int, _Slot] = {}
        self.waiting: deque[Job] = deque()
        self.answers: SimpleQueue[tuple[_Slot, Future[Any]]] = SimpleQueue()
        self.failures: Counter[str] = Counter()
        self.limits = Limits.of(config, store)
        self.hangs: Counter[str] = Counter()
        self._looks: dict[str, tuple[Future[Any], list[Watch]]] = {}  # under way, by node
        self._trusted = {installation()}

    def run(self, jobs: list[Job]) -> Reports:
        """Reports as they come. A shard that has to be redone reports that it is back at nothing."""
        self.waiting.extend(jobs)
        self._sampled = [jobs[0], jobs[-1], max(jobs, key=lambda job: job.number)]
        left, surveyed, heard = len(jobs), -math.inf, time.monotonic()
        try:
            while left:
                if (now := time.monotonic()) > surveyed + SURVEY_SECONDS:
                    surveyed = now
                    self._grow(left)
                    yield from self._replace_hung()
                if now > heard + PATIENCE_SECONDS and all(slot.stage == "waiting" for slot in self.slots.values()):
                    log.warning("No worker is running. Waiting for Ray to find a free %s.", self.resource)
                    heard = math.inf
                try:
                    slot, answer = self.answers.get(timeout=SURVEY_SECONDS)
                except Empty:
                    continue
                heard = time.monotonic()
                for job, report in self._handle(slot, answer):
                    left -= isinstance(report, Shard)
                    yield job, report
        finally:
            self._close()

    def _grow(self, left: int) -> None:
        present = self.ray.cluster_resources().get(self.resource, 0)
        room = max(1, int(present) * int(1 / self.share)) if self.elastic else self.max_actors
        for number in range(min(room, self.max_actors, left) if self.waiting else 0):
            if number not in self.slots:
                self._start(number)

    def _start(self, number: int) -> None:
        slot = self.slots[number] = _Slot(number, self.kind.remote())
        self._expect(slot, slot.actor.host.remote())

    def _expect(self, slot: _Slot, call: Any) -> None:
        hangs = max(map(self.hangs.__getitem__, _tasks(slot)))  # so that what is only very slow is done in the end
        slot.watch = Watch(self.limits.doubled(hangs + (self.config.device == "cuda")))  # a GPU's pool acts first
        call.future().add_done_callback(lambda answer: self.answers.put((slot, answer)))

    def _handle(self, slot: _Slot, answer: Future[Any]) -> Iterator[tuple[Job, Report]]:
        if self.slots.get(slot.number) is not slot:  # it hung, and has been replaced
            return
        if slot.stage == "closing":
            self.ray.kill(self.slots.pop(slot.number).actor)
            return
        try:
            result = answer.result()
        except self.ray.exceptions.RayError as error:
            yield from self._recover(slot, error)
            return
        if slot.stage != "working":
            self._prepare(slot, result)
            return
        news, records = result
        slot.jobs = [job for job in slot.jobs if not isinstance(news.get(job), Shard)]
        self._next_turn(slot)  # first, so that it works while the manifest is saved
        for record in records:
            logging.getLogger(record.name).handle(record)
        yield from news.items()

    def _prepare(self, slot: _Slot, result: Any) -> None:
        """Take a new actor one step further towards its first shard."""
        host = slot.host = slot.host or result
        if slot.stage == "waiting":
            slot.stage, folder = "starting", str(Path.cwd())
            self._expect(slot, slot.actor.start.remote(self.config, self.store, slot.number, self.fingerprint, folder))
        elif slot.stage == "starting" and host.installation not in self._trusted:
            slot.stage = "comparing"
            self._expect(slot, slot.actor.draw_sample.remote(self._sampled))
        else:
            if slot.stage == "comparing":
                check_node(host.name, result, self._own_sample)
                self._trusted.add(host.installation)
            del self.failures[f"Starting worker {slot.number}"]
            self._next_turn(slot)

    @cached_property
    def _own_sample(self) -> list[Clip]:
        return draw_sample(self.config, self._sampled)

    def _replace_hung(self) -> Iterator[tuple[Job, Report]]:
        """A silent actor's process is looked at by a task on its node, since the actor itself may be unable to say."""
        seen: dict[Watch, Activity] = {}
        for node, (look, watches) in list(self._looks.items()):
            if look.done():
                del self._looks[node]
                seen |= {} if look.exception() else dict(zip(watches, look.result(), strict=True))
        due: dict[str, dict[int, Watch]] = defaultdict(dict)
        for slot in list(self.slots.values()):
            if not (slot.host and slot.watch and (slot.watch.due or slot.watch in seen)) or slot.stage == "closing":
                continue
            if slot.watch not in seen:
                due[slot.host.node][slot.host.pid] = slot.watch
            if sign := slot.watch.look(seen.get(slot.watch)):
                on_node(self.ray, slot.host.node, kill_tree, slot.host.pid, slot.host.started)
                self.hangs.update(_tasks(slot))
                problem = f"worker {slot.number} (process {slot.host.pid} on {slot.host.name}) hung: {sign}."
                yield from self._retry(slot, problem, problem, replace=True)
        for node in due.keys() - self._looks.keys():
            self._looks[node] = on_node(self.ray, node, activities, list(due[node])).future(), list(due[node].values())

    def _next_turn(self, slot: _Slot) -> None:
        new = []
        if not slot.jobs:
            count = min(SHARDS_AT_ONCE[self.config.device], math.ceil(len(self.waiting) / len(self.slots)))
            new = slot.jobs = [self.waiting.popleft() for _ in range(count)]
        slot.stage = "working" if slot.jobs else "closing"
        self._expect(slot, slot.actor.work.remote(new, self._turn) if slot.jobs else slot.actor.close.remote())

    @property
    def _turn(self) -> float:
        return max(TURN_SECONDS, len(self.slots) / TURNS_A_SECOND)

    def _recover(self, slot: _Slot, error: Any) -> Iterator[tuple[Job, Report]]:
        if not isinstance(error, self.ray.exceptions.RayTaskError):
            problem = f"its process died. Ray says: {' '.join(str(error).split())}"
            return self._retry(slot, problem, f"worker {slot.number} died.", replace=True)
        if isinstance(cause := error.cause, InputError):
            raise cause from None
        problem = str(cause) if isinstance(cause, RunError) else f"{type(cause).__name__}: {cause}"
        return self._retry(slot, problem, problem, replace=slot.stage != "working", error=error)

    def _retry(
        self, slot: _Slot, problem: str, in_short: str, *, replace: bool, error: Exception | None = None
    ) -> Iterator[tuple[Job, Report]]:
        """Have a slot's shards redone, or stop the run if they have failed too often."""
        tasks = _tasks(slot)
        self.failures.update(tasks)
        task = max(tasks, key=self.failures.__getitem__)
        if self.failures[task] >= ATTEMPTS:
            raise RunError(
                f"{task} failed {ATTEMPTS} times. Finished shards are kept. The last time: {problem}"
            ) from error
        log.warning("%s failed, and is tried again: %s", task, in_short)
        lost, slot.jobs = slot.jobs, []
        self.waiting.extendleft(lost)
        if replace:
            self.ray.kill(slot.actor)  # it may only be out of reach
            self._start(slot.number)
        else:
            self._next_turn(slot)
        return ((job, Tally()) for job in lost)

    def _close(self) -> None:
        """Let every worker drop its unfinished shards and close its simulators, but wait for none that is stuck."""
        slots = self.slots.values()
        try:
            closing = [slot.actor.close.remote().future() for slot in slots if slot.stage in ("working", "closing")]
            wait(closing, self._turn + CLOSING_SECONDS)
        finally:
            for slot in slots:
                with suppress(self.ray.exceptions.RayError):
                    self.ray.kill(slot.actor)


def _tasks(slot: _Slot) -> list[str]:
    return [f"Making {job.name}" for job in slot.jobs] or [f"Starting worker {slot.number}"]
