"""Settings that are either constant or drawn anew for each clip."""

import math
import zlib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from pydantic_core import core_schema

from trajectories.errors import suggest
from trajectories.settings import Settings, tidy

FAMILIES = {
    "uniform": "[low, high]",
    "log_uniform": "[low, high]",
    "normal": "[mean, SD]",
    "von_mises": "[mean, kappa]",
}
MAX_CUT_OFF = 1e-3  # the share of a distribution that may lie outside its key's range


def stream(*names: int | str) -> np.random.Generator:
    """The random numbers that belong to a path of names, independent of those of every other path."""
    return np.random.default_rng([zlib.crc32(name.encode()) if isinstance(name, str) else name for name in names])


@dataclass(frozen=True)
class Distribution:
    """One of `FAMILIES` with its two parameters, or a `choice` among values. A constant is a choice of one."""

    family: str
    values: tuple[Any, ...]
    low: float = field(default=-math.inf, compare=False)  # the range is the key's, so it tells no two apart
    high: float = field(default=math.inf, compare=False)

    @cached_property
    def law(self) -> Any:
        """The frozen scipy distribution of a continuous family. Von Mises is in degrees."""
        from scipy import stats  # slow to import, and `simgen --help` must not wait for it

        first, second = self.values
        if self.family == "uniform":
            return stats.uniform(first, second - first)
        if self.family == "log_uniform":
            return stats.loguniform(first, second)
        if self.family == "normal":
            return stats.norm(first, second)
        return stats.vonmises_line(second, first, math.degrees(1))

    def draw(self, rng: np.random.Generator) -> Any:
        if self.family == "choice":
            return self.values[rng.integers(len(self.values))]
        while True:  # ends at once, as validation leaves at most MAX_CUT_OFF outside
            if self.low <= (value := self._draw_uncut(rng)) <= self.high:
                return value

    def _draw_uncut(self, rng: np.random.Generator) -> float:
        first, second = self.values
        if self.family == "uniform":
            return rng.random() * (second - first) + first
        if self.family == "log_uniform":
            return math.exp(math.log(first) + rng.random() * (math.log(second) - math.log(first)))
        if self.family == "normal":
            return rng.standard_normal() * second + first
        return first + math.degrees(rng.vonmises(0, second))

    @property
    def least(self) -> float:
        """Its lowest value. Of a bell-shaped one, about one draw in a thousand is lower still."""
        if self.family not in ("normal", "von_mises"):
            return min(self.values)
        mean, spread = self.values
        return max(mean - 3 * (spread if self.family == "normal" else math.degrees(spread**-0.5)), self.low)

    @property
    def greatest(self) -> float:
        """Its highest value, in the sense of `least`."""
        if self.family not in ("normal", "von_mises"):
            return max(self.values)
        mean, spread = self.values
        return min(mean + 3 * (spread if self.family == "normal" else math.degrees(spread**-0.5)), self.high)

    def to_toml(self) -> Any:
        if self.family != "choice":
            return {self.family: list(self.values)}
        return list(self.values) if len(self.values) > 1 else self.values[0]


ZERO = Distribution("choice", (0,))


class Drawn(Settings):
    """A table with keys that are a `Distribution`."""

    def draw(self, *names: int | str, keys: Container[str] | None = None) -> dict[str, Any]:
        """One value for each, or for each of `keys`. Each has its own random stream, so none moves another's value."""
        return {
            key: one.values[0] if len(one.values) == 1 else one.draw(stream(*names, key))
            for key, one in self
            if isinstance(one, Distribution) and (keys is None or key in keys)
        }


@dataclass(frozen=True)
class Allowed:
    """Annotates a `Distribution`: the values that its key allows, in words, and the function that reads them."""

    words: str
    read: Callable[[Any], Distribution]

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: self.read(value.to_toml() if isinstance(value, Distribution) else value),
            serialization=core_schema.plain_serializer_function_ser_schema(Distribution.to_toml),
        )


def between(low: float, high: float) -> Allowed:
    """Annotates a numeric `Distribution` with the range that its key allows."""
    return Allowed(f"{low:,g} to {high:,g}", lambda value: _read_numeric(value, low, high))


def among(*words: str) -> Allowed:
    """Annotates a `Distribution` that is one of some words, or a list of them."""

    def read(value: Any) -> Distribution:
        chosen = tuple(tidy(word) for word in _choices(value))
        for word in chosen:
            if word not in words:
                raise ValueError(f"unknown value {word!r}. {suggest(str(word), words)}")
        return Distribution("choice", chosen)

    return Allowed(", ".join(words), read)


def _choices(value: Any) -> list[Any]:
    choices = list(value) if isinstance(value, list | tuple) else [value]
    if not choices:
        raise ValueError("a list of choices cannot be empty")
    return choices


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not math.isfinite(value):
        raise ValueError(f"expected a finite number, a list or a table like {{ uniform = [0, 1] }}, not {value!r}")
    return float(value)


def _read_numeric(value: Any, low: float, high: float) -> Distribution:
    if isinstance(value, Mapping):
        found = Distribution(*_read_family(value), low, high)
    else:
        found = Distribution("choice", tuple(_number(choice) for choice in _choices(value)))
    if found.family in ("normal", "von_mises"):
        outside = _share_outside(found)
        if outside > MAX_CUT_OFF:
            raise ValueError(
                f"must lie between {low:g} and {high:g}, but {outside:.1%} of this distribution does not. "
                "Narrow it, or use uniform or log_uniform."
            )
    elif min(found.values) < low or max(found.values) > high:
        raise ValueError(f"must lie between {low:g} and {high:g}, not {found.to_toml()}")
    return found


def von_mises_density(degrees: np.ndarray, kappa: float) -> np.ndarray:
    """At angles from the mean, as a share of the density there."""
    return np.exp(kappa * (np.cos(np.radians(degrees)) - 1))


def _share_outside(found: Distribution) -> float:
    mean, spread = found.values
    if found.family == "normal":
        return sum(math.erfc(gap / (spread * math.sqrt(2))) for gap in (mean - found.low, found.high - mean)) / 2
    turns = np.linspace(-180, 180, 3601)
    density = von_mises_density(turns, spread)
    return float(density[(mean + turns < found.low) | (mean + turns > found.high)].sum() / density.sum())


def _read_family(table: Mapping[str, Any]) -> tuple[str, tuple[float, ...]]:
    if len(table) != 1:
        forms = ", ".join(f"{{ {family} = {form} }}" for family, form in FAMILIES.items())
        raise ValueError(f"a distribution is one of {forms}")
    ((name, parameters),) = table.items()
    family = tidy(name)
    if family not in FAMILIES:
        raise ValueError(f"unknown distribution {name!r}. {suggest(family, FAMILIES)}")
    if not isinstance(parameters, list | tuple) or len(parameters) != 2:
        raise ValueError(f"write {{ {family} = {FAMILIES[family]} }}")
    first, second = map(_number, parameters)
    if family in ("normal", "von_mises") and second <= 0:
        raise ValueError(f"in {{ {family} = {FAMILIES[family]} }} the second number must be above 0")
    if family in ("uniform", "log_uniform") and first >= second:
        raise ValueError(f"in {{ {family} = [low, high] }} low must be less than high")
    if family == "log_uniform" and first <= 0:
        raise ValueError("in { log_uniform = [low, high] } low must be above 0")
    return family, (first, second)
