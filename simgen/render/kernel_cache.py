"""Keeping compiled kernels on disk. Whatever is wrong with the disk or its files only costs the time to compile."""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.serialize import dumps

log = logging.getLogger(__name__)

DIGEST_BYTES = 32


@cache
def cache_folder() -> Path | None:
    """The first folder that can be written, if any can."""
    # Numba notices a change to a kernel's own file but not to the files that it calls into, so name it after all.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    for root in _roots():
        folder = root / hashlib.sha256(sources).hexdigest()[:16]
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    _warn_once("No folder for compiled code can be written")
    return None


def _roots() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR)
    yield platformdirs.user_cache_path("simgen")
    if os.name == "posix":
        with suppress(OSError):
            root = Path(tempfile.gettempdir(), f"simgen-cache-{os.getuid()}")
            root.mkdir(0o700, exist_ok=True)
            found = root.lstat()
            if found.st_uid == os.getuid() and not found.st_mode & 0o077:  # what is loaded from it is run
                yield root


@cache
def _warn_once(problem: str) -> None:
    log.warning("%s, so each run compiles the renderer again. Set NUMBA_CACHE_DIR to a folder with room.", problem)


class KernelFiles:
    """Takes the place of Numba's index and data files. Each signature of a kernel has one file, led by its checksum."""

    def __init__(self, folder: Path, kernel: str) -> None:
        self.folder, self.kernel = folder, kernel

    def load(self, key: Any) -> Any:
        """What was saved, or None if it is missing or damaged."""
        with suppress(OSError):
            data = self._path(key).read_bytes()
            if data[:DIGEST_BYTES] == hashlib.sha256(data[DIGEST_BYTES:]).digest():
                saved_key, compiled = pickle.loads(data[DIGEST_BYTES:])
                return compiled if saved_key == key else None
        return None

    def save(self, key: Any, compiled: Any) -> None:
        data, partial = dumps((key, compiled)), self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            partial.write_bytes(hashlib.sha256(data).digest() + data)
            partial.replace(self._path(key))
        except OSError as error:
            _warn_once(f"Compiled code cannot be saved in {self.folder} ({error.strerror})")
        finally:
            with suppress(OSError):
                partial.unlink()

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((key, numba.__version__, sys.implementation.cache_tag)).encode())
        return self.folder / f"{self.kernel}-{digest.hexdigest()[:16]}.nbc"
