"""Every objective at the same small budget, scored on its frozen layers beside the untrained network.

    python benchmarks/objectives.py FOLDER [--clips 2000] [--size 32] [--epochs 6] [--only NAME]... [--set KEY=VALUE]...

It generates a corpus in FOLDER, trains there, and prints one table. Running it again resumes it.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch

import dorsalnet
import simgen
from dorsalnet.analyses import ProbeSettings, probe
from simgen.config.overrides import parse_assignments
from train.class_probe import class_probe
from train.linear_probe import linear_probe
from train.loop import train
from train.objectives import OBJECTIVES

STIMULI = ProbeSettings(wavelengths=(4, 8, 16), periods=(4, 8, 16), directions=8, frames=16, flow_draws=1)
COLUMNS = {
    "rotation": "Rotation r",
    "heading": "Heading r",
    "speed": "Speed r",
    "accuracy": "Class accuracy",
    "balanced_accuracy": "Balanced",
    "first_selectivity": "DSI, `layer1`",
    "last_selectivity": "DSI, last layer",
}


def arms(epochs):
    """The semi-supervised objectives end the curriculum, and have the supervised ones beside them."""
    found = {name: {"objective": name, "epochs": epochs} for name in OBJECTIVES if name != "camera_motion"}
    third = max(1, epochs // 3)
    start = [{"objective": name, "epochs": third} for name in ("instance_recognition", "local_aggregation")]
    for name in ("mean_teacher", "label_propagation"):
        found[name] = {"stages": [*start, {"objective": name, "epochs": epochs - 2 * third}]}
    return found | {"classification-3-percent": found["classification"] | {"labelled": 0.03}}


def score(model, corpus):
    """Self-motion and classes come from the odd-numbered layer that is best on val."""
    names = list(model.backbone.widths)[1::2]
    motion, classes = (
        linear_probe(model, corpus, layers=names).summary(),
        class_probe(model, corpus, layers=names).summary(),
    )
    tuning = probe(model, STIMULI, [names[0], names[-1]]).summary()

    def mean_r(*targets):
        return statistics.mean(motion["targets"][target]["r"] or 0 for target in targets)

    return {
        "rotation": mean_r("yaw_rate", "pitch_rate"),
        "heading": mean_r("heading_yaw", "heading_pitch"),
        "speed": mean_r("speed"),
        "first_selectivity": tuning[names[0]]["direction_selectivity"],
        "last_selectivity": tuning[names[-1]]["direction_selectivity"],
    } | {key: classes[key] for key in ("accuracy", "balanced_accuracy", "classes", "guess")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=2000)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--only", action="append", choices=["untrained", *arms(4)])
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    folder, extra = arguments.folder, {"batch_size": 32} | parse_assignments(arguments.set)
    fps = round(30 * arguments.size / 112)  # so that a frame moves by as many pixels as at the default size
    camera, splits = {"width": arguments.size, "height": arguments.size, "fps": fps}, {"val": 0.1, "test": 0.2}
    config = {"clips": arguments.clips, "camera": camera, "splits": splits, "outputs": ["depth", "segmentation"]}
    simgen.generate(corpus := folder / "corpus", config, workers=1)

    print(f"| Objective | {' | '.join(COLUMNS.values())} |\n|{'---|' * (1 + len(COLUMNS))}")
    for name, settings in ({"untrained": None} | arms(arguments.epochs)).items():
        if arguments.only and name not in arguments.only:
            continue
        began, saved = time.process_time(), folder / f"{name}.json"
        if settings:
            steps = train(corpus, folder / name, settings | extra).step
            model = dorsalnet.load(folder / name / "last.safetensors")
        else:
            torch.manual_seed(extra.get("seed", 0))
            steps, model = 0, dorsalnet.Model(dorsalnet.Spec(backbone=extra.get("backbone", "dorsalnet"), **camera))
        if not (saved.exists() and json.loads(saved.read_text())["steps"] == steps):
            scores = score(model, corpus)
            saved.write_text(json.dumps(scores | {"steps": steps, "cpu_seconds": time.process_time() - began}))
        scores = json.loads(saved.read_text())
        print(f"| `{name}` | {' | '.join(f'{scores[key]:z.2f}' for key in COLUMNS)} |", flush=True)
    print(f"\nTest clips by class: {scores['classes']}. Guessing: {scores['guess']}.")


if __name__ == "__main__":
    main()
