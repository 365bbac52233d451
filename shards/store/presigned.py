"""Parts of S3 objects by plain HTTP, from a URL that is signed once for each object.

The S3 client spends more time on a request than a clip takes to decode, and five times as much as `http.client`.
"""

import os
import ssl
import weakref
from collections import deque
from contextlib import suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlsplit

from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies


class PresignedReader:
    """A shortcut beside an `s3fs` file system, for a server that is reached directly. Threads may share it."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs
        self._urls: dict[str, SplitResult] = {}
        self._works: bool | None = None
        self._idle: deque[HTTPConnection] = deque()
        weakref.finalize(self, _close, self._idle)

    def read(self, path: str, start: int, size: int) -> bytes | None:
        """None leaves this read to the S3 client, and so does every later one if none has ever worked."""
        if self._works is False:
            return None
        url = self._urls[path] = self._urls.get(path) or urlsplit(self._fs.url(path, **self._fs.req_kw))
        if self._works or self._is_direct(url):
            with suppress(OSError, HTTPException):
                data = self._get(url, f"{start}-{start + size - 1}")
                self._works = True
                return data
        self._urls.pop(path, None)  # its signature may have expired
        self._works = bool(self._works)
        return None

    def _is_direct(self, url: SplitResult) -> bool:
        config = self._fs.s3.meta.config
        return not (config.proxies or config.client_cert or url.scheme in get_environ_proxies(url.geturl()))

    def _get(self, url: SplitResult, span: str) -> bytes:
        connection = self._connection(url)
        try:
            connection.request("GET", f"{url.path}?{url.query}", headers={"Range": f"bytes={span}"})
            with connection.getresponse() as response:
                if not response.getheader("Content-Range", "").startswith(f"bytes {span}/"):
                    raise HTTPException(response.status)
                data = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return data

    def _connection(self, url: SplitResult) -> HTTPConnection:
        with suppress(IndexError):
            return self._idle.pop()
        timeout = self._fs.s3.meta.config.read_timeout
        if url.scheme == "https":
            return HTTPSConnection(url.netloc, timeout=timeout, context=self._tls)
        return HTTPConnection(url.netloc, timeout=timeout)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        bundle = self._fs.client_kwargs.get("verify") or os.environ.get("AWS_CA_BUNDLE") or True
        return ssl.create_default_context(cafile=get_cert_path(bundle))


def _close(connections: deque[HTTPConnection]) -> None:
    for connection in connections:
        connection.close()
