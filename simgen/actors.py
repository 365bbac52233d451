"""Workers as Ray actors. Each writes its shards itself, so only counts come back to the driver."""

from collections import deque
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from shards.manifest import Shard
from shards.store import Store
from simgen.cluster import local_ray
from simgen.config import Config
from simgen.plan import Job
from simgen.worker import Report, Worker
from trajectories.errors import RunError

CLOSING_SECONDS = 10.0


def run_on_actors(
    config: Config, store: Store, jobs: list[Job], count: int
) -> Generator[tuple[Job, Report], None, None]:
    waiting, gpus = deque(jobs), int(config.device == "cuda")
    busy: dict[Any, tuple[Any, Job]] = {}

    def assign(actor: Any) -> None:
        if waiting:
            job = waiting.popleft()
            busy[actor.write.remote(store, job)] = actor, job

    with local_ray(count, count * gpus) as ray:
        remote = ray.remote(num_cpus=1, num_gpus=gpus)(Worker)
        actors = [remote.remote(config, number) for number in range(count)]
        for actor in actors:
            assign(actor)
        while busy:
            (reports,), _ = ray.wait(list(busy))
            actor, job = busy[reports]
            try:
                report = ray.get(next(reports))
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                raise RunError(f"A worker died while making {job.name}. Rerun the command to go on.") from error
            if isinstance(report, Shard):
                del busy[reports]
                assign(actor)
            yield job, report
        with suppress(ray.exceptions.RayError):
            ray.get([actor.close.remote() for actor in actors], timeout=CLOSING_SECONDS)
