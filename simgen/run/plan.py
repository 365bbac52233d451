"""Which shard, environment and world each clip belongs to. Only the shard depends on the size of the corpus."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from shards.manifest import SPLITS, Split, shard_name
from simgen.config.corpus import Config

GOLDEN = (5**0.5 - 1) / 2
FIRST_WORLDS = (2, 8, 32, 128, 256)  # where a split's first worlds end: even a tiny split sees several
BLOCKS_IN_A_WORLD = 256  # from there on. Without factors, a block is one clip


@dataclass(frozen=True)
class Job:
    """One shard: the unit of work, of retry and of resumption."""

    split: Split
    number: int
    indices: range

    @property
    def name(self) -> str:
        return shard_name(self.split, self.number)


def plan_jobs(config: Config) -> list[Job]:
    """Every shard of a corpus, the full ones first, so that workers finish together."""
    size, cells = config.shard_size, len(config.cells)
    jobs = [
        Job(split, start // size, range(start, min(start + size, blocks * cells)))
        for split, blocks in config.splits.counts(config.clips // cells).items()
        for start in range(0, blocks * cells, size)
    ]
    return sorted(jobs, key=lambda job: -len(job.indices))


def environment_numbers(config: Config, indices: range) -> list[int]:
    """Each clip's entry in `environments`. Steps of the golden ratio give any run of blocks nearly the exact mix."""
    bounds = list(accumulate(environment.weight for environment in config.environments))
    cells = len(config.cells)
    return [bisect_right(bounds, (index // cells + 0.5) * GOLDEN % 1 * bounds[-1]) for index in indices]


def world_seed(seed: int, split: Split, block: int) -> int:
    """The seed of a block's world. No two splits, and no two values of `seed`, share one."""
    number = bisect_right(FIRST_WORLDS, block) + max(block // BLOCKS_IN_A_WORLD - 1, 0)
    return seed << 32 | number << 2 | SPLITS.index(split)
