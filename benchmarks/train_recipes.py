"""How soon the default recipe reaches the validation loss that the paper's has after 100,000 clips.

    python benchmarks/train_recipes.py CORPUS [--seeds 3]

Runs last whole epochs, rounded up for the paper's recipe and down for the default, and the paper's is credited with
its best epoch. Scores are of the best weights: the loss on the validation split, and Pearson r on the test split.
"""

import argparse
import math
import tempfile

import numpy as np

from shards.dataset import ClipDataset
from train.evaluation import evaluate
from train.loop import train
from trajectories.labels import LABELS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    epoch = len(ClipDataset(arguments.corpus))
    runs = [("paper", "mean", math.ceil(100_000 / epoch))]
    runs += [("default", head, max(1, 50_000 // epoch)) for head in ("mean", "spatial")]
    print(f"{'recipe':8}{'head':8}{'clips':>8}  {'validation loss':21}{'  '.join(LABELS)}")
    for recipe, head, epochs in runs:
        losses, correlations = [], []
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as run:
                settings = {"recipe": recipe, "head": head, "epochs": epochs, "seed": seed}
                losses.append(train(arguments.corpus, run, settings).best_loss)
                scores = evaluate(run, arguments.corpus).summary()["targets"]
                correlations.append([scores[name]["r"] for name in LABELS])
        loss = f"{np.mean(losses):.3f} ({min(losses):.3f}-{max(losses):.3f})"
        cells = (f"{r:{len(name)}.3f}" for name, r in zip(LABELS, np.mean(correlations, 0), strict=True))
        print(f"{recipe:8}{head:8}{epochs * epoch:8,}  {loss:21}{'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
