"""Checking a corpus against its manifest."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from shards.manifest import SHARD_NAME, Manifest, Shard
from shards.store import Location, Store
from shards.tar import DamagedShard, read_shard
from trajectories.errors import RunError

READERS = 8  # hashing and reading release the interpreter's lock
MOST_LISTED = 20


def verify(corpus: Location) -> Manifest:
    """Check every shard's size, checksum and clips. Returns the manifest, or raises a `RunError` listing the faults."""
    store = Store(corpus)
    manifest = Manifest.read(store, unfinished_ok=True)
    with ThreadPoolExecutor(READERS) as pool:
        found = pool.map(lambda shard: damage(store, shard) or _miscount(store, shard), manifest.shards)
        faults = [f"{shard.name}: {fault}" for shard, fault in zip(manifest.shards, found, strict=True) if fault]
    wanted = manifest.config.get("clips", manifest.clips)
    if not manifest.complete or manifest.clips != wanted:
        faults.append(f"it is unfinished, with {manifest.clips:,} of {wanted} clips")
    else:
        unlisted = store.sizes().keys() - {shard.name for shard in manifest.shards}
        faults += [f"{name}: it is not in the manifest" for name in sorted(unlisted) if re.match(SHARD_NAME, name)]
    if faults:
        more = [f"and {len(faults) - MOST_LISTED} more"] if len(faults) > MOST_LISTED else []
        listed = "\n  ".join(faults[:MOST_LISTED] + more)
        raise RunError(f"{store} is not sound. Rerunning the command that made it mends its shards.\n  {listed}")
    return manifest


def intact(store: Store, shards: list[Shard]) -> list[Shard]:
    """Those of some shards whose bytes are the ones written."""
    with ThreadPoolExecutor(READERS) as pool:
        found = pool.map(lambda shard: damage(store, shard), shards)
        return [shard for shard, fault in zip(shards, found, strict=True) if not fault]


def damage(store: Store, shard: Shard) -> str | None:
    try:
        with store.open(shard.name) as file:
            digest = hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
            size = file.tell()
    except FileNotFoundError:
        return "it is missing"
    if size != shard.bytes:
        return f"it has {size:,} bytes, not {shard.bytes:,}"
    return None if digest == shard.sha256 else "its checksum is wrong"


def _miscount(store: Store, shard: Shard) -> str | None:
    try:
        for _ in read_shard(store, shard):
            pass
    except DamagedShard as error:
        return error.problem
    return None
