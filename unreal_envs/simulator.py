"""Recording clips in AirSim, from an instance that is replaced whenever it hangs, dies or keeps sending bad images."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any, TypeVar

import numpy as np

from trajectories.camera import Camera
from trajectories.errors import InputError, RunError
from trajectories.simulator import Footage
from unreal_envs.attach import AttachedInstance
from unreal_envs.capture import Rig
from unreal_envs.checks import check_instance
from unreal_envs.conditions import to_moment, to_weather
from unreal_envs.launcher import LaunchedInstance
from unreal_envs.maps import MapSettings
from unreal_envs.rpc import Fault

MAX_BLANK = 50  # places in a row

log = logging.getLogger(__name__)
T = TypeVar("T")


class AirSimSimulator:
    """One worker's AirSim. It holds one instance at a time, since a map fills much of a GPU."""

    def __init__(self, camera: Camera, worker: int = 0) -> None:
        if camera.height > camera.width:
            raise InputError("AirSim needs camera.width to be at least camera.height, or its field of view is unknown.")
        self.camera, self.worker = camera, worker
        self._held = ExitStack()
        self._instance: LaunchedInstance | AttachedInstance | None = None
        self._rig: Rig | None = None
        self._maps: dict[str, str] = {}  # by attached address
        self._shown: dict[str, Any] = {}  # the weather and time that the instance was last given
        self._clips = self._blank = 0

    def enter(self, environment: MapSettings, seed: int) -> None:
        """A map is the same whatever the seed. Environments that differ only in conditions share an instance."""
        for address in environment.instance.attach:
            if self._maps.setdefault(address, environment.map) != environment.map:
                raise InputError(
                    f"{address} is attached for both {self._maps[address]} and {environment.map}, but an instance "
                    "shows one map. Start one for each."
                )
        if self._rig and _launch_key(self._rig.environment) == _launch_key(environment):
            self._rig.environment = environment
        else:
            self.close()
        self.environment = environment
        self._with_restarts(lambda rig: None)

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray | None:
        place = self.environment.draw_place(rng)
        down = self._with_restarts(lambda rig: rig.ground(place))
        return None if down is None else np.append(place, down)

    def record(self, poses: np.ndarray, conditions: Mapping[str, Any]) -> Footage | None:
        if 0 < self.environment.instance.restart_every <= self._clips:
            self.close()
        return self._with_restarts(lambda rig: self._record(rig, poses, conditions))

    def close(self) -> None:
        self._rig, self._shown, self._clips = None, {}, 0
        self._held.close()

    def _with_restarts(self, job: Callable[[Rig], T]) -> T:
        """Do a job from its start, on a fresh instance after each fault."""
        restarts = 0
        while True:
            try:
                return job(self._rig or self._start(again=restarts > 0))
            except Fault as fault:
                self.close()
                problem = f"The AirSim of {self.environment.label} failed: {fault}."
                if isinstance(self._instance, LaunchedInstance):
                    self._instance.note(problem)
                if restarts == self.environment.instance.restarts:
                    raise RunError(f"{problem} Gave up after {restarts} restarts. {self._instance}") from None
                restarts += 1
                log.warning("%s Starting afresh (%d of %d).", problem, restarts, self.environment.instance.restarts)
            except BaseException:  # an answer may still be on its way, so the connection is spoilt
                self.close()
                raise

    def _start(self, again: bool) -> Rig:
        options = self.environment.instance
        self._instance = instance = (
            AttachedInstance(options, self.worker, again)
            if options.attach
            else LaunchedInstance(self.environment, self.camera, self.worker)
        )
        self._held.callback(instance.close)
        rig = Rig(self._held.enter_context(closing(instance.connect())), self.camera, self.environment)
        check_instance(rig)
        self._rig = rig
        return rig

    def _record(self, rig: Rig, poses: np.ndarray, conditions: Mapping[str, Any]) -> Footage | None:
        self._show(rig, conditions)
        settling, frames = self.environment.settle_frames, []
        for pose in [*[poses[0]] * settling, *poses]:
            frames.append(rig.frame(pose))
            if self.environment.collision.too_close(frames[-1].depth):
                return None
            if len(frames) > settling and frames[-1].blank:
                self._count_blank()
                return None
        self._clips, self._blank = self._clips + 1, 0
        kept = frames[settling:]
        return Footage(np.stack([frame.rgb for frame in kept]), np.stack([frame.depth for frame in kept]))

    def _show(self, rig: Rig, conditions: Mapping[str, Any]) -> None:
        wanted: dict[str, Any] = {
            "time": to_moment(conditions["hour"]) if self.environment.time_of_day else None,
            "weather": to_weather(conditions) if self.environment.weather else None,
        }
        if wanted["time"] != self._shown.get("time", "unknown"):
            rig.client.set_time(wanted["time"])
        if wanted["weather"] != self._shown.get("weather", "unknown"):
            rig.client.set_weather(wanted["weather"])
            if wanted["weather"] or self._shown.get("weather"):
                time.sleep(self.environment.settle_weather_s)
        self._shown = wanted

    def _count_blank(self) -> None:
        self._blank += 1
        if self._blank >= MAX_BLANK:
            raise RunError(
                f"The AirSim of {self.environment.label} showed only black or one flat colour at {MAX_BLANK} places "
                "in a row. Raise gamma, keep conditions.hour in daylight, and check that the map renders on this GPU."
            )


def _launch_key(environment: MapSettings) -> tuple[Any, ...]:
    return environment.map, environment.gamma, environment.instance
