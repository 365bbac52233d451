"""One clip's way: draw, location, trajectory, clearance, render, labels. It is the same for every simulator."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from shards.clip import Clip, clip_key, describe
from shards.manifest import Split, parse_split
from simgen.config.corpus import Config, ConfigSource, load_config
from simgen.movers.blocks import place_alike
from simgen.run.plan import environment_numbers, plan_jobs, world_seed
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.paths.base import Draw, Motion, Placement
from trajectories.simulator import Environment, Footage, Scene, Simulator

if TYPE_CHECKING:
    from simgen.scene import Scene as EmbeddedScene
    from simgen.simulator import EmbeddedSimulator

MAX_DROPPED = 0.02  # the share of an environment's motions. With more, its labels would be skewed
MAX_LEFT_OUT = 2 / 3  # the share of an environment's movers. Half of cars may be, as many views show no road
MAX_MOTIONS = 6  # of one clip. Within that share, all are dropped once in 16 billion clips


def clips(config: ConfigSource = None, split: str = "train", **options: Any) -> Iterator[Clip]:
    """The clips that `generate` would write to a split, in the same order, with no disk.

    Each has its `key`, its JSON as `info`, `rgb` and any outputs. `options` are those of `load_config`.
    """
    settings = load_config(config, **options)
    name = parse_split(split)
    for environment in settings.environments:
        environment.check(settings.outputs)

    def generate() -> Iterator[Clip]:
        tally = Tally()
        with closing(ClipMaker(settings)) as maker:
            for job in plan_jobs(settings):
                for clip in maker.clips(job.split, job.indices, tally) if job.split == name else ():
                    tally.check_losses(len(settings.cells))
                    yield clip

    return generate()


@dataclass
class Tally:
    """By environment: the clips made, the locations rejected, the motions dropped, and the movers placed or not."""

    environments: Counter[str] = field(default_factory=Counter)
    rejections: Counter[str] = field(default_factory=Counter)
    drops: Counter[str] = field(default_factory=Counter)
    movers: Counter[str] = field(default_factory=Counter)
    movers_left_out: Counter[str] = field(default_factory=Counter)

    def add(self, other: Any, sign: int = 1) -> None:
        """Count in, or out, another tally or a shard's entry in the manifest."""
        for name, counts in vars(self).items():
            counts.update({environment: sign * count for environment, count in getattr(other, name).items()})

    def check_losses(self, cells: int) -> None:
        """Refuse once drops or movers left out are past their share by more than chance. A block counts once."""
        for name, count in self.drops.items():
            drops, motions = round(count / cells), round((count + self.environments[name]) / cells)
            expected = MAX_DROPPED * motions
            if drops > expected + 2 * math.sqrt(expected) + 2:
                raise _too_many_drops(name, f"{drops:,} of {motions:,} motions")
        for name, count in (+self.movers_left_out).items():
            asked = count + self.movers[name]
            blocks = min(asked, self.environments[name]) / cells  # a clip's movers often fail together
            if count / asked > MAX_LEFT_OUT + 1 / math.sqrt(blocks):
                raise InputError(
                    f"No free location in view in {name!r} for {count:,} of {asked:,} movers. By default they are "
                    "life-size and metres away, so give a small world its own movers.size, distance and speed. "
                    "Otherwise use a smaller movers.count, another movers.bearing_deg, or a more open world."
                )


class _Planned(NamedTuple):
    number: int
    environment: Environment
    placement: Placement
    conditions: Mapping[str, Any]
    shot: Any
    camera: Camera


