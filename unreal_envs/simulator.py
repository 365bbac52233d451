"""Recording clips in AirSim, from an instance that is replaced whenever it hangs, dies or keeps sending bad images."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from trajectories.camera import Camera
from trajectories.errors import InputError, RunError
from trajectories.faces import faces_of, pinhole_of
from trajectories.simulator import Footage
from trajectories.trajectory import Trajectory
from unreal_envs.attach import AttachedInstance
from unreal_envs.capture import Frame, Rig
from unreal_envs.checks import check_instance
from unreal_envs.conditions import UTC_OFFSET
from unreal_envs.launcher import LaunchedInstance
from unreal_envs.maps import MapSettings
from unreal_envs.rpc import Fault
from unreal_envs.scene import MapScene
from unreal_envs.sky import Sky

MAX_BLANK = 50  # locations in a row

log = logging.getLogger(__name__)
T = TypeVar("T")


class AirSimSimulator:
    """One worker's AirSim. It holds one instance at a time, since a map fills much of a GPU."""

    batch = 1

    def __init__(self, camera: Camera, worker: int = 0) -> None:
        if camera.projection == "pinhole" and camera.height > camera.width:
            raise InputError("AirSim needs camera.width to be at least camera.height, or its field of view is unknown.")
        self.camera, self.worker = camera, worker
        self._held = ExitStack()
        self._instance: LaunchedInstance | AttachedInstance | None = None
        self._rig: Rig | None = None
        self._maps: dict[str, str] = {}  # by attached address
        self._skies: dict[str, Sky] = {}  # those of attached instances outlive a connection
        self._scenes: dict[str, MapScene] = {}  # by environment, once its conditions are proved
        self._clips = self._blank = 0

    def enter(self, environment: MapSettings, seed: int) -> MapScene:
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
        if (key := environment.model_dump_json()) not in self._scenes:
            self._with_restarts(lambda rig: self._sky.check(rig))
            self._scenes[key] = MapScene(environment, self.camera, self._with_restarts)
        self._scene = self._scenes[key]
        return self._scene

    def plan(
        self,
        trajectory: Trajectory,
        conditions: Mapping[str, Any],
        block: Sequence[Trajectory] = (),
        fixation: np.ndarray | None = None,
    ) -> Footage | None:
        """A shot is its own footage, since only its frames can show that they are too near something, or blank."""
        if 0 < self.environment.instance.restart_every <= self._clips:
            self.close()
        eyes = self.camera.eye_poses(trajectory.poses, fixation)
        return self._with_restarts(lambda rig: self._record(rig, trajectory.poses, eyes, conditions))

    def film(self, shots: Sequence[Footage]) -> list[Footage]:
        return list(shots)

    def close(self) -> None:
        try:
            if self._rig and isinstance(self._instance, AttachedInstance):
                with suppress(Fault):
                    self._sky.restore(self._rig)
        finally:
            self._disconnect()

    def _disconnect(self) -> None:
        self._rig, self._clips = None, 0
        self._held.close()

    def _with_restarts(self, job: Callable[[Rig], T]) -> T:
        """Do a job from its start, on a fresh instance after each fault."""
        restarts = 0
        while True:
            try:
                return job(self._rig or self._start(again=restarts > 0))
            except Fault as fault:
                self._disconnect()
                problem = f"The AirSim of {self.environment.label} failed: {fault}."
                if isinstance(self._instance, LaunchedInstance):
                    self._instance.note(problem)
                if restarts == self.environment.instance.restarts:
                    raise RunError(f"{problem} Gave up after {restarts} restarts. {self._instance}") from None
                restarts += 1
                log.warning("%s Starting afresh (%d of %d).", problem, restarts, self.environment.instance.restarts)
            except InputError:
                self.close()
                raise
            except BaseException:  # an answer may still be on its way, so the connection is spoilt
                self._disconnect()
                raise

    def _start(self, again: bool) -> Rig:
        options = self.environment.instance
        self._instance = instance = (
            AttachedInstance(options, self.worker, again)
            if options.attach
            else LaunchedInstance(self.environment, self.camera, self.worker)
        )
        self._held.callback(instance.close)
        rig = Rig(self._held.enter_context(closing(instance.connect())), pinhole_of(self.camera), self.environment)
        check_instance(rig)
        self._rig, self._sky = rig, Sky(clock_shift=0)
        if isinstance(instance, AttachedInstance):
            self._sky = self._skies.setdefault(instance.address, Sky(clock_shift=None))
            self._sky.forget()
            if options.utc_offset is not None:
                self._sky.clock_shift = options.utc_offset - UTC_OFFSET
        return rig

    def _record(
        self, rig: Rig, poses: np.ndarray, eyes: dict[str, np.ndarray], conditions: Mapping[str, Any]
    ) -> Footage | None:
        if not self._scene.has_room(rig, poses):
            return None
        self._sky.show(rig, conditions)
        frames = []
        for frame in chain.from_iterable(self._frames(rig, own) for own in eyes.values() or [poses]):
            if self.environment.collision.too_close(frame.depth):
                return None
            frames.append(frame)
            if frame.blank:
                self._count_blank()
                return None
        self._clips, self._blank = self._clips + 1, 0
        rgb, depth = np.stack([frame.rgb for frame in frames]), np.stack([frame.depth for frame in frames])
        if eyes:
            rgb, depth = (np.stack(np.split(array, len(eyes))) for array in (rgb, depth))
        return Footage(rgb, depth, eyes=eyes)

    def _frames(self, rig: Rig, poses: np.ndarray) -> Iterator[Frame]:
        """One eye's. Each face is filmed as a clip of its own, so that Unreal never sees the camera jump."""
        if not (faces := faces_of(self.camera)):
            yield from self._take(rig, poses)
            return
        clips = [list(self._take(rig, own)) for own in faces.poses(poses).swapaxes(0, 1)]
        for pose, *views in zip(poses, *clips, strict=True):
            rgb, depth = np.stack([view.rgb for view in views]), np.stack([view.depth for view in views])
            yield Frame(pose, faces.colours(rgb), faces.ranges(depth))

    def _take(self, rig: Rig, poses: np.ndarray) -> Iterator[Frame]:
        settling = self.environment.settle_frames
        return islice(map(rig.frame, [*[poses[0]] * settling, *poses]), settling, None)

    def _count_blank(self) -> None:
        self._blank += 1
        if self._blank >= MAX_BLANK:
            raise RunError(
                f"The AirSim of {self.environment.label} showed only black or one flat colour at {MAX_BLANK} locations "
                "in a row. Raise gamma, keep conditions.hour in daylight, and check that the map renders on this GPU."
            )


def _launch_key(environment: MapSettings) -> tuple[Any, ...]:
    """Weather is in it because a map that has once been given any keeps AirSim's fog actor unhidden."""
    return environment.map, environment.gamma, environment.weather, environment.instance
