"""`simgen render`: one film of any length and size along a trajectory, drawn and written frame by frame."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shards.store import Location
from shards.store.folder import partial_name
from simgen.config.corpus import SHARED_BY_ENVIRONMENTS, Config, ConfigSource, load_config
from simgen.config.embedded import EmbeddedEnvironment
from simgen.run.progress import Progress
from simgen.scene import Scene
from simgen.video import check_destination, write_video
from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.files import rename
from trajectories.gaze.fixation import Looking
from trajectories.paths.base import Draw, Placement
from trajectories.recordings.replay import TICK, Replay, centred, cut, set_down
from trajectories.recordings.writing import write_recording
from trajectories.settings import tidy
from trajectories.trajectory import Trajectory

MAX_FRAMES = 1_000_000  # over four hours at 60 a second
GROUND_PROBES = 256  # along a recording
USED_TABLES = ("seed", "camera", "motion", "environments", *SHARED_BY_ENVIRONMENTS)
NOT_A_CORPUS = {
    "clips": 1,
    "camera.frames": 2,
    "codec": "png",
    "outputs": [],
    "compress": False,
    "splits": {"val": 0, "test": 0},
}

log = logging.getLogger(__name__)


def render_video(
    trajectory: Location,
    out: Location,
    config: ConfigSource = None,
    *,
    start: float | None = None,
    duration: float | None = None,
    keep_coordinates: bool = False,
    seed: int | None = None,
    world: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Trajectory:
    """Film a recording, or any other `motion.path`, in the first environment of a configuration. Returns the poses.

    `out` ends in .mp4, or in .mkv or .avi for a lossless film, or is a folder for PNG frames. The poses and velocities
    are written beside it. `start` and `duration` are seconds, from a recording's first row. A recording is set down at
    a free location unless `keep_coordinates` is true. The other arguments are those of `generate`.
    """
    settings = _load(str(trajectory), config, seed, world, overrides or {})
    camera, environment, path = settings.camera, settings.environments[0], Path(out).expanduser()
    if not isinstance(environment, EmbeddedEnvironment):
        raise InputError("render draws built-in worlds, Python worlds and scene files, not AirSim's maps. Use --world.")
    check_destination(path, camera.fps, overwrite=overwrite)
    poses_file = path.with_name(f"{path.name}.poses.csv")
    if poses_file.exists() and not (overwrite and poses_file.is_file()):
        raise InputError(f"{poses_file} exists. Choose another name for the film, or replace it with --overwrite.")
    if poses_file.resolve() == Path(settings.motion.path).resolve():
        raise InputError(f"The poses of {path} would replace its own trajectory. Choose another name for the film.")

    recording = _choose_recording(settings, start, duration, keep_coordinates)
    times = camera.times_of(_count_frames(duration, camera.fps)) if recording is None else recording.times
    if settings.motion.gaze == "pursue":
        raise InputError('render does not film motion.gaze = "pursue". Generate a clip with more camera.frames.')
    scene = Scene(environment.source, settings.seed, environment.parameters, environment.movers)
    scene = scene.for_corpus(camera, environment.collision)
    if recording is not None and keep_coordinates:
        if (placed := _with_gaze(recording, settings, scene)) is None:
            raise InputError("At its own coordinates, this path has no point in view to fixate. Try another --seed.")
        if not scene.is_clear(placed.trajectory.poses, fixation=_fixation(placed, settings)):
            log.warning("At its own coordinates, this path comes too near something or leaves the world.")
    else:
        placed = _find_location(settings, scene, recording, times)
    filmed = Trajectory(np.arange(len(times)) / camera.fps, placed.trajectory.poses)

    conditions = environment.conditions.model_dump(mode="json", include=environment.conditions.model_fields_set)
    with Progress(len(filmed), "frames", 0, shown=progress) as shown:
        frames = scene.frames(filmed.poses, camera, conditions, fixation=_fixation(placed, settings))
        _write(path, poses_file, _counted(frames, shown.update), filmed, camera.fps, overwrite)
    return filmed


def _write(
    path: Path, poses_file: Path, frames: Iterator[np.ndarray], filmed: Trajectory, fps: float, overwrite: bool
) -> None:
    """The poses are written first and named last, so that a failure leaves no film beside another film's poses."""
    partial = path.with_name(partial_name("poses"))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_recording(partial, filmed)
        write_video(path, frames, fps, overwrite=overwrite)
        rename(partial, poses_file)
    finally:
        partial.unlink(missing_ok=True)


def _load(
    trajectory: str, config: ConfigSource, seed: int | None, world: Location | None, overrides: Mapping[str, Any]
) -> Config:
    """A corpus's own file may be used, so the keys that are only about clips are overridden in it."""
    if Path(trajectory).expanduser().is_dir():
        raise InputError(f"{trajectory} is a folder. A film follows one trajectory, so name a file.")
    if isinstance(config, Config):  # its defaults are of a straight path, and its hash may be of another file
        config = config.model_dump(mode="json", exclude_unset=True)
        config.get("motion", {}).pop("sha256", None)
    for key in overrides:
        parts = [tidy(part) for part in key.split(".")]
        if parts == ["camera", "frames"]:
            raise InputError("camera.frames is the length of a corpus's clips. Give a film's with --duration.")
        if parts == ["motion", "path"] or parts[0] in Config.model_fields.keys() - USED_TABLES:
            raise InputError(f"render does not use {key}. Leave it out.")
    return load_config(
        config, seed=seed, world=world, overrides={**overrides, **NOT_A_CORPUS, "motion.path": trajectory}
    )


