"""From a file's rows to trajectories in our axes and units. Each fault is reported with its line."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from trajectories.errors import InputError, unreadable
from trajectories.recordings.axes import posture_fault, world_matrix
from trajectories.recordings.formats import FORMATS, QUESTIONS, Layout, find_layout
from trajectories.recordings.settings import RecordingSettings
from trajectories.recordings.table import Table
from trajectories.rotations import turns_between
from trajectories.trajectory import Trajectory

MAX_BYTES = 2**31
MAX_SPEED = 100  # m/s, as for motion.speed
ROUNDING = 0.02  # how far a quaternion or a rotation's axis may be from unit length
REPEAT = 0.005  # metres and radians within which a row with a repeated time is the same pose again
GAP_STEPS, GAP_SECONDS = 2.5, 0.05  # a gap is longer than this many of the file's usual steps, and than this time
JUMP_METRES, JUMP_SPEED, JUMP_RATIO = 0.1, 2, 4  # a jump is longer and faster, and this many times the steps about it
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
PER_METRE = {"m": 1, "cm": 100, "mm": 1000}


def read_recording(
    file: str | PathLike[str], settings: RecordingSettings | Mapping[str, Any] | None = None
) -> list[Trajectory]:
    """The camera's trajectories in a file, one for each stretch without a gap in tracking.

    `settings` has the keys of `motion.recording`. Times are the file's own, in seconds, or start at 0 if it has none.
    """
    if not isinstance(settings, RecordingSettings):
        settings = RecordingSettings.parse(settings or {})
    return parse_recording(str(file), read_content(Path(file).expanduser()), settings)


def read_content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Cut it short, or keep every tenth row.")
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def parse_recording(name: str, content: bytes, settings: RecordingSettings) -> list[Trajectory]:
    table = Table(name, content)
    layout = find_layout(table, settings)
    stretches = read_stretches(table, layout)
    check_posture(name, layout, stretches)
    return stretches


def read_stretches(table: Table, layout: Layout) -> list[Trajectory]:
    lines, values, vehicles = table.read(layout.indices, layout.vehicle)
    rows = _Rows(table, layout, lines, values)
    if len(lines) < 2:
        raise table.error(lines[0], "this is the only row, and a trajectory needs 2 or more.")
    rows.refuse(~np.isfinite(values).all(axis=1), rows.explain_not_finite)
    rows.refuse(np.bincount(vehicles)[vehicles] < 2, lambda _: "no other row has this one's vehicle or map. Delete it.")
    stretches = []
    for vehicle in np.unique(vehicles):
        stretches += _Rows(table, layout, lines[vehicles == vehicle], values[vehicles == vehicle]).stretches()
    if not stretches:
        raise InputError(
            f"{table.name} has no 2 rows without a gap between them. Check its times and motion.recording.max_gap."
        )
    return stretches


@dataclass(frozen=True)
class _Rows:
    table: Table
    layout: Layout
    lines: np.ndarray
    values: np.ndarray

    def refuse(self, wrong: np.ndarray, explain: Callable[[int], str]) -> None:
        if wrong.any():
            raise self.table.error(self.lines[wrong.argmax()], explain(int(wrong.argmax())))

    def explain_not_finite(self, row: int) -> str:
        names, index = list(self.layout.indices), np.isfinite(self.values[row]).argmin()
        advice = "delete those rows" if "time" in names else "split the file there"
        found = "NaN" if np.isnan(self.values[row, index]) else "infinite"
        return f"{names[index]} is {found}. If tracking was lost, {advice}: nothing is interpolated across a gap."

    def stretches(self) -> list[Trajectory]:
        keys, timed = self.layout.keys, int("time" in self.layout.indices)
        positions = self.values[:, timed : timed + 3] / PER_METRE[str(keys.length_unit)]
        sensor = Trajectory.of(self._times(), self._rotations(self.values[:, timed + 3 :]), positions)
        kept = self._without_repeats(sensor)
        if len(kept) < 2:
            return []
        sensor, rows = sensor[kept], _Rows(self.table, self.layout, self.lines[kept], self.values[kept])
        steps = np.diff(sensor.times)
        usual = np.quantile(steps, 0.5, method="lower")
        if "time_unit" in self.layout.assumed and (usual >= 1 or abs(sensor.times[0]) > 1e11):
            raise self.table.error(
                rows.lines[1],
                f"times such as {sensor.times[1]:.15g}, {usual:.3g} apart, do not look like seconds. Set "
                f"motion.recording.time_unit to {QUESTIONS['time_unit']}.",
            )
        gaps = steps > (keys.max_gap or max(GAP_STEPS * usual, GAP_SECONDS)) * 1.0001  # a step of just that is no gap
        metres = np.linalg.norm(np.diff(sensor.positions, axis=0), axis=1) * ~gaps
        rows._check_speed(metres, steps)
        gaps |= _jumps(metres, steps)
        world = np.eye(4)
        world[:3, :3] = world_matrix(str(keys.up), bool(keys.left_handed))
        camera = Trajectory(sensor.times, world @ sensor.poses @ keys.camera_to_sensor())
        starts = [0, *np.flatnonzero(gaps) + 1]
        return [
            camera[start:end] for start, end in zip(starts, [*starts[1:], len(camera)], strict=True) if end > start + 1
        ]

    def _times(self) -> np.ndarray:
        keys = self.layout.keys
        counts = self.values[:, 0] if keys.time_unit else np.arange(len(self.values))
        self.refuse(
            np.diff(counts, prepend=counts[0]) < 0,
            lambda row: (
                f"time goes backwards, from {counts[row - 1]:.16g} to {counts[row]:.16g}. Sort the rows by "
                "time, or keep each recording in a file of its own."
            ),
        )
        return counts / (keys.rate or PER_SECOND[str(keys.time_unit)])

    def _rotations(self, numbers: np.ndarray) -> np.ndarray:
        from scipy.spatial.transform import Rotation  # slow to import, and `simgen --help` must not wait for it

        keys = self.layout.keys
        if keys.euler:
            return Rotation.from_euler(keys.euler.upper(), numbers, degrees=keys.angle_unit == "deg").as_matrix()
        if "qw" in self.layout.indices:
            lengths = np.linalg.norm(numbers, axis=1)
            self.refuse(
                np.abs(lengths - 1) > ROUNDING,
                lambda row: (
                    f"the quaternion has length {lengths[row]:.3g}, and should have length 1. Check the order "
                    "of the columns, and delete any rows where tracking was lost."
                ),
            )
            return Rotation.from_quat(numbers).as_matrix()
        if numbers.shape[1] > 9:
            self.refuse(
                np.abs(numbers[:, 9:] - [0, 0, 0, 1]).max(axis=1) > ROUNDING,
                lambda _: "the matrix does not end in 0 0 0 1. Write it row by row, not column by column.",
            )
        matrices = numbers[:, :9].reshape(-1, 3, 3)
        skew = np.abs(matrices.swapaxes(1, 2) @ matrices - np.eye(3)).max(axis=(1, 2))
        self.refuse(
            (skew > ROUNDING) | (np.linalg.det(matrices) < 0),
            lambda _: (
                "the matrix is scaled, sheared or mirrored, and should be a rotation. Check the order of the columns."
            ),
        )
        return Rotation.from_matrix(matrices).as_matrix()

    def _without_repeats(self, sensor: Trajectory) -> np.ndarray:
        """The first row at each time. Loggers write a pose again when they are polled twice within one tick."""
        _, kept, which = np.unique(sensor.times, return_index=True, return_inverse=True)
        if len(kept) < len(sensor):
            first = sensor[kept[which]]
            changes = np.hstack([sensor.positions - first.positions, turns_between(first.rotations, sensor.rotations)])
            self.refuse(
                np.abs(changes).max(axis=1) > REPEAT,
                lambda row: (
                    f"it has the time of line {self.lines[kept[which[row]]]}, but another pose. If the times "
                    "were rounded, as by a spreadsheet, save them with all their digits."
                ),
            )
        return kept

    def _check_speed(self, metres: np.ndarray, seconds: np.ndarray) -> None:
        fixed = "length_unit" in FORMATS[self.layout.format].fixed
        advice = "convert them to metres" if fixed else 'set motion.recording.length_unit to "mm" or "cm"'
        self.refuse(
            np.append(False, metres > MAX_SPEED * seconds),
            lambda row: (
                f"it moves {metres[row - 1]:.3g} m in {seconds[row - 1]:.3g} s, which is over {MAX_SPEED} m/s. "
                f"If positions are in millimetres or centimetres, {advice}. Otherwise check the unit of time, or split "
                "the file where tracking jumped."
            ),
        )


def _jumps(metres: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The steps in which a tracker corrected its position, as after it was lost."""
    from scipy.ndimage import median_filter

    speeds = metres / seconds
    return (metres > JUMP_METRES) & (speeds > JUMP_SPEED + JUMP_RATIO * median_filter(speeds, 5, mode="mirror"))


def check_posture(name: str, layout: Layout, stretches: list[Trajectory]) -> None:
    """Many programs write TUM's or KITTI's columns with other axes, and Aria's device frame varies by model."""
    doubts = sorted({"up" if key == "up" else "axes" for key in layout.assumed & {"axes", "mounting", "up"}})
    if layout.format == "airsim" or not doubts:
        return
    if fault := posture_fault(np.concatenate([stretch.rotations for stretch in stretches])):
        questions = "".join(f"\n  motion.recording.{key}: {QUESTIONS[key]}" for key in doubts)
        raise InputError(
            f"With the usual axes of the {layout.format} format, the camera of {name} would {fault}. Its poses may be "
            f"of an IMU or a body, or its world may have another axis up. Set:{questions}"
        )
