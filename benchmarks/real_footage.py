"""Every shipped model and the published checkpoint beside a classical peer, on real footage and on unseen worlds.

    OMP_NUM_THREADS=1 python benchmarks/real_footage.py DATA [MODEL...] [--clips N]

DATA holds `footage/tum_fr1_rpy`, `footage/hololens` and `reference/dorsalnet-published.pt`.
"""

import argparse
import copy
import itertools
import logging
import time
from functools import partial
from pathlib import Path

import cv2
import five_point
import numpy as np
import torch

import dorsalnet
import simgen
from dorsalnet import Lens
from dorsalnet.analyses.self_motion import estimate_video
from dorsalnet.analyses.video import Frame, open_video
from dorsalnet.weights import TRAINED
from simgen.cli.allocator import keep_freed_memory
from trajectories.labels import OMEGA, measure_labels
from trajectories.paths.straight import heading_vector
from trajectories.recordings import read_recording
from trajectories.rotations import wrapped
from trajectories.tables import table
from trajectories.trajectory import Trajectory

TUM = Lens(intrinsics=(258.6, 258.6, 159.05, 127.4), distortion=(0.2624, -0.9531, -0.0054, 0.0026, 1.1633))
HOLOLENS = Lens(intrinsics=(247.8, 247.8, 134.5, 84.35))
SIMULATED = {  # No shipped model was trained on mountains or through a fisheye
    "mountains, pinhole of 70 degrees": Lens(fov_deg=70),
    "mountains, pinhole of 120 degrees": Lens(fov_deg=120),
    "mountains, fisheye of 150 degrees": Lens(fov_deg=150, projection="fisheye"),
}
STAND_INS = {"omega_x": "pitch_rate", "omega_y": "yaw_rate"}  # for models that know only the paper's targets
HEADINGS = "heading_yaw", "heading_pitch"
MIN_SPEED = 0.1  # m/s, below which a heading is not scored
PEER = "Tracks and a five-point fit"


