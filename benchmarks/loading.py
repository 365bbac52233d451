"""What reading costs: python benchmarks/loading.py CORPUS

CORPUS has default PNG clips, and a few hundred are enough. Times are CPU times, but for those from a server.
"""

import json
import statistics
import sys
import tempfile
import time
import zlib
from pathlib import Path

import cv2
import numpy as np

import shards.reader
from shards.clip import decode
from shards.dataset import ClipDataset
from shards.index import write_index
from shards.manifest import Manifest, shard_name
from shards.png import decode_png, encode_png
from shards.store import Store
from shards.stream import ClipStream
from shards.tar import read_shard, shard_rows, write_shard

sys.path.append(str(Path(__file__).parents[1]))
from tests.shards.web import web_server


def cpu_seconds(function, items):
    start = time.process_time()
    results = list(map(function, items))
    return (time.process_time() - start) / len(items), results


def png(dataset):
    images = [np.concatenate(dataset.read(index)["rgb"]) for index in range(min(len(dataset), 200))]
    libpng = lambda image: cv2.imencode(".png", image[..., ::-1])[1], lambda data: cv2.imdecode(data, -1)
    for name, (write, read) in {"OpenCV": libpng, "simgen": (encode_png, decode_png)}.items():
        writing, files = cpu_seconds(write, images)
        reading, size = cpu_seconds(read, files)[0], statistics.mean(map(len, files))
        print(f"PNG, {name}: {writing * 1e3:.2f} ms to write, {reading * 1e3:.2f} ms to read, {size / 1e3:.0f} kB")


def checks(dataset, folder, codec):
    """The time inside the checksum, against all of a stream's with one thread and no cache."""
    store, checksum, spent = Store(folder), shards.reader.checksum, [0.0]
    folder.mkdir()
    clips = [decode(*stored) for stored in read_shard(dataset.store, dataset.shards[0])]
    config = {"camera": dataset.camera.model_dump(), "codec": codec}
    Manifest(complete=True, config=config, shards=[write_shard(store, "train", 0, clips, codec)]).write(store)

    def timed(data):
        start = time.thread_time()
        result = checksum(data)
        spent[0] += time.thread_time() - start
        return result

    shards.reader.checksum = timed
    stream = ClipStream(ClipDataset(folder), 64, cache=False, workers=1)
    epoch = cpu_seconds(lambda _: sum(1 for _ in stream), range(20))[0]
    shards.reader.checksum = checksum
    print(f"{codec}: {epoch / len(clips) * 1e6:.0f} us a clip, of which checksums take {spent[0] / 20 / epoch:.1%}")


def opening(dataset, folder, count=1_000_000):
    """The shards are empty files of the right size, and the index's rows are real ones with new random numbers."""
    store, real, rng = Store(folder), dataset.shards[0], np.random.default_rng(0)
    folder.mkdir()
    rows, made = shard_rows(dataset.store, real), []
    floats = [name for name, value in rows[0].items() if isinstance(value, float) and value != rows[-1][name]]
    sums = [name for name in rows[0] if name.endswith(".xxh3")]
    rows = (rows * 256)[:256]
    for number in range(-(-count // 256)):
        numbers, digests = rng.random((256, len(floats))).tolist(), rng.integers(2**63, size=(256, len(sums))).tolist()
        some = [
            row | dict(zip(floats + sums, a + b, strict=True)) | {"key": f"train-{number * 256 + at:09d}"}
            for at, (row, a, b) in enumerate(zip(rows, numbers, digests, strict=True))
        ]
        name, packed = shard_name("train", number), zlib.compress(json.dumps(some).encode(), 1)
        made.append(real.model_copy(update={"name": name, "clips": 256, "bytes": 0, "rows": packed}))
        (folder / name).touch()
    manifest = Manifest(complete=True, config={}, shards=made)
    manifest.write(store)
    write_index(store, manifest)
    seconds, size = cpu_seconds(ClipDataset, [folder])[0], (folder / "index.parquet").stat().st_size
    print(f"{manifest.clips:,} clips open in {seconds:.2f} s, from an index of {size / 1e6:.0f} MB")


def serving(corpus):
    with web_server(corpus, delay=0.03) as server:
        start = time.monotonic()
        stream = ClipStream(ClipDataset(server.url), 64, cache=False)
        next(iter(stream))
        first = time.monotonic()
        clips = sum(len(batch["index"]) for _ in range(4) for batch in stream)
        rate = clips / (time.monotonic() - first)
    print(f"With 30 ms added to each GET: the first batch after {first - start:.2f} s, then {rate:.0f} clips/s")


if __name__ == "__main__":
    opened = ClipDataset(sys.argv[1])
    png(opened)
    with tempfile.TemporaryDirectory() as scratch:
        for codec in "png", "npy":
            checks(opened, Path(scratch, codec), codec)
        serving(sys.argv[1])
        opening(opened, Path(scratch, "large"))
