"""One clip's way: draw, place, trajectory, clearance, render, labels. It is the same for every simulator."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

from shards.clip import Clip, clip_key, describe
from shards.manifest import SPLITS, Split
from simgen.config.corpus import Config, ConfigSource, load_config
from simgen.run.plan import environment_numbers, plan_jobs, world_seed
from trajectories.distributions import stream
from trajectories.errors import InputError, suggest
from trajectories.paths.base import Draw, Placement
from trajectories.settings import tidy
from trajectories.simulator import Environment, Scene, Simulator

MAX_DROPPED = 0.02  # the share of an environment's motions. With more, its labels would be skewed
MAX_MOTIONS = 6  # of one clip. Within that share, all are dropped once in 16 billion clips


def clips(config: ConfigSource = None, split: str = "train", **options: Any) -> Iterator[Clip]:
    """The clips that `generate` would write to a split, in the same order, with no disk.

    Each has its `key`, its JSON as `info`, `rgb` and any outputs. `options` are those of `load_config`.
    """
    settings = load_config(config, **options)
    if (name := tidy(split)) not in SPLITS:
        raise InputError(f"There is no split {split!r}. {suggest(str(name), SPLITS)}")
    for environment in settings.environments:
        environment.check(settings.outputs)

    def generate() -> Iterator[Clip]:
        tally = Tally()
        with closing(ClipMaker(settings)) as maker:
            for job in plan_jobs(settings):
                for clip in maker.clips(job.split, job.indices, tally) if job.split == name else ():
                    tally.check_drops()
                    yield clip

    return generate()


@dataclass
class Tally:
    """By environment: the clips made, the places rejected and the motions dropped."""

    environments: Counter[str] = field(default_factory=Counter)
    rejections: Counter[str] = field(default_factory=Counter)
    drops: Counter[str] = field(default_factory=Counter)

    def add(self, other: Any, sign: int = 1) -> None:
        """Count in, or out, another tally or a shard's entry in the manifest."""
        for name, counts in vars(self).items():
            counts.update({environment: sign * count for environment, count in getattr(other, name).items()})

    def check_drops(self) -> None:
        """Refuse to go on once the drops are past their share by more than chance."""
        for name, drops in self.drops.items():
            expected = MAX_DROPPED * (motions := drops + self.environments[name])
            if drops > expected + 2 * math.sqrt(expected) + 2:
                raise _too_many_drops(name, f"{drops:,} of {motions:,} motions")


class _Planned(NamedTuple):
    key: str
    placement: Placement
    conditions: Mapping[str, Any]
    shot: Any


class ClipMaker:
    """Owns one simulator of each kind in use. `worker` is its number among those of a run."""

    def __init__(self, config: Config, worker: int = 0) -> None:
        self.config, self.worker = config, worker
        self.simulators: dict[str, Simulator] = {}

    def clips(self, split: Split, indices: range, tally: Tally | None = None) -> Iterator[Clip]:
        """They come grouped by world, as changing worlds is costly."""
        config, tally = self.config, tally or Tally()
        seeds = [world_seed(config.seed, split, index) for index in indices]
        order = sorted(zip(environment_numbers(config, indices), seeds, indices, strict=True))
        for (number, seed), group in groupby(order, lambda clip: clip[:2]):
            environment = config.environments[number]
            simulator = self._simulator(environment)
            scene = simulator.enter(environment, seed)
            planned = (self._plan(environment, scene, split, index, tally) for *_, index in group)
            while batch := list(islice(planned, simulator.batch)):
                for one, footage in zip(batch, simulator.film([one.shot for one in batch]), strict=True):
                    poses = one.placement.trajectory.poses
                    info = describe(one.placement.labels, config.camera, poses, environment.name, one.conditions)
                    arrays = vars(footage.with_outputs(config.outputs, poses, config.camera))
                    tally.environments[environment.name] += 1
                    yield Clip(one.key, info, {name: arrays[name] for name in ("rgb", *config.outputs)})

    def close(self) -> None:
        while self.simulators:
            self.simulators.popitem()[1].close()

    def _simulator(self, environment: Environment) -> Simulator:
        config, kind = self.config, environment.simulator
        if kind not in self.simulators:
            self.simulators[kind] = environment.open_simulator(
                config.camera, config.outputs, self.worker, config.device
            )
        return self.simulators[kind]

    def _plan(self, environment: Environment, scene: Scene, split: Split, index: int, tally: Tally) -> _Planned:
        """A collision redraws the place and keeps the motion. Only a motion that finds no place is dropped."""
        config, simulator, times = self.config, self.simulators[environment.simulator], self.config.camera.times
        conditions, attempts = environment.conditions.draw(config.seed, split, index), environment.collision.attempts
        for dropped in range(MAX_MOTIONS):
            motion = config.motion.sample(config.seed, split, index, dropped)
            places = stream(*Draw(config.seed, split, index, dropped).names, "place")
            for rejected in range(attempts):
                placement = motion.place(scene, places, times)
                if placement and (shot := simulator.plan(placement.trajectory, conditions)) is not None:
                    tally.rejections[environment.name] += rejected
                    return _Planned(clip_key(split, index), placement, conditions, shot)
            tally.drops[environment.name] += 1
        raise _too_many_drops(environment.name, f"{MAX_MOTIONS} motions in a row, in {attempts:,} tries each")


def _too_many_drops(environment: str, count: str) -> InputError:
    return InputError(
        f"No free place in {environment!r} for {count}: they collide or leave the world. Dropping over "
        f"{MAX_DROPPED:.0%} would skew the labels. Use another motion.height, paths that are more level "
        "(motion.heading_pitch_deg, motion.gaze_pitch_deg) or shorter (motion.speed, camera.frames, camera.fps), a "
        "smaller collision.near, or a larger, more open world."
    )
