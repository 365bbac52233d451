"""Dividing clips by a label, a condition or a factor: into its levels if it has few, and into bins if it has many."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trajectories.errors import InputError, suggest
from trajectories.settings import tidy

MAX_LEVELS = 12  # of a number that is not a factor
BINS = 8
MAX_GROUPS = 2000  # as many as a design can have cells
DECIMALS = 9  # values that agree to so many differ only by rounding
FACTOR = "factors."


class Group(NamedTuple):
    level: dict[str, Any]
    """Its `value`, which is None for clips that have none. A bin has its clips' mean, and also `low` and `high`."""
    chosen: np.ndarray
    """Whether each clip is in it."""


def find_column(key: str, columns: Mapping[str, np.ndarray], labels_are_drawn: bool) -> str:
    """The column that a key stands for: its own, a factor's, that of a label drawn from it, or one that ends in it."""
    names = {tidy(name): name for name in columns if name not in ("key", "split")}
    wanted = ".".join(tidy(part) for part in key.split("."))
    label = wanted.removeprefix("motion.")
    for name in FACTOR + wanted, wanted, *[label] * labels_are_drawn:
        if name in names:
            return names[name]
    if label in names:
        raise InputError(
            f"{wanted} is not a factor of this corpus, and its labels were measured, not drawn from that key. "
            f"For the label, use {label!r}."
        )
    keys = list(dict.fromkeys(name.removeprefix(FACTOR) for name in names))
    endings = [name for name in keys if name.endswith(f".{wanted}")]
    if len(endings) == 1:
        return find_column(endings[0], columns, labels_are_drawn)
    hints = dict.fromkeys([suggest(wanted, endings or keys), suggest("", keys)])  # the nearest, and then all
    raise InputError(f"These clips have no label, condition or factor {key!r}. {' '.join(hints)}")


def divide(name: str, values: np.ndarray) -> list[Group]:
    """The groups of a column, in order. Bins hold about equal numbers of clips."""
    is_text = values.dtype.kind in "OU"
    values = values if is_text else np.round(values.astype(float), DECIMALS) + 0.0
    known = values != "" if is_text else ~np.isnan(values)
    levels = np.unique(values[known])
    if is_text or name.startswith(FACTOR) or len(levels) <= MAX_LEVELS:
        if len(levels) > MAX_GROUPS:
            raise InputError(f"{name} has {len(levels):,} values, and the limit is {MAX_GROUPS:,}.")
        groups = [Group({"value": level}, values == level) for level in levels.tolist()]
    else:
        groups = [_bin(values, chosen) for chosen in _quantiles(values, known) if chosen.any()]
    return groups + [Group({"value": None}, ~known)] * (not known.all())


def _quantiles(values: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """A value that fills a bin by itself, as a fog of 0 may, gets its own, and the rest are divided evenly."""
    levels, counts = np.unique(values[known], return_counts=True)
    common = levels[counts >= known.sum() / BINS]
    rest = known & ~np.isin(values, common)
    edges = np.quantile(values[rest], np.linspace(0, 1, max(BINS - len(common), 1) + 1)[1:-1])
    pairs = itertools.pairwise([-np.inf, *np.union1d(edges, common), np.inf])
    parts = [rest & (low < values) & (values <= high) for low, high in pairs] + [values == one for one in common]
    return sorted(parts, key=lambda chosen: values[chosen].min(initial=np.inf))


def _bin(values: np.ndarray, chosen: np.ndarray) -> Group:
    own = values[chosen]
    return Group({"value": own.mean().item(), "low": own.min().item(), "high": own.max().item()}, chosen)
