"""`[factors]`: keys whose values are crossed. Each combination is a cell, and one clip of every cell is a block."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from shards.clip import flatten
from simgen.config.overrides import overlay
from trajectories.errors import InputError
from trajectories.motion import MotionSettings
from trajectories.settings import Settings, explain, tidy
from trajectories.simulator import Environment

MAX_CELLS = 2000  # a block's shots are held in memory together
MAX_TEXTURES = 64  # and so is a world for each combination of these:
TEXTURE = ("parameters.texture_scale", "parameters.texture_contrast")
TABLES = ("motion", "conditions", "movers")

Factors = dict[str, list[Any]]
Levels = tuple[tuple[str, Any], ...]
Table = TypeVar("Table", bound=Settings)


class Cell(NamedTuple):
    levels: dict[str, Any]
    """Each factor's value, as a clip's JSON has it."""
    motion: MotionSettings
    environments: Sequence[Environment]


def read_factors(table: Any) -> Factors:
    """Lists of values by dotted key, whether the keys were quoted or written as nested tables."""
    if not isinstance(table, Mapping):
        raise ValueError(f'should be a table like {{ "motion.speed" = [1, 2] }}, not {table!r:.60}')
    factors = {}
    for name, values in flatten(table).items():
        key = ".".join(tidy(part.strip("\"' ")) for part in name.split("."))
        if not (key in TEXTURE or (key.partition(".")[0] in TABLES and "." in key)):
            raise ValueError(f"{key!r} cannot be a factor. Use a key of {', '.join(TABLES)}, or {' or '.join(TEXTURE)}")
        if key == "movers.model":
            raise ValueError("movers.model cannot be a factor. Give each model an environment of its own")
        if not (
            isinstance(values, list | tuple) and values and all(isinstance(one, int | float | str) for one in values)
        ):
            raise ValueError(f"{key} takes a list of numbers or words, such as [1, 2], not {values!r:.60}")
        factors[key] = [_tidy_level(key, value) for value in values]
        if {*map(type, values)} == {int, float}:  # readers that take a type from the first clips would round the rest
            factors[key] = [float(value) for value in values]
        if len(set(factors[key])) < len(values):
            raise ValueError(f"{key} lists a value twice. To repeat cells, raise clips.")
    for keys, limit, what in (factors, MAX_CELLS, "cells"), (factors.keys() & TEXTURE, MAX_TEXTURES, "textures"):
        if (count := math.prod(len(factors[key]) for key in keys)) > limit:
            raise ValueError(f"they make {count:,} {what}, and the limit is {limit:,}")
    return factors


def cross(factors: Factors, motion: MotionSettings, environments: Sequence[Environment]) -> list[Cell]:
    """Every cell, with the last factor changing fastest. With no factors there is one."""
    motion_at = cache(lambda levels: _varied(motion, levels, "motion."))
    environments_at = cache(lambda levels: [_varied(environment, levels) for environment in environments])
    cells = []
    for values in product(*factors.values()):
        levels = tuple(zip(factors, values, strict=True))
        own = tuple(level for level in levels if level[0].startswith("motion."))
        rest = tuple(level for level in levels if level not in own)
        cells.append(
            Cell({key: without_folder(key, value) for key, value in levels}, motion_at(own), environments_at(rest))
        )
    return cells


def check_motion_is_used(motion: MotionSettings, cells: Sequence[Cell]) -> None:
    """A key that is given must have an effect in some cell. A manifest gives every default that `motion` uses."""
    changed = motion.model_dump(exclude_defaults=True)
    given = {key for key in motion.model_fields_set if key in changed or not motion.uses(key)}
    try:
        cells[0].motion.check_keys_are_used({key for key in given if not any(cell.motion.uses(key) for cell in cells)})
    except ValueError as error:
        raise ValueError(f"motion: {error}") from None


def without_folder(key: str, value: Any) -> Any:
    return Path(value).name if key == "motion.path" else value


def _tidy_level(key: str, value: Any) -> Any:
    return value.strip() if key == "motion.path" and isinstance(value, str) else tidy(value)


def _varied(settings: Table, levels: Levels, prefix: str = "") -> Table:
    if not levels:
        return settings
    table = settings.model_dump(mode="json", exclude_defaults=True)
    if "motion.path" in dict(levels):
        table.pop("sha256", None)
    values = {key.removeprefix(prefix): value for key, value in levels}
    try:
        if not isinstance(settings, MotionSettings):
            return settings.parse(overlay(table, values))
        motion = settings.shared(overlay(table, values))
        motion.check_keys_are_used({key.partition(".")[0] for key in values})  # or a clip would name a level it lacks
        return motion
    except (InputError, ValueError) as error:
        problem = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(
            f"factors: with {', '.join(f'{key} = {value!r}' for key, value in levels)}: {problem}"
        ) from None
