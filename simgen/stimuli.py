"""`simgen export --as video`: a corpus as video files, to show to a person or a monkey."""

import logging
from pathlib import Path

import numpy as np

from shards.exporting import Report, appearing_whole, in_threads, new_folder
from shards.fields import clip_bytes
from shards.manifest import Manifest, parse_split
from shards.reader import ClipReader
from shards.store import Location, Store
from shards.table import clip_columns, write_csv
from simgen.video import MAX_LOSSLESS_FPS, write_video
from trajectories.errors import InputError, suggest
from trajectories.settings import tidy

TABLE = "clips.csv"
SUFFIXES = {"mp4": ".mp4", "mkv": ".mkv", "avi": ".avi", "png": ""}  # PNG frames go in a folder
H264_SHARE = 0.1  # about what H.264 takes of the room that PNG does

log = logging.getLogger(__name__)


def export_videos(
    corpus: Location,
    out: Location,
    *,
    split: str | None = None,
    format: str = "mp4",
    report: Report = lambda done, total: None,
) -> list[Path]:
    """Write a video of each clip, and `clips.csv`, into a new folder. Returns the videos, in the order of its rows.

    `format` is "mp4" for H.264, or one that keeps every pixel: "mkv" or "avi" for FFV1, or "png" for folders of frames.
    Eyes are laid side by side. The files appear once all are whole.
    """
    if (kind := tidy(format).removeprefix(".")) not in SUFFIXES:
        raise InputError(f"There is no video format {format!r}. {suggest(kind, SUFFIXES)}")
    store, out = Store(corpus), new_folder(out)
    manifest = Manifest.read(store)
    camera = manifest.camera
    if kind in ("mkv", "avi") and camera.fps > MAX_LOSSLESS_FPS:
        raise InputError(f"An .{kind} file holds {MAX_LOSSLESS_FPS:,} frames a second at most. Use the format png.")
    shards = [shard for shard in manifest.shards if split is None or shard.split == parse_split(split)]
    if not shards:
        raise InputError(f"{store} has no {split} clips. Choose another split, or leave it out for all.")
    reader = ClipReader(store, manifest, shards)
    names = [name for name, array in reader.arrays.items() if array.kind == "rgb"]
    files = _file_names(reader, SUFFIXES[kind])
    size = camera.height, camera.width * len(names)
    padding = [(0, 0), *((0, side % 2 if kind == "mp4" else 0) for side in size), (0, 0)]
    if np.any(padding):
        log.warning("H.264 has no odd sizes, so the last row or column of each frame is repeated.")

    with appearing_whole(out, len(reader) * clip_bytes(camera) * (H264_SHARE if kind == "mp4" else 1)) as folder:

        def write(number: int) -> None:
            frames = reader.clip(number, names).side_by_side()
            write_video(folder / files[number], np.pad(frames, padding, "edge"), camera.fps)

        report(0, len(reader))
        for done, _ in enumerate(in_threads(write, len(reader)), 1):
            report(done, len(reader))
        write_csv(folder / TABLE, {"file": files} | clip_columns(reader.table))
    return [out / file for file in files]


def _file_names(reader: ClipReader, suffix: str) -> list[str]:
    """Each clip's key. A stranger's corpus could have keys that lead out of the folder, or that differ only in case."""
    keys, seen = reader.table["key"].to_pylist(), set()
    for key in keys:
        if not key.replace("-", "").replace("_", "").isalnum() or key.casefold() in seen:
            raise InputError(f"{reader.store} has a clip whose key, {key!r:.80}, cannot name a file of its own.")
        seen.add(key.casefold())
    return [key + suffix for key in keys]
