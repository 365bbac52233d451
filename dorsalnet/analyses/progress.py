"""Progress through a long loop, as log lines."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

INTERVAL = 10  # seconds


def steps(items: Iterable[T], task: str, total: float = 0) -> Iterator[T]:
    """The items, with a line in the log now and then if they are slow to get through."""
    total = len(items) if isinstance(items, Sized) else total
    started = told = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - told > INTERVAL and done < total:
            log.info("%s: %.0f%%, about %.0f s left", task, 100 * done / total, (now - started) * (total / done - 1))
            told = now
