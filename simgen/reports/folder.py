"""The folder that an analysis writes: `summary.json`, `report.html` and its own table or arrays."""

import json
import math
from pathlib import Path
from typing import Any

from trajectories.errors import InputError

SUMMARY, REPORT = "summary.json", "report.html"


def claim(out: Path, analysis: str, *others: str) -> None:
    """Make the folder, unless writing there would replace anything but an earlier result of the same analysis."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the results.")
    taken = [name for name in (SUMMARY, REPORT, *others) if (out / name).exists()]
    if taken and _analysis_in(out) != analysis:
        raise InputError(f"{out / taken[0]} was not written by `simgen {analysis}`. Use another folder.")
    out.mkdir(parents=True, exist_ok=True)


def public_names(*names: str) -> list[str]:
    """Names for a report that may be shared. An absolute path keeps only the last parts that tell it from the rest."""
    paths = [Path(name) for name in names]
    for kept in range(1, max(len(path.parts) for path in paths)):
        short = [str(Path(*p.parts[-kept:])) if p.is_absolute() else name for p, name in zip(paths, names, strict=True)]
        if len(set(short)) == len(short):
            return short
    return list(names)


def write_summary(out: Path, analysis: str, summary: dict[str, Any]) -> None:
    text = json.dumps(_without_nan({"analysis": analysis} | summary), indent=1, allow_nan=False)
    (out / SUMMARY).write_text(text + "\n", encoding="utf-8")


def _analysis_in(out: Path) -> str | None:
    try:
        return json.loads((out / SUMMARY).read_bytes())["analysis"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
