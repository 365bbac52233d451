"""What the commands share while they run: optional packages, progress, and Ctrl-C."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from simgen.cli.allocator import keep_freed_memory
from trajectories.errors import require_extra

if TYPE_CHECKING:
    from torch import nn

INTERRUPTED = 130
TRAIN_EXTRA = ("torch", "safetensors", "sklearn", "tensorboard")


def import_train() -> None:
    """Check for the `train` extra, and import our package `train`. Under `python -m`, a train.py would come first."""
    require_extra("train", "This command", *TRAIN_EXTRA)
    sys.path.insert(0, str(Path(__file__).parents[2]))
    try:
        importlib.import_module("train")
    finally:
        del sys.path[0]
    importlib.import_module("torch")
    keep_freed_memory()
    gc.freeze()  # spares the exit a search of torch's objects. Later, it would keep users' files from being flushed


def prepare_analysis() -> None:
    """To be called before torch is imported, which is when OpenMP reads its settings."""
    # Threads that spin between many small operations take several times as long if any other program is running.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import_train()


def open_on_device(model: str, device: str) -> "nn.Module":
    from dorsalnet.analyses import open_model
    from train.hardware import pick_device

    return open_model(model).to(pick_device(device.strip().lower()))


@contextmanager
def resumable() -> Iterator[None]:
    """For work that keeps what it has finished when Ctrl-C stops it."""
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. To resume, run the same command again.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


@contextmanager
def progress() -> Iterator[Callable[..., None]]:
    """A function that shows how many clips are done, from the moment when it is first told the total."""
    from simgen.run.progress import Progress

    with ExitStack() as stack:
        bars: list[Progress] = []

        def show(done: int, total: int, note: str = "") -> None:
            if not bars:
                bars.append(stack.enter_context(Progress(total, "clips", done)))
            bars[0].update(done, note)

        yield show
