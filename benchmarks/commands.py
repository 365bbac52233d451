"""Seconds that each command and its Python function take: python benchmarks/commands.py [small] [large] [--cpu-time]

A command's time includes start-up. A function's does not, as this process has already imported what it needs.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import webdataset
from align import moving_texture
from features import write_video

import dorsalnet
import simgen
from dorsalnet import analyses
from simgen.serve import open_server
from train.class_probe import consistency
from train.evaluation import evaluate
from train.loop import train

SIZES = {  # clips and images, the clips' width, minutes of video, frames of a recording
    "small": (100, 112, 0.05, 200),
    "large": (1200, 144, 0.5, 800),
}


def align(model, recordings):
    with analyses.open_recordings(recordings) as opened:
        return analyses.align(model, opened)


def write_images_and_trials(count, rng):
    Path("images").mkdir()
    trials = ["image,distractor,choice"]
    for split in "train", "test":
        with webdataset.TarWriter(f"images/{split}.tar") as tar:
            for number, image in enumerate(moving_texture(count // 2, rng)):
                tar.write({"__key__": f"{split}{number}", "png": image, "cls": number % 2})
    for number in range(count // 2):
        trials += [f"test{number},{1 - number % 2},{choice}" for choice in rng.binomial(1, rng.random(), 40)]
    Path("trials.csv").write_text("\n".join(trials))


def run(line):
    """`serve` is stopped once it says that it listens."""
    with subprocess.Popen(
        [sys.executable, "-m", "simgen", *line.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        if line.startswith("serve") and process.stdout.readline().startswith("Serving"):
            process.kill()
        elif (said := process.communicate()[0]) and process.returncode:
            sys.exit(said)


def cases(clips, width):
    """Each command's arguments, and the same as a call. Calls write to names that start with an underscore."""
    options = f"--clips {clips} --seed 7 --set camera.width={width}"
    settings = {"clips": clips, "seed": 7, "overrides": {"camera.width": width}}
    return {
        "--help": None,
        "init a.toml": lambda: simgen.init("_a.toml"),
        f"preview a.png {options}": lambda: simgen.preview("_a.png", **settings),
        f"generate corpus {options}": lambda: simgen.generate("_corpus", progress=False, **settings),
        "verify corpus": lambda: simgen.verify("corpus"),
        "inspect corpus": lambda: simgen.inspect("corpus", "_a.html"),
        "export corpus hdf5": lambda: simgen.export_corpus("corpus", "_hdf5"),
        "import hdf5 back": lambda: simgen.import_corpus("hdf5", "_back"),
        "train corpus run --set epochs=1": lambda: train("corpus", "_run", {"epochs": 1}),
        "evaluate run corpus": lambda: evaluate("run", "corpus").summary(),
        "evaluate run corpus --by conditions.hour": lambda: evaluate("run", "corpus").by("conditions.hour"),
        "export corpus videos --as video": lambda: simgen.export_videos("corpus", "_videos"),
        f"render walk a.mp4 --duration {clips / 100}": lambda: simgen.render_video(
            "walk", "_a.mp4", duration=clips / 100, progress=False
        ),
        "predict run video.mp4 a.csv --fov 70": lambda: simgen.predict(
            "run", "video.mp4", "_a.csv", lens=dorsalnet.Lens(fov_deg=70)
        ),
        "probe run probe": lambda: analyses.probe(dorsalnet.load("run")),
        "features run video.mp4 a.npz": lambda: analyses.save_features(dorsalnet.load("run"), "video.mp4", "_a.npz"),
        "align run cells.npz align": lambda: align(dorsalnet.load("run"), "cells.npz"),
        "consistency run images trials.csv": lambda: consistency("run", "images", "trials.csv"),
        "serve --port 0": lambda: open_server(None, port=0, world="neighborhood", seed=0).server_close(),
    }


def measure(size, clock):
    clips, width, minutes, frames = SIZES[size]
    rng = np.random.default_rng(7)
    write_video("video.mp4", minutes)
    np.savez("cells.npz", movie=moving_texture(frames, rng), responses=rng.poisson(3, (4, frames, 20)), fps=30)
    write_images_and_trials(clips, rng)
    print(f"| {size} | Command | Function |\n|---|---|---|")
    for line, call in cases(clips, width).items():
        start = clock()
        run(line)
        middle = clock()
        if call:
            call()
        name = " ".join(word for at, word in enumerate(line.split()) if not at or word in ("--by", "--as"))
        print(f"| `{name}` | {middle - start:.2f} | {f'{clock() - middle:.2f}' if call else ''} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; Ray's workers are not counted")
    arguments = parser.parse_args()
    for name in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            measure(name, (lambda: sum(os.times()[:4])) if arguments.cpu_time else time.perf_counter)
