"""What eyes and projections cost beside a default clip, in CPU time, without encoding and with it.

python benchmarks/eyes.py
"""

import time

import numpy as np

import simgen
from shards.clip import encode
from simgen.run.clip_maker import ClipMaker

ROUNDS, CLIPS = 5, 12
STEREO = [{"name": "left", "position": [-0.0315, 0, 0]}, {"name": "right", "position": [0.0315, 0, 0]}]
CAMERAS = {
    "The default": {},
    "Stereo": {"eyes": STEREO},
    "A fisheye of 180 degrees and 112 pixels": {"projection": "fisheye"},
    "A panorama of 256x128": {"projection": "equirectangular", "width": 256, "height": 128},
}


def cost(maker, start):
    before = time.process_time()
    clips = list(maker.clips("train", range(start, start + CLIPS)))
    drawn = time.process_time()
    for clip in clips:
        encode(clip, "png")
    return drawn - before, time.process_time() - before


def main():
    totals = np.zeros((len(CAMERAS), 2))
    for world in "neighborhood", "forest":
        makers = [ClipMaker(simgen.load_config({"camera": camera}, world=world)) for camera in CAMERAS.values()]
        _warm_up, *rounds = ([cost(maker, 64 + CLIPS * turn) for maker in makers] for turn in range(ROUNDS + 1))
        totals += np.median(rounds, axis=0)
    print("| Camera | Placing and drawing | With PNG encoding |\n|---|---|---|")
    for name, (drawing, whole) in zip(CAMERAS, totals / totals[0], strict=True):
        print(f"| {name} | {drawing:.2f}x | {whole:.2f}x |")


if __name__ == "__main__":
    main()
