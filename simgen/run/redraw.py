"""Judging whether new clips belong with a corpus's own, or with another node's, by drawing a few of them again."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from shards.clip import Clip, clip_key, decode, encode
from shards.corpus import Maker
from shards.manifest import VERSION, Manifest, Shard
from shards.store import Store
from shards.tar import read_shard
from simgen.config.corpus import Config
from simgen.config.embedded import EmbeddedEnvironment
from simgen.config.stored import shareable, with_new_keys
from simgen.run.any_map import entries_of_any_map
from simgen.run.clip_maker import ClipMaker
from simgen.run.fingerprint import MAPS, check_environments
from simgen.run.plan import Job, environment_numbers
from trajectories.errors import InputError

SAMPLED = 3  # clips of each environment
SAMPLED_AFTER_AN_EDIT = 24  # of the text of a Python world or path
JSON_TOLERANCE = 1e-5  # metres, radians and so on
# Another processor's rounding moves a few edges past a sample, and a GPU's a few more.
MAX_CHANGED_SHARE = {"cpu": 0.005, "cuda": 0.02}
MAX_MEAN_LEVELS = {"cpu": 0.1, "cuda": 0.5}


class ConfiguredMaker(Maker):
    """Today's code with one configuration."""

    def __init__(self, config: Config) -> None:
        self.config, self.fingerprint = config, check_environments(config)

    def update(self, config: dict[str, Any]) -> dict[str, Any]:
        """Keys that are new since then get their defaults. The text of Python files is left to `check`."""
        filled = with_new_keys(config, self.config)
        for there, here in self._edited(filled):
            there["sha256"] = here["sha256"]
        return filled

    def check(self, store: Store, earlier: Manifest, kept: list[Shard]) -> None:
        if earlier.fingerprint.startswith(MAPS) and self.fingerprint not in ("", earlier.fingerprint):
            raise InputError(f"{store} was begun with other builds of its AirSim maps. Use those, or a new folder.")
        shards = {shard.final_name: shard for shard in reversed(kept)}
        jobs = [_job(self.config, shard) for shard in shards.values()]
        count = SAMPLED_AFTER_AN_EDIT if self._edited(earlier.config) else SAMPLED
        with closing(ClipMaker(self.config.model_copy(update={"device": "cpu"}))) as maker:
            for job, indices in sample(self.config, jobs, count).items():
                for index, stored in _stored(store, shards[job.name], indices):
                    drawn = redraw(maker, job, index)
                    if not drawn.arrays:  # and where motions were dropped, even the labels depend on the map
                        known = ("environment", "conditions") if any(shards[job.name].drops.values()) else drawn.info
                        stored = Clip(stored.key, {key: stored.info[key] for key in known if key in stored.info}, {})
                    if difference := compare(stored, drawn, self.config.device):
                        raise InputError(
                            f"{store} was begun with code or world files that draw differently from these (simgen "
                            f"{earlier.version} then, {VERSION} now): {difference}. Continue it with those, or use a "
                            "new folder."
                        )

    def _edited(self, stored: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """The tables, there and here, of the Python worlds and paths whose text has changed."""
        ours = shareable(self.config)
        pairs = [*zip(_entries(stored), ours["environments"], strict=False), (stored.get("motion"), ours["motion"])]
        return [
            (there, here)
            for there, here in pairs
            if here.get("world", here.get("path", "")).lower().endswith(".py")
            and isinstance(there, dict)
            and there.get("sha256", here["sha256"]) != here["sha256"]
        ]


def sample(config: Config, jobs: list[Job], count: int = SAMPLED) -> dict[Job, list[int]]:
    """A few clips of each environment, spread from its first to its last."""
    wanted = set(range(len(config.environments)))
    jobs = sorted(jobs, key=lambda job: (job.number, job.split))
    found: dict[int, list[tuple[Job, int]]] = defaultdict(list)
    spread = _spread(jobs, SAMPLED_AFTER_AN_EDIT)
    for position, job in enumerate([*spread, *jobs]):
        sought = wanted if position < len(spread) else wanted - found.keys()  # then only the rare ones
        if not sought:
            break
        for index, number in zip(job.indices, environment_numbers(config, job.indices), strict=True):
            if number in sought:
                found[number].append((job, index))
    chosen = defaultdict(list)
    for clips in found.values():
        for job, index in _spread(clips, count):
            chosen[job].append(index)
    return chosen


def draw_sample(config: Config, jobs: list[Job]) -> list[Clip]:
    """The sample of some shards, as this machine's processor would store it."""
    with closing(ClipMaker(config.model_copy(update={"device": "cpu"}))) as maker:
        return [redraw(maker, job, index) for job, indices in sample(config, jobs).items() for index in indices]


def check_node(name: str, theirs: list[Clip], ours: list[Clip]) -> None:
    """Refuse a node whose sample is not the driver's."""
    if [clip.key for clip in theirs] != [clip.key for clip in ours]:
        found = ["its environments get other clips"]
    else:
        found = list(filter(None, [*map(compare, theirs, ours), *map(compare, ours, theirs)]))
    if found:
        raise InputError(
            f"The node {name} draws differently from this command: {found[0]}. Install the same on every node."
        )


def redraw(maker: ClipMaker, job: Job, index: int) -> Clip:
    """A clip as it would be read back, after any loss to its codec. From AirSim, only what its map does not decide."""
    config, (number,) = maker.config, environment_numbers(maker.config, range(index, index + 1))
    if not isinstance(config.environments[number], EmbeddedEnvironment):
        return Clip(clip_key(job.split, index), entries_of_any_map(config, job.split, index), {})
    clip = next(maker.clips(job.split, range(index, index + 1)))
    return decode(clip.key, encode(clip, config.codec))


def compare(there: Clip, here: Clip, device: str = "cpu") -> str | None:
    """How a clip differs from another by more than rounding explains, if it does. `here` may have more entries."""
    for name, value in there.info.items():
        if not _close(value, here.info.get(name)):
            return f"{there.key} differs in its {name}"
    for name, stored in there.arrays.items():
        drawn = here.arrays.get(name)
        if drawn is None or drawn.shape != stored.shape or not _alike(name, stored, drawn, device):
            return f"{there.key} differs in its {'pixels' if name.endswith('rgb') else name}"
    return None


def _alike(name: str, stored: np.ndarray, drawn: np.ndarray, device: str) -> bool:
    if not name.endswith("rgb"):
        return np.mean(~np.isclose(stored, drawn, 1e-3, 1e-3, equal_nan=True)) <= MAX_CHANGED_SHARE["cpu"]
    levels = np.maximum(stored, drawn) - np.minimum(stored, drawn)
    # A JPEG spreads one changed pixel thinly over its block, so only a clear change counts as one.
    return np.mean(levels > 8) <= MAX_CHANGED_SHARE[device] and np.minimum(levels, 8).mean() <= MAX_MEAN_LEVELS[device]


def _close(there: Any, here: Any) -> bool:
    if isinstance(there, dict) and isinstance(here, dict):
        return all(_close(value, here.get(key)) for key, value in there.items())
    if isinstance(there, list) and isinstance(here, list):
        return len(there) == len(here) and all(map(_close, there, here))
    if isinstance(there, float | int) and isinstance(here, float | int):
        return abs(there - here) <= JSON_TOLERANCE
    return there == here


def _job(config: Config, shard: Shard) -> Job:
    number = int(shard.final_name.removesuffix(".tar").rpartition("-")[2])
    return Job(shard.split, number, range(number * config.shard_size, number * config.shard_size + shard.clips))


def _stored(store: Store, shard: Shard, indices: list[int]) -> Iterator[tuple[int, Clip]]:
    left = {clip_key(shard.split, index): index for index in indices}
    for key, members in read_shard(store, shard):
        if key in left:
            yield left.pop(key), decode(key, members)
        if not left:
            return
    raise InputError(f"{shard.name} in {store} lacks {min(left)}, which this simgen puts there. Use a new folder.")


def _spread(items: list[Any], count: int) -> list[Any]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _entries(config: dict[str, Any]) -> list[dict[str, Any]]:
    entries = config.get("environments")
    return entries if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries) else []
