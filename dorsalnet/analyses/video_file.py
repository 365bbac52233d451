"""Decoding a video file to the frames that a player would show, and the times at which it would show them."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import av
import numpy as np

from trajectories.errors import InputError

log = logging.getLogger(__name__)


class VideoFile:
    """A context manager. `fps` is None if the file states no rate, and `seconds` is 0 if it states no length."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._refusal = InputError(f"{path} is not a video that can be decoded. Convert it to H.264 in .mp4.")
        try:
            self._container = av.open(str(path.resolve()))
        except PermissionError:
            raise
        except av.FFmpegError:
            raise self._refusal from None
        stream = self._container.streams.best("video")
        is_text = self._container.format.name == "tty"  # FFmpeg would show a .txt file as a terminal does
        if is_text or not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._container.close()
            raise self._refusal
        self._stream = stream
        # A raw stream has no time stamps. FFmpeg makes them up at 25 a second, whatever rate the stream itself states.
        self._raw = bool(self._container.format.flags & av.format.Flags.no_timestamps.value)
        rate = stream.codec_context.framerate if self._raw else stream.average_rate or stream.guessed_rate
        self.fps = float(rate) if rate else None
        self.seconds = (self._container.duration or 0) / av.time_base

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def frames(self, fps: float, *, stamped: bool = True) -> Iterator[tuple[float, np.ndarray, float]]:
        """Each frame's time from the first, its upright RGB pixels, and the width of a pixel over its height.

        Phones record at a varying rate, so time stamps are followed if `stamped`. Otherwise frames are 1 / `fps` apart.
        """
        aspect = float(self._stream.sample_aspect_ratio or 1)
        count, first, seconds = 0, 0.0, 0.0
        matrix: np.ndarray = np.eye(2)
        for frame in self._decoded():
            stamp = self._stamp(frame) if stamped else None
            if count == 0:
                first = stamp or 0.0
                if (data := frame.side_data.get("DISPLAYMATRIX")) is not None:
                    matrix = np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
            else:
                seconds = stamp - first if stamp is not None and stamp - first > seconds else seconds + 1 / fps
            count += 1
            yield seconds, *_upright(frame.to_ndarray(format="rgb24"), aspect, matrix)
        if not count:
            raise self._refusal
        promised = self._stream.frames or self.seconds * (self.fps or 0)
        if max(count, seconds * fps + 1) < 0.98 * promised - 1:
            log.warning(
                "%s ends after %d of the %d frames that its header states. Is it cut short?", self.path, count, promised
            )

    def _decoded(self) -> Iterator[av.VideoFrame]:
        damaged = 0
        for packet in self._container.demux(self._stream):
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                damaged += 1
        if damaged:
            log.warning("%s is damaged: %d of its frames cannot be decoded.", self.path, damaged)

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        """AVI stores only the times of decoding, which are in the right order for the frames that come out."""
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if self._raw or ticks is None or not frame.time_base else float(ticks * frame.time_base)


def _upright(pixels: np.ndarray, aspect: float, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Turn and mirror a frame by FFmpeg's display matrix, which takes a row vector (x, y) to where it is shown."""
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        pixels, aspect, matrix = pixels.swapaxes(0, 1), 1 / aspect, matrix[::-1]
    return pixels[:: -1 if matrix[1, 1] < 0 else 1, :: -1 if matrix[0, 0] < 0 else 1], aspect
