"""What reading costs: python benchmarks/loading.py CORPUS

CORPUS has default PNG clips, and a few hundred are enough. Times are CPU times, but for those said to be by the clock.
S3 needs s3fs and rclone, which .ci/s3-server installs and SIMGEN_RCLONE names.
"""

import asyncio
import json
import multiprocessing
import os
import shutil
import socket
import statistics
import sys
import tempfile
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np

import shards.reader
import simgen
from shards.clip import decode
from shards.dataset import ClipDataset
from shards.index import write_index
from shards.manifest import Manifest, shard_name
from shards.png import decode_png, encode_png
from shards.store import Store
from shards.stream import ClipStream
from shards.tar import read_shard, shard_rows, write_shard
from simgen.cli.allocator import keep_freed_memory
from train.hardware import Ranks, pick_device
from train.loop import Trainer
from train.run.folder import RunFolder
from train.run.plan import Plan

sys.path.append(str(Path(__file__).parents[1]))
from tests.shards import s3
from tests.shards.web import web_server

DELAY = 0.03  # seconds that are added to each request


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
    with web_server(corpus, delay=DELAY) as server:
        start = time.monotonic()
        stream = ClipStream(ClipDataset(server.url), 64, cache=False)
        next(iter(stream))
        first = time.monotonic()
        clips = sum(len(batch["index"]) for _ in range(4) for batch in stream)
        rate = clips / (time.monotonic() - first)
    print(f"With 30 ms added to each GET, by the clock: a batch after {first - start:.2f} s, then {rate:.0f} clips/s")


def ground_truth(folder):
    forms = {"raw": (["depth", "flow"], False), "gzipped": (["depth", "flow"], True)}
    forms |= {"depth alone": (["depth"], False), "depth alone, gzipped": (["depth"], True)}
    for name, (outputs, compress) in forms.items():
        config = {"clips": 24, "splits": {"val": 0, "test": 0}, "outputs": outputs, "compress": compress}
        simgen.generate(folder / name, config, workers=1, progress=False)
        dataset = ClipDataset(folder / name, outputs=["depth", "flow"])
        members = [data for _, clip in read_shard(dataset.store, dataset.shards[0]) for data in clip.items()]
        size = sum(len(data) for member, data in members if ".npy" in member) / len(dataset)
        seconds = cpu_seconds(lambda at, read=dataset.read: len(read(at, ["depth", "flow"])), range(len(dataset)))[0]
        print(f"Depth and flow, {name}: {size / 1e6:.2f} MB a clip, and {seconds * 1e3:.1f} ms to read both")


def delaying_proxy(listener, port):
    async def relay(source, target, delay):
        with suppress(ConnectionError), closing(target):
            while data := await source.read(2**20):
                await asyncio.sleep(delay)
                target.write(data)

    async def connect(asking, answered):
        answering, asked = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
        await asyncio.gather(relay(asking, asked, DELAY), relay(answering, answered, 0))

    async def serve():
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())


def epoch_seconds(trainer):
    """Those of one epoch's steps, by the clock and of this process's CPU time."""
    start = np.array([time.perf_counter(), time.process_time()])
    for batch in trainer.batches:
        trainer.stepper(batch, 1e-3)
    return np.array([time.perf_counter(), time.process_time()]) - start


def training_from_s3(corpus, folder, rounds=3):
    """With no cache, in turns with a disk. The server and the proxy are other processes, on the same cores."""
    keep_freed_memory()  # as the command does
    with s3.serving(folder) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        shutil.copytree(corpus, server.behind("s3://bucket/corpus"))
        proxy = multiprocessing.Process(target=delaying_proxy, args=(listener, server.port), daemon=True)
        proxy.start()
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for name in "disk", "s3":
            (folder / name).mkdir()
        with closing(RunFolder(folder / "disk")) as one, closing(RunFolder(folder / "s3")) as other:
            trainers = [
                Trainer(source, run, Plan({"cache": False}), Ranks(pick_device()))
                for source, run in [(corpus, one), ("s3://bucket/corpus", other)]
            ]
            seconds = np.array([[epoch_seconds(trainer) for trainer in trainers] for _ in range(1 + rounds)])[1:]
            streams, clips = [trainer.batches for trainer in trainers], len(trainers[0].batches.dataset)
            disk, bucket = (cpu_seconds(lambda stream: sum(1 for _ in stream), [one])[0] / clips for one in streams)
        proxy.terminate()
    clock, cpu = np.median(seconds[:, 0] / seconds[:, 1], axis=0)
    print(
        f"Training from S3 with 30 ms added to each request: {clock:.0%} of its rate from a disk by the clock, and "
        f"{cpu:.0%} in CPU time. Reading alone takes {bucket * 1e3:.2f} ms a clip, against {disk * 1e3:.2f} ms"
    )


if __name__ == "__main__":
    opened = ClipDataset(sys.argv[1])
    png(opened)
    with tempfile.TemporaryDirectory() as scratch:
        for codec in "png", "npy":
            checks(opened, Path(scratch, codec), codec)
        serving(sys.argv[1])
        ground_truth(Path(scratch))
        if s3.RCLONE:
            training_from_s3(sys.argv[1], Path(scratch))
        else:
            print("Training from S3 is left out, as there is no rclone.")
        opening(opened, Path(scratch, "large"))
