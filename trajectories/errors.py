"""The two ways in which a command ends badly. Each carries the command line's exit code."""

import difflib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

UNIT = re.compile(r"_(deg|s)$")  # that a key may end in
LOOK_ALIKES = {"seed", "speed"}  # both are keys, so neither is taken for the other


class InputError(ValueError):
    """A mistake that the user can correct. The message names the cause and the remedy."""

    exit_code = 2


class RunError(RuntimeError):
    """A run that failed although its input was sound."""

    exit_code = 1


def suggest(word: str, choices: Iterable[str], others: Iterable[str] = ()) -> str:
    """A sentence that offers what a wrong name misspells, among `choices` and `others`, or else lists the choices."""
    choices = list(choices)
    likeness = {choice: _likeness(word, choice) for choice in (*choices, *others)}
    if not (best := max(likeness.values(), default=0)):
        return f"Choose from: {', '.join(choices)}."
    return f"Did you mean {' or '.join(repr(choice) for choice in likeness if likeness[choice] == best)}?"


def _likeness(given: str, choice: str) -> float:
    """Up to 1 if each word is the choice's own, misspelt at most. The choice's tables and unit may be left out."""
    ending = ".".join(choice.split(".")[-1 - given.count(".") :])
    ours, theirs = (re.findall(r"[^\W\d_]+|\d+", name.lower()) for name in (given, ending))
    for words in theirs, theirs[:-1] if UNIT.search(ending) else theirs:
        if "".join(ours) == "".join(words) or (len(ours) == len(words) and all(map(_misspells, ours, words))):
            return difflib.SequenceMatcher(None, "".join(ours), "".join(words)).ratio() if ours else 0
    return 0


def _misspells(given: str, word: str) -> bool:
    """Another first letter, or another number, makes another word: `weight` is not `height`."""
    if given.isdecimal() or given[0] != word[0] or given in LOOK_ALIKES:
        return given == word
    return sorted(given) == sorted(word) or difflib.SequenceMatcher(None, given, word).ratio() >= 0.75


def require_file(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")


def unreadable(path: str | os.PathLike[str], error: OSError) -> InputError:
    """What to say of a file that would not open. For a folder, Windows would say "Permission denied"."""
    is_folder = os.path.isdir(path)  # noqa: PTH112  (`Path.is_dir` raises where access is denied)
    return InputError(f"{path} is a folder. Name a file." if is_folder else f"Cannot read {path}: {error.strerror}.")


def require_extra(extra: str, user: str, *modules: str) -> None:
    """Refuse to go on without the modules that one of pyproject.toml's extras brings."""
    if not all(map(find_spec, modules)):
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        command = join([sys.executable, "-m", "pip", "install", f"dorsalnet-simgen[{extra}]"])
        raise InputError(f"{user} needs the [{extra}] extra. Run: {command}")
