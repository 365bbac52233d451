"""An evaluation as a picture. Angles are in degrees."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shards.store import Location
from train.evaluation.groups import divide
from train.evaluation.report import in_degrees, key_title, level_name, number
from train.evaluation.scores import Evaluation, check_keys, unwrapped
from train.evaluation.source import Source
from trajectories.errors import InputError

PICTURES = (".png", ".pdf", ".svg")
BLUE, GREY = "#2563a8", "#66707c"
MAX_CURVES = 12
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}  # $ is no formula


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"--plot takes a file that ends in {', '.join(PICTURES)}, not {path}.")


def check_curves(source: Source, keys: Sequence[str]) -> None:
    """Refuse keys that cannot be an axis and its curves."""
    if len(keys) > 2:
        raise InputError("--by takes one key for the axis, and at most one more for the curves. For more, use --csv.")
    for name in check_keys(source, keys)[1:]:
        if (count := len(divide(name, source.columns[name]))) > MAX_CURVES:
            raise InputError(f"{keys[1]} has {count} levels, and a plot has room for {MAX_CURVES}. Name it first.")


@matplotlib.rc_context(_STYLE)
def plot(evaluation: Evaluation, path: Location) -> None:
    """Draw each target's estimates against its labels."""
    count = len(evaluation.targets)
    rows, columns = -(-count // 5), min(count, 5)
    figure = Figure(figsize=(max(3 * columns, 6), 3.4 * rows + 0.4), layout="constrained")
    summary = evaluation.summary()
    for position, name in enumerate(evaluation.targets, 1):
        axes, (scale, unit) = figure.add_subplot(rows, columns, position), in_degrees(name)
        truth, estimate = (scale * one for one in unwrapped(name, evaluation.truth[name], evaluation.estimates[name]))
        low, high = (bound.item() for bound in torch.cat([truth, estimate]).aminmax())
        axes.plot([low, high], [low, high], color=GREY, linewidth=0.8)
        opacity = min(0.8, max(0.05, 15 / len(truth) ** 0.5))
        axes.scatter(truth, estimate, s=7, color=BLUE, alpha=opacity, linewidths=0, rasterized=True)
        scores = summary["targets"][name]
        axes.set_title(f"{name}\nr {number(scores['r'], 2)}, MAE {number(scores['mae'], 2, scale)} {unit}", fontsize=11)
        axes.set(xlabel=_with_unit("true", unit), ylabel=_with_unit("predicted", unit), box_aspect=1)
    _save(figure, evaluation.title, path)


@matplotlib.rc_context(_STYLE)
def plot_by(evaluation: Evaluation, path: Location, key: str, curves: str | None = None) -> None:
    """Draw each target's error and bias against a key, with a curve for each level of a second key."""
    keys = [key] if curves is None else [key, curves]
    check_curves(evaluation.source, keys)
    found, targets = evaluation.by(*keys), evaluation.targets
    key, *others = found["keys"]
    lines: dict[str, list[dict[str, Any]]] = {}
    for group in sorted(found["groups"], key=lambda group: [_order(level) for level in group["levels"][::-1]]):
        lines.setdefault(level_name(others[0], group["levels"][1]) if others else "", []).append(group)
    levels = sorted((group["levels"][0] for group in found["groups"]), key=_order)
    numeric = all(isinstance(level["value"], float) for level in levels)
    names = list(dict.fromkeys(level_name(key, level) for level in levels))

    def position(level: dict[str, Any]) -> float:
        return level["value"] * in_degrees(key)[0] if numeric else names.index(level_name(key, level))

    figure = Figure(figsize=(max(3 * len(targets), 6), 6), layout="constrained")
    panels = figure.subplots(2, len(targets), sharex=True, squeeze=False)
    colours = _colours([groups[0]["levels"][-1]["value"] for groups in lines.values()])
    for target, (above, below) in zip(targets, panels.T, strict=True):
        for at, (groups, colour) in enumerate(zip(lines.values(), colours, strict=True)):
            shift = 0 if numeric else 0.4 * (at - (len(lines) - 1) / 2) / len(lines)
            positions = [position(group["levels"][0]) + shift for group in groups]
            for axes, score in (above, "mae"), (below, "bias"):
                _curve(axes, positions, groups, target, score, color=colour, linestyle="-" if numeric else "")
        unit = in_degrees(target)[1]
        above.set(title=target, ylabel=_with_unit("mean absolute error", unit), ylim=(0, None))
        below.set(xlabel=key_title(key), ylabel=_with_unit("bias: predicted - true", unit))
        below.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        if not numeric:
            below.set_xticks(range(len(names)), [name[:24] for name in names], rotation=35, ha="right")
            below.set_xlim(-0.5, len(names) - 0.5)
    if others:
        figure.legend(
            panels[0, 0].containers, lines, title=key_title(others[0]), loc="outside right upper", frameon=False
        )
    _save(figure, f"{evaluation.title}. Bars are standard errors", path)


def _order(level: dict[str, Any]) -> tuple[bool, Any]:
    return level["value"] is None, level["value"]


def _colours(levels: list[Any]) -> list[Any]:
    if len(levels) == 1:
        return [BLUE]
    if all(isinstance(level, float) for level in levels):
        return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(levels))))
    return list(matplotlib.colormaps["tab10" if len(levels) <= 10 else "tab20"](range(len(levels))))


def _curve(axes: Axes, positions: list[float], groups: list[Any], target: str, score: str, **style: Any) -> None:
    scores, scale = [group["targets"][target] for group in groups], in_degrees(target)[0]
    means, errors = (
        [math.nan if one[name] is None else one[name] * scale for one in scores] for name in (score, f"{score}_se")
    )
    axes.errorbar(positions, means, errors, marker="o", markersize=4, capsize=2, elinewidth=0.8, **style)


def _with_unit(words: str, unit: str) -> str:
    return f"{words} ({unit})" if unit else words


def _save(figure: Figure, title: str, out: Location) -> None:
    check_picture(path := Path(out).expanduser())
    figure.suptitle(title, wrap=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
