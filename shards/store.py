"""The folder or bucket prefix that holds a corpus."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import fsspec

PARTIAL = ".partial"  # ends the name of a file that is still being written

Location = str | os.PathLike[str]


class Store:
    """Files, named without folders, under one path."""

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self.folder = Path(location).expanduser().absolute()
        self.fs = fsspec.filesystem("file")

    def __str__(self) -> str:
        return self.location

    def sizes(self) -> dict[str, int]:
        """The size in bytes of everything here, by name. Empty if the folder does not exist."""
        if not self.fs.exists(self.folder):
            return {}
        return {Path(entry["name"]).name: entry["size"] for entry in self.fs.ls(self.folder, detail=True)}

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
