"""A video that is stored as one image file a frame."""

import fnmatch
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from trajectories.errors import InputError

log = logging.getLogger(__name__)

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
PLACEHOLDER = r"%\d*d"
NUMBERS = (r"\d+(?=\D*$)", r"\d+\.\d+(?=\D*$)")  # the last in a name: a count, or else a time in seconds
TIMES = {r"\d+\.\d+": 1, r"1\d{12}": 1e3, r"1\d{15}": 1e6, r"1\d{18}": 1e9}  # and their units in a second


def is_sequence(path: Path) -> bool:
    """Whether a path is a folder, or a pattern such as `frames/%04d.png` or `frames/left_*.png`."""
    return path.is_dir() or (not path.exists() and bool(re.search(rf"{PLACEHOLDER}|[*?]", path.name)))


def find_images(path: Path) -> dict[int, Path]:
    """The files in order, by frame. A missing file leaves a gap, so that later frames keep their times."""
    folder, pattern = (path, "*") if path.is_dir() else (path.parent, path.name)
    digits = r"\d+".join(map(re.escape, re.split(PLACEHOLDER, pattern)))
    matcher = re.compile(digits if re.search(PLACEHOLDER, pattern) else fnmatch.translate(pattern))
    names = sorted(file.name for file in folder.glob("[!.]*"))
    files = [folder / name for name in names if name.lower().endswith(SUFFIXES) and matcher.fullmatch(name)]
    if not files:
        raise InputError(f"{path} holds no images ({', '.join(SUFFIXES)}).")
    numbers, files = map(list, zip(*sorted(zip(_numbers(files), files, strict=True)), strict=True))
    gaps = np.diff(np.array(numbers, float))
    if not gaps.all():
        first = int(np.flatnonzero(gaps == 0)[0])
        raise InputError(f"{files[first]} and {files[first + 1].name} have the same number. Give a pattern.")
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1
    steps = np.maximum(1, np.round(gaps / usual))
    if missing := int((steps - 1).sum()):
        after = files[steps.argmax()]
        if missing > len(files):
            raise InputError(f"The images' numbers jump after {after}, so they are not the frames of one video.")
        log.warning("Frames missing from the numbering, as after %s: %d. Later ones keep their times.", after, missing)
    return dict(zip([0, *steps.cumsum().astype(int).tolist()], files, strict=True))


def named_times(files: Iterable[Path]) -> np.ndarray | None:
    """Each image's time in seconds, if that is its whole name: with a decimal point, or as a Unix time."""
    names = [file.stem for file in files]
    for pattern, per_second in TIMES.items():
        if all(re.fullmatch(pattern, name) for name in names):
            return np.array(names, float) / per_second
    return None


def read_images(files: Iterable[Path]) -> Iterator[np.ndarray]:
    """Each frame's RGB pixels, turned as its EXIF data says."""
    shape = None
    for file in files:
        data = np.fromfile(file, np.uint8)
        if not data.size or (pixels := cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)) is None:
            raise InputError(f"{file} is not an image that can be decoded.")
        if pixels.shape != (shape := shape or pixels.shape):
            raise InputError(f"{file} is {pixels.shape[1]}x{pixels.shape[0]}, but the first is {shape[1]}x{shape[0]}.")
        yield pixels


def _numbers(files: list[Path]) -> list[float]:
    """The numbers in names that are otherwise alike."""
    stems = [file.stem for file in files]
    for pattern in map(re.compile, NUMBERS):
        matches = [pattern.search(stem) for stem in stems]
        if all(matches) and len({pattern.sub("", stem).lower() for stem in stems}) == 1:
            return [float(match[0]) for match in matches if match]
    raise InputError(
        f"The images from {files[0]} to {files[-1].name} are not one numbered series. "
        "Pick one with a pattern, such as 'left_%d.png' or 'left_*.png'."
    )
