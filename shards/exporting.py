"""What every export shares: a folder that appears whole or not at all, and work on clips in threads."""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from shards.store import SYSTEM_FILES, Location, Store
from trajectories.errors import InputError, RunError
from trajectories.files import rename

THREADS = min(os.cpu_count() or 1, 8)  # for the codecs, which free the interpreter

Report = Callable[[int, int], object]
"""Is told how many clips are done, and of how many."""
Result = TypeVar("Result")


def new_folder(out: Location) -> Path:
    """The absolute path of a folder that is empty or does not exist."""
    out = Path(out).expanduser().resolve()
    ignored = {_scratch(out).name, *SYSTEM_FILES}
    if out.exists() and (not out.is_dir() or any(path.name not in ignored for path in out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Use a new folder.")
    return out


@contextmanager
def appearing_whole(out: Path, needed_bytes: float) -> Iterator[Path]:
    """A folder whose contents become those of `out` if the block ends well. What a killed export left goes first."""
    scratch = _scratch(out)
    folder = scratch / "export"
    try:
        with Store(scratch).locked():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                folder.mkdir()
                if needed_bytes > (free := Store(folder).free_bytes()):
                    raise InputError(
                        f"Too little disk space: {out} needs {needed_bytes / 1e9:,.2f} GB and {free / 1e9:,.2f} GB "
                        "is free."
                    )
                yield folder
                if out.exists():
                    for path in sorted(folder.iterdir(), key=lambda path: path.suffix == ".csv"):  # it lists the rest
                        rename(path, out / path.name)
                else:
                    rename(folder, out)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise RunError(f"Cannot write {out}: {error.strerror}. Make room or use another disk, then rerun.") from None
    finally:
        with suppress(OSError):  # it is not empty while another export is using it
            scratch.rmdir()


def in_threads(function: Callable[[int], Result], count: int) -> Iterator[Result]:
    """Its result for each number below `count`, with only a few in memory at once."""
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, count, 2 * THREADS):
            yield from pool.map(function, range(count)[start : start + 2 * THREADS])


def _scratch(out: Path) -> Path:
    """On the disk that is to hold the files."""
    return (out if out.is_dir() else out.parent) / f".{out.name}.partial"
