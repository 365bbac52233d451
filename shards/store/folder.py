"""A store's files in a folder, on a local or shared disk."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from trajectories.errors import InputError, RunError
from trajectories.files import rename

PARTIAL = ".simgen-partial"  # ends the name of a file that is still being written
LOCK = ".simgen-lock"


def partial_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex}{PARTIAL}"


def busy(location: object) -> InputError:
    return InputError(f"Another run is writing to {location}. Wait for it to end, or use another folder.")


class Folder:
    def __init__(self, location: str) -> None:
        self.location, self.path = location, Path(location).expanduser().absolute()

    def sizes(self) -> dict[str, int]:
        try:
            entries = list(os.scandir(self.path))
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"Cannot use {self.location} as a folder: {error.strerror}.") from None
        sizes = {}
        for entry in entries:
            with suppress(FileNotFoundError):  # a writer has just renamed it
                sizes[entry.name] = entry.stat(follow_symlinks=False).st_size
        return sizes

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Make the folder and hold its lock, which ends with the process. New folders that stay empty go again."""
        new = [path for path in (self.path, *self.path.parents) if not os.path.lexists(path)]
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise busy(self.location) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.location}: {error.strerror}. Choose another folder.") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                self.remove(LOCK)
            lock.release()
            with suppress(OSError):
                for path in new:
                    path.rmdir()

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def read(self, name: str, start: int, size: int) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(size)

    @contextmanager
    def create(self, name: str, confirm: Callable[[], None]) -> Iterator[IO[bytes]]:
        partial = self.path / partial_name(name)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            confirm()
            rename(partial, self.path / name)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise RunError(
                f"Cannot write {name} to {self.location}: {error.strerror}. Make room, then rerun the command to go on."
            ) from None
        finally:
            with suppress(OSError):
                partial.unlink()

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def free_bytes(self) -> float:
        return shutil.disk_usage(next(path for path in (self.path, *self.path.parents) if path.exists())).free
