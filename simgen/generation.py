"""The generation run: plan the shards, hand them to workers, keep the manifest."""

import hashlib
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from shards.corpus import CorpusWriter, writing_corpus
from shards.manifest import Manifest, Shard
from shards.store import Location, Store
from simgen.config import Config, ConfigSource, load_config
from simgen.machine import cores, gpus
from simgen.plan import Job, plan_jobs
from simgen.progress import Progress
from simgen.worker import Report, Worker
from trajectories.errors import InputError

MOST_WORKERS = 10_000

Reports = Generator[tuple[Job, Report], None, None]


def generate(
    out: Location,
    config: ConfigSource = None,
    *,
    clips: int | None = None,
    seed: int | None = None,
    world: Location | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Manifest:
    """Make a corpus at `out`, or finish, mend or extend the one there, and return its manifest.

    `config` is a TOML file, a table or a `Config`; `overrides` maps dotted keys to values, as `--set` does. `workers`
    defaults to one for each core, or for each GPU with `device="cuda"`. One worker runs in this process, without Ray.
    The bytes do not depend on the number.
    """
    settings = load_config(config, clips=clips, seed=seed, world=world, device=device, overrides=overrides)
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"workers must be between 1 and {MOST_WORKERS:,}, not {workers}.")
    store, jobs = Store(out), plan_jobs(settings)
    plan = {job.name: len(job.indices) for job in jobs}
    # Where AirSim's instances come from changes no clip, and a corpus that is shared should name no one's machines.
    table = settings.model_dump(mode="json", exclude={"environments": {"__all__": {"instance"}}})
    with writing_corpus(store, table, plan, settings.clip_bytes(), check_environments(settings)) as corpus:
        if jobs := [job for job in jobs if job.name not in corpus.kept]:
            with Progress(settings.clips, "clips", corpus.manifest.clips, shown=progress) as shown:
                _collect(_start(settings, store, jobs, workers), corpus, shown)
    return corpus.manifest


def check_environments(config: Config) -> str:
    """Refuse an environment that cannot be recorded here, and return one digest of what draws them all."""
    digests = [environment.check(config.outputs) for environment in config.environments]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:16]


def _start(config: Config, store: Store, jobs: list[Job], workers: int | None) -> Reports:
    limits = [environment.most_workers() or MOST_WORKERS for environment in config.environments]
    count = min(workers or (gpus() if config.device == "cuda" else cores()), len(jobs), *limits)
    if count == 1:
        return _run_here(config, store, jobs)
    from simgen.actors import run_on_actors

    return run_on_actors(config, store, jobs, count)


def _run_here(config: Config, store: Store, jobs: list[Job]) -> Reports:
    with closing(Worker(config)) as worker:
        yield from worker.write_all(store, jobs)


def _collect(reports: Reports, corpus: CorpusWriter, progress: Progress) -> None:
    clips, rejected = corpus.manifest.clips, sum(corpus.manifest.rejections.values())
    counted: dict[Job, tuple[int, int]] = {}
    with closing(reports):
        for job, report in reports:
            before = counted.pop(job, (0, 0))
            if isinstance(report, Shard):
                corpus.add(report)
                now = report.clips, sum(report.rejections.values())
            else:
                now = counted[job] = report
            clips, rejected = clips + now[0] - before[0], rejected + now[1] - before[1]
            progress.update(clips, f"{rejected:,} places rejected")
