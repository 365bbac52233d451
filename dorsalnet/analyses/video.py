"""Reading a video file or an array of frames at a model's size and rate, one frame at a time."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dorsalnet.analyses.arrays import SUFFIXES, open_arrays, scalar
from dorsalnet.analyses.frames import check_frames, fit_frame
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
    """Frames of `size`. `fps` overrides the source's own rate, and `usual_fps` serves for an array that has none."""
    if fps is not None and not 0.01 <= fps <= 100_000:
        raise InputError(f"A frame rate must be between 0.01 and 100,000, not {fps}.")
    if isinstance(source, np.ndarray):
        yield _from_array(source, "The array", size, fps or usual_fps)
    elif source.suffix.lower() in SUFFIXES:
        with open_arrays(source) as arrays:
            movies = ["movie"] if "movie" in arrays else [name for name in arrays if len(arrays[name].shape) > 2]
            if len(movies) != 1:
                raise InputError(f"{source} holds {', '.join(arrays) or 'nothing'}. Name the frames `movie`.")
            if fps is None and "fps" not in arrays:
                log.warning(
                    "%s states no frame rate, so it is taken to be %g. Set another with --fps.", source, usual_fps
                )
            rate = fps or (scalar(arrays, "fps") if "fps" in arrays else usual_fps)
            yield _from_array(arrays[movies[0]], str(source), size, rate)
    else:
        if not source.is_file():
            raise InputError(f"There is no file {source}.")
        capture = cv2.VideoCapture(str(source.resolve()), cv2.CAP_FFMPEG)
        try:
            seconds = capture.get(cv2.CAP_PROP_FRAME_COUNT) / (fps or capture.get(cv2.CAP_PROP_FPS) or usual_fps)
            yield Video(_decode(capture, source, size, fps), max(0, seconds))
        finally:
            capture.release()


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


def _decode(capture: cv2.VideoCapture, path: Path, size: tuple[int, int], fps: float | None) -> Timed:
    """Frames are placed by their own time stamps, since phones record at a varying rate."""
    rate = fps or capture.get(cv2.CAP_PROP_FPS)
    count, first, seconds = 0, 0.0, 0.0
    while (frame := capture.read()[1]) is not None:
        stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if count == 0:
            first = stamp
        else:  # a raw stream has no stamps
            seconds = stamp - first if fps is None and stamp - first > seconds else seconds + 1 / rate
        count += 1
        yield seconds, fit_frame(frame, size)[..., ::-1]
    if not count:
        raise InputError(f"{path} is not a video that can be decoded. Convert it, for example to H.264 in .mp4.")
    promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    if max(count, seconds * rate + 1) < 0.98 * promised - 1:
        log.warning("%s ends after %d of the %d frames that its header states. Is it cut short?", path, count, promised)
