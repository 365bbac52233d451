"""Writing shards, and reporting on them."""

import copy
import math
import time
from collections.abc import Generator
from contextlib import closing

from shards.manifest import Shard
from shards.store import Store
from shards.tar import ShardWriter
from simgen.config.corpus import Config
from simgen.run.clip_maker import ClipMaker, Tally
from simgen.run.plan import Job

REPORT_SECONDS = 0.5

Report = Tally | Shard
"""From a shard in the making: its counts so far, and at last its entry in the manifest."""
Reports = Generator[tuple[Job, Report], None, None]


class Worker:
    """It runs as a Ray actor, or in the caller's process."""

    def __init__(self, config: Config, number: int = 0) -> None:
        self.config, self.maker = config, ClipMaker(config, number)

    def write_all(self, store: Store, jobs: list[Job]) -> Reports:
        """Write some shards, in any order. Each one's last report is its entry in the manifest."""
        for job in jobs:
            with closing(self.write(store, job)) as reports:
                yield from ((job, report) for report in reports)

    def write(self, store: Store, job: Job) -> Generator[Report, None, None]:
        tally, reported = Tally(), -math.inf
        with ShardWriter(store, job.split, job.number, self.config.codec, self.config.compress) as writer:
            for clip in self.maker.clips(job.split, job.indices, tally):
                writer.add(clip)
                if time.monotonic() - reported > REPORT_SECONDS or tally.environments.total() == len(job.indices):
                    yield copy.deepcopy(tally)
                    reported = time.monotonic()
        yield writer.entry().model_copy(
            update={name: dict(counts) for name, counts in vars(tally).items() if name != "environments"}
        )

    def close(self) -> None:
        self.maker.close()
