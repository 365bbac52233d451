"""A function in a user's Python file, whose later arguments are the parameters of a configuration."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import create_model

from trajectories.errors import InputError, RunError
from trajectories.settings import Settings

Table = TypeVar("Table", bound=Settings)


@dataclass(frozen=True)
class UserFunction:
    """Holds the file's text, so that a worker needs no file, and an edit changes no run that has begun."""

    file: str
    text: bytes = field(repr=False)
    name: str
    given: tuple[str, ...]
    """The first arguments, which simgen passes."""

    @property
    def sha256(self) -> dict[str, str]:
        return {Path(self.file).name: hashlib.sha256(self.text).hexdigest()}

    def parameters(self, base: type[Table]) -> type[Table]:
        function = _run(self)
        try:
            return parameters_of(function, len(self.given), base)
        except Exception as error:
            raise InputError(
                f"the arguments of `{self.name}` in {self.file} cannot be parameters: {error!s:.200}"
            ) from error

    def __call__(self, *given: Any, **parameters: Any) -> Any:
        function = _run(self)
        try:
            return function(*given, **parameters)
        except RunError:  # the simulator that it asked has failed, which is no fault of the file's
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.file} failed to build its {self.name}: {self.explain(error)}") from error

    def explain(self, error: BaseException) -> str:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.file]
        return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


@cache
def parameters_of(function: Callable[..., Any], skipped: int, base: type[Table]) -> type[Table]:
    """The table of a function's arguments after the first few."""
    fields: dict[str, Any] = {}
    for name, argument in list(inspect.signature(function, eval_str=True).parameters.items())[skipped:]:
        if name.lower() in map(str.lower, fields):
            raise ValueError(f"keys ignore letter case, so {name} needs another name")
        kind = Any if argument.annotation is argument.empty else argument.annotation
        fields[name] = kind, ... if argument.default is argument.empty else argument.default
    return create_model("Parameters", __base__=base, **fields)


@cache
def _run(source: UserFunction) -> Callable[..., Any]:
    module = ModuleType(f"simgen_{source.name}_{hashlib.sha256(source.text).hexdigest()[:16]}")
    module.__file__ = source.file
    sys.modules[module.__name__] = module  # where dataclasses look for it
    try:
        exec(compile(source.text, source.file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{source.file} does not run: {source.explain(error)}") from error
    if not callable(function := getattr(module, source.name, None)):
        raise InputError(f"{source.file} should define a function `{source.name}({', '.join(source.given)})`")
    return function
