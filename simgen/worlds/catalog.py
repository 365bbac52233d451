"""Finding a world's function by its name or its file, and the parameters that it takes."""

import inspect
import runpy
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import create_model

from simgen.worlds.parameters import Parameters
from simgen.worlds.world import World
from trajectories.errors import InputError, suggest

BUILT_IN = ("neighborhood", "forest", "blocks", "mountains", "indoor", "dots")

Builder = Callable[..., World]


def find_builder(world: str) -> Builder:
    """The function of a built-in world, or the function `world` in a Python file."""
    if world in BUILT_IN:
        return getattr(import_module(f"simgen.worlds.{world}"), world)
    path = Path(world)
    if not path.suffix:
        raise InputError(f"unknown world {world!r}. {suggest(world, BUILT_IN)}")
    if not path.is_file():
        raise InputError(f"there is no file {path.absolute()}")
    return _from_python(path.resolve(), path.read_bytes())


@cache
def _from_python(path: Path, _source: bytes) -> Builder:
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} does not run: {type(error).__name__}: {error}") from error
    if not callable(names.get("world")):
        raise InputError(f"{path} should define a function `world(rng)` that returns a World")
    return names["world"]


@cache
def parameters_of(builder: Builder) -> type[Parameters]:
    """The table of a function's arguments after the first, which is its random generator."""
    fields: dict[str, Any] = {}
    for name, argument in list(inspect.signature(builder, eval_str=True).parameters.items())[1:]:
        kind = Any if argument.annotation is argument.empty else argument.annotation
        fields[name] = kind, ... if argument.default is argument.empty else argument.default
    return create_model("Parameters", __base__=Parameters, **fields)
