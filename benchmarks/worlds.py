"""What each built-in world costs on one core: building it, and placing and drawing a clip, without encoding.

python benchmarks/worlds.py
"""

import time

import numpy as np

import simgen
from simgen.run.clip_maker import ClipMaker
from simgen.worlds.catalog import BUILT_IN

ROUNDS, CLIPS = 5, 40
LARGE = {"camera.width": 224, "camera.height": 224}
LONG = {"camera.frames": 40, "camera.fps": 120}  # the same paths, in four times the frames
CASES = {
    **{f"`{world}`": {"world": world} for world in BUILT_IN},
    "`neighborhood`, 224 px": {"world": "neighborhood", "overrides": LARGE},
    "`neighborhood`, 40 frames": {"world": "neighborhood", "overrides": LONG},
    "`neighborhood`, heavy rain": {"world": "neighborhood", "overrides": {"conditions.rain": 1}},
}


def cost(maker, start):
    """CPU seconds to build the world that starts at a clip, and for each clip in it."""
    made = maker.clips("test", range(start, start + CLIPS + 1))
    before = time.process_time()
    next(made)
    built = time.process_time()
    list(made)
    each = (time.process_time() - built) / CLIPS
    return built - before - each, each


def main():
    makers = [ClipMaker(simgen.load_config(**options)) for options in CASES.values()]
    _warm_up, *rounds = ([cost(maker, 256 * (turn + 1)) for maker in makers] for turn in range(ROUNDS + 1))
    print("| World | Build, ms | Clip, ms |\n|---|---|---|")
    for name, (build, clip) in zip(CASES, 1000 * np.median(rounds, axis=0), strict=True):
        print(f"| {name} | {build:.0f} | {clip:.1f} |")


if __name__ == "__main__":
    main()
