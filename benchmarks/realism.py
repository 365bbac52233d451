"""How well the published DorsalNet, which saw only Unreal footage, reads self-motion from each built-in world.

python benchmarks/realism.py dorsalnet-published.pt [WORLD ...] [--clips 400] [--seed 0] [--set KEY=VALUE]
"""

import argparse
from itertools import islice

import numpy as np
from scipy.stats import linregress

import dorsalnet
import simgen
from simgen.config.overrides import parse_assignments
from simgen.run.clip_maker import ClipMaker
from simgen.worlds.catalog import BUILT_IN

SHOWN = {"yaw_rate": "Yaw rate", "pitch_rate": "Pitch rate", "heading_yaw": "Heading yaw", "speed": "Speed"}


def score(model, config, clips):
    """The regression of the model's estimates on the labels, by target, over the first clips of the test split."""
    made = ClipMaker(config).clips("test", range(clips))
    truths, guesses = [], []
    while batch := list(islice(made, 4)):
        guess = model.predict(np.stack([clip.rgb for clip in batch]))
        guesses.extend(np.column_stack([guess[target] for target in SHOWN]))
        truths.extend([clip.info[target] for target in SHOWN] for clip in batch)
    return dict(zip(SHOWN, map(linregress, np.transpose(truths), np.transpose(guesses)), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("worlds", nargs="*", default=BUILT_IN)
    parser.add_argument("--clips", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    model, overrides = dorsalnet.load(options.checkpoint), parse_assignments(options.set)
    print(f"| World | {' | '.join(SHOWN.values())} |\n{'|---' * (len(SHOWN) + 1)}|")
    for world in options.worlds:
        config = simgen.load_config(world=world, seed=options.seed, overrides=overrides)
        cells = [f"{fit.rvalue:.3f} ({fit.slope:.2f})" for fit in score(model, config, options.clips).values()]
        print(f"| `{world}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
