"""Judging whether new clips belong with a corpus's own, or with another node's, by drawing a few of them again."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from shards.clip import Clip, clip_key, decode, encode
from shards.corpus import Maker
from shards.manifest import VERSION, Manifest, Shard
from shards.store import Store
from shards.tar import read_shard
from simgen.config.corpus import Config
from simgen.config.embedded import EmbeddedEnvironment
from simgen.run.clip_maker import ClipMaker
from simgen.run.fingerprint import MAPS, check_environments
from simgen.run.plan import Job, environment_numbers
from trajectories.errors import InputError

SAMPLED = 3  # clips of each environment
SAMPLED_AFTER_AN_EDIT = 24  # of a Python world whose text has changed
JSON_TOLERANCE = 1e-5  # metres, radians and so on
# Another processor's rounding moves a few edges past a sample, and a GPU's a few more.
MAX_CHANGED_SHARE = {"cpu": 0.005, "cuda": 0.02}
MAX_MEAN_LEVELS = {"cpu": 0.1, "cuda": 0.5}


class ConfiguredMaker(Maker):
    """Today's code with one configuration."""

    def __init__(self, config: Config) -> None:
        self.config, self.fingerprint = config, check_environments(config)

    def update(self, config: dict[str, Any]) -> dict[str, Any]:
        """Keys that are new since then get their defaults. A Python world's text is left to `check`."""
        ours = self.config.model_dump(mode="json")
        try:  # only our own values are loaded, never a manifest's
            known = _only_keys_of(config, ours)
            filled = _with_keys_of(shareable(self.config if known == ours else Config.parse(known)), config)
        except InputError:
            filled = json.loads(json.dumps(config))
        for there, here in zip(_entries(filled), ours["environments"], strict=False):
            if "sha256" in there and here.get("world", "").lower().endswith(".py"):
                there["sha256"] = here["sha256"]
        return filled

    def check(self, store: Store, earlier: Manifest, kept: list[Shard]) -> None:
        if earlier.fingerprint.startswith(MAPS) and self.fingerprint not in ("", earlier.fingerprint):
            raise InputError(f"{store} was begun with other builds of its AirSim maps. Use those, or a new folder.")
        pairs = zip(_entries(earlier.config), shareable(self.config)["environments"], strict=False)
        edited = {number for number, (there, here) in enumerate(pairs) if there.get("sha256") != here.get("sha256")}
        shards = {shard.final_name: shard for shard in reversed(kept)}
        jobs = [_job(self.config, shard) for shard in shards.values()]
        with closing(ClipMaker(self.config.model_copy(update={"device": "cpu"}))) as maker:
            for job, indices in sample(self.config, jobs, edited).items():
                for index, stored in _stored(store, shards[job.name], indices):
                    if difference := compare(stored, redraw(maker, job, index), self.config.device):
                        raise InputError(
                            f"{store} was begun with code or world files that draw differently from these (simgen "
                            f"{earlier.version} then, {VERSION} now): {difference}. Continue it with those, or use a "
                            "new folder."
                        )


def shareable(config: Config) -> dict[str, Any]:
    """The configuration without the user's folders and machines, which change no clip. A file is known by its hash."""
    table = config.model_dump(mode="json", exclude={"environments": {"__all__": {"instance"}}})
    for environment in table["environments"]:
        if "world" in environment:
            environment["world"] = Path(environment["world"]).name
    table["motion"]["path"] = Path(table["motion"]["path"]).name
    return table


def sample(config: Config, jobs: list[Job], edited: set[int] | None = None) -> dict[Job, list[int]]:
    """A few clips of each embedded environment, spread from its first to its last."""
    wanted = {
        number: SAMPLED_AFTER_AN_EDIT if number in (edited or ()) else SAMPLED
        for number, environment in enumerate(config.environments)
        if isinstance(environment, EmbeddedEnvironment)
    }
    jobs = sorted(jobs, key=lambda job: (job.number, job.split))
    found: dict[int, list[tuple[Job, int]]] = defaultdict(list)
    spread = _spread(jobs, SAMPLED_AFTER_AN_EDIT)
    for position, job in enumerate([*spread, *jobs]):
        sought = wanted.keys() if position < len(spread) else wanted.keys() - found.keys()  # then only the rare ones
        if not sought:
            break
        for index, number in zip(job.indices, environment_numbers(config, job.indices), strict=True):
            if number in sought:
                found[number].append((job, index))
    chosen = defaultdict(list)
    for number, clips in found.items():
        for job, index in _spread(clips, wanted[number]):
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
    """A clip as it would be read back, after any loss to its codec."""
    clip = next(maker.clips(job.split, range(index, index + 1)))
    return decode(clip.key, encode(clip, maker.config.codec))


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


def _same_table(one: Any, other: Any) -> bool:
    """Two tables that share no key, such as a uniform and a normal distribution, are two values."""
    return isinstance(one, dict) and isinstance(other, dict) and (not (one and other) or bool(one.keys() & other))


def _same_list(one: Any, other: Any) -> bool:
    return isinstance(one, list) and isinstance(other, list) and len(one) == len(other)


def _only_keys_of(model: Any, table: Any) -> Any:
    """A table without the keys that `model` lacks, at any depth."""
    if _same_table(model, table):
        return {key: _only_keys_of(model[key], value) for key, value in table.items() if key in model}
    return list(map(_only_keys_of, model, table)) if _same_list(model, table) else table


def _with_keys_of(model: Any, table: Any) -> Any:
    """A table with the entries of `model` that it lacks, at any depth."""
    if _same_table(model, table):
        return model | {key: _with_keys_of(model.get(key), value) for key, value in table.items()}
    return list(map(_with_keys_of, model, table)) if _same_list(model, table) else table
