"""An evaluation as text and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from train.evaluation.scores import Evaluation, unwrapped
from train.targets import UNITS

PICTURES = (".png", ".pdf", ".svg")


def as_text(summary: dict[str, Any]) -> str:
    """Tables of the scores: overall, by environment and by speed."""
    overall = [["target", "unit", "MAE", "guessing", "r", "cross-entropy", "guessing"]]
    for name, scores in summary["targets"].items():
        guess = scores["guess"]
        values = scores["mae"], guess["mae"], scores["r"], scores["cross_entropy"], guess["cross_entropy"]
        overall.append([name, UNITS.get(name, "-"), *map(number, values)])
    speeds = {f"{group['low']:.3g} to {group['high']:.3g}": group for group in summary["by_speed"]}
    tables = [table(overall), _breakdown("environment", summary["by_environment"]), _breakdown("speed, m/s", speeds)]
    return "\n\n".join([f"{summary['clips']:,} {summary['split']} clips", *filter(None, tables)])


def _breakdown(kind: str, groups: dict[str, Any]) -> str:
    if not groups:
        return ""
    rows = [[f"MAE (r) by {kind}", "clips", *next(iter(groups.values()))["targets"]]]
    for name, group in groups.items():
        cells = (f"{number(scores['mae'])} ({number(scores['r'], 2)})" for scores in group["targets"].values())
        rows.append([name, f"{group['clips']:,}", *cells])
    return table(rows)


def table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def plot(evaluation: Evaluation, path: Path) -> None:
    """Draw each target's estimates against its labels."""
    count = len(evaluation.targets)
    rows, columns = -(-count // 5), min(count, 5)
    figure = Figure(figsize=(3 * columns, 3.4 * rows), layout="constrained")
    summary = evaluation.summary()
    for place, name in enumerate(evaluation.targets, 1):
        axes, unit = figure.add_subplot(rows, columns, place), f" ({UNITS[name]})" if name in UNITS else ""
        truth, estimate = unwrapped(name, evaluation.truth[name], evaluation.estimates[name])
        low, high = (bound.item() for bound in torch.cat([truth, estimate]).aminmax())
        axes.plot([low, high], [low, high], color="#66707c", linewidth=0.8)
        opacity = min(0.8, max(0.05, 15 / len(truth) ** 0.5))
        axes.scatter(truth, estimate, s=7, color="#2563a8", alpha=opacity, linewidths=0, rasterized=True)
        scores = summary["targets"][name]
        axes.set_title(f"{name}\nr {number(scores['r'], 2)}, MAE {number(scores['mae'])}", fontsize=11)
        axes.set(xlabel=f"true{unit}", ylabel=f"predicted{unit}", box_aspect=1)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
