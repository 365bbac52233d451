"""`simgen init`: a configuration to edit, with every key beside its meaning."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from shards.store import Location
from simgen.config.corpus import Config
from trajectories.errors import InputError, suggest
from trajectories.settings import tidy

PRESETS = Path(__file__).parent / "presets"

_HEAD = """\
# A simgen corpus. Look at it with `simgen preview look.png --config FILE`,
# and make it with `simgen generate corpus --config FILE`. Every key can be left out.
#
# Each key of [motion] and of [environments.conditions] takes a constant, a list of choices, or one of
#   { uniform = [low, high] }    { log_uniform = [low, high] }
#   { normal = [mean, SD] }      { von_mises = [mean in degrees, kappa] }
"""


def init(file: Location, preset: str = "default") -> Path:
    """Write a preset's configuration to a new file."""
    path, name = Path(file), tidy(preset)
    presets = ["default", *sorted(found.stem for found in PRESETS.glob("*.toml"))]
    if name not in presets:
        raise InputError(f"Unknown preset {preset!r}. {suggest(name, presets)}")
    if name == "default":
        text = "\n".join([_HEAD, *_lines(Config())]) + "\n"
    else:
        text = (PRESETS / f"{name}.toml").read_text(encoding="utf-8")
    try:
        with path.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    return path


def _lines(table: BaseModel, prefix: str = "") -> Iterator[str]:
    values, inner = table.model_dump(mode="json"), []
    for key, value in table:
        if isinstance(value, BaseModel):
            inner += ["", f"[{prefix}{key}]", *_lines(value, f"{prefix}{key}.")]
        elif isinstance(value, list):
            inner += [line for entry in value for line in ("", f"[[{key}]]", *_lines(entry, f"{key}."))]
        else:
            line, meaning = f"{key} = {_toml(values[key])}", type(table).model_fields[key].description
            yield f"{line:<48} # {meaning}" if meaning else line
    yield from inner


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value)
