"""Checking a corpus against its manifest."""

import io
import logging
import re
import tarfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, cast

from shards.manifest import EXTENSION, SHARD_NAME, Manifest, Shard
from shards.store import Location, Store
from shards.tar import Hashing
from trajectories.errors import RunError

log = logging.getLogger(__name__)

READERS = 8  # hashing and reading release the interpreter's lock
MAX_LISTED = 20


def verify(corpus: Location) -> Manifest:
    """Check every shard's size, checksum and clips. Returns the manifest, or raises a `RunError` listing the faults."""
    store = Store(corpus)
    manifest = Manifest.read(store, unfinished_ok=True)
    found = _each(lambda shard: damage(store, shard, count=True), manifest.shards)
    faults = [f"{shard.name}: {fault}" for shard, fault in zip(manifest.shards, found, strict=True) if fault]
    if faults and manifest.finished and Manifest.read(store, unfinished_ok=True) != manifest:
        return verify(corpus)  # a repair or an extension ended meanwhile
    if not manifest.finished:
        faults.insert(0, f"it is unfinished, with {manifest.clips:,} of {manifest.wanted:,} clips")
    elif EXTENSION in (names := store.sizes()):
        log.info("An extension of %s is under way or was interrupted. Its shards are not checked.", store)
    else:
        unlisted = names.keys() - {shard.name for shard in Manifest.read(store).shards}
        strays = sorted(name for name in unlisted if re.fullmatch(SHARD_NAME, name))
        faults += [f"{name}: it is not in the manifest, so move it away" for name in strays]
    if faults:
        more = [f"and {len(faults) - MAX_LISTED} more"] if len(faults) > MAX_LISTED else []
        listed = "\n  ".join(faults[:MAX_LISTED] + more)
        raise RunError(f"{store} is not sound. Rerunning the command that made it repairs its shards.\n  {listed}")
    return manifest


def intact(store: Store, shards: list[Shard]) -> list[Shard]:
    """Those of some shards whose bytes are the ones written."""
    found = _each(lambda shard: damage(store, shard), shards)
    return [shard for shard, fault in zip(shards, found, strict=True) if not fault]


def damage(store: Store, shard: Shard, *, count: bool = False) -> str | None:
    """What is wrong with a shard, if anything, from one pass over it. `count` has its clips counted too."""
    try:
        with store.open(shard.name) as file:
            if (size := file.seek(0, io.SEEK_END)) != shard.bytes:
                return f"it has {size:,} bytes, not {shard.bytes:,}"
            file.seek(0)
            reader = Hashing(file, size)
            miscount = _miscount(reader, shard) if count else None
            reader.seek(size)
    except FileNotFoundError:
        return "it is missing"
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    return miscount if reader.digest.hexdigest() == shard.sha256 else "its checksum is wrong"


def _each(check: Callable[[Shard], str | None], shards: list[Shard]) -> list[str | None]:
    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(check, shards))


def _miscount(reader: Hashing, shard: Shard) -> str | None:
    try:
        with tarfile.open(fileobj=cast(Any, reader), mode="r:") as tar:
            clips = sum(1 for _ in groupby(member.name.partition(".")[0] for member in tar if member.isfile()))
    except (tarfile.TarError, ValueError) as error:
        return f"it is not a tar ({error})"
    return None if clips == shard.clips else f"it has {clips} clips, not {shard.clips}"
