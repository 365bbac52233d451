"""Writing and reading one shard.

This uses `tarfile`, since importing `webdataset` would load torch into every worker, and since that reader takes a
torn tar for a shorter one.
"""

import hashlib
import io
import json
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import groupby
from typing import IO, Any, Self, cast

from xxhash import xxh3_64_intdigest as checksum

from shards.clip import Clip, encode, flatten, with_omega
from shards.fields import JSON, Codec
from shards.manifest import Shard, Split, shard_name
from shards.store import Store
from trajectories.errors import InputError, RunError

Row = dict[str, Any]
"""What the index holds of one clip."""
Placed = Mapping[str, tuple[int, bytes]]
"""A clip's members: each one's offset in the shard, and its content."""

CHUNK_BYTES = 2**20


class DamagedShard(RunError):
    def __init__(self, store: Store, shard: Shard, problem: object) -> None:
        super().__init__(f"{shard.name} in {store} is damaged: {problem}. Rerun the command that made the corpus.")
        self.problem = str(problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunError, self.args


@contextmanager
def blaming(store: Store, shard: Shard) -> Iterator[None]:
    """Blame a shard for whatever cannot be read from it."""
    try:
        yield
    except InputError:  # a bucket that refuses
        raise
    except FileNotFoundError:
        raise DamagedShard(store, shard, "it is missing") from None
    except KeyError as error:
        raise DamagedShard(store, shard, f"a clip lacks {error}") from None
    except (ValueError, TypeError, EOFError, tarfile.TarError) as error:
        raise DamagedShard(store, shard, error) from None


class _Digesting:
    """Passes writes on to a file, and keeps their SHA-256 and size."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest, self.size = file, hashlib.sha256(), 0

    def write(self, data: bytes) -> None:
        self.file.write(data)
        self.digest.update(data)
        self.size += len(data)

    def tell(self) -> int:
        return self.size


class Hashing:
    """Reads a file of a known size forwards, and hashes all of it, even what is skipped."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self.file, self.size, self.digest, self.position = file, size, hashlib.sha256(), 0

    def read(self, size: int) -> bytes:
        data = self.file.read(min(size, self.size - self.position))
        self.digest.update(data)
        self.position += len(data)
        return data

    def seek(self, position: int) -> None:
        while self.position < position and self.read(min(position - self.position, CHUNK_BYTES)):
            pass

    def tell(self) -> int:
        return self.position


class ShardWriter:
    """Writes clips as they come. The shard appears whole or not at all, and its bytes depend on the clips alone."""

    def __init__(self, store: Store, split: Split, number: int, codec: Codec, compress: bool = False) -> None:
        self.store, self.split, self.codec, self.compress = store, split, codec, compress
        self.name = shard_name(split, number)
        self.environments: Counter[str] = Counter()
        self._rows: list[Row] = []

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._sink = _Digesting(self._open.enter_context(self.store.create(self.name)))
        self._tar = self._open.enter_context(
            tarfile.TarFile(fileobj=cast(Any, self._sink), mode="w", copybufsize=CHUNK_BYTES)
        )
        return self

    def add(self, clip: Clip) -> None:
        self.environments[clip.info["environment"]] += 1
        placed = {}
        for field, data in encode(clip, self.codec, self.compress).items():
            member = tarfile.TarInfo(f"{clip.key}.{field}")
            member.size = len(data)
            self._tar.addfile(member, io.BytesIO(data))
            placed[field] = self._sink.size - len(data) - -len(data) % tarfile.BLOCKSIZE, data
        self._rows.append(_row(clip.key, clip.info, placed))

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def entry(self) -> Shard:
        """The written shard's entry in the manifest."""
        return Shard(
            name=self.name,
            split=self.split,
            clips=self.environments.total(),
            bytes=self._sink.size,
            sha256=self._sink.digest.hexdigest(),
            environments=self.environments,
            rows=zlib.compress(json.dumps(self._rows).encode(), 1),
        )


def write_shard(store: Store, split: Split, number: int, clips: Iterable[Clip], codec: Codec) -> Shard:
    with ShardWriter(store, split, number, codec) as writer:
        for clip in clips:
            writer.add(clip)
    return writer.entry()


def read_shard(store: Store, shard: Shard) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each clip's key and undecoded members, in order. Damage raises `DamagedShard`, at the latest at the end."""
    for key, placed in _walk(store, shard):
        yield key, {name: data for name, (_, data) in placed.items()}


def shard_rows(store: Store, shard: Shard) -> list[Row]:
    """A shard's rows of the index: those that its writer noted, or else those found by reading and checking it all."""
    if shard.rows:
        return json.loads(zlib.decompress(shard.rows))
    with blaming(store, shard):
        return [_row(key, json.loads(placed[JSON][1]), placed) for key, placed in _walk(store, shard)]


@contextmanager
def open_shard(store: Store, shard: Shard) -> Iterator[IO[bytes]]:
    """A shard that has the size that it should."""
    with blaming(store, shard), store.open(shard.name) as file:
        if (size := file.seek(0, io.SEEK_END)) != shard.bytes:
            raise ValueError(f"it has {size:,} bytes, not {shard.bytes:,}")
        file.seek(0)
        yield file


def _walk(store: Store, shard: Shard) -> Iterator[tuple[str, Placed]]:
    count = 0
    with open_shard(store, shard) as file:
        reader = Hashing(file, shard.bytes)
        with tarfile.open(fileobj=cast(Any, reader), mode="r:") as tar:
            for key, members in groupby(filter(tarfile.TarInfo.isfile, tar), lambda one: one.name.partition(".")[0]):
                count += 1
                yield key, {one.name.partition(".")[2]: (reader.tell(), reader.read(one.size)) for one in members}
        reader.seek(shard.bytes)
        if reader.digest.hexdigest() != shard.sha256:
            raise ValueError("its checksum is wrong")
        if count != shard.clips:
            raise ValueError(f"it has {count} clips, not {shard.clips}")


def _row(key: str, info: dict[str, Any], placed: Placed) -> Row:
    entries = flatten(with_omega(info))
    row = {"key": key} | {name: value for name, value in entries.items() if not isinstance(value, list | tuple)}
    for member, (offset, data) in placed.items():
        row |= {f"{member}.offset": offset, f"{member}.size": len(data), f"{member}.xxh3": checksum(data)}
    return row
