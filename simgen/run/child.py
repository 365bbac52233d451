"""Running a generator in a child process.

Ray keeps its token and its settings in the process that imports it, for good, and starting it safely replaces private
parts of it. So a run talks to Ray from a child, and the caller's process stays as it was.
"""

import _thread
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from logging.handlers import QueueHandler
from typing import Any, TypeVar

from trajectories.errors import InputError, RunError

Item = TypeVar("Item")

# Until it has something to clean up, Ctrl-C simply ends the child.
_PROGRAM = (
    "import json, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import serve; serve()"
)


def in_child(function: Callable[..., Generator[Item, None, None]], *arguments: Any) -> Generator[Item, None, None]:
    """A generator's items, log and error. However this process stops listening, the child closes it and ends."""
    command = [sys.executable, "-P", "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.stdin and child.stdout
    try:
        pickle.dump((function, arguments), child.stdin)
        child.stdin.flush()
        while (message := pickle.load(child.stdout)) is not None:
            if isinstance(message, Exception):
                raise message
            if not isinstance(message, logging.LogRecord):
                yield message[0]
            elif (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                logger.handle(message)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise RunError("The process that directs the workers died. Rerun the command to go on.") from None
    finally:
        child.communicate()


class _Parent:
    """The child's way back. Whatever else it prints goes to stderr."""

    def __init__(self) -> None:
        self._pipe, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)

    def put_nowait(self, message: Any) -> None:
        with self._lock, suppress(OSError):  # if the parent is gone, an interrupt is on its way
            self._pipe.write(pickle.dumps(message))
            self._pipe.flush()


def serve() -> None:
    parent = _Parent()
    function, arguments = pickle.load(sys.stdin.buffer)
    # On Windows, a read that waits on stdin hangs every import of a DLL and every Python that inherits it.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for package in ("simgen", "shards", "unreal_envs"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(QueueHandler(parent))  # type: ignore[arg-type]
    stopping = threading.Event()

    def interrupt_once(*_: Any) -> None:
        if not stopping.is_set():
            stopping.set()
            raise KeyboardInterrupt

    def await_parent() -> None:
        os.read(lifeline, 1)
        _thread.interrupt_main()

    with suppress(KeyboardInterrupt):
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, interrupt_once)
        threading.Thread(target=await_parent, daemon=True).start()
        last: Exception | None = None
        try:
            with closing(function(*arguments)) as items:
                for item in items:
                    parent.put_nowait((item,))
        except Exception as error:
            last = error if isinstance(error, InputError | RunError) else RunError(f"{type(error).__name__}: {error}")
            last.add_note("".join(traceback.format_exception(error)))
        stopping.set()
        parent.put_nowait(last)
    os._exit(0)  # everything is closed, and unloading Ray takes a while
