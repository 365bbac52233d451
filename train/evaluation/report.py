"""An evaluation as text."""

import math
from typing import Any

from shards.table import in_radians, unit_of
from trajectories.tables import table


def as_text(summary: dict[str, Any]) -> str:
    """Tables of the scores: overall, and then by the keys of `summary["by"]` or else by environment and by speed."""
    overall = [["target", "unit", "MAE", "guessing", "in degrees", "r", "cross-entropy", "guessing"]]
    for name, scores in summary["targets"].items():
        guess, scale = scores["guess"], in_degrees(name)[0]
        errors = scores["mae"], guess["mae"]
        degrees = "{}, {}".format(*(number(one, 1, scale) for one in errors)) if in_radians(name) else "-"
        rest = scores["r"], scores["cross_entropy"], guess["cross_entropy"]
        overall.append([name, unit_of(name) or "-", *map(number, errors), degrees, *map(number, rest)])
    if "by" in summary:
        tables = [by_keys(summary["by"])]
    else:
        speeds = {f"{group['low']:.3g} to {group['high']:.3g}": group for group in summary["by_speed"]}
        tables = [_breakdown("environment", summary["by_environment"]), _breakdown("speed, m/s", speeds)]
    return "\n\n".join([f"{summary['clips']:,} {summary['split']} clips", table(overall), *filter(None, tables)])


def _breakdown(kind: str, groups: dict[str, Any]) -> str:
    if not groups:
        return ""
    rows = _heading(f"MAE (r) by {kind}", next(iter(groups.values())))
    for name, group in groups.items():
        cells = (f"{readable(target, one['mae'])} ({number(one['r'], 2)})" for target, one in group["targets"].items())
        rows.append([name, f"{group['clips']:,}", *cells])
    return table(rows)


def by_keys(found: dict[str, Any]) -> str:
    rows = _heading("MAE (bias) by", found["groups"][0])
    rows[1][0] = "; ".join(map(key_title, found["keys"]))
    for group in found["groups"]:
        cells = (
            f"{readable(name, one['mae'])} ({readable(name, one['bias'])})" for name, one in group["targets"].items()
        )
        rows.append(["; ".join(map(level_name, found["keys"], group["levels"])), f"{group['clips']:,}", *cells])
    return table(rows)


def _heading(title: str, group: dict[str, Any]) -> list[list[str]]:
    return [[title, "clips", *group["targets"]], ["", "", *(in_degrees(name)[1] for name in group["targets"])]]


def readable(target: str, value: float | None) -> str:
    """An error, in the unit of `in_degrees`."""
    return number(value, 2 if in_radians(target) else 3, in_degrees(target)[0])


def in_degrees(name: str) -> tuple[float, str]:
    """What to multiply a label by for a reader, and its unit then."""
    return (math.degrees(1), unit_of(f"{name}_deg")) if in_radians(name) else (1, unit_of(name))


def key_title(key: str) -> str:
    return f"{key} ({unit})" if (unit := in_degrees(key)[1]) else key


def level_name(key: str, level: dict[str, Any]) -> str:
    value, scale = level["value"], in_degrees(key)[0]
    if not isinstance(value, float):
        return "none" if value is None else value
    low, high = (level.get(end, value) * scale for end in ("low", "high"))
    return f"{low:z.7g}" if low == high else f"{low:z.4g} to {high:z.4g}"


def number(value: float | None, digits: int = 3, scale: float = 1) -> str:
    return "-" if value is None else f"{value * scale:z.{digits}f}"
