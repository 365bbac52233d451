"""Rendering on a GPU, against the CPU: python benchmarks/gpu.py [--corpus FOLDER]

With --corpus it also times the paper-size corpus into that folder, which it then removes.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import numpy as np
from numba import cuda

import simgen
from shards.store import Store
from simgen.gpu_pool import GpuPool
from simgen.machine import cores
from simgen.plan import plan_jobs
from simgen.render.cuda_simulator import Painter
from simgen.worker import Worker

CLIPS = 512


def rendering():
    """From each clip's draw list and light, in the host's memory, to its frames there."""
    config = simgen.load_config()
    worker, worlds = Worker(config), {}
    for clip, _ in worker.clips("test", range(1024, 1024 + CLIPS)):
        simulator = worker.simulators["embedded"]
        shot = simulator.renderer.plan(simulator.world, np.array(clip.info["poses"]))
        stage = simulator.renderer.stage(shot, clip.info["conditions"])
        worlds.setdefault(id(shot.world), []).append((shot, stage, clip.rgb))
    painter = Painter(config.camera, simulator.renderer.shadow_side, 33)
    batches = [
        list(zip(*clips[k : k + 33], strict=True)) for clips in worlds.values() for k in range(0, len(clips), 33)
    ]
    close = [
        np.abs(painter.paint(shots, stages) - np.array(rgb, int)).max(axis=-1) <= 1 for shots, stages, rgb in batches
    ]
    shares = np.concatenate([one.mean(axis=(1, 2, 3)) for one in close])
    print(f"Pixels within one grey level of the CPU's: {shares.mean():.3%}, and {shares.min():.3%} in the worst clip")
    start = time.perf_counter()
    for shots, stages, _ in batches * 5:
        painter.paint(shots, stages)
    rate = 5 * CLIPS * config.camera.frames / (time.perf_counter() - start)
    print(f"Rendering from one process, with every upload and download: {rate:,.0f} frames/s")


def corpus(folder):
    for run in "first", "second":
        with tempfile.TemporaryDirectory(dir=folder) as out:
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "simgen", "generate", out, "--device", "cuda"], check=True)
            seconds = time.perf_counter() - start
            print(f"simgen generate --device cuda, {run} run: {seconds:.1f} s for {simgen.verify(out).clips:,} clips")
    out, config = tempfile.mkdtemp(dir=folder), simgen.load_config()
    start = time.perf_counter()
    with closing(GpuPool(config, cores())) as pool:
        list(pool.write_all(Store(out), plan_jobs(config)))
    print(f"The same shards from {cores()} processes without the GPU: {time.perf_counter() - start:.1f} s")
    shutil.rmtree(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", metavar="FOLDER")
    arguments = parser.parse_args()
    print(cuda.get_current_device().name, f"and {cores()} cores")
    rendering()
    if arguments.corpus:
        corpus(arguments.corpus)
