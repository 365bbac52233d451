"""The folder or bucket prefix that holds a corpus."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from shards.store.folder import LOCK, PARTIAL, Folder
from trajectories.errors import InputError, RunError

if TYPE_CHECKING:
    from shards.store.bucket import Bucket

CLAIM = ".simgen-claim"  # names the run that may write here

Location = str | os.PathLike[str]
SYSTEM_FILES = ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"  # a folder with only these counts as empty


def _scratch(name: str) -> bool:
    return name.endswith(PARTIAL) or name in (LOCK, CLAIM, *SYSTEM_FILES)


def _files(location: str) -> "Folder | Bucket":
    scheme, is_url, rest = location.strip().partition("://")
    if is_url and scheme.lower() == "file":
        return Folder(rest)
    if is_url:
        from shards.store.bucket import Bucket  # fsspec is slow to import

        return Bucket(f"{scheme.lower()}://{rest}")
    if not scheme:
        raise InputError("The folder's name is empty. Name a folder or a bucket's URL.")
    if start := re.match(r"[a-z]\w+:/", location):
        raise InputError(f"A URL starts with {start[0]}/, not {start[0]}. From Python, give it as a str, not a Path.")
    return Folder(location)


class Store:
    """Files, named without folders, under one path or fsspec URL. Threads may share it, and it pickles."""

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self._files = _files(self.location)
        self._claim: bytes | None = None
        self._diverted: dict[str, str] = {}

    def __str__(self) -> str:
        return self.location

    @property
    def folder(self) -> Path:
        """The path, for work that needs one."""
        if not isinstance(self._files, Folder):
            raise InputError(f"{self} is a URL, and only a corpus can be kept at one. Use a folder.")
        return self._files.path

    @property
    def remote(self) -> bool:
        """Whether each read is a request."""
        return not isinstance(self._files, Folder)

    def sizes(self) -> dict[str, int]:
        """The size in bytes of everything here, by name, but for scratch files. Empty if there is no folder yet."""
        return {name: size for name, size in self._files.sizes().items() if not _scratch(name)}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer here, together with the copies of this store that workers are sent inside the block.

        The lock turns a second run away. The claim covers what no lock can: the workers of a killed run, a run that
        was taken for dead, and two that took a bucket's lock in the same instant. They find another claim, and stop.
        """
        with self._files.exclusive():
            claim = uuid.uuid4().hex.encode()
            with self.create(CLAIM) as file:
                file.write(claim)
            self._claim = claim
            try:
                self._sweep()
                yield
            finally:
                with suppress(OSError, InputError, RunError):  # the error that ended the block is the one to show
                    if self.claimed():
                        self.remove(CLAIM)
                        self._sweep()
                self._claim = None

    @contextmanager
    def diverting(self, names: dict[str, str]) -> Iterator[None]:
        """Create some files under other names, here and in the copies that workers are sent inside the block."""
        self._diverted = names
        try:
            yield
        finally:
            self._diverted = {}

    def claimed(self) -> bool:
        """Whether this process sees the claim of the run that it belongs to."""
        try:
            return self.read(CLAIM, 0, 100) == self._claim
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _confirm(self) -> None:
        if self._claim and not self.claimed():
            raise RunError(f"{self} is no longer this run's to write: another run took it over, or it was removed.")

    def _sweep(self) -> None:
        for name in self._files.sizes():
            if name.endswith(PARTIAL):
                self._files.remove(name)

    def open(self, name: str) -> IO[bytes]:
        """A file to read through. In a bucket it is fetched in large blocks."""
        return self._files.open(name)

    def read(self, name: str, start: int, size: int) -> bytes:
        """A part of a file, in one request."""
        return self._files.read(name, start, size)

    def create(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Write a file that appears whole, when the block ends, or not at all."""
        return self._files.create(self._diverted.get(name, name), self._confirm)

    def remove(self, name: str) -> None:
        self._confirm()
        self._files.remove(name)

    def free_bytes(self) -> float:
        return self._files.free_bytes()
