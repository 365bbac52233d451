"""Reading a video file, numbered images or an array of frames one frame at a time."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dorsalnet.analyses.arrays import SUFFIXES, open_arrays, scalar
from dorsalnet.analyses.frames import Fitter, check_frames
from dorsalnet.analyses.numbered_images import find_images, is_sequence, named_times, read_images
from dorsalnet.analyses.video_file import VideoFile
from trajectories.errors import InputError

log = logging.getLogger(__name__)

SAME_TIME = 0.02  # of a frame; many files round their time stamps to milliseconds
BLOCK_PIXELS = 2**24
Timed = Iterator[tuple[float, np.ndarray]]  # seconds from the first frame, and the frame


class Frame(NamedTuple):
    seconds: float  # from the first frame
    pixels: np.ndarray  # grey or RGB, as a player would show them
    aspect: float = 1.0  # the width of a pixel over its height


@dataclass(frozen=True)
class Video:
    frames: Iterator[Frame]
    seconds: float  # this and `count` are estimates, from a video file's header
    count: float
    start: float | None = None  # the time of the first frame, if images are named by their times

    def fitted(self, fit: Fitter) -> Timed:
        return ((seconds, fit(pixels, aspect)) for seconds, pixels, aspect in self.frames)


@contextmanager
def open_video(source: Path | np.ndarray, fps: float | None, usual_fps: float | None = None) -> Iterator[Video]:
    """`fps` overrides the source's own rate. A source that has none is refused, unless there is a `usual_fps`."""
    if fps is not None and not 0.01 <= fps <= 100_000:
        raise InputError(f"A frame rate must be between 0.01 and 100,000, not {fps}.")

    def chosen_rate(stated: float | None) -> float:
        if (rate := fps or stated) is not None:
            return rate
        name = "The array" if isinstance(source, np.ndarray) else source
        if usual_fps is None:
            raise InputError(f"{name} states no frame rate, and rates of motion depend on it. Give it with --fps.")
        if not isinstance(source, np.ndarray):
            log.warning("%s states no frame rate, so it is taken to be %g. Set another with --fps.", source, usual_fps)
        return usual_fps

    if isinstance(source, np.ndarray):
        yield _from_array(source, "The array", chosen_rate(None))
    elif is_sequence(source):
        files = find_images(source)
        stamps = named_times(files.values())
        times = np.array([*files]) / chosen_rate(None) if fps or stamps is None else stamps - stamps[0]
        start = None if stamps is None else float(stamps[0])
        frames = map(Frame, times.tolist(), read_images(files.values()))
        yield Video(frames, times[-1] * (1 + 1 / max(1, max(files))), len(files), start)
    elif source.suffix.lower() in SUFFIXES:
        with open_arrays(source) as arrays:
            movies = ["movie"] if "movie" in arrays else [name for name in arrays if len(arrays[name].shape) > 2]
            if len(movies) != 1:
                raise InputError(f"{source} holds {', '.join(arrays) or 'nothing'}. Name the frames `movie`.")
            rate = chosen_rate(scalar(arrays, "fps") if "fps" in arrays and not fps else None)
            yield _from_array(arrays[movies[0]], str(source), rate)
    elif source.is_file():
        with VideoFile(source) as file:
            rate = chosen_rate(file.fps)
            decoded = itertools.starmap(Frame, file.frames(rate, stamped=fps is None))
            yield Video(decoded, (count := file.seconds * (file.fps or rate)) / rate, count)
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


def _from_array(movie: Any, name: str, fps: float) -> Video:
    check_frames(movie, name)
    if fps <= 0:
        raise InputError(f"The frame rate of {name} must be above 0, not {fps:g}.")
    step = max(1, BLOCK_PIXELS // int(np.prod(movie.shape[1:])))
    frames = itertools.chain.from_iterable(movie[start : start + step] for start in range(0, len(movie), step))
    return Video((Frame(index / fps, frame) for index, frame in enumerate(frames)), len(movie) / fps, len(movie))
