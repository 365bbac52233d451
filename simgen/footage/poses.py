"""A trajectory file, matched to the frames of a video."""

import hashlib
import itertools
from contextlib import suppress
from pathlib import Path

import numpy as np

from trajectories.errors import InputError
from trajectories.recordings import RecordingSettings
from trajectories.recordings.axes import world_matrix
from trajectories.recordings.formats import FORMATS, Layout, find_layout
from trajectories.recordings.reading import read_content, read_stretches
from trajectories.recordings.table import Table
from trajectories.trajectory import Trajectory

ROUNDING = 1e-3  # seconds by which a frame may lie outside the poses, as files round their time stamps


class Poses:
    """A camera's poses over time. A file without times, and without a `rate`, has a row for each frame."""

    def __init__(self, path: Path, settings: RecordingSettings) -> None:
        content = read_content(path)
        self.name, self.sha256 = str(path), hashlib.sha256(content).hexdigest()
        self._table, self._settings = Table(self.name, content), settings
        by_frame = None
        if settings.rate is None:
            with suppress(InputError):  # as for a file that has times
                by_frame = self._layout_at(30)
        self.layout, self._by_frame = by_frame or find_layout(self._table, settings), by_frame is not None
        self.keys, self.fixed_axes = self.layout.keys, "axes" in FORMATS[self.layout.format].fixed
        self.timed = "time" in self.layout.indices
        self.stretches: list[Trajectory] = []

    def read(self, times: np.ndarray, fps: float) -> None:
        """Read the rows, for a video with frames at some times from its first, and usually `fps` a second."""
        self.stretches = read_stretches(self._table, self._layout_at(fps) if self._by_frame else self.layout)
        self.stretches.sort(key=lambda stretch: stretch.times[0])
        if any(one.times[-1] > after.times[0] for one, after in itertools.pairwise(self.stretches)):
            raise InputError(f"{self.name} has several vehicles or maps at the same time. Keep only the camera's rows.")
        if self.timed:
            return
        (rows,) = self.stretches
        if len(rows) == len(times) and (self._by_frame or abs((self.keys.rate or 0) / fps - 1) < 0.01):
            self.stretches = [Trajectory(times, rows.poses)]
        elif self._by_frame and len(rows) != round(times[-1] * fps) + 1:  # as when some images have been deleted
            raise InputError(
                f"{self.name} has no times, and its {len(rows):,} rows do not match the {len(times):,} frames. Give "
                "the rows a second with --set motion.recording.rate=N, and the time of the first frame with --start."
            )

    @property
    def span(self) -> tuple[float, float]:
        return self.stretches[0].times[0], self.stretches[-1].times[-1]

    def stretch_of(self, times: np.ndarray) -> np.ndarray:
        """For each row of rising times (N, T), the stretch that holds all of them, or -1."""
        firsts, lasts = np.array([stretch.times[[0, -1]] for stretch in self.stretches]).T
        which = np.searchsorted(firsts, times[:, 0] + ROUNDING, "right") - 1
        return np.where(times[:, -1] <= lasts[which] + ROUNDING, which, -1)

    def at(self, times: np.ndarray) -> np.ndarray:
        """Camera-to-world poses (N, T, 4, 4) at rows of rising times. NaN for a row that no one stretch holds."""
        poses, which = np.full((*times.shape, 4, 4), np.nan), self.stretch_of(times)
        for index in np.unique(which[which >= 0]):
            chosen = times[which == index]
            poses[which == index] = self.stretches[index].at(chosen.ravel()).poses.reshape(*chosen.shape, 4, 4)
        return poses

    def of_sensor(self, poses: np.ndarray) -> np.ndarray:
        """The camera's poses as the file has them."""
        world = np.eye(4)
        world[:3, :3] = world_matrix(str(self.keys.up), bool(self.keys.left_handed))
        return world.T @ poses @ np.linalg.inv(self.keys.camera_to_sensor())  # type: ignore[arg-type]

    def _layout_at(self, rate: float) -> Layout:
        return find_layout(self._table, self._settings.model_copy(update={"rate": rate}))
