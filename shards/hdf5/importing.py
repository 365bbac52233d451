"""From the authors' HDF5 files to a corpus."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, get_args

from shards.clip import Clip, clip_key, describe
from shards.corpus import writing_corpus
from shards.exporting import THREADS, Report
from shards.fields import Codec, clip_bytes
from shards.hdf5.layout import COLUMNS, read_row
from shards.hdf5.source import Source, opened, read_sources
from shards.manifest import SPLITS, Manifest, Shard, Split, shard_name
from shards.store import Location, Store
from shards.tar import write_shard
from trajectories.errors import InputError, suggest


class Origin(NamedTuple):
    source: Source
    row: int


def import_corpus(
    source: Location,
    out: Location,
    *,
    long: bool = False,
    codec: Codec = "png",
    shard_size: int = 256,
    report: Report = lambda done, total: None,
) -> Manifest:
    """Make or finish a corpus at `out` from an HDF5 file or a folder of them, with true labels and the same splits.

    The clips are those of /short_videos (10 frames), or with `long` those of /videos (40).
    """
    if codec not in get_args(Codec):
        raise InputError(f"Unknown codec {codec!r}. {suggest(codec, get_args(Codec))}")
    if shard_size < 1:
        raise InputError(f"The shard size must be at least 1, not {shard_size}.")
    sources = [one for one in read_sources(Path(source).expanduser(), long) if len(one.table)]
    if not sources:
        raise InputError(f"{source} holds no clips.")
    camera = sources[0].camera
    for other in sources:
        if other.camera != camera:
            raise InputError(f"{sources[0].path} has {camera}, but {other.path} has {other.camera}. Import them apart.")

    jobs = {
        shard_name(split, number): (split, number, origins[start : start + shard_size])
        for split in SPLITS
        for origins in [_in_order(sources, split)]
        for number, start in enumerate(range(0, len(origins), shard_size))
    }
    plan = {name: len(origins) for name, (_, _, origins) in jobs.items()}
    config: dict[str, Any] = {
        "clips": sum(plan.values()),
        "shard_size": shard_size,
        "codec": codec,
        "camera": camera.model_dump(),
        "outputs": [],
        "imported": {"files": len(sources), "sha256": _digest(sources)},
    }
    store = Store(out)

    def write(name: str) -> Shard:
        split, number, origins = jobs[name]
        return write_shard(store, split, number, _clips(origins, split, number * shard_size), codec)

    room = clip_bytes(camera, codec=codec)
    with writing_corpus(store, config, plan, room) as writer, ThreadPoolExecutor(THREADS) as pool:
        report(writer.manifest.clips, sum(plan.values()))
        for shard in pool.map(write, [name for name in jobs if name not in writer.kept]):
            writer.add(shard)
            report(writer.manifest.clips, sum(plan.values()))
    return writer.manifest


def _in_order(sources: list[Source], split: Split) -> list[Origin]:
    """Exported clips in their first order. Others are dealt out evenly, so that every shard has every environment."""
    origins = [Origin(one, row) for one in sources for row, note in enumerate(one.notes) if note.split == split]
    return sorted(origins, key=lambda at: (at.source.notes[at.row].key, (at.row + 0.5) / len(at.source.notes)))


def _clips(origins: list[Origin], split: Split, first: int) -> Iterator[Clip]:
    by_file: dict[Source, list[tuple[int, int]]] = {}
    for index, (source, row) in enumerate(origins, first):
        by_file.setdefault(source, []).append((index, row))
    for source, rows in by_file.items():
        with opened(source.path) as file:
            videos = file[source.node]
            for index, row in rows:
                note = source.notes[row]
                columns = dict(zip(COLUMNS, source.table[row].tolist(), strict=True))
                motion, poses = read_row(columns, source.camera.times)
                info = describe(motion.labels, source.camera, poses, note.environment, note.conditions)
                info |= {"height": note.height, "source": {"file": source.name, "row": row}}
                yield Clip(clip_key(split, index), info, {"rgb": videos[row].transpose(0, 2, 3, 1)})


def _digest(sources: list[Source]) -> str:
    """Tells one set of files from another by their names, tables and notes, without reading their frames."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(os.fsencode(source.name) + source.table.tobytes())
        digest.update("".join(note.model_dump_json() for note in source.notes).encode())
    return digest.hexdigest()
