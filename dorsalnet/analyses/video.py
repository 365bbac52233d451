"""Reading a video file, numbered images or an array of frames at a model's size and rate, one frame at a time."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dorsalnet.analyses.arrays import SUFFIXES, open_arrays, scalar
from dorsalnet.analyses.frames import check_frames, fit_frame
from dorsalnet.analyses.numbered_images import find_images, is_sequence, read_images
from dorsalnet.analyses.video_file import VideoFile
from trajectories.errors import InputError

log = logging.getLogger(__name__)

SAME_TIME = 0.02  # of a frame; many files round their time stamps to milliseconds
BLOCK_PIXELS = 2**24
Timed = Iterator[tuple[float, np.ndarray]]  # seconds from the first frame, and the frame


@dataclass(frozen=True)
class Video:
    frames: Timed
    seconds: float  # an estimate, from a video file's header


@contextmanager
def open_video(
    source: Path | np.ndarray, size: tuple[int, int], fps: float | None, usual_fps: float
) -> Iterator[Video]:
    """Frames of `size`. `fps` overrides the source's own rate, and `usual_fps` serves for a source that has none."""
    if fps is not None and not 0.01 <= fps <= 100_000:
        raise InputError(f"A frame rate must be between 0.01 and 100,000, not {fps}.")

    def chosen_rate(stated: float | None) -> float:
        if fps is None and stated is None:
            log.warning("%s states no frame rate, so it is taken to be %g. Set another with --fps.", source, usual_fps)
        return fps or (usual_fps if stated is None else stated)

    if isinstance(source, np.ndarray):
        yield _from_array(source, "The array", size, fps or usual_fps)
    elif is_sequence(source):
        files, rate = find_images(source), chosen_rate(None)
        frames = ((place / rate, fit_frame(pixels, size)) for place, pixels in read_images(files))
        yield Video(frames, (max(files) + 1) / rate)
    elif source.suffix.lower() in SUFFIXES:
        with open_arrays(source) as arrays:
            movies = ["movie"] if "movie" in arrays else [name for name in arrays if len(arrays[name].shape) > 2]
            if len(movies) != 1:
                raise InputError(f"{source} holds {', '.join(arrays) or 'nothing'}. Name the frames `movie`.")
            rate = chosen_rate(scalar(arrays, "fps") if "fps" in arrays and not fps else None)
            yield _from_array(arrays[movies[0]], str(source), size, rate)
    elif source.is_file():
        with VideoFile(source) as file:
            rate = chosen_rate(file.fps)
            decoded = file.frames(rate, stamped=fps is None)
            frames = ((seconds, fit_frame(pixels, size, aspect)) for seconds, pixels, aspect in decoded)
            yield Video(frames, file.seconds * (file.fps or rate) / rate)
    else:
        raise InputError(f"There is no file {source}.")


def resample(frames: Iterable[tuple[float, np.ndarray]], fps: float) -> Iterator[np.ndarray]:
    """The frames at 0, 1/fps and so on, blended from their neighbours in time: repeating frames would jerk."""
    tick, earlier, before = 0, 0.0, None
    for seconds, frame in frames:
        now = seconds * fps
        while tick <= now + SAME_TIME:
            if before is None or now - tick <= SAME_TIME:
                yield frame
            else:
                yield before + (tick - earlier) / (now - earlier) * (frame - before)
            tick += 1
        earlier, before = now, frame


def _from_array(movie: Any, name: str, size: tuple[int, int], fps: float) -> Video:
    check_frames(movie, name)
    if fps <= 0:
        raise InputError(f"The frame rate of {name} must be above 0, not {fps:g}.")
    step = max(1, BLOCK_PIXELS // int(np.prod(movie.shape[1:])))
    frames = itertools.chain.from_iterable(movie[start : start + step] for start in range(0, len(movie), step))
    return Video(((index / fps, fit_frame(frame, size)) for index, frame in enumerate(frames)), len(movie) / fps)
