"""`import_footage`: from a video and its camera's poses to a corpus."""

import itertools
import logging
import math
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydantic import Field

from dorsalnet import Lens
from dorsalnet.analyses.frames import fitter
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.video import Frame, open_video
from dorsalnet.lens import MAX_PINHOLE_DEG, check_lens
from dorsalnet.reprojection import View, widest_view
from shards.clip import Clip, clip_key, describe
from shards.corpus import writing_corpus
from shards.fields import Codec, clip_bytes
from shards.manifest import SPLITS, Manifest, Split, shard_name
from shards.store import Location, Store
from shards.tar import write_shard
from simgen.config.corpus import Splits
from simgen.config.overrides import overlay, read_toml
from simgen.footage import cutting
from simgen.footage.agreement import check_agreement
from simgen.footage.poses import Poses
from simgen.footage.tracks import track
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.labels import measure_labels
from trajectories.recordings import RecordingSettings
from trajectories.recordings.axes import posture_fault
from trajectories.recordings.reading import check_posture
from trajectories.settings import Settings
from trajectories.trajectory import Trajectory

log = logging.getLogger(__name__)

WIDEST_DEG = 120  # unless more is asked for, since a pinhole stretches the edges of a wider view


class ClipCamera(Settings):
    """The corpus's pinhole. A key that is not given follows from the footage."""

    width: int = Field(112, ge=16, le=4096, description="Pixels")
    height: int | None = Field(None, ge=16, le=4096, description="Pixels. By default it keeps the footage's shape")
    fov_deg: float | None = Field(
        None,
        ge=1,
        le=MAX_PINHOLE_DEG,
        description="By default the widest that the lens fills, up to 120. In a wider view the edges are drawn outward",
    )
    frames: int = Field(10, ge=2, le=10_000, description="Frames in a clip")
    fps: float | None = Field(
        None,
        ge=0.1,
        le=10_000,
        description="By default the footage's. A frame within 0.15 of a step of its time is used as it is, and "
        "others are interpolated",
    )


class RecordedMotion(Settings):
    recording: RecordingSettings = RecordingSettings()


class ImportSettings(Settings):
    camera: ClipCamera = ClipCamera()
    motion: RecordedMotion = RecordedMotion()
    stride: int = Field(5, ge=1, le=1_000_000, description="Frames from the start of one clip to that of the next")
    splits: Splits = Splits()
    check: bool = Field(
        True,
        description="Check the poses against the images. Turn it off for blank footage, or a view full of "
        "moving things",
    )
    codec: Codec = Field("png", description="How frames are stored")
    shard_size: int = Field(256, ge=1, le=100_000, description="Clips in a shard")