class ClipMaker:
    """Owns one simulator of each kind in use. `worker` is its number among those of a run."""

    def __init__(self, config: Config, worker: int = 0) -> None:
        self.config, self.worker = config, worker
        self.simulators: dict[str, Simulator] = {}
        some = any(one.draws_movers for cell in config.cells for one in cell.environments)
        self._no_movers = {"movers": [], "mover_count": 0, "movers_left_out": 0} if some else {}

    def clips(self, split: Split, indices: range, tally: Tally | None = None) -> Iterator[Clip]:
        """They come grouped by world, as changing worlds is costly."""
        config, tally, cells = self.config, tally or Tally(), len(self.config.cells)
        seeds = [world_seed(config.seed, split, index // cells) for index in indices]
        order = sorted(zip(environment_numbers(config, indices), seeds, indices, strict=True))
        for (number, seed), group in groupby(order, lambda clip: clip[:2]):
            simulator = self._simulator(config.environments[number])
            blocks = groupby((index for *_, index in group), lambda index: index // cells)
            planned = chain.from_iterable(self._plan(number, seed, split, list(some), tally) for _, some in blocks)
            while batch := list(islice(planned, simulator.batch)):
                for one, footage in zip(batch, simulator.film([one.shot for one in batch]), strict=True):
                    tally.environments[one.environment.name] += 1
                    for counts, entry in (tally.movers, "mover_count"), (tally.movers_left_out, "movers_left_out"):
                        counts += {one.environment.name: footage.entries.get(entry, 0)}
                    yield self._clip(split, one, footage)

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

    def _plan(self, number: int, seed: int, split: Split, indices: list[int], tally: Tally) -> list[_Planned]:
        """Some clips of one block, in an environment. A collision redraws the location and keeps the motion.

        Every cell draws the same random numbers, and a location counts only if it is free for all of them.
        """
        config, cells, base = self.config, self.config.cells, self.config.environments[number]
        simulator, block = self.simulators[base.simulator], indices[0] // len(cells)
        environments = [cell.environments[number] for cell in cells]
        conditions = [environment.conditions.draw(config.seed, split, block) for environment in environments]
        if (camera := config.camera.for_clip(config.seed, split, block)) is not config.camera:
            cast("EmbeddedSimulator", simulator).use(camera)  # a configuration allows this with no other simulator

        def enter(cell: int) -> Scene:
            return simulator.enter(environments[cell], seed)

        def try_location(motions: list[Motion], rng: np.random.Generator) -> list[_Planned]:
            placements, planned = _place_motions(motions, enter, rng, config.camera.times), []
            trajectories = [placement.trajectory for placement in placements]
            for cell, placement in enumerate(placements):
                enter(cell)
                shot = simulator.plan(placement.trajectory, conditions[cell], trajectories, placement.fixation_points)
                if shot is None:
                    return []
                index = block * len(cells) + cell
                planned.append(_Planned(index, environments[cell], placement, conditions[cell], shot, camera))
            return planned

        for dropped in range(MAX_MOTIONS):
            motions = [cell.motion.sample(config.seed, split, block, dropped) for cell in cells]
            names = Draw(config.seed, split, block, dropped).names
            locations = stream(*names, "place")
            for rejected in range(base.collision.attempts):
                if planned := try_location(motions, locations):
                    tally.rejections[base.name] += rejected * len(indices)
                    _add_movers(planned, enter, names)
                    return [planned[index % len(cells)] for index in indices]
            tally.drops[base.name] += len(indices)
        raise _too_many_drops(base.name, f"{MAX_MOTIONS} motions in a row, in {base.collision.attempts:,} tries each")

    def _clip(self, split: Split, planned: _Planned, footage: Footage) -> Clip:
        config, poses = self.config, planned.placement.trajectory.poses
        info = describe(planned.placement.labels, planned.camera, poses, planned.environment.name, planned.conditions)
        info |= self._no_movers
        if settings := config.camera.settings_of(planned.camera):
            info["camera"] = settings
        if config.factors:
            block, cell = divmod(planned.number, len(config.cells))
            info |= {"block": block, "factors": dict(config.cells[cell].levels)}
        arrays = footage.with_outputs(config.outputs, poses, planned.camera).arrays
        return Clip(clip_key(split, planned.number), info | footage.info, arrays)


def _place_motions(
    motions: list[Motion], enter: Callable[[int], Scene], rng: np.random.Generator, times: np.ndarray
) -> list[Placement]:
    """Each cell's motion placed with the same random numbers, or none if any cannot be made there."""
    state = rng.bit_generator.state
    while True:
        placements = []
        for cell, motion in enumerate(motions):
            rng.bit_generator.state = state
            if (placement := motion.place(enter(cell), rng, times)) is None:
                return []
            placements.append(placement)
        if len(tries := {one.pursued.tries for one in placements if one.pursued}) < 2:
            return placements
        motions = [motion.pursuing_from(max(tries)) for motion in motions]  # so that all follow the same mover


def _add_movers(block: list[_Planned], enter: Callable[[int], Scene], names: tuple[int | str, ...]) -> None:
    """They come last, so that they change nothing about the observer."""
    cells = [cell for cell, one in enumerate(block) if one.environment.draws_movers]
    scenes = {cell: cast("EmbeddedScene", enter(cell)) for cell in cells}
    placers = {cell: scene.placer(block[cell].shot, names) for cell, scene in scenes.items()}
    place_alike(list(placers.values()), [block[cell].placement.pursued for cell in placers])
    for cell, placer in placers.items():
        block[cell] = block[cell]._replace(shot=scenes[cell].add_movers(block[cell].shot, placer))


def _too_many_drops(environment: str, count: str) -> InputError:
    return InputError(
        f"No free location in {environment!r} for {count}: they collide or leave the world. Dropping over "
        f"{MAX_DROPPED:.0%} would skew the labels. Use another motion.height, paths that are more level "
        "(motion.heading_pitch_deg, motion.gaze_pitch_deg) or shorter (motion.speed, camera.frames, camera.fps), a "
        "smaller collision.near, or a larger, more open world. An eye that fixates also needs a point in view, not sky."
    )
