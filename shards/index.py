"""`index.parquet`: a row for each clip, with its labels and conditions, and its members' offsets and checksums.

The shards and the manifest are the truth. The index names the SHA-256 of each shard that it describes, and carries a
digest of itself, so rows that are out of date or damaged are never used: their shards are read instead.
"""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq

from shards.fields import ENTRIES
from shards.manifest import SPLITS, Manifest, Shard
from shards.store import Store
from shards.tar import shard_rows

log = logging.getLogger(__name__)

INDEX = "index.parquet"  # with a split in its name, Hugging Face `datasets` would take it for data
SCANNERS = 8
MIN_CACHED_BYTES = 2**27  # fewer are checked in a moment

_SEAL, _BLANK = b"sha256 of this file with zeros here: ", b"0" * 64

Rows = dict[tuple[str, str], pa.Table]
"""Rows by their shard's name and SHA-256."""


def read_index(store: Store, shards: Sequence[Shard]) -> pa.Table:
    """The rows of some shards. Those that the corpus's index lacks are made once and kept in the user's cache."""
    found = _load(store, INDEX)
    if lacking := [shard for shard in shards if _id(shard) not in found]:
        found |= _scan_once(store, lacking)
    # In one piece: each slice of the whole index would hold on to all of it, and pickle all of it
    return join_tables([found[_id(shard)] for shard in shards]).combine_chunks()


def write_index(store: Store, manifest: Manifest) -> None:
    """Bring the index up to date with the manifest's shards."""
    shards = sorted(manifest.shards, key=lambda shard: (SPLITS.index(shard.split), shard.name))
    found = _load(store, INDEX)
    if list(found) != list(map(_id, shards)):
        found |= _scan(store, [shard for shard in shards if _id(shard) not in found])
        _save(store, INDEX, {_id(shard): found[_id(shard)] for shard in shards})
    for shard in shards:
        shard.rows = b""


def _id(shard: Shard) -> tuple[str, str]:
    return shard.name, shard.sha256


def _scan_once(store: Store, shards: list[Shard]) -> Rows:
    if (size := sum(shard.bytes for shard in shards)) < MIN_CACHED_BYTES:
        return _scan(store, shards)
    cache = Store(platformdirs.user_cache_path("simgen") / "indexes")
    name = hashlib.sha256(json.dumps(list(map(_id, shards))).encode()).hexdigest() + ".parquet"
    if found := _load(cache, name):
        return found
    log.info("%s has no index of %.1f GB of its shards, so they are being read and checked once.", store, size / 1e9)
    found = _scan(store, shards)
    with suppress(OSError, RuntimeError):  # a cache that is read-only or full only costs the next reader time
        cache.folder.mkdir(parents=True, exist_ok=True)
        _save(cache, name, found)
    return found


def _scan(store: Store, shards: list[Shard]) -> Rows:
    def table(shard: Shard) -> pa.Table:
        rows = [{"key": "", "split": shard.split, "shard": shard.name} | row for row in shard_rows(store, shard)]
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: _column(name, [row.get(name) for row in rows]) for name in names})

    with ThreadPoolExecutor(SCANNERS) as pool:
        return dict(zip(map(_id, shards), pool.map(table, shards), strict=True))


def _column(name: str, values: list[Any]) -> pa.Array:
    if name.endswith(".xxh3"):
        return pa.array(values, pa.uint64())
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # numbers in some clips and words in others
        return pa.array([value if value is None else str(value) for value in values])


def join_tables(tables: list[pa.Table]) -> pa.Table:
    """One table, with every column that any of these has. A column of mixed kinds becomes text."""
    kinds = defaultdict(set)
    for schema, _ in groupby(table.schema for table in tables):
        for field in schema:
            kinds[field.name].add(pa.float64() if field.type == pa.int64() else field.type)
    for name in (name for name, found in kinds.items() if len(found - {pa.null()}) > 1):
        tables = [
            table.set_column(at, name, table[name].cast(pa.string()))
            if (at := table.schema.get_field_index(name)) >= 0
            else table
            for table in tables
        ]
    return pa.concat_tables(tables, promote_options="permissive")


def _save(store: Store, name: str, rows: Rows) -> None:
    table, sink = join_tables(list(rows.values())).combine_chunks(), pa.BufferOutputStream()
    table = table.select(sorted(table.column_names, key=_column_order))
    words = [field.name for field in table.schema if field.type == pa.string() and field.name != "key"]
    with pq.ParquetWriter(sink, table.schema, compression="zstd", use_dictionary=words, store_schema=False) as writer:
        writer.write_table(table)
        listed = json.dumps([[*shard, len(some)] for shard, some in rows.items()])
        writer.add_key_value_metadata({"shards": listed, "seal": _SEAL + _BLANK})
    before, _, after = sink.getvalue().to_pybytes().rpartition(_SEAL + _BLANK)
    with store.create(name) as file:
        file.writelines([before, _SEAL, _digest(before, after), after])


def _column_order(name: str) -> tuple[int, str]:
    """The same order however the corpus grew."""
    first, entry = ["key", "split", "shard", *ENTRIES], name.partition(".")[0]
    return first.index(entry) if entry in first else len(first), name


def _load(store: Store, name: str) -> Rows:
    """The rows of an index file, or none if it is missing, unreadable or damaged."""
    try:
        with store.open(name) as file:
            data = file.read()
    except OSError:
        return {}
    at, view = data.rfind(_SEAL), memoryview(data)
    start, end = at + len(_SEAL), at + len(_SEAL + _BLANK)
    if at < 0 or data[start:end] != _digest(view[:at], view[end:]):
        log.warning("%s in %s is damaged, so the shards are read instead.", name, store)
        return {}
    parquet = pq.ParquetFile(pa.BufferReader(data))
    table, listed = parquet.read().replace_schema_metadata(), json.loads(parquet.metadata.metadata[b"shards"])
    starts = accumulate((clips for *_, clips in listed), initial=0)
    return {(shard, sha): table.slice(start, clips) for (shard, sha, clips), start in zip(listed, starts, strict=False)}


def _digest(before: bytes | memoryview, after: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(before)
    digest.update(_SEAL + _BLANK)
    digest.update(after)
    return digest.hexdigest().encode()
