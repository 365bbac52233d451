"""A row for each clip, for people and their statistics programs."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shards.fields import ENTRIES

Columns = dict[str, np.ndarray]
"""Numbers, with NaN for none, or text, with "" for none."""


def clip_columns(index: pa.Table) -> Columns:
    """Each clip's key, split, labels, conditions and factors. An angle is followed by `NAME_deg`, in degrees."""
    columns = {}
    for name in index.column_names:
        if name != "shard" and index[name].null_count < len(index):
            columns[name] = as_array(index[name])
            if in_radians(name):
                columns[f"{name}_deg"] = np.degrees(columns[name])
    return columns


def as_array(column: pa.ChunkedArray) -> np.ndarray:
    if column.type == pa.string():
        return column.fill_null("").to_numpy()
    return (column.cast(pa.float64()) if column.null_count else column).to_numpy()


def unit_of(name: str) -> str:
    """The unit of a clip's entry, or of its `NAME_deg`. It is "" where there is none, or it is not known."""
    if in_radians(plain := name.removesuffix("_deg")) and plain != name:
        return ENTRIES[plain][0].replace("rad", "deg")
    return ENTRIES.get(name, ("",))[0]


def in_radians(name: str) -> bool:
    return name in ENTRIES and ENTRIES[name][0].startswith("rad")


def write_csv(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """UTF-8, with an empty cell for a missing value."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(map(as_text, columns))
        table.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))


def as_text(text: str) -> str:
    """With a quote before anything that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:z.{7 if isinstance(value, np.float32) else 12}g}"
    return value
