"""Rendering on a GPU, against the CPU: python benchmarks/gpu.py [--corpus FOLDER]

With --corpus it also times the paper-size corpus into that folder, which it then removes.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import numpy as np
from numba import cuda
from simgen.render.cuda.simulator import Painter

import simgen
from shards.store import Store
from simgen.render.samples import soften
from simgen.run.clip_maker import ClipMaker
from simgen.run.gpu_pool import GpuPool
from simgen.run.machine import cores
from simgen.run.plan import plan_jobs

CLIPS, BATCH, SECONDS = 512, 33, 2
FEEDERS = 4


def prepare():
    """A painter, and batches of the default mix: shots, their lights, and the CPU's frames."""
    config = simgen.load_config()
    worker, worlds = ClipMaker(config), {}
    for clip in worker.clips("test", range(1024, 1024 + CLIPS)):
        simulator = worker.simulators["embedded"]
        shot = simulator.renderer.plan(simulator.world, np.array(clip.info["poses"]))
        stage = simulator.renderer.stage(shot, clip.info["conditions"])
        worlds.setdefault(id(shot.world), []).append((shot, stage, clip.rgb))
    batches = [clips[k : k + BATCH] for clips in worlds.values() for k in range(0, len(clips), BATCH)]
    return Painter(config.camera, simulator.renderer.shadow_side, BATCH), [list(zip(*b, strict=True)) for b in batches]


def parity(painter, batches):
    shares = [
        np.mean(np.abs(soften(frames, np.empty_like(frames)) - expected.astype(int)).max(axis=-1) <= 1)
        for shots, stages, rgb in batches
        for frames, expected in zip(painter.paint(shots, stages), rgb, strict=True)
    ]
    print(f"Pixels within one grey level of the CPU's: {np.mean(shares):.3%}, and {min(shares):.3%} in the worst clip")


def rate(painter, batches):
    """Frames a second, from draw lists and lights in the host's memory to frames there."""
    start, frames = time.perf_counter(), 0
    while time.perf_counter() < start + SECONDS:
        frames += sum(len(painter.paint(shots, stages)) for shots, stages, _ in batches) * painter.camera.frames
    return frames / (time.perf_counter() - start)


def feed(number, barrier, rates):
    painter, batches = prepare()
    painter.paint(*batches[0][:2])
    barrier.wait()
    if number == 0:
        parity(painter, batches)
        print(f"Rendering, fed by one process: {rate(painter, batches):,.0f} frames/s")
    barrier.wait()
    rates[number] = rate(painter, batches)


def rendering():
    context = multiprocessing.get_context("spawn")
    shared = context.Barrier(FEEDERS, timeout=120), context.Array("d", FEEDERS)
    feeders = [context.Process(target=feed, args=(number, *shared)) for number in range(FEEDERS)]
    for feeder in feeders:
        feeder.start()
    for feeder in feeders:
        feeder.join()
    print(f"Rendering, fed by {FEEDERS} processes: {sum(shared[1]):,.0f} frames/s")


def corpus(folder):
    with tempfile.TemporaryDirectory(dir=folder) as out:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "simgen", "generate", out, "--device", "cuda"], check=True)
        print(f"simgen generate --device cuda: {time.perf_counter() - start:.1f} s")
    config = simgen.load_config()
    with tempfile.TemporaryDirectory(dir=folder) as out, closing(GpuPool(config, cores())) as pool:
        start = time.perf_counter()
        list(pool.write_all(Store(out), plan_jobs(config)))
        print(f"The same clips from {cores()} processes without the GPU: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", metavar="FOLDER")
    arguments = parser.parse_args()
    print(cuda.get_current_device().name, f"and {cores()} cores")
    rendering()
    if arguments.corpus:
        corpus(arguments.corpus)
