"""What a run costs beside rendering: Ray's start, a second worker, and the driver's work for each shard.

python benchmarks/driver.py start                     a 100-clip run, in one process and on Ray
python benchmarks/driver.py workers [CLIPS]           one worker against two, on the default corpus
python benchmarks/driver.py shards [ACTORS] [SHARDS]  the driver's CPU time for each shard, and for each report
python benchmarks/driver.py size CLIPS                time and memory to make, resume, verify and open a blank corpus
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import simgen
from shards.clip import Clip, clip_key, describe
from simgen.run import pool
from simgen.run.actor import Actor
from simgen.run.cluster import local_ray
from simgen.run.redraw import ConfiguredMaker
from simgen.run.worker import Worker

TINY = {"camera": {"width": 8, "height": 8, "frames": 2}}
SHARD_SECONDS = 7.0  # about what a core takes for a default shard


def command(*arguments):
    """The seconds that `simgen generate` takes, and its last rate in clips a second, which leaves out start-up."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        line = [sys.executable, "-m", "simgen", "generate", out, *arguments]
        progress = subprocess.run(line, capture_output=True, text=True, check=True).stderr.splitlines()[-1]
        return time.perf_counter() - began, float(progress.split(", ")[1].split()[0].replace(",", ""))


def start():
    command("--clips=10")  # compiles the renderer, if that is still to do
    for arguments in ["--clips=100"], ["--clips=100", "--workers=2"]:
        print(f"{' '.join(arguments):26} {min(command(*arguments)[0] for _ in range(2)):.1f} s")


def workers(clips=2048):
    command("--clips=10")
    arguments = f"--clips={clips}", "--set=splits={val=0,test=0}"  # whole shards, so that neither worker ends early
    one, two = (command(*arguments, f"--workers={count}") for count in (1, 2))
    for name, (seconds, rate) in {"one worker": one, "two workers": two}.items():
        print(f"{name:12} {seconds:5.1f} s, {rate:.1f} clips/s once started")
    print(f"ratio        {one[0] / two[0]:.2f} in all, {two[1] / one[1]:.2f} once started")


def blank_clips(worker, split, indices):
    """In place of `Worker.clips`: members of the usual kind, with nothing drawn."""
    camera = worker.config.camera
    motion, rgb = worker.config.motion.sample(0, split, 0), np.zeros((camera.frames, 8, 8, 3), np.uint8)
    info = describe(motion.labels, camera, motion.poses(np.zeros(3), 0, camera.times), "blank", {})
    return ((Clip(clip_key(split, index), info, {"rgb": rgb}), 0) for index in indices)


class BlankActor(Actor):
    """Draws nothing, and reports on each clip in a turn of its own."""

    def work(self, jobs, seconds):
        Worker.clips = blank_clips
        with mock.patch("simgen.run.worker.REPORT_SECONDS", -1):
            return super().work(jobs, 0)


def shards(actors=8, more=4000):
    def cpu_seconds(count, clips):
        with tempfile.TemporaryDirectory() as out, mock.patch.object(pool, "Actor", BlankActor), local_ray(actors):
            began = time.process_time()
            simgen.generate(out, TINY | {"shard_size": clips}, clips=count * clips, workers=actors, progress=False)
            return time.process_time() - began

    cpu_seconds(10, 1)  # imports
    fixed, short, long = cpu_seconds(20, 1), cpu_seconds(20 + more, 1), cpu_seconds(20, 1 + more // 10)
    turn = (long - fixed) / (20 * (more // 10))
    shard = (short - fixed) / more - turn  # a shard of one clip also had a report
    spare = 1 - turn * pool.TURNS_A_SECOND
    print(f"{actors} actors: {shard * 1e3:.2f} ms of the driver's CPU a shard, and {turn * 1e3:.2f} ms a report")
    print(
        f"At {SHARD_SECONDS:g} s a shard, 1,000 workers need {1 - spare + 1000 * shard / SHARD_SECONDS:.0%} of its core"
    )


def measured(function):
    began = time.process_time()
    function()
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def make(out, clips):
    with (
        mock.patch.object(pool, "Actor", CopyingActor),
        mock.patch.object(ConfiguredMaker, "check"),  # a resumed run would draw clips, and find the blank ones unlike
        local_ray(2),  # so that the pool runs in this process
    ):
        simgen.generate(out, TINY, clips=clips, workers=2, progress=False)


class CopyingActor(Actor):
    """Draws nothing, and writes one shard of each length, which it then copies."""

    made = None

    def work(self, jobs, seconds):
        Worker.clips, (job,), self.made = blank_clips, jobs, self.made or {}
        if len(job.indices) not in self.made:
            entry = super().work(jobs, 1e9)[0][job]
            self.made[len(job.indices)] = entry, self.store.read(job.name, 0, entry.bytes)
        entry, data = self.made[len(job.indices)]
        with self.store.create(job.name) as file:
            file.write(data)
        return {job: entry.model_copy(update={"name": job.name, "split": job.split})}, []


def open_for_training(out):
    from shards.dataset import ClipDataset

    ClipDataset(out)[0]


def size(clips):
    with tempfile.TemporaryDirectory() as out:
        steps = {"generate": partial(make, out, clips), "resume": partial(make, out, clips)}
        steps |= {"verify": partial(simgen.verify, out), "open to train": partial(open_for_training, out)}
        for name, step in steps.items():
            if name == "resume":
                Path(out, "train-000000.tar").unlink()
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh:
                seconds, megabytes = fresh.submit(measured, step).result()
            print(f"{clips:,} clips, {name:14} {seconds:6.1f} s of CPU, {megabytes:5.0f} MB at most", flush=True)


if __name__ == "__main__":
    modes = {mode.__name__: mode for mode in (start, workers, shards, size)}
    if len(sys.argv) < 2 or sys.argv[1] not in modes:
        raise SystemExit(__doc__)
    modes[sys.argv[1]](*map(int, sys.argv[2:]))
