"""The CPU time of making and encoding a clip with each kind of motion, against the paper's. They take turns.

python benchmarks/walking.py
"""

import time

import simgen
from shards.clip import encode
from simgen.config.template import PRESETS
from simgen.run.clip_maker import ClipMaker

FIXATE = {"path": "walk", "gaze": "fixate"}
CONFIGS = {
    "The paper's motion": {},
    "A walk": {"motion": {"path": "walk"}},
    "A walk with fixation": {"motion": FIXATE},
    "The same, on the ground 2 to 8 m ahead": {"motion": FIXATE | {"fixation_distance": {"uniform": [2, 8]}}},
    "The preset `walking`, with saccades": PRESETS / "walking.toml",
}
FIRST, TURNS, CLIPS = 256, 8, 28  # all in one set of worlds


def seconds(maker, turn):
    start, first = time.process_time(), FIRST + turn * CLIPS
    for clip in maker.clips("train", range(first, first + CLIPS)):
        encode(clip, "png")
    return time.process_time() - start


def main():
    makers = [ClipMaker(simgen.load_config(config)) for config in CONFIGS.values()]
    _, *turns = ([seconds(maker, turn) for maker in makers] for turn in range(TURNS + 1))  # the first builds the worlds
    totals = list(map(sum, zip(*turns, strict=True)))
    for name, total in zip(CONFIGS, totals, strict=True):
        print(f"| {name} | {total / TURNS / CLIPS * 1000:.1f} ms | {total / totals[0]:.2f} |")


if __name__ == "__main__":
    main()
