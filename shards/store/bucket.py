"""A store's files under an fsspec URL."""

import io
import itertools
import logging
import math
import os
import re
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec
import psutil

from shards.store.folder import LOCK, busy, partial_name
from trajectories.errors import InputError, RunError, require_extra

log = logging.getLogger(__name__)

OBJECT_STORES = {"s3", "gs", "abfs"}  # where an upload appears whole or not at all. Elsewhere it is renamed into place.
BLOCK_BYTES = 8 * 2**20
CONNECTIONS = 64
RETRY_SECONDS = (0, 0.2, 1, 3)  # the waits before each further try of a read
BEAT_SECONDS = 5.0
SILENT_SECONDS = 30.0  # after which a lock's holder counts as dead

Result = TypeVar("Result")

_SECRET = re.compile(r"(?<=://)[^/\s]*:\S*(?=@)|(?<=\?)\S+")  # a password, or a signed query


class Bucket:
    def __init__(self, url: str) -> None:
        if _SECRET.search(url):
            raise InputError(
                f"{_SECRET.sub('***', url)} holds a password or a query, which would end up in logs and reports. Give "
                "credentials in the environment or in fsspec's configuration."
            )
        if url.startswith("s3://"):
            require_extra("s3", url, "s3fs")
        self.url = url
        self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the URL travels: each machine finds its own credentials."""
        return Bucket, (self.url,)

    def _connect(self) -> None:
        try:
            self._fs, root = fsspec.url_to_fs(self.url, **_options(self.url))
        except ImportError as error:
            raise InputError(f"{self.url} needs another package: {error}.") from None
        except Exception as error:
            raise InputError(f"Cannot use {self.url}: {_describe(error)}") from None
        self._root, self._pid = root.rstrip("/"), os.getpid()
        self._web, self._spool = self.url.startswith(("http://", "https://")), _Spool()
        protocols = self._fs.protocol
        self._whole = bool(OBJECT_STORES.intersection([protocols] if isinstance(protocols, str) else protocols))
        self._presigned = None
        if self.url.startswith("s3://"):
            from shards.store.presigned import PresignedReader  # it needs the s3 extra

            self._presigned = PresignedReader(self._fs)

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        """The file system. Each has errors of its own, which become ours; a missing file stays what it is."""
        if self._pid != os.getpid():  # connections do not survive a fork
            self._connect()
        try:
            yield self._fs
        except FileNotFoundError as error:
            cause = error.__cause__  # over HTTP, fsspec calls a file missing whatever kept it from learning its size
            if self._web and isinstance(cause, Exception) and getattr(cause, "status", None) not in (403, 404):
                raise self._unreachable(cause) from None
            raise
        except (PermissionError, NotImplementedError) as error:
            raise InputError(f"{self.url} refused: {_describe(error)}. Check the URL and the credentials.") from None
        except Exception as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> RunError:
        return RunError(f"Cannot reach {self.url}: {_describe(error)}. Rerun the command once it answers.")

    def _retrying(self, request: Callable[[Any], Result]) -> Result:
        """Make a request that changes nothing, and again if the connection drops or the server fails."""
        for seconds in RETRY_SECONDS:
            with suppress(RunError), self._reaching() as fs:
                return request(fs)
            time.sleep(seconds)
        with self._reaching() as fs:
            return request(fs)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def sizes(self) -> dict[str, int]:
        entries = []
        unlisted = (FileNotFoundError, RunError) if self._web else (FileNotFoundError,)  # web servers may refuse
        with suppress(*unlisted), self._reaching() as fs:
            fs.invalidate_cache()
            entries = fs.ls(self._root, detail=True)
            fs.invalidate_cache()  # or sizes would be looked up in this listing from now on
        return {
            entry["name"].rstrip("/").rpartition("/")[2]: entry["size"] or 0
            for entry in entries
            if entry["size"] or entry["name"].rstrip("/") != self._root  # consoles mark a new folder with an object
        }

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold a lock file, and rewrite it as a sign of life. No clocks are compared."""
        self._await_silence()
        beats = (f"{socket.gethostname()} {os.getpid()} {count}".encode() for count in itertools.count())
        done = threading.Event()

        def beat() -> None:
            with self._reaching() as fs:
                fs.pipe_file(self._path(LOCK), next(beats))

        def keep_beating() -> None:
            while not done.wait(BEAT_SECONDS):
                with suppress(OSError, InputError, RunError):  # the run's own next write reports it
                    beat()

        try:
            if not self._whole:
                with self._reaching() as fs:
                    fs.makedirs(self._root, exist_ok=True)
            beat()
        except FileNotFoundError as error:
            raise InputError(f"Cannot write to {self.url}: {_describe(error)}. Create the bucket first.") from None
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()
            with suppress(InputError, RunError):
                self.remove(LOCK)

    def _await_silence(self) -> None:
        """Return once nobody holds the lock, or refuse if its holder shows life."""
        if not (first := self._lock()):
            return
        ours = re.fullmatch(rf"{re.escape(socket.gethostname())} (\d{{1,9}}) \d+", first)
        if ours and not psutil.pid_exists(int(ours[1])):
            return
        log.info("%s is locked. Watching for up to %g s to see whether that run is alive.", self.url, SILENT_SECONDS)
        deadline = time.monotonic() + SILENT_SECONDS
        while time.monotonic() < deadline and (now := self._lock()):
            if now != first:
                raise busy(self.url)
            time.sleep(BEAT_SECONDS / 10)

    def _lock(self) -> str:
        with suppress(FileNotFoundError), self._reaching() as fs:
            return fs.cat_file(self._path(LOCK)).decode(errors="replace")
        return ""

    def open(self, name: str) -> IO[bytes]:
        size = int(self._retrying(lambda fs: fs.size(self._path(name))))
        return io.BufferedReader(_Download(self, name, size), max(1, min(size, BLOCK_BYTES)))

    def read(self, name: str, start: int, size: int) -> bytes:
        def request(fs: Any) -> bytes:
            if self._spool.file and name.endswith(".tar"):
                return self._spool.read(name, start, size, lambda: fs.cat_file(self._path(name)))
            if (
                self._presigned
                and name.endswith(".tar")
                and (data := self._presigned.read(self._path(name), start, size))
            ):
                return data
            data = fs.cat_file(self._path(name), start=start, end=start + size)
            return self._spool.read(name, start, size, lambda: data) if len(data) > size else data

        return self._retrying(request)

    @contextmanager
    def create(self, name: str, confirm: Callable[[], None]) -> Iterator[IO[bytes]]:
        """The file is made on the local disk first: closing one of fsspec's would publish it however far it got."""
        with tempfile.TemporaryDirectory(prefix="simgen-upload-") as folder:
            with Path(folder, name).open("wb") as file:
                yield file
            confirm()
            with self._reaching() as fs:
                target = self._path(name if self._whole else partial_name(name))
                fs.put_file(file.name, target)
                if not self._whole:
                    fs.mv(target, self._path(name))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reaching() as fs:
            fs.rm_file(self._path(name))

    def free_bytes(self) -> float:
        return math.inf


