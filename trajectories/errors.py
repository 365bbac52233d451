"""The two ways in which a command ends badly. Each carries the command line's exit code."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the mend."""

    exit_code = 2


class RunError(RuntimeError):
    """A run that failed although its input was sound."""

    exit_code = 1


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a wrong word, or all of them if none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
