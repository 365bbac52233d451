"""The folder or bucket prefix that holds a corpus."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import fsspec
from filelock import FileLock, Timeout

from trajectories.errors import InputError

PARTIAL = ".simgen-partial"  # ends the name of a file that is still being written
LOCK = ".simgen-lock"

Location = str | os.PathLike[str]


def _scratch(name: str) -> bool:
    return name.endswith(PARTIAL) or name in (LOCK, ".DS_Store", "lost+found")


class Store:
    """Files, named without folders, under one path."""

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self.folder = Path(location).expanduser().absolute()
        self.fs = fsspec.filesystem("file")

    def __str__(self) -> str:
        return self.location

    def sizes(self) -> dict[str, int]:
        """The size in bytes of everything here, by name, but for scratch files. Empty if there is no folder yet."""
        try:
            entries = list(os.scandir(self.folder))
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"Cannot use {self} as a folder: {error.strerror}.") from None
        return {entry.name: entry.stat(follow_symlinks=False).st_size for entry in entries if not _scratch(entry.name)}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder and be its only writer. Scratch files are swept up, and a new folder left empty goes too."""
        new = not self.folder.exists()
        lock = FileLock(self.folder / LOCK, timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self}. Wait for it to end, or use another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self}: {error.strerror}. Choose another folder.") from None
        try:
            self._sweep()
            yield
        finally:
            self._sweep()
            with suppress(OSError):  # Windows cannot remove an open file
                self.remove(LOCK)
            lock.release()
            if new and not any(self.folder.iterdir()):
                self.folder.rmdir()

    def _sweep(self) -> None:
        for partial in self.folder.glob(f".*{PARTIAL}"):
            partial.unlink(missing_ok=True)

    def open(self, name: str) -> IO[bytes]:
        return self.fs.open(self.folder / name, "rb")

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """Write a file that appears whole, when the block ends, or not at all."""
        partial = self.folder / f".{name}.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.folder / name)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(path for path in (self.folder, *self.folder.parents) if path.exists())).free
