"""Finding, before a run, the rare path that is too steep to fit anywhere and would stop it hours later.

A motion is never swapped for an easier one, as that would skew the labels. Geometry picks the clips that do not fit
over level ground. A slope may still take them, so the worst are then really placed, just as the run would place them.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from heapq import nsmallest
from typing import Any

import numpy as np

from shards.clip import clip_key
from shards.manifest import Split
from simgen.config.corpus import Config
from simgen.config.embedded import EmbeddedEnvironment
from simgen.run.plan import Job, environment_numbers
from simgen.run.worker import Worker, no_free_place
from trajectories.camera import Camera
from trajectories.collision import BODY
from trajectories.distributions import stream
from trajectories.motion import Motion
from trajectories.simulator import Environment

log = logging.getLogger(__name__)

DRAWS_A_CLIP, MAX_DRAWS = 10, 2**20  # in the quick look that spares most runs the search
SEARCHED, TRIED = 4096, 4  # of so many clips, so many of each environment's worst are placed


def rehearse(config: Config, jobs: list[Job]) -> None:
    """Raise the `InputError` that one of the jobs' steepest clips would raise."""
    if not _at_risk(config, sum(len(job.indices) for job in jobs)):
        return
    log.info("Some paths may run into the ground or a ceiling. Trying the steepest first.")
    with closing(Worker(config.model_copy(update={"device": "cpu"}))) as worker:
        for environment, split, index in _steepest(config, jobs):
            if isinstance(environment, EmbeddedEnvironment):
                next(worker.clips(split, range(index, index + 1)))
            elif environment.collision.near:  # a map is too slow to ask, so its ground is taken to be level
                motion = config.motion.sample(config.seed, split, index)
                cause = "it would run into level ground"
                raise no_free_place(environment, clip_key(split, index), motion, config.camera, cause)


def room(motion: Motion, camera: Camera, environment: Environment) -> Any:
    """The metres that a path has to spare over level ground and under a ceiling. The motion's fields may be arrays."""
    gaze, slope = motion.gaze_pitch, motion.heading_pitch
    climb = motion.speed * (np.sin(slope) * np.cos(gaze) + np.cos(slope) * np.cos(motion.heading_yaw) * np.sin(gaze))
    near, ceiling, least = environment.collision.near, _ceiling(environment), math.inf
    for time in camera.times[[0, -1]]:
        eye, pitch = motion.height + climb * time, gaze + motion.pitch_rate * time
        spread, rise = np.abs(np.cos(pitch)) * camera.height / 4 / camera.focal, np.sin(pitch)  # of the central half
        below, above = eye - near * np.maximum(spread - rise, BODY), eye + near * np.maximum(spread + rise, BODY)
        least = np.minimum(least, np.minimum(below, ceiling - above))
    return least


def _at_risk(config: Config, clips: int) -> bool:
    motions = config.motion.sample_many(stream("rehearsal"), min(max(DRAWS_A_CLIP * clips, SEARCHED), MAX_DRAWS))
    unlike = {(one.collision, _ceiling(one)): one for one in config.environments}
    return any(room(motions, config.camera, one).min() < 0 for one in unlike.values())


def _ceiling(environment: Environment) -> float:
    if isinstance(environment, EmbeddedEnvironment) and environment.world == "indoor":
        return environment.parameters["ceiling"]
    return math.inf


def _steepest(config: Config, jobs: list[Job]) -> Iterator[tuple[Environment, Split, int]]:
    """Clips with no room to spare, a few at a time, so that a hopeless configuration is refused in seconds."""
    tight: dict[int, list[tuple[float, Split, int]]] = {}
    searched = 0
    for job in jobs:
        for index, number in zip(job.indices, environment_numbers(config, job.indices), strict=True):
            motion = config.motion.sample(config.seed, job.split, index)
            if (spare := room(motion, config.camera, config.environments[number])) < 0:
                tight.setdefault(number, []).append((spare, job.split, index))
        searched += len(job.indices)
        if searched >= SEARCHED or job is jobs[-1]:
            worst = sorted((*clip, number) for number, clips in tight.items() for clip in nsmallest(TRIED, clips))
            yield from ((config.environments[number], split, index) for _, split, index, number in worst)
            tight, searched = {}, 0
