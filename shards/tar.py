"""Writing and reading one shard.

This uses `tarfile`, since importing `webdataset` would load torch into every worker, and since that reader takes a
torn tar for a shorter one.
"""

import hashlib
import io
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import IO, Any, Self, cast

from shards.clip import Clip, encode
from shards.fields import Codec
from shards.manifest import Shard, Split, shard_name
from shards.store import Store
from trajectories.errors import RunError


class DamagedShard(RunError):
    def __init__(self, store: Store, shard: Shard, problem: object) -> None:
        super().__init__(f"{shard.name} in {store} is damaged: {problem}. Rerun the command that made the corpus.")
        self.problem = str(problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunError, self.args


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


class ShardWriter:
    """Writes clips as they come. The shard appears whole or not at all, and its bytes depend on the clips alone."""

    def __init__(self, store: Store, split: Split, number: int, codec: Codec) -> None:
        self.store, self.split, self.codec = store, split, codec
        self.name = shard_name(split, number)
        self.environments: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._sink = _Digesting(self._open.enter_context(self.store.create(self.name)))
        self._tar = self._open.enter_context(tarfile.TarFile(fileobj=cast(Any, self._sink), mode="w"))
        return self

    def add(self, clip: Clip) -> None:
        self.environments[clip.info["environment"]] += 1
        for field, data in encode(clip, self.codec).items():
            member = tarfile.TarInfo(f"{clip.key}.{field}")
            member.size = len(data)
            self._tar.addfile(member, io.BytesIO(data))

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
        )


def write_shard(store: Store, split: Split, number: int, clips: Iterable[Clip], codec: Codec) -> Shard:
    with ShardWriter(store, split, number, codec) as writer:
        for clip in clips:
            writer.add(clip)
    return writer.entry()


def read_shard(store: Store, shard: Shard) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each clip's key and undecoded members, in order. A missing or torn shard raises `DamagedShard`."""
    count = 0
    try:
        with store.open(shard.name) as file:
            size = file.seek(0, io.SEEK_END)
            if size != shard.bytes:
                raise DamagedShard(store, shard, f"it has {size:,} bytes, not {shard.bytes:,}")
            file.seek(0)
            with tarfile.open(fileobj=file, mode="r:") as tar:
                files = (member for member in tar if member.isfile())
                for key, members in groupby(files, lambda member: member.name.partition(".")[0]):
                    count += 1
                    yield key, {m.name.partition(".")[2]: cast(IO[bytes], tar.extractfile(m)).read() for m in members}
    except FileNotFoundError:
        raise DamagedShard(store, shard, "it is missing") from None
    except tarfile.TarError as error:
        raise DamagedShard(store, shard, error) from None
    if count != shard.clips:
        raise DamagedShard(store, shard, f"it has {count} clips, not {shard.clips}")
