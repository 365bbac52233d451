"""The generation run: plan the shards, hand them to workers, keep the manifest."""

import logging
import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from shards.corpus import CorpusWriter, writing_corpus
from shards.manifest import Manifest, Shard
from shards.store import Location, Store
from simgen.config.corpus import Config, ConfigSource, load_config
from simgen.config.stored import shareable
from simgen.run import machine
from simgen.run.child import in_child
from simgen.run.clip_maker import Tally
from simgen.run.cluster import cluster_address, connected, joined_ray, local_ray
from simgen.run.gpu_pool import GpuPool, open_worker
from simgen.run.gpu_share import gpu_share, launches
from simgen.run.plan import Job, plan_jobs
from simgen.run.pool import Pool
from simgen.run.progress import Progress
from simgen.run.redraw import ConfiguredMaker
from simgen.run.watch import Limits, watched
from simgen.run.worker import Report, Reports
from trajectories.errors import InputError

log = logging.getLogger(__name__)

MAX_WORKERS = 10_000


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
    address: str | None = None,
    progress: bool = True,
) -> Manifest:
    """Make a corpus at `out`, a folder or an fsspec URL, or finish, repair or extend the one there.

    `config` is a TOML file, a table or a `Config`; `overrides` maps dotted keys to values, as `--set` does. `workers`
    defaults to one for each core, or for each GPU with `device="cuda"`; the bytes do not depend on it. One worker runs
    in this process, without Ray. `address` (or RAY_ADDRESS, or a `ray.init` of the caller's) names a cluster to use.
    """
    settings = load_config(config, clips=clips, seed=seed, world=world, device=device, overrides=overrides)
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be between 1 and {MAX_WORKERS:,}, not {workers}.")
    store, jobs = Store(out), plan_jobs(settings)
    plan = {job.name: len(job.indices) for job in jobs}
    address = cluster_address(address) if address or workers != 1 else None
    maker = ConfiguredMaker(settings)
    with writing_corpus(store, shareable(settings), plan, settings.clip_bytes(), maker) as corpus:
        if jobs := [job for job in jobs if job.name not in corpus.kept]:
            with Progress(settings.clips, "clips", corpus.manifest.clips, shown=progress) as shown:
                _collect(_work(maker, corpus, jobs, workers, address), corpus, shown, len(settings.cells))
    for warning in corpus.manifest.mover_warnings:
        log.warning("%s", warning)
    return corpus.manifest


def count_workers(config: Config, jobs: list[Job], asked: int | None, *, local: bool) -> int:
    """The most workers that a run uses."""
    limited = [one for one in config.environments if local or not launches(one)]  # a cluster has GPUs of its own
    limits = [len(jobs), asked, MAX_WORKERS, *(environment.max_workers() for environment in limited)]
    if local and config.device == "cuda":
        limits.append(machine.gpus())
    if local and not asked:  # for less than a shard's worth of clips, starting Ray would cost more than it saves
        limits += [machine.cores(), math.ceil(sum(len(job.indices) for job in jobs) / config.shard_size)]
    return min(filter(None, limits))


def _work(
    maker: ConfiguredMaker, corpus: CorpusWriter, jobs: list[Job], workers: int | None, address: str | None
) -> Reports:
    config = maker.config
    count = count_workers(config, jobs, workers, local=not address)
    if count == 1 and not address:
        with closing(open_worker(config, jobs)) as worker:
            reports = worker.write_all(corpus.store, jobs)
            yield from reports if isinstance(worker, GpuPool) else watched(reports, Limits.of(config, corpus.store))
        return
    run = config, corpus.store, maker.fingerprint, jobs, count, address, bool(address) and not workers
    yield from _on_ray(*run) if address and connected() else in_child(_on_ray, *run)


def _on_ray(
    config: Config, store: Store, fingerprint: str, jobs: list[Job], count: int, address: str | None, elastic: bool
) -> Reports:
    with joined_ray(address) if address else local_ray(count, count * (config.device == "cuda")) as ray:
        gpus = gpu_share(config, ray.cluster_resources().get("GPU", 0) if address else None)
        if not gpus:  # so Ray does not limit the maps on a GPU
            count = min([count, *(one.max_workers() for one in config.environments if launches(one))])
        yield from Pool(ray, config, store, fingerprint, count, gpus=gpus, elastic=elastic).run(jobs)


def _collect(reports: Reports, corpus: CorpusWriter, progress: Progress, cells: int) -> None:
    total, latest = Tally(), dict[Job, Report]()
    for shard in corpus.manifest.shards:
        total.add(shard)
    with closing(reports):
        for job, report in reports:
            total.add(latest.pop(job, Tally()), -1)
            total.add(report)
            total.check_losses(cells)
            if isinstance(report, Shard):
                corpus.add(report)
            else:
                latest[job] = report
            dropped = f", motions dropped: {total.drops.total():,}" if total.drops.total() else ""
            progress.update(total.environments.total(), f"locations rejected: {total.rejections.total():,}{dropped}")
