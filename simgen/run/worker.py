"""One clip's way: motion, placement, simulator, collision check, shard. It is the same for every simulator."""

import math
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import groupby, islice
from typing import Any

import numpy as np

from shards.clip import Clip, clip_key, describe
from shards.manifest import Shard, Split
from shards.store import Store
from shards.tar import ShardWriter
from simgen.config.corpus import Config
from simgen.run.plan import Job, environment_numbers, world_seed
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.flow import flow_from_depth
from trajectories.motion import Motion
from trajectories.simulator import Batching, Environment, Simulator

REPORT_SECONDS = 0.5

Report = tuple[int, int] | Shard
"""From a shard in the making: its clips and rejections so far, and at last its entry in the manifest."""
Reports = Generator[tuple[Job, Report], None, None]


class Worker:
    """Owns one simulator of each kind in use. It runs as a Ray actor, or in the caller's process."""

    def __init__(self, config: Config, number: int = 0, gpus: int = 1) -> None:
        """`gpus` is how many GPU workers share this machine's cores."""
        self.config, self.number, self.gpus = config, number, gpus
        self.simulators: dict[str, Simulator] = {}
        self._gpu_pool: Any = None

    def write_all(self, store: Store, jobs: list[Job]) -> Reports:
        """Write some shards, in any order. Each one's last report is its entry in the manifest."""
        config = self.config
        embedded = all(environment.simulator == "embedded" for environment in config.environments)
        if config.device == "cuda" and embedded and sum(len(job.indices) for job in jobs) > config.shard_size:
            from simgen.run.gpu_pool import GpuPool, gpu_processes

            self._gpu_pool = self._gpu_pool or GpuPool(config, min(gpu_processes(self.gpus), len(jobs)))
            yield from self._gpu_pool.write_all(store, jobs)
            return
        for job in jobs:
            with closing(self.write(store, job)) as reports:
                yield from ((job, report) for report in reports)

    def write(self, store: Store, job: Job) -> Generator[Report, None, None]:
        rejections: Counter[str] = Counter()
        reported = -math.inf
        with ShardWriter(store, job.split, job.number, self.config.codec) as writer:
            for done, (clip, rejected) in enumerate(self.clips(job.split, job.indices), 1):
                writer.add(clip)
                rejections[clip.info["environment"]] += rejected
                if time.monotonic() - reported > REPORT_SECONDS:
                    yield done, rejections.total()
                    reported = time.monotonic()
        yield writer.entry().model_copy(update={"rejections": dict(rejections)})

    def clips(self, split: Split, indices: range) -> Iterator[tuple[Clip, int]]:
        """Each clip, with the number of places rejected for it. They come grouped, as changing worlds is costly."""
        config = self.config
        seeds = [world_seed(config.seed, split, index) for index in indices]
        order = sorted(zip(environment_numbers(config, indices), seeds, indices, strict=True))
        for (number, seed), group in groupby(order, lambda clip: clip[:2]):
            environment = config.environments[number]
            simulator = self._simulator(environment)
            simulator.enter(environment, seed)
            made = (self._record(environment, split, index) for *_, index in group)
            if isinstance(simulator, Batching):
                while batch := list(islice(made, simulator.batch)):
                    simulator.finish()
                    yield from batch
            else:
                yield from made

    def close(self) -> None:
        if self._gpu_pool:
            self._gpu_pool.close()
        while self.simulators:
            self.simulators.popitem()[1].close()

    def _simulator(self, environment: Environment) -> Simulator:
        config, kind = self.config, environment.simulator
        if kind not in self.simulators:
            if kind == "embedded" and config.device == "cuda":
                from simgen.render.cuda.simulator import CudaSimulator

                self.simulators[kind] = CudaSimulator(config.camera, config.outputs)
            else:
                self.simulators[kind] = environment.open_simulator(config.camera, config.outputs, self.number)
        return self.simulators[kind]

    def _record(self, environment: Environment, split: Split, index: int) -> tuple[Clip, int]:
        """A collision redraws the place and keeps the motion, so labels keep exactly their configured distributions."""
        config, camera, simulator = self.config, self.config.camera, self.simulators[environment.simulator]
        motion = config.motion.sample(config.seed, split, index)
        conditions = environment.conditions.draw(config.seed, split, index)
        places = stream(config.seed, split, index, "place")
        for rejected in range(environment.collision.attempts):
            spot = simulator.draw_spot(places)
            if spot is None:
                continue
            poses = motion.poses(spot, places.uniform(-math.pi, math.pi), camera.times)
            footage = simulator.record(poses, conditions)
            if footage is None:
                continue
            flow = None
            if "flow" in config.outputs:
                assert footage.depth is not None
                flow = flow_from_depth(footage.depth, poses, camera.intrinsics)
            made = vars(footage) | {"flow": flow}
            arrays = {name: made[name] for name in ("rgb", *config.outputs)}
            info = describe(motion, camera, poses, environment.name, conditions)
            return Clip(clip_key(split, index), info, arrays), rejected
        cause = f"all {environment.collision.attempts} tries collided"
        raise no_free_place(environment, clip_key(split, index), motion, camera, cause)


def no_free_place(environment: Environment, key: str, motion: Motion, camera: Camera, cause: str) -> InputError:
    start, end = motion.poses(np.zeros(3), 0, camera.times[[0, -1]])[:, :3, 3]
    return InputError(
        f"No free place in {environment.name!r} for clip {key}: {cause}. Its path is {math.dist(start, end):.3g} m "
        f"long, from {-start[2]:.2f} m to {-end[2]:.2f} m above the ground. Use more level paths (such as --set "
        "'motion.heading_pitch_deg={ normal = [0, 5] }' --set 'motion.gaze_pitch_deg={ uniform = [-5, 5] }'), shorter "
        "ones (motion.speed, camera.frames, camera.fps), another motion.height, a smaller collision.near, or a more "
        "open world."
    )
