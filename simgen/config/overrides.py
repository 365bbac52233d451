"""Reading a TOML file, and laying dotted keys over it."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shards.store import Location
from trajectories.errors import InputError, unreadable
from trajectories.settings import tidy


def read_toml(path: Location | None) -> dict[str, Any]:
    """The file's table, or an empty one for no file."""
    if path is None:
        return {}
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        escapes = any(word in str(error) for word in ("hex value", "Unescaped"))
        hint = r" Put a Windows path in single quotes, as in 'C:\scenes\town.glb'." * escapes
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Values by dotted key, from `KEY=VALUE` texts. A value is TOML; a bare word or path needs no quotes."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            if text[0] in "[{\"'":
                raise InputError(
                    f'The value in --set {assignment} is not valid TOML. Lists look like ["a", "b"] and tables like '
                    "{ uniform = [0, 1] }; put the whole of KEY=VALUE in single quotes."
                ) from None
            values[key] = text
    return values


def overlay(table: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a table with dotted keys set. In a list of tables, a number picks one entry and no number all."""
    result = copy.deepcopy(dict(table))
    for key, value in values.items():
        _assign(result, [tidy(part) for part in key.split(".")], value, key)
    return result


def airsim_keys(table: Mapping[str, Any], key: str) -> list[str]:
    """A dotted key, such as `instance.gpus`, within each of a table's AirSim environments."""
    entries = next(value for name, value in table.items() if tidy(name) == "environments")
    keys = [
        f"environments.{number}.{key}"
        for number, entry in enumerate(entries if isinstance(entries, list) else ())
        if isinstance(entry, Mapping) and ("simulator", "airsim") in [tuple(map(tidy, item)) for item in entry.items()]
    ]
    if not keys:
        raise InputError(f'{key} would have no effect: no environment has simulator = "airsim".')
    return keys


def _assign(node: Any, path: list[str], value: Any, key: str) -> None:
    head, *rest = path
    if isinstance(node, list) and not head.isdecimal():
        for entry in node:
            _assign(entry, path, value, key)
        return
    index: Any
    if isinstance(node, list):
        index = int(head)
        if index >= len(node):
            raise InputError(f"{key}: there is no entry {index} among {len(node)}, counting from 0.")
    elif isinstance(node, dict):
        index = next((known for known in node if tidy(known) == head), head)
        node.setdefault(index, {})
    else:
        raise InputError(f"{key}: cannot set {head!r} inside the value {node!r}. Set the whole value.")
    if rest:
        _assign(node[index], rest, value, key)
    else:
        node[index] = copy.deepcopy(value)
