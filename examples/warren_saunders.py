"""The bias in a model's heading from an object that approaches across it, after Warren and Saunders (1995).

python examples/warren_saunders.py STUDY [--model dorsalnet] [--blocks 200]
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import trimesh

import simgen
from train.evaluation import evaluate

SPEED, DISTANCE, SIDE, EYE = 2.0, 2.0, 1.0, 1.7  # the object is 28 degrees wide at t = 0
PATH_ANGLES = (-18, -6, 6, 18)  # degrees from the heading to the object's own focus of expansion


def dotted_square(*, opaque: bool) -> trimesh.Trimesh:
    """White dots in a plane, with or without a black square behind them."""
    places = np.random.default_rng(0).uniform(-0.46 * SIDE, 0.46 * SIDE, (25, 2))
    parts = [trimesh.creation.icosphere(1, 0.035).apply_translation([x, y, 0]) for x, y in places]
    for part in parts:
        part.visual.vertex_colors = 255, 255, 255, 255
    if opaque:
        parts.append(trimesh.creation.box([SIDE, SIDE, 0.01]).apply_translation([0, 0, -0.04]))
        parts[-1].visual.vertex_colors = 0, 0, 0, 255
    return trimesh.util.concatenate(parts)


def design(model: Path, blocks: int) -> dict:
    """The object comes as fast as the observer goes, so its focus lies at half the angle between their paths."""
    movers = {"count": 1, "model": str(model), "size": SIDE, "lift": EYE - SIDE / 2, "speed": SPEED}
    movers |= {"distance": DISTANCE, "relative_to": "heading", "bearing_deg": 0}
    motion = {"heading_yaw_deg": {"uniform": [-20, 20]}, "speed": SPEED, "height": EYE}
    motion |= dict.fromkeys(["heading_pitch_deg", "gaze_pitch_deg", "yaw_rate_deg", "pitch_rate_deg"], 0)
    return {
        "clips": blocks * len(PATH_ANGLES),
        "splits": {"val": 0, "test": 1},
        "motion": motion,
        "environments": [{"world": "dots", "parameters": {"density": 0.2}, "movers": movers}],
        "factors": {"movers.direction_deg": [180 + 2 * angle for angle in PATH_ANGLES]},
    }


def biases(table: Path) -> dict[int, np.ndarray]:
    """By path angle, each block's bias toward the object's focus. A block where it would hit a dot is not used."""
    errors = defaultdict(dict)
    with table.open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if float(row["mover_count"]):
                angle = (float(row["factors.movers.direction_deg"]) - 180) / 2
                errors[row["block"]][angle] = np.degrees(float(row["heading_yaw_error"]))
    return {
        angle: np.array([(one[angle] - one[-angle]) / 2 for one in errors.values() if {angle, -angle} <= one.keys()])
        for angle in PATH_ANGLES
        if angle > 0
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="a folder for the objects, the corpora and the tables")
    parser.add_argument("--model", default="dorsalnet")
    parser.add_argument("--blocks", type=int, default=200)
    arguments = parser.parse_args()
    arguments.study.mkdir(parents=True, exist_ok=True)
    for name in "transparent", "opaque":
        corpus = arguments.study / name
        dotted_square(opaque=name == "opaque").export(corpus.with_suffix(".glb"))
        simgen.generate(corpus, design(corpus.with_suffix(".glb"), arguments.blocks), workers=1)
        evaluate(arguments.model, corpus).write_csv(corpus.with_suffix(".csv"))
        for angle, bias in biases(corpus.with_suffix(".csv")).items():
            error = bias.std(ddof=1) / len(bias) ** 0.5
            print(f"{name}, focus {angle}° from the heading: bias {bias.mean():.2f}° ± {error:.2f}, {len(bias)} blocks")