class _Spool:
    """Whole files, kept in a temporary file, from a server that does not send parts of them."""

    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self._extents: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def read(self, name: str, start: int, size: int, download: Callable[[], bytes]) -> bytes:
        with self._lock:
            if not self.file:
                log.warning("The server does not send parts of files, so shards are kept in the temporary folder.")
                self.file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            if name not in self._extents:
                data = download()
                self._extents[name] = self.file.seek(0, io.SEEK_END), self.file.write(data)
            offset, length = self._extents[name]
            self.file.seek(offset + start)
            return self.file.read(max(0, min(size, length - start)))


class _Download(io.RawIOBase):
    """A remote file, read by byte ranges."""

    def __init__(self, bucket: Bucket, name: str, size: int) -> None:
        self.bucket, self.name, self.size, self.position = bucket, name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self.size)

    def _take(self, most: int) -> bytes:
        size = min(most, self.size - self.position)
        data = self.bucket.read(self.name, self.position, size) if size > 0 else b""
        self.position += len(data)
        return data


def _options(url: str) -> dict[str, Any]:
    """Some S3 servers send a whole object's checksum with a part of it, so the client must not ask for one."""
    if "s3://" not in url:
        return {}
    ours = {"response_checksum_validation": "when_required", "max_pool_connections": CONNECTIONS}
    ours["signature_version"] = "s3v4"  # or URLs are signed in a way that new buckets refuse
    users = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {"s3": {"config_kwargs": ours | users}}


def _describe(error: Exception) -> str:
    return _SECRET.sub("***", str(error) or type(error).__name__).rstrip(".")