def import_footage(
    footage: Location | np.ndarray,
    out: Location,
    poses: Location,
    *,
    lens: Lens | None = None,
    fps: float | None = None,
    start: float | None = None,
    config: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> Manifest:
    """Make or finish a corpus at `out` from a video or a folder of images, labelled by a trajectory file.

    `lens` is required. `fps` replaces the footage's own rate, and `start` is the time of its first frame on the poses'
    clock. `config` and `overrides` hold the keys of `ImportSettings`.
    """
    lens, settings = check_lens(lens), ImportSettings.parse(overlay(read_toml(config), overrides or {}))
    if start is not None and not math.isfinite(start):
        raise InputError(f"The start must be a time in seconds, not {start}.")
    source = Path(footage).expanduser() if isinstance(footage, str | os.PathLike) else np.asarray(footage)
    name, store = source.absolute().name if isinstance(source, Path) else "footage", Store(out)
    recorded = Poses(Path(poses).expanduser(), settings.motion.recording)

    with open_video(source, fps) as video:
        first, stamps, digest = next(video.frames), array("d"), xxhash.xxh3_128()
        view = _view(settings.camera, lens, first)
        frames = steps(itertools.chain([first], video.frames), "Reading", video.count)
        tracks = track(_noting(frames, stamps, digest), lens)
    if len(times := np.array(stamps)) < 2:
        raise InputError(f"{name} has only one frame.")
    rate = cutting.usual_rate(times)
    recorded.read(times, rate)
    start = _choose_start(recorded, times, video.start, settings.check) if start is None else start
    size = {"width": view.width, "height": view.height, "fov_deg": view.fov_deg}
    camera = Camera.parse(size | {"frames": settings.camera.frames, "fps": settings.camera.fps or rate})
    clips = _labelled_times(recorded, times, start, camera, settings.stride)
    if settings.check:
        misfit = check_agreement(tracks, recorded, start, 1 / rate)
        log.info("The poses explain all but %.0f%% of the motion in the images.", 100 * misfit)
    _check_up(recorded)

    by_split = cutting.split_clips(*cutting.sources(times, clips, camera.fps), settings.splits)
    if empty := [split for split in SPLITS if settings.splits.shares[split] and not len(by_split[split])]:
        log.warning("The footage is too short to give any clips to the split %s.", " or ".join(empty))
    jobs = {
        shard_name(split, number): (split, number, indices[offset : offset + settings.shard_size])
        for split, indices in by_split.items()
        for number, offset in enumerate(range(0, len(indices), settings.shard_size))
    }
    plan = {shard: len(indices) for shard, (_, _, indices) in jobs.items()}
    total = sum(plan.values())
    table = settings.model_dump(mode="json", exclude={"check"}) | {
        "clips": total,
        "camera": camera.model_dump(),
        "outputs": [],
        "motion": {"path": Path(poses).name, "recording": settings.motion.recording.model_dump()},
        "imported": {
            "footage": {"name": name, "frames": len(times), "xxh128": digest.hexdigest()},
            "poses": {"sha256": recorded.sha256, "start": start},
            "lens": lens.model_dump(exclude_defaults=True),
        },
    }

    def labelled(split: Split, number: int, wanted: np.ndarray, films: Iterator[np.ndarray]) -> Iterator[Clip]:
        for index, moments in enumerate(wanted + start, number * settings.shard_size):
            path = Trajectory(camera.times, recorded.at(moments[None])[0])
            info = describe(measure_labels(path), camera, path.poses, name, {})
            info |= {"height": None, "recording": Path(poses).name, "recording_start": float(moments[0])}
            yield Clip(clip_key(split, index), info, {"rgb": next(films)})

    room = clip_bytes(camera, codec=settings.codec)
    with writing_corpus(store, table, plan, room) as writer, open_video(source, fps) as video:
        report(writer.manifest.clips, total)
        todo = [job for shard, job in jobs.items() if shard not in writer.kept]
        order = [index for _, _, indices in todo for index in indices]
        films = cutting.cut(video.frames, fitter(view, lens), times, clips[order], camera.fps)
        for split, number, indices in todo:
            writer.add(
                write_shard(store, split, number, labelled(split, number, clips[indices], films), settings.codec)
            )
            report(writer.manifest.clips, total)
    return writer.manifest


def _noting(frames: Iterable[Frame], times: "array[float]", digest: xxhash.xxh3_128) -> Iterator[Frame]:
    for frame in frames:
        times.append(frame.seconds)
        digest.update(times[-1:].tobytes() + frame.pixels[::8].tobytes())
        yield frame


def _view(camera: ClipCamera, lens: Lens, frame: Frame) -> View:
    """Unless told otherwise: the footage's shape, and as much of its view as leaves no pixel unseen."""
    size = frame.pixels.shape[:2]
    height = camera.height or max(16, math.floor(camera.width * size[0] / (size[1] * frame.aspect) + 1e-6))
    fov_deg = camera.fov_deg or widest_view(lens, size, frame.aspect, (height, camera.width), WIDEST_DEG).fov_deg
    return View(height, camera.width, fov_deg, fill=None)


def _choose_start(poses: Poses, times: np.ndarray, named: float | None, checked: bool) -> float:
    """The first frame's time on the poses' clock, if the user has not given it."""
    if not poses.timed:
        return 0.0
    if named is not None:
        return named
    if poses.span[0] < times[-1]:  # the clock began with the recording
        return 0.0
    if not checked:
        raise InputError(f"{poses.name} begins at {poses.span[0]:.3f} s. Give the first frame's time with --start.")
    log.info("The first frame is taken to be at the first pose, at %.3f s. Set another with --start.", poses.span[0])
    return float(poses.span[0])


def _labelled_times(poses: Poses, times: np.ndarray, start: float, camera: Camera, stride: int) -> np.ndarray:
    """The times (clips, frames) from the first frame of each clip that has poses throughout."""
    clips = cutting.clip_times(times, camera.frames, camera.fps, stride)
    if not len(clips):
        raise InputError(f"The footage has no {camera.frames} frames in a row at {camera.fps:g} a second for a clip.")
    known = poses.stretch_of(clips + start) >= 0
    if not known.any():
        raise InputError(
            f"No clip has poses throughout. The frames run from {start:.3f} to {start + times[-1]:.3f} s, and "
            f"{poses.name} from {poses.span[0]:.3f} to {poses.span[1]:.3f} s with {len(poses.stretches) - 1:,} gaps. "
            "Give the first frame's time on the poses' clock with --start."
        )
    if not known.all():
        log.info("Clips left out for want of poses: %s of %s.", f"{(~known).sum():,}", f"{len(clips):,}")
    return clips[known]


def _check_up(poses: Poses) -> None:
    """Images do not show which way is up, and `yaw_rate` and `pitch_rate` depend on it."""
    check_posture(poses.name, poses.layout, poses.stretches)
    if fault := posture_fault(np.concatenate([stretch.rotations for stretch in poses.stretches])):
        log.warning("With motion.recording.up = %r, the camera would %s. Is that so?", poses.keys.up, fault)
