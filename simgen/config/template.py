"""`simgen init`: a configuration to edit, with every key beside its meaning."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from shards.store import Location
from simgen.config.corpus import Config, ConfigSource, load_config
from trajectories.errors import InputError, suggest
from trajectories.settings import tidy
from unreal_envs import AirSimEnvironment, airsim_settings
from unreal_envs.protocol import DEFAULT_PORT
from unreal_envs.settings import split_address

PRESETS = Path(__file__).parent / "presets"

_HEAD = """\
# A simgen corpus. Look at it with `simgen preview look.png --config FILE`,
# and make it with `simgen generate corpus --config FILE`. Every key can be left out.
#
# Each key of [motion] and of [environments.conditions] takes a constant, a list of choices, or one of
#   { uniform = [low, high] }    { log_uniform = [low, high] }
#   { normal = [mean, SD] }      { von_mises = [mean in degrees, kappa] }
#
# [camera] also takes `projection` ("fisheye" or "equirectangular") and `eyes`. The presets human, macaque, mouse
# and fly show how.
"""


def init(
    file: Location, preset: str = "default", *, config: ConfigSource = None, overrides: Mapping[str, Any] | None = None
) -> Path:
    """Write a preset's configuration to a new file.

    A file whose name ends in .json gets the settings that an AirSim instance needs in order to be attached, for
    `config` or else the preset, with `overrides` laid over it. The preset "airsim" also writes that settings.json.
    """
    path, name = Path(file), tidy(preset)
    presets = ["default", *sorted(found.stem for found in PRESETS.glob("*.toml"))]
    if name not in presets:
        raise InputError(f"Unknown preset {preset!r}. {suggest(name, presets)}")
    source = None if name == "default" else PRESETS / f"{name}.toml"
    if path.suffix.lower() == ".json":
        if source and config is not None:
            raise InputError("Give --preset or --config, but not both.")
        texts = {path: _settings_json(load_config(source or config, overrides=overrides))}
    elif config is not None or overrides:
        raise InputError(f"--config and --set are for writing AirSim's settings.json, and {path} is no .json file.")
    else:
        texts = {path: source.read_text(encoding="utf-8") if source else "\n".join([_HEAD, *_lines(Config()), ""])}
        if name == "airsim":
            texts[path.parent / "settings.json"] = _settings_json(load_config(source))
    _write_new(texts)
    return path


def _settings_json(config: Config) -> str:
    """For the first instance that a configuration attaches, or else for its camera alone."""
    maps = [one for one in config.environments if isinstance(one, AirSimEnvironment)]
    first = next((one for one in maps if one.instance.attach), maps[0] if maps else None)
    if first is None:
        return json.dumps(airsim_settings(config.camera), indent=2) + "\n"
    options = first.instance
    port = split_address(options.attach[0])[1] if options.attach else DEFAULT_PORT
    content = airsim_settings(config.camera, port, first.gamma, options.view_mode, options.settings_version)
    return json.dumps(content, indent=2) + "\n"


def _write_new(texts: Mapping[Path, str]) -> None:
    """All of the files or none, and none over a file that is there."""
    with ExitStack() as undo:
        for path, text in texts.items():
            try:
                with path.open("x", encoding="utf-8") as new:
                    undo.callback(path.unlink)
                    new.write(text)
            except OSError as error:
                raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name or folder.") from None
        undo.pop_all()


def _lines(table: BaseModel, prefix: str = "") -> Iterator[str]:
    values, inner = table.model_dump(mode="json"), []
    for key, value in table:
        if key not in values:  # the chosen path does not use it
            continue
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
