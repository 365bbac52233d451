"""What each format fixes, and telling which a file is in. A file that could be in two is never guessed at."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trajectories.errors import InputError
from trajectories.recordings.axes import aria_mounting
from trajectories.recordings.columns import EULER, LAST_ROW, MATRIX, POSITION, QUATERNION, Column, read_name
from trajectories.recordings.settings import RecordingSettings
from trajectories.recordings.table import Table, header_cells

TUM_COLUMNS = "timestamp tx ty tz qx qy qz qw"
KITTI_COLUMNS = "r11 r12 r13 x r21 r22 r23 y r31 r32 r33 z"
CAMERA, BODY = "right-down-forward", "forward-right-down"


@dataclass(frozen=True)
class Format:
    columns: str = ""
    """In a file with no header."""
    mark: str = ""
    """Names that only this format's header has."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """Keys that a user cannot set."""
    usual: dict[str, Any] = field(default_factory=dict)
    """Keys that other programs, which borrow the format, depart from."""


FORMATS = {
    "tum": Format(TUM_COLUMNS, usual={"axes": CAMERA, "up": "z", "time_unit": "s", "length_unit": "m"}),
    "openvins": Format(TUM_COLUMNS, fixed={"up": "z", "time_unit": "s", "length_unit": "m"}),
    "kitti": Format(KITTI_COLUMNS, usual={"axes": CAMERA, "up": "-y", "length_unit": "m"}),
    "euroc": Format("time x y z qw qx qy qz", "p_rs_r_x q_rs_w", {"up": "z", "time_unit": "ns", "length_unit": "m"}),
    "tartanair": Format("x y z qx qy qz qw", fixed={"axes": BODY, "up": "-z", "length_unit": "m"}),
    "airsim": Format(
        mark="timestamp pos_x pos_y pos_z q_w q_x q_y q_z imagefile",
        fixed={"up": "-z", "time_unit": "ms", "length_unit": "m"},
        usual={"axes": BODY},
    ),
    "aria": Format(
        mark="tracking_timestamp_us tx_world_device", fixed={"up": "z", "time_unit": "us", "length_unit": "m"}
    ),
    "matrix": Format(f"{KITTI_COLUMNS} {' '.join(LAST_ROW)}"),
    "csv": Format(),
    "simgen": Format(
        mark="north east down camera_qw", fixed={"axes": CAMERA, "up": "-z", "time_unit": "s", "length_unit": "m"}
    ),
}

QUESTIONS = {
    "axes": 'where the sensor\'s x, y and z point for one who looks where the camera does, such as "forward-left-up" '
    "(or mounting, the camera-to-sensor matrix)",
    "up": 'the world\'s axis that points up, such as "z" or "-y"',
    "rate": "the rows a second, since no column is named time",
    "time_unit": '"s", "ms", "us", "ns" or "frame"',
    "length_unit": '"m", "cm" or "mm"',
    "angle_unit": '"deg" or "rad"',
    "euler": 'the axes that yaw, then pitch, then roll turn about, such as "zyx"',
}
UNITS = {
    "time_unit": (("time",), ("s", "ms", "us", "ns", "frame")),
    "length_unit": (POSITION, ("m", "cm", "mm")),
    "angle_unit": (EULER, ("deg", "rad")),
}


@dataclass(frozen=True)
class Layout:
    """All that is needed to read a file, from its format, its header and the user's keys together."""

    format: str
    indices: dict[str, int]
    """The place of each column that is read: any time, then the position, then the rotation."""
    vehicle: int | None
    keys: RecordingSettings
    assumed: set[str]
    """The keys that hold only what is usual, which the numbers must bear out."""


def find_layout(table: Table, given: RecordingSettings) -> Layout:
    title = max(reversed(table.titles), key=_known_names, default="")
    title = title if _known_names(title) >= 3 else ""
    name = _choose_format(table, title, given)
    found = FORMATS[name]
    columns = [read_name(cell) for cell in _column_names(table, title, name, given)]
    indices = _find_indices(table, columns, given)
    stated = given.model_dump()
    for key in stated:
        if ("axes" if key == "mounting" else key) in found.fixed or (key == "columns" and name != "csv"):
            raise InputError(f"{table.name} is in the {name} format, which fixes {key}. Remove motion.recording.{key}.")
    usual = found.usual | ({"mounting": aria_mounting()} if name == "aria" else {})
    if "axes" in stated or "mounting" in stated:
        usual = {key: value for key, value in usual.items() if key not in ("axes", "mounting")}
    known = found.fixed | _header_units(table, columns, indices, given) | stated
    keys = usual | known
    timed = "time" in indices
    needs = {
        "axes": "mounting" not in keys,
        "up": True,
        "rate": not timed or keys.get("time_unit") == "frame",
        "time_unit": timed,
        "length_unit": True,
        "angle_unit": "yaw" in indices,
        "euler": "yaw" in indices,
    }
    for key in stated:
        if not needs.get(key, timed or key != "max_gap"):
            reason = "no yaw, pitch and roll" if key in ("angle_unit", "euler") else "times" if timed else "no times"
            raise InputError(f"{table.name} has {reason}, so motion.recording.{key} would be ignored. Remove it.")
    if missing := [key for key, needed in needs.items() if needed and key not in keys]:
        questions = "".join(f"\n  motion.recording.{key}: {QUESTIONS[key]}" for key in missing)
        raise InputError(f"{table.name} is in the {name} format, and leaves this open. Set:{questions}")
    vehicle = next((index for index, column in enumerate(columns) if column.name == "vehicle"), None)
    return Layout(name, indices, vehicle, RecordingSettings.parse(keys), usual.keys() - known.keys())


