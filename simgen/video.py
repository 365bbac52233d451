"""Writing frames, one at a time, as a video file or a folder of images. It appears whole or not at all."""

import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from shards.store import Location
from shards.store.folder import partial_name
from trajectories.errors import InputError
from trajectories.files import rename

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska", ".avi": "avi"}
MAX_LOSSLESS_FPS = 1000  # neither container times frames more finely
FRAME_NAME = re.compile(r"\d{6,}\.png")

H264 = {
    "crf": "16",
    "preset": "veryfast",
    "bf": "0",  # frames are stored in the order shown, so that every player starts at the first and seeks exactly
    "colorspace": "bt709",
    "color_primaries": "bt709",
    "color_trc": "iec61966-2-1",  # sRGB
    "color_range": "tv",
}

log = logging.getLogger(__name__)


def write_video(out: Location, frames: Iterable[np.ndarray], fps: float, *, overwrite: bool = False) -> Path:
    """Write uint8 RGB frames (H, W, 3) as H.264 (.mp4), lossless FFV1 (.mkv, .avi) or PNG files (no suffix).

    H.264 has no odd sizes, so there the last row or column is repeated.
    """
    path = Path(out).expanduser()
    check_destination(path, fps, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name[:40]))
    try:
        if path.suffix:
            _encode(partial, CONTAINERS[path.suffix.lower()], _alike(frames), Fraction(fps).limit_denominator(10_000))
        else:
            partial.mkdir()
            for number, frame in enumerate(_alike(frames)):
                Image.fromarray(frame).save(partial / f"{number:06d}.png", compress_level=1)
        check_destination(path, fps, overwrite=overwrite)  # something may have been put there meanwhile
        if path.is_dir():
            shutil.rmtree(path)
        rename(partial, path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
    return path


def check_destination(path: Path, fps: float, *, overwrite: bool = False) -> None:
    """Refuse a name of no known form, or one that is taken. Of folders, only one of frames is ever replaced."""
    suffix = path.suffix.lower()
    if (suffix and suffix not in CONTAINERS) or path.name in ("", ".."):
        raise InputError(
            f"Cannot write a film to {path}. End its name in .mp4, or in .mkv or .avi for a lossless one, or name a "
            "new folder, with no suffix, for PNG frames."
        )
    if suffix in (".mkv", ".avi") and fps > MAX_LOSSLESS_FPS:
        raise InputError(f"An {suffix} file holds {MAX_LOSSLESS_FPS:,} frames a second at most. Write a folder.")
    if not os.path.lexists(path):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
        return
    if suffix:
        replaceable = path.is_file()
    else:
        is_folder = path.is_dir() and not path.is_symlink()
        replaceable = is_folder and all(FRAME_NAME.fullmatch(one.name) and one.is_file() for one in path.iterdir())
    if not replaceable:
        raise InputError(f"{path} exists, and is not {'a video' if suffix else 'a folder of frames'}. Rename either.")
    if not overwrite and (suffix or any(path.iterdir())):
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite.")


def _alike(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The frames, checked, since an encoder would rescale one of another size without a word."""
    shape = None
    for number, frame in enumerate(frames):
        shape = shape or (*frame.shape[:2], 3)
        if frame.shape != shape or frame.dtype != np.uint8:
            raise InputError(f"Frame {number} is {frame.dtype} {frame.shape}, and should be uint8 {shape}.")
        yield frame
    if shape is None:
        raise InputError("A film needs at least one frame.")


def _encode(path: Path, container: str, frames: Iterator[np.ndarray], rate: Fraction) -> None:
    first, lossless = next(frames), container != "mp4"
    height, width = first.shape[:2]
    rows, columns = (0, 0) if lossless else (height % 2, width % 2)
    if rows or columns:
        log.warning(
            "H.264 has no odd sizes, so %dx%d is padded to %dx%d.", width, height, width + columns, height + rows
        )
    # An absolute path, or FFmpeg would take a name with a colon for a URL
    with av.open(str(path.absolute()), "w", container, options={} if lossless else {"movflags": "+faststart"}) as file:
        stream = file.add_stream("ffv1", rate) if lossless else file.add_stream("libx264", rate, H264)
        codec = stream.cctx
        codec.width, codec.height, codec.pix_fmt = width + columns, height + rows, "bgr0" if lossless else "yuv420p"
        for number, pixels in enumerate(itertools.chain([first], frames)):
            padded = np.pad(pixels, ((0, rows), (0, columns), (0, 0)), "edge") if rows or columns else pixels
            frame = av.VideoFrame.from_ndarray(padded, "rgb24")
            if not lossless:
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = number, 1 / rate
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
