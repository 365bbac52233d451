"""Everything that needs a GPU, in under 8 minutes: python benchmarks/gpu.py OUT [--only PART]...

It checks the render kernels and every objective against the CPU, and times rendering, the paper's corpus and the
paper's schedule. Each part runs in a process of its own and writes OUT/PART.txt as it goes, so a failure loses no
other. OUT/weights gets the paper's network at several epochs, to be probed.
"""

import argparse
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import simgen

ROOT = Path(__file__).parent.parent
LIMITS = {"tests": 100, "rendering": 60, "corpus": 70, "schedule": 240}  # seconds
CLIPS, SECONDS, FEEDERS = 512, 2, 4
KEPT_EPOCHS = (1, 2, 5, 10, 25, 50, 100)


def tests(_out, _corpus):
    files = ["tests/simgen/render/test_cuda.py", "tests/train/objectives", "tests/train/test_loop.py"]
    options = ["-q", "--tb=short", "-n", str(min(os.cpu_count(), 12)), "-k", "cuda and not simulator and not ptx"]
    sys.exit(subprocess.run([sys.executable, "-m", "pytest", *options, *files], cwd=ROOT, check=False).returncode)


def prepare():
    """A painter, and batches of the default mix: lit stretches, and the CPU's frames of them."""
    from simgen.render.cuda.painter import CudaPainter
    from simgen.render.shot import Shot
    from simgen.run.clip_maker import ClipMaker
    from trajectories.trajectory import Trajectory

    config = simgen.load_config(device="cpu")
    maker, painter, worlds = ClipMaker(config), CudaPainter(config.camera), {}
    for clip in maker.clips("test", range(1024, 1024 + CLIPS)):
        world, path = (
            maker.simulators["embedded"].scene.world,
            Trajectory(config.camera.times, np.array(clip.info["poses"])),
        )
        (lit,) = Shot(world, config.camera, path, clip.info["conditions"]).lit_stretches()
        worlds.setdefault(id(world), []).append((lit, clip.rgb))
    batches = [clips[k : k + painter.batch] for clips in worlds.values() for k in range(0, len(clips), painter.batch)]
    return painter, [list(zip(*batch, strict=True)) for batch in batches]


def parity(painter, batches):
    from simgen.render.samples import soften

    shares = [
        np.mean(np.abs(np.stack([*map(soften, frames)]) - expected.astype(int)).max(axis=-1) <= 1)
        for stretches, rgb in batches
        for (_, frames), expected in zip(painter.colour(stretches), rgb, strict=True)
    ]
    print(f"Pixels within one grey level of the CPU's: {np.mean(shares):.3%}, and {min(shares):.3%} in the worst clip")
    assert min(shares) > 0.99


def rate(painter, batches):
    """Frames a second, from draw lists and lights in the host's memory to frames there."""
    start, frames = time.perf_counter(), 0
    while time.perf_counter() < start + SECONDS:
        frames += sum(len(painter.paint(stretches)) for stretches, _ in batches)
    return frames / (time.perf_counter() - start)


def feed(number, barrier, rates):
    painter, batches = prepare()
    painter.paint(batches[0][0])
    barrier.wait()
    if number == 0:
        parity(painter, batches)
        print(f"Rendering, fed by one process: {rate(painter, batches):,.0f} frames/s")
    barrier.wait()
    rates[number] = rate(painter, batches)


def rendering(_out, _corpus):
    from numba import cuda

    print(cuda.get_current_device().name, f"and {os.cpu_count()} cores")
    context = multiprocessing.get_context("spawn")
    shared = context.Barrier(FEEDERS, timeout=45), context.Array("d", FEEDERS)
    feeders = [context.Process(target=feed, args=(number, *shared)) for number in range(FEEDERS)]
    for feeder in feeders:
        feeder.start()
    for feeder in feeders:
        feeder.join()
    assert not any(feeder.exitcode for feeder in feeders)
    print(f"Rendering, fed by {FEEDERS} processes: {sum(shared[1]):,.0f} frames/s")


def corpus(_out, folder):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "simgen", "generate", folder, "--device", "cuda"], check=True)
    print(f"simgen generate --device cuda: {time.perf_counter() - start:.1f} s")


def schedule(out, folder):
    start = time.perf_counter()
    from train.loop import train

    def keep(done, total, note):
        if (epoch := 100 * done / total) in KEPT_EPOCHS:
            shutil.copy(Path(run, "last.safetensors"), out / "weights" / f"epoch{epoch:03.0f}.safetensors")
            print(f"{time.perf_counter() - start:.0f} s: {note}")

    (out / "weights").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as run:
        train(folder, run, {"recipe": "paper"}, keep)
        print(f"The paper's schedule, with importing, decoding and compiling: {time.perf_counter() - start:.0f} s")
        for name in "best.safetensors", "metrics.jsonl":
            shutil.copy(Path(run, name), out / "weights")


def run_part(part, out, folder):
    command, start = [sys.executable, "-u", __file__, out, "--inside", part, folder], time.perf_counter()
    with (out / f"{part}.txt").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)
        try:
            process.wait(LIMITS[part])
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    print(f"## {part}: {'passed' if process.wait() == 0 else 'FAILED'} in {time.perf_counter() - start:.0f} s")
    print(*(out / f"{part}.txt").read_text().splitlines()[-12:], sep="\n", flush=True)
    return process.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", action="append", choices=LIMITS, help="the schedule needs the corpus")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.inside:
        globals()[arguments.inside[0]](arguments.out, arguments.inside[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            passed = [run_part(part, arguments.out, folder) for part in arguments.only or LIMITS]
        sys.exit(not all(passed))
