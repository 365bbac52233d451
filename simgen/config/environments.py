"""The kinds of simulator that an entry of `environments` can name."""

from collections.abc import Mapping
from typing import Any

from simgen.config.embedded import EmbeddedEnvironment
from trajectories.errors import suggest
from trajectories.settings import tidy
from trajectories.simulator import Environment
from unreal_envs import AirSimEnvironment

KINDS: dict[str, type[Environment]] = {"embedded": EmbeddedEnvironment, "airsim": AirSimEnvironment}


def read_environment(entry: Any) -> Environment:
    if isinstance(entry, Environment):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError(f'should be a table like {{ world = "forest" }}, not {entry!r}')
    kind = str(next((tidy(value) for key, value in entry.items() if tidy(key) == "simulator"), "embedded"))
    if kind not in KINDS:
        raise ValueError(f"unknown simulator {kind!r}. {suggest(kind, KINDS)}")
    return KINDS[kind].model_validate(entry)