def _known_names(title: str) -> int:
    return len({read_name(cell).name for cell in header_cells(title)[:200]} - {None})


def _choose_format(table: Table, title: str, given: RecordingSettings) -> str:
    header = [cell for cell in header_cells(title) if cell]
    names = [cell.partition("[")[0].partition("(")[0] for cell in header]
    marked = next((name for name, one in FORMATS.items() if one.mark and set(one.mark.split()) <= set(names)), None)
    # TUM's header is a comment. OpenVINS adds covariances to it, or a unit, and its poses are of an IMU.
    if title.lstrip('"').startswith("#") and names[:8] == TUM_COLUMNS.split():
        if {"ptx", "pt11"} & set(names) or header[0] == "timestamp(s)":
            marked = "openvins"
        elif header == TUM_COLUMNS.split() and table.width == 8:
            return given.format or ("csv" if given.columns else "tum")
    if marked and given.format not in (None, marked, "csv"):
        raise InputError(f"{table.name} has the header of the {marked} format. Remove motion.recording.format.")
    if name := given.format or marked or ("csv" if given.columns or header else None):
        return name
    if table.width == 12 and _starts_at_identity(table):
        return "kitti"
    likely = {
        7: '"tartanair" if they are x y z qx qy qz qw, with axes forward-right-down',
        12: '"kitti" if they are 3x4 camera-to-world matrices',
        16: '"matrix" if they are 4x4 sensor-to-world matrices',
        17: '"euroc" if they are EuRoC\'s ground truth',
    }.get(table.width, f'"tum" if they are {TUM_COLUMNS} of a camera, "openvins" if of an IMU')
    first = f"Set motion.recording.format to {likely}. Otherwise name" if table.width >= 7 else "Name"
    raise table.error(
        table.first_line,
        f"no header says what these {table.width} columns are. {first} them in order, as in "
        'motion.recording.columns = "time x y z qw qx qy qz".',
    )


def _starts_at_identity(table: Table) -> bool:
    """KITTI's world is its first camera."""
    try:
        return np.allclose(
            np.array([cell.replace(",", ".") for cell in table.first_row[:12]], float), np.eye(3, 4).ravel(), atol=1e-4
        )
    except ValueError:
        return False


def _column_names(table: Table, title: str, name: str, given: RecordingSettings) -> list[str]:
    if given.columns:
        if len(given.columns) > len(table.first_row):
            count = len(given.columns)
            raise table.error(
                table.first_line, f"it has {table.width} columns, but motion.recording.columns has {count}."
            )
        return list(given.columns)
    if title:
        header = header_cells(title)
        if not table.fits(header) and not (name in ("tum", "openvins") and len(header) == 8 < table.width):
            raise table.error(table.first_line, f"it has {table.width} columns, but the header has {len(header)}.")
        return header
    names = FORMATS[name].columns.split()
    if not names:
        raise InputError(f"{table.name} has no header. Add one, or name its columns in motion.recording.columns.")
    if table.width < len(names) or (table.width > len(names) and name not in ("tum", "openvins", "euroc")):
        raise table.error(table.first_line, f"it has {table.width} columns, but the {name} format has {len(names)}.")
    return names


def _find_indices(table: Table, columns: list[Column], given: RecordingSettings) -> dict[str, int]:
    names = [column.name for column in columns]
    choices = (EULER, QUATERNION, MATRIX) if given.euler else (QUATERNION, MATRIX, EULER)
    rotation = max(choices, key=lambda choice: sum(name in names for name in choice) / len(choice))
    time = [name for name in ("time", "frame") if name in names][:1]
    wanted = [*time, *POSITION, *rotation, *(LAST_ROW if set(LAST_ROW) <= set(names) else ())]
    hint = 'Rename the columns, or name them in order, as in motion.recording.columns = "time _ x y z qw qx qy qz".'
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"{table.name} has no column for {', '.join(missing)}. {hint}")
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{table.name} has more than one column for {twice[0]}. {hint}")
    return {"time" if name == "frame" else name: names.index(name) for name in wanted}


def _header_units(
    table: Table, columns: list[Column], indices: dict[str, int], given: RecordingSettings
) -> dict[str, str]:
    found = {}
    for key, (names, choices) in UNITS.items():
        used = [columns[indices[name]] for name in names if name in indices]
        units = {"frame" if column.name == "frame" else column.unit or "" for column in used} - {""}
        if not units:
            continue
        unit, stated = " and ".join(sorted(units)), getattr(given, key)
        if unit not in choices:
            raise InputError(f"{table.name} gives {', '.join(names)} in {unit}. Use one of {QUESTIONS[key]}.")
        if stated not in (None, unit):
            raise InputError(
                f"{table.name} gives {', '.join(names)} in {unit}, but motion.recording.{key} is {stated}."
            )
        found[key] = unit
    return found
