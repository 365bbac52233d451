"""What other kinds of clip cost beside the default, in one core's time: python benchmarks/costs.py [RECORDING]

Each kind takes turns with the default, making clips and encoding them as PNG. RECORDING is a TUM file.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import simgen
from shards.clip import encode
from simgen.run.clip_maker import ClipMaker
from trajectories.paths.straight import Glide
from trajectories.trajectory import Trajectory

KINDS = {
    "Curved and rolling": {"motion.curvature": {"normal": [0, 0.3]}, "motion.roll_rate_deg": {"normal": [0, 20]}},
    "A Python path": {"motion.path": str(Path(__file__).parents[1] / "examples/orbit.py")},
    "A block of 8 x 3 factors": {
        "factors": {"motion.heading_yaw_deg": list(range(-35, 36, 10)), "motion.yaw_rate_deg": [-30, 0, 30]}
    },
}
ROUNDS = 3


def seconds_a_clip(overrides, clips, first):
    config = simgen.load_config(overrides=overrides)
    maker, first = ClipMaker(config), first * len(config.cells)
    start = time.process_time()
    for clip in maker.clips("train", range(first, first + clips)):
        encode(clip, "png")
    return (time.process_time() - start) / clips


def kinds(table, clips):
    print("| Clips | Against the default |\n|---|---|")
    for name, overrides in table.items():
        seconds_a_clip(overrides, 4, 0)
        rounds = [[seconds_a_clip(one, clips, 256 * k) for one in (overrides, {})] for k in range(1, ROUNDS + 1)]
        own, default = np.mean(rounds, axis=0)
        print(f"| {name} | {own / default:.2f} ({1000 * own:.1f} ms against {1000 * default:.1f}) |", flush=True)


def lengths():
    """The same 1,000 frames of a circle, rendered in clips of each length."""
    scene = simgen.Scene("neighborhood")
    poses = Glide(0, 0, 0.15, 0, 1.5, 3, 0, curvature=0.1).poses(np.zeros(3), 0, np.arange(1000) / 30)
    scene.render(poses[:200])
    for frames in 10, 100, 1000:
        start = time.process_time()
        for some in poses.reshape(-1, frames, 4, 4):
            scene.is_clear(some)
            scene.render(some)
        print(f"Clips of {frames:,} frames: {time.process_time() - start:.2f} ms a frame")


def scene_render(clips):
    """`scene.render`, beside the generator's filming of the same clips."""
    maker, seconds = ClipMaker(simgen.load_config()), np.zeros(2)
    for clip in maker.clips("train", range(256, 256 + clips)):
        simulator, poses, conditions = (
            maker.simulators["embedded"],
            np.array(clip.info["poses"]),
            clip.info["conditions"],
        )
        start = time.process_time()
        simulator.scene.render(poses, conditions=conditions)
        middle = time.process_time()
        simulator.film([simulator.plan(Trajectory(simulator.camera.times, poses), conditions)])
        seconds += middle - start, time.process_time() - middle
    print("scene.render: {:.1f} ms a clip. Inside generate: {:.1f} ms".format(*1000 * seconds / clips))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?")
    parser.add_argument("--clips", type=int, default=240)
    arguments = parser.parse_args()
    replay = {"Replayed": {"motion.path": arguments.recording, "motion.recording.format": "tum"}}
    kinds(KINDS | (replay if arguments.recording else {}), arguments.clips)
    lengths()
    scene_render(arguments.clips)