def on_footage(estimator, path, lens, fps, stretches, span):
    """Estimates and labels at every frame with poses around it. Labels are measured over `span` steps."""
    with open_video(path, fps) as video:
        columns = estimator(video.frames, lens)
    times, rows, labels = columns["time"] + (video.start or 0), [], []
    for row, stretch in itertools.product(range(4, len(times) - 4), stretches):
        ends = times[[row - span // 2, row + span // 2]]
        if stretch.times[0] <= ends[0] and ends[1] <= stretch.times[-1]:
            rows.append(row)
            labels.append(measure_labels(stretch.at(ends)))
    return {name: column[rows] for name, column in columns.items()}, _columns(labels)


def recordings(data):
    """For each recording, the steps that its labels span, and a function from an estimator to estimates and labels."""
    tum, hololens = data / "footage/tum_fr1_rpy", data / "footage/hololens"
    with open_video(hololens / "images", 5) as video:
        times = np.array([frame.seconds for frame in video.frames])
    walk = [Trajectory(times, np.loadtxt(hololens / "poses.txt").reshape(-1, 4, 4))]
    turning = read_recording(tum / "groundtruth.txt")
    return {
        "tum_fr1_rpy": (4, lambda one: on_footage(one, tum / "rgb", TUM, None, turning, 4)),
        "hololens": (2, lambda one: on_footage(one, hololens / "images", HOLOLENS, 5, walk, 2)),
    }


def layers_alone(model):
    """A model with the head "camera" whose rotation is that of its layers' flow, before any tracking."""
    model = copy.deepcopy(model)
    model.head.motion.register_forward_hook(lambda _, given, motion: motion._replace(omega=given[2]))
    return model


def on_clips(estimator, clips, lens):
    rows = []
    for clip in clips:
        columns = estimator([Frame(index / 30, pixels) for index, pixels in enumerate(clip.rgb)], lens)
        rows.append({name: column[len(column) // 2] for name, column in columns.items()})
    return _columns(rows), _columns([clip.info for clip in clips], {*OMEGA, *HEADINGS, *STAND_INS.values(), "speed"})


def scores(found, labels):
    """The three rotation errors, the median heading error, and the shares of each kind within their intervals."""
    names = [name if name in found else STAND_INS.get(name) for name in OMEGA]
    pairs = [(name, labels[omega]) for name, omega in zip(names, OMEGA, strict=True) if name]
    errors = [np.abs(found[name] - truth).mean() for name, truth in pairs]
    moving = labels["speed"] > MIN_SPEED
    guess, truth = (np.array([*map(heading_vector, *(one[name] for name in HEADINGS))]) for one in (found, labels))
    heading = np.median(np.degrees(np.arccos((guess * truth).sum(1).clip(-1, 1)))[moving])
    cells = [f"{error:.3f}" for error in errors] + ([f"{np.mean(errors):.3f}"] if len(errors) == 3 else ["-", "-"])
    if "heading_yaw_low" not in found:
        return [*cells, f"{heading:.1f}", "-", "-"]
    rates = np.mean([_within(found, name, truth) for name, truth in pairs])
    headings = np.mean([_within(found, name, labels[name])[moving] for name in HEADINGS])
    return [*cells, f"{heading:.1f}", f"{rates:.0%}", f"{headings:.0%}"]


def _within(found, name, truth):
    truth = found[name] + wrapped(truth - found[name]) if name in HEADINGS else truth
    return (found[f"{name}_low"] <= truth) & (truth <= found[f"{name}_high"])


def _columns(rows, names=None):
    return {name: np.array([row[name] for row in rows]) for name in names or rows[0]}


def report(title, estimators, score, heading=True):
    results = {name: score(estimator) for name, estimator in estimators.items()}
    _, labels = results[PEER]
    blind = {name: np.full_like(column, np.median(column)) for name, column in labels.items()}
    rows = [[name, *scores(*one)] for name, one in {"The median, blind": (blind, labels), **results}.items()]
    head = [title, "x, rad/s", "y", "z", "mean", "heading, deg", "rates in 90%", "headings in 90%"]
    print(table([row if heading else row[:5] + row[6:7] for row in [head, *rows]]), end="\n\n", flush=True)


def speed(estimators, path, repeats=3):
    """The least CPU time a frame, with decoding."""
    least = dict.fromkeys(estimators, np.inf)
    for _, (name, estimator) in itertools.product(range(repeats), estimators.items()):
        started = time.process_time()
        with open_video(path, None) as video:
            frames = len(estimator(video.frames, TUM)["time"])
        least[name] = min(least[name], (time.process_time() - started) / frames)
    rows = [[name, f"{1e3 * seconds:.2f}", f"{least[PEER] / seconds:.2f}"] for name, seconds in least.items()]
    print(table([["Speed on tum_fr1_rpy, one thread", "ms a frame", "times the peer's"], *rows]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", help="in place of the shipped ones and the published checkpoint")
    parser.add_argument("--clips", type=int, default=200, help="for each simulated lens")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    keep_freed_memory()  # as the command does

    names = options.models or [*TRAINED, str(options.data / "reference/dorsalnet-published.pt")]
    loaded = {Path(name).name: dorsalnet.load(name) for name in names}
    alone = {
        f"{name}, its layers alone": layers_alone(one) for name, one in loaded.items() if one.spec.head == "camera"
    }

    def estimators(span, models=loaded):
        networks = {name: partial(estimate_video, model) for name, model in models.items()}
        return {PEER: partial(five_point.estimate, span=span)} | networks

    for title, (span, score) in recordings(options.data).items():
        report(title, estimators(span, loaded | alone), score, heading=title == "hololens")
    for title, lens in SIMULATED.items() if options.clips else ():
        camera = {"width": 320, "height": 240, "fov_deg": lens.fov_deg, "projection": lens.projection}
        overrides = {"camera": camera, "splits": {"val": 0, "test": 1}}
        config = simgen.load_config(clips=options.clips, seed=2027, world="mountains", overrides=overrides)
        report(title, estimators(8), partial(on_clips, clips=list(simgen.clips(config, "test")), lens=lens))
    speed(estimators(4), options.data / "footage/tum_fr1_rpy/rgb")


if __name__ == "__main__":
    main()
