"""The `simgen` command. Each module here holds a few thin commands, which import their heavy parts when they run."""

import gc
import io
import logging
import os
import sys

from simgen.cli import analyses, corpora, export, film, footage, reports, serve, training  # noqa: F401  (they add commands)
from simgen.cli.app import app


def main() -> None:
    """Run a command. A user's mistake exits with 2 and a failed run with 1, each with one message."""
    # Imports make a great many lasting objects, and Python would search them all for cycles again and again.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    for package in ("simgen", "shards", "unreal_envs", "dorsalnet", "train"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="simgen")
    except Exception as error:
        if os.environ.get("SIMGEN_TRACEBACK"):
            raise
        message, code = _explain(error)
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(code)
    finally:
        if not _ran_users_code():  # which may have left a file open, for Python's last search for cycles to flush
            gc.freeze()  # that search takes up to half a second


def _ran_users_code() -> bool:
    """Whether a user's world or path has been run, or a network may have been."""
    return any(name == "dorsalnet.custom" or name.startswith("simgen_") for name in list(sys.modules))


def _explain(error: Exception) -> tuple[str, int]:
    if hasattr(error, "exit_code"):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        return str(error), 1
    return f"{type(error).__name__}: {error} (set SIMGEN_TRACEBACK=1 to see where)", 1
