"""The two ways in which a command ends badly. Each carries the command line's exit code."""

import difflib
import shlex
import sys
from collections.abc import Iterable
from importlib.util import find_spec


class InputError(ValueError):
    """A mistake that the user can correct. The message names the cause and the remedy."""

    exit_code = 2


class RunError(RuntimeError):
    """A run that failed although its input was sound."""

    exit_code = 1


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a wrong word, or all of them if none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


def require_extra(extra: str, user: str, *modules: str) -> None:
    """Refuse to go on without the modules that one of pyproject.toml's extras brings."""
    if not all(map(find_spec, modules)):
        command = shlex.join([sys.executable, "-m", "pip", "install", f"dorsalnet-simgen[{extra}]"])
        raise InputError(f"{user} needs the [{extra}] extra. Run: {command}")
