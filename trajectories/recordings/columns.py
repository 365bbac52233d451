"""The names that people give a trajectory's columns, and the units that they write beside them."""

import re
from typing import NamedTuple

POSITION = ("x", "y", "z")
QUATERNION = ("qx", "qy", "qz", "qw")
MATRIX = tuple(f"r{row}{column}" for row in "123" for column in "123")
LAST_ROW = ("r41", "r42", "r43", "r44")
EULER = ("yaw", "pitch", "roll")

_SPELLINGS = {  # without spaces, dots and underscores
    "time": "t|time|stamp|(tracking)?timestamp",
    "frame": "frame(number|index)?",
    "vehicle": "vehiclename|graphuid",  # rows that differ here have no coordinates in common, or no path
    **{
        axis: f"(t|p|pos|position|translation|prsr)?{axis}|t{axis}worlddevice|{axis}pos(ition)?|{word}"
        for axis, word in zip(POSITION, ("north", "east", "down"), strict=True)
    },
    **{f"q{part}": f"(q|quat|quaternion|orientation|qrs|cameraq){part}|q{part}worlddevice" for part in "xyzw"},
    **{name: name for name in (*MATRIX, *LAST_ROW, *EULER)},
}
_UNITS = {
    "s": "secs?|seconds?", "ms": "msecs?|milliseconds?", "us": "[µμ]s|usecs?|microseconds?",
    "ns": "nsecs?|nanoseconds?", "m": "met(er|re)s?", "cm": "centimet(er|re)s?", "mm": "millimet(er|re)s?",
    "deg": "°|degrees?", "rad": "radians?",
}  # fmt: skip


class Column(NamedTuple):
    name: str | None
    """What it holds, in our words, or None if it is of no use here."""
    unit: str | None


def read_name(cell: str) -> Column:
    """A header's cell, such as "pos_x [mm]" or "time_s"."""
    if found := re.fullmatch(r"(.*?)[\[(](.*)[\])]", cell):
        return Column(_meaning(found[1], _SPELLINGS), _meaning(found[2], _UNITS) or found[2].strip() or None)
    if (found := re.fullmatch(r"(.*)[ _./](.+)", cell)) and (unit := _meaning(found[2], _UNITS)):
        return Column(_meaning(found[1], _SPELLINGS), unit)
    return Column(_meaning(cell, _SPELLINGS), None)


def _meaning(text: str, spellings: dict[str, str]) -> str | None:
    word = re.sub(r"[\s_.#-]", "", text.lower())
    return next((name for name, pattern in spellings.items() if word == name or re.fullmatch(pattern, word)), None)
