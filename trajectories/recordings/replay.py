"""`motion.path = FILE`: each clip is a window of a recording, set down at a free location."""

import hashlib
import math
import pathlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.labels import measure_labels
from trajectories.paths.base import Draw, Motion, Path, Placement
from trajectories.recordings.reading import parse_recording, read_content
from trajectories.recordings.settings import RecordingSettings
from trajectories.recordings.table import MAX_ROWS
from trajectories.simulator import Scene
from trajectories.trajectory import Trajectory

SUFFIXES = (".txt", ".csv", ".tsv", ".tum")  # of the files that are read in a folder
TICK = 1e-6  # seconds. Times since 1970 are rounded to a quarter of this


class Stretch(NamedTuple):
    file: str
    trajectory: Trajectory


class Windows(NamedTuple):
    """Where a split's windows may begin."""

    starts: list[tuple[int, range]]
    """Stretches, by number, and rows of them."""
    seconds: np.ndarray
    """The running total of the time that those rows cover."""


@dataclass(frozen=True)
class Replay(Path):
    """Holds the recordings, so that a worker needs no file."""

    name: str
    digests: dict[str, str]
    stretches: list[Stretch] = field(repr=False, compare=False)
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the recordings' time, by split and in order. Any other split draws from all of it."""
    _windows: dict[tuple[str, float], Windows] = field(default_factory=dict, init=False, repr=False, compare=False)
    keys = ("height", "recording")

    @classmethod
    def read(cls, path: pathlib.Path, settings: RecordingSettings) -> Self:
        names: dict[str, str] = {}
        stretches, rows = [], 0
        for file in _files_in(path) if path.is_dir() else [path]:
            content = read_content(file)
            if (twin := names.setdefault(hashlib.sha256(content).hexdigest(), file.name)) != file.name:
                raise InputError(f"{file} is a copy of {twin}, so splits could share its motion. Remove one.")
            found = parse_recording(str(file), content, settings)
            stretches += [Stretch(file.name, trajectory) for trajectory in found]
            if (rows := rows + sum(map(len, found))) > MAX_ROWS:
                raise InputError(f"The recordings in {path} have over {MAX_ROWS:,} rows. Keep every tenth row.")
        return cls(str(path), {name: digest for digest, name in names.items()}, stretches)

    @property
    def sha256(self) -> dict[str, str]:
        return self.digests

    def for_corpus(self, shares: Mapping[str, float], times: np.ndarray) -> Self:
        divided = replace(self, shares={split: share for split, share in shares.items() if share})
        for split in divided.shares:
            divided.windows(split, float(np.ptp(times)))
        return divided

    def draw(self, values: Mapping[str, float], draw: Draw) -> "Window":
        share = stream(*draw.names, "window").random()
        return Window(self, draw.split, share, values["height"])

    def windows(self, split: str, seconds: float) -> Windows:
        """They begin at rows, so that at the recording's own rate a clip's poses are the file's."""
        if (split, seconds) not in self._windows:
            starts, weights, longest = [], [], 0.0
            for number, rows in self._rows_of(split):
                times = self.stretches[number].trajectory.times[rows.start : rows.stop]
                longest = max(longest, times[-1] - times[0])
                if count := int(np.count_nonzero(times[-1] - times >= seconds - TICK)):
                    starts.append((number, rows[:count]))
                    weights.append(count * np.diff(times).mean())
            if not starts:
                raise InputError(
                    f"A clip lasts {seconds:.3g} s, but the {split} split's part of {self.name} has only {longest:.3g} "
                    "s without a gap in tracking. Use a longer recording, shorter clips (camera.frames), other shares "
                    "(splits.val, splits.test) or a larger motion.recording.max_gap."
                )
            self._windows[split, seconds] = Windows(starts, np.cumsum([0, *weights]))
        return self._windows[split, seconds]

    def _rows_of(self, split: str) -> list[tuple[int, range]]:
        """The stretches are laid end to end, and that time is cut in the splits' shares. No row is in two."""
        ends = np.cumsum([0, *(np.ptp(stretch.trajectory.times) for stretch in self.stretches)])
        low, high = -math.inf, math.inf
        if split in self.shares:
            cuts = [low, *np.cumsum(list(self.shares.values()))[:-1] * ends[-1], high]
            low, high = cuts[list(self.shares).index(split) :][:2]
        found = []
        for number, (_, trajectory) in enumerate(self.stretches):
            rows = range(*np.searchsorted(trajectory.times - trajectory.times[0] + ends[number], [low, high]))
            found += [(number, rows)] if len(rows) > 1 else []
        return found


@dataclass
class Window(Motion):
    replay: Replay
    split: str
    share: float
    """How far through the split's windows it is, from 0 to 1."""
    height: float
    _cut: Placement | None = field(default=None, compare=False)

    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        if self._cut is None or not np.array_equal(self._cut.trajectory.times, times):
            self._cut = self._cut_out(times)
        placed = set_down(self._cut.trajectory, self.height, scene, rng)
        return None if placed is None else Placement(placed, self._cut.known)

    def _cut_out(self, times: np.ndarray) -> Placement:
        """Labels are measured once, as no location or turn about the vertical changes them."""
        starts, seconds = self.replay.windows(self.split, float(np.ptp(times)))
        number, share = divmod(np.interp(self.share * seconds[-1], seconds, np.arange(len(seconds))), 1)
        stretch, rows = starts[min(int(number), len(starts) - 1)]
        file, recording = self.replay.stretches[stretch]
        start = float(recording.times[rows[int(share * len(rows))]])
        window = centred(cut(recording, start, times))
        known: dict[str, Any] = {"height": self.height, "recording": file, "recording_start": start}
        return Placement(window, measure_labels(window) | known)


def cut(recording: Trajectory, start: float, times: np.ndarray) -> Trajectory:
    """A recording at some frame times, of which the first is its own time `start`."""
    first, last = np.searchsorted(recording.times, [start, start + np.ptp(times)])
    rows = recording[max(first - 1, 0) : last + 1]
    return Trajectory(rows.times - start + times[0], rows.poses).at(times)


def centred(path: Trajectory) -> Trajectory:
    """Moved so that its middle frame is at the origin."""
    return path.placed(-path.middle_position, 0)


def set_down(path: Trajectory, height: float, scene: Scene, rng: np.random.Generator) -> Trajectory | None:
    """Facing a random way, with its origin at some height above a random spot, or None if that has no ground."""
    if (spot := scene.draw_spot(rng)) is None:
        return None
    return path.placed(spot - [0, 0, height], rng.uniform(-math.pi, math.pi))


def _files_in(folder: pathlib.Path) -> list[pathlib.Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    if not files:
        raise InputError(f"{folder} has no recordings: no file directly in it ends in {', '.join(SUFFIXES)}.")
    return sorted(files, key=lambda file: file.name)
