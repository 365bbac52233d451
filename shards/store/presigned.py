"""Parts of S3 objects by plain HTTP, from a URL that is signed once for each object.

The S3 client spends more time in preparing a request than a clip takes to decode.
"""

import os
from contextlib import suppress
from typing import Any

from botocore.awsrequest import AWSPreparedRequest
from botocore.exceptions import BotoCoreError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies


class PresignedReader:
    """A shortcut beside an `s3fs` file system, with its proxies and timeouts. Threads may share it."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs
        self._urls: dict[str, str] = {}
        self._session: URLLib3Session | None = None
        self._works: bool | None = None

    def read(self, path: str, start: int, size: int) -> bytes | None:
        """None leaves this read to the S3 client, and so does every later one if none has ever worked."""
        if self._works is False:
            return None
        url = self._urls[path] = self._urls.get(path) or self._fs.url(path, **self._fs.req_kw)
        self._session = session = self._session or self._connect(url)
        span = f"{start}-{start + size - 1}"
        with suppress(BotoCoreError):
            response = session.send(AWSPreparedRequest("GET", url, {"Range": f"bytes={span}"}, None, False))
            if response.headers.get("Content-Range", "").startswith(f"bytes {span}/") and len(response.content) == size:
                self._works = True
                return response.content
        self._urls.pop(path, None)  # its signature may have expired
        self._works = bool(self._works)
        return None

    def _connect(self, url: str) -> URLLib3Session:
        config = self._fs.s3.meta.config
        return URLLib3Session(
            verify=self._fs.client_kwargs.get("verify", os.environ.get("AWS_CA_BUNDLE") or True),
            proxies=get_environ_proxies(url) if config.proxies is None else config.proxies,
            proxies_config=config.proxies_config,
            timeout=(config.connect_timeout, config.read_timeout),
            max_pool_connections=config.max_pool_connections,
            client_cert=config.client_cert,
        )
