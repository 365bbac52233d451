"""Made the folder `0.1.0`, with commit 0b187b9 on PYTHONPATH and OMP_NUM_THREADS=1. Never rerun it with later code."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from cases import CORPUS, FRAMES, HERE, PLACES, RECIPES, draw, losses

import dorsalnet
import simgen
from shards.dataset import ClipDataset
from train.loop import train


def stop(*_):
    raise KeyboardInterrupt


HERE.mkdir()
os.chdir(HERE)
with tempfile.TemporaryDirectory() as scratch:
    for name, config in FRAMES.items():
        np.savez_compressed(f"{name}.npz", **draw(config, Path(scratch, f"frames-{name}")))
    places = draw(PLACES, Path(scratch, "places"))
    np.savez_compressed("places.npz", labels=places["labels"], poses=places["poses"])
    simgen.generate("corpus", CORPUS, workers=1, progress=False)
    for name, settings in RECIPES.items():
        train("corpus", Path(scratch, name), settings)
    curves = {name: losses(Path(scratch, name)) for name in RECIPES}

with suppress(KeyboardInterrupt):
    train("corpus", "run", RECIPES["default"], stop)
shutil.rmtree("run/tensorboard")
clips = torch.stack([clip["rgb"] for clip in ClipDataset("corpus", "test")])
estimates = {name: values.tolist() for name, values in dorsalnet.load("run").predict(clips).items()}
Path("results.json").write_text(json.dumps({"losses": curves, "estimates": estimates}, indent=1) + "\n")