def _count_frames(duration: float | None, fps: float) -> int:
    if duration is None:
        raise InputError("Only a recording has a length of its own. Give this film's in seconds, with --duration.")
    if not 1.5 <= duration * fps <= MAX_FRAMES:
        raise InputError(
            f"A film has from 2 to {MAX_FRAMES:,} frames, not {duration:g} s at {fps:g} a second. Change --duration or "
            "camera.fps."
        )
    return round(duration * fps)


def _choose_recording(settings: Config, start: float | None, duration: float | None, keep: bool) -> Trajectory | None:
    """The part of the recording to film, at the camera's rate. None if the path is no recording."""
    replay, camera = settings.motion.source, settings.camera
    if not isinstance(replay, Replay):
        if keep or start is not None:
            raise InputError("--start and --keep-coordinates are for recordings. Leave them out.")
        return None
    if keep and "height" in settings.motion.model_fields_set:
        raise InputError("With --keep-coordinates the poses say how high the camera is. Leave motion.height out.")
    stretches = [stretch.trajectory for stretch in replay.stretches]
    zero = min(stretch.times[0] for stretch in stretches)
    spans = np.array([stretch.times[[0, -1]] - zero for stretch in stretches])
    listed = ", ".join(f"{first:.3f} to {last:.3f} s" for first, last in spans[:8]) + ", ..." * (len(spans) > 8)
    tracked = f"{replay.name} is tracked from {listed}"
    advice = "Choose a part with --start and --duration" + ", or bridge the gaps with motion.recording.max_gap" * (
        len(spans) > 1
    )
    inside = (spans[:, 0] - 1e-3 <= start) & (start < spans[:, 1]) if start is not None else np.ones(len(spans), bool)
    if not inside.any():
        raise InputError(f"There is no pose at {start:g} s: {tracked}. {advice}.")
    number = int(np.argmax(np.ptp(spans, axis=1) * inside))
    begin = max(spans[number, 0], start or 0)
    available = math.floor((spans[number, 1] - begin + TICK) * camera.fps) + 1
    count = _count_frames(available / camera.fps if duration is None else duration, camera.fps)
    if count > available:
        raise InputError(f"{duration:g} s from {begin:.3f} s is more than there is: {tracked}. {advice}.")
    if len(spans) > 1 and (start is None or duration is None):
        log.warning("%s. Filming %.3f to %.3f s. %s.", tracked, begin, begin + (count - 1) / camera.fps, advice)
    return cut(stretches[number], zero + begin, camera.times_of(count))


def _find_location(settings: Config, scene: Scene, recording: Trajectory | None, times: np.ndarray) -> Placement:
    environment, location_rng = settings.environments[0], stream(*Draw(settings.seed).names, "place")
    motion: Any = settings.motion.sample(settings.seed)
    head: Any = motion.head if isinstance(motion, Looking) else motion
    path = None if recording is None else centred(recording)
    for _ in range(environment.collision.attempts):
        if path is not None:
            resting = _rest_on_ground(path, head.height, scene, location_rng)
            placed = None if resting is None else _with_gaze(resting, settings, scene)
        else:
            placed = motion.place(scene, location_rng, times)
        if placed and scene.is_clear(placed.trajectory.poses, fixation=_fixation(placed, settings)):
            return placed
    cause, advice = "", "Try a shorter --duration, a more open --world, another --seed or a smaller collision.near."
    if path is not None:
        extent = np.ptp(path.positions, axis=0)
        cause = f" It spans {math.hypot(*extent[:2]):.3g} m, and rises {extent[2]:.2f} m from {head.height:.2f} m up."
        advice += (
            " motion.height sets its lowest point, and --keep-coordinates films it where it is, whatever is in the way."
        )
    if settings.motion.path == "straight":
        advice += " A glide may climb or sink: motion.heading_pitch_deg=0 and motion.gaze_pitch_deg=0 keep it level."
    if settings.motion.gaze == "fixate":
        advice += ' One point must stay in view throughout, so for a long film use motion.gaze = "saccade".'
    raise InputError(
        f"No free location in {environment.name!r} for this path in {environment.collision.attempts:,} tries: it "
        f"collides or leaves the world.{cause} {advice}"
    )


def _fixation(placed: Placement, settings: Config) -> np.ndarray | None:
    """The points that the eyes converge on, if there are eyes."""
    return placed.fixation_points if settings.camera.eyes else None


def _with_gaze(head: Trajectory, settings: Config, scene: Scene) -> Placement | None:
    gaze = settings.motion.sample_gaze(Draw(settings.seed))
    return Placement(head, {}) if gaze is None else gaze.aim(Placement(head, {}), scene)


def _rest_on_ground(path: Trajectory, height: float, scene: Scene, rng: np.random.Generator) -> Trajectory | None:
    """At a random location, and at that height where it is nearest to the ground: a long path may climb or descend."""
    if (placed := set_down(path, height, scene, rng)) is None:
        return None
    north, east, down = placed.positions[:: math.ceil(len(placed) / GROUND_PROBES)].T
    least = np.fmin.reduce(-down - scene.ground(north, east))
    return placed if np.isnan(least) else placed.placed([0, 0, least - height], 0)


def _counted(frames: Iterator[np.ndarray], show: Callable[[int], None]) -> Iterator[np.ndarray]:
    for done, frame in enumerate(frames, 1):
        yield frame
        show(done)
