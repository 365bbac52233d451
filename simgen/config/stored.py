"""A configuration as a manifest stores it."""

import copy
from pathlib import Path
from typing import Any

from simgen.config.corpus import Config
from simgen.config.factors import without_folder
from trajectories.errors import InputError


def shareable(config: Config) -> dict[str, Any]:
    """The configuration without the user's folders and machines, which change no clip. A file is known by its hash."""
    table = config.model_dump(mode="json", exclude={"environments": {"__all__": {"instance"}}})
    for environment in table["environments"]:
        if "world" in environment:
            environment["world"] = Path(environment["world"]).name
        if "model" in environment.get("movers", ()):
            environment["movers"]["model"] = Path(environment["movers"]["model"]).name
    table["motion"]["path"] = Path(table["motion"]["path"]).name
    table["factors"] = {key: [without_folder(key, one) for one in values] for key, values in config.factors.items()}
    return table


def with_new_keys(stored: dict[str, Any], config: Config) -> dict[str, Any]:
    """A stored table with the keys that `config` has and it lacks, at their defaults.

    The defaults are found by loading `config`'s own values without those keys. No stored value is ever loaded.
    """
    ours = config.model_dump(mode="json")
    known = _only_keys_of(stored, ours)
    try:
        defaults = config if known == ours else Config.parse(known)
    except InputError:  # the two differ in more than new keys
        return copy.deepcopy(stored)
    return _with_keys_of(shareable(defaults), stored)


def _same_table(one: Any, other: Any) -> bool:
    """Two tables that share no key, such as a uniform and a normal distribution, are two values."""
    return isinstance(one, dict) and isinstance(other, dict) and (not (one and other) or bool(one.keys() & other))


def _same_list(one: Any, other: Any) -> bool:
    return isinstance(one, list) and isinstance(other, list) and len(one) == len(other)


def _only_keys_of(model: Any, table: Any) -> Any:
    """A table without the keys that `model` lacks, at any depth."""
    if _same_table(model, table):
        return {key: _only_keys_of(model[key], value) for key, value in table.items() if key in model}
    return list(map(_only_keys_of, model, table)) if _same_list(model, table) else table


def _with_keys_of(model: Any, table: Any) -> Any:
    """A table with the entries of `model` that it lacks, at any depth."""
    if _same_table(model, table):
        return model | {key: _with_keys_of(model.get(key), value) for key, value in table.items()}
    return list(map(_with_keys_of, model, table)) if _same_list(model, table) else table
