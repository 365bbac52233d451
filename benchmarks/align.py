"""Alignment of simulated neurons: whether each fit finds their layers, and its time beside fitting cell by cell.

    python benchmarks/align.py MODEL [--frames 5000] [--neurons 50] [--cells 3] [--fit ridge]... [--save FILE.npz]

Each neuron reads one channel of one layer through a blob in space and a ramp in time, and fires Poisson spikes on 10
repeats of a moving texture. The cell-by-cell fit is the paper's, written separately in torch. It runs on `--cells`
neurons and is scaled to all, since each costs the same.
"""

import argparse
import time
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from dorsalnet.analyses import Recordings, open_model
from dorsalnet.analyses.alignment import scores
from dorsalnet.analyses.alignment.align import fit_layers
from dorsalnet.analyses.alignment.fits import FITS
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.baselines.motionnet import PICTURE, dead_leaves
from dorsalnet.analyses.subject import Subject

REPEATS, SHOT = 10, 25


def moving_texture(frames, rng):
    """Shots of a picture that slides, turns and looms at random."""
    movie = []
    while len(movie) < frames:
        picture = (123 + 60 * (dead_leaves(rng)[..., None] * rng.uniform(0.6, 1.3, 3))).astype(np.uint8)
        moves = gaussian_filter1d(rng.normal(0, [4, 4, 2, 0.03], (SHOT, 4)), 3, axis=0).cumsum(0)
        for x, y, turn, zoom in moves:
            warp = cv2.getRotationMatrix2D((PICTURE / 2, PICTURE / 2), turn, np.exp(zoom))
            warp[:, 2] += x + 56 - PICTURE / 2, y + 56 - PICTURE / 2
            movie.append(cv2.warpAffine(picture, warp, (112, 112), borderMode=cv2.BORDER_REFLECT))
    return np.array(movie[:frames])


def plant(layer, rng):
    """Spike counts (repeats, samples) of one neuron."""
    channel = rng.choice(np.flatnonzero(layer[::20].std(0).mean((1, 2, 3)) > 0.02))
    rows, columns = (np.exp(-((np.arange(side) - rng.uniform(2, side - 3)) ** 2) / 2) for side in layer.shape[3:])
    drive = layer[:, channel] @ columns @ rows @ np.linspace(0.2, 1, layer.shape[2])
    return rng.poisson((4 + 1.5 * (drive - drive.mean()) / drive.std()).clip(0), (REPEATS, len(drive)))


def one_cell(layer, response, test):
    """The paper's fit of one cell from one layer, and its r on the test samples."""
    x, new = (torch.from_numpy(layer[rows]).flatten(1) for rows in (~test, test))
    y = torch.from_numpy(response[~test] - response[~test].mean())
    mean, spread = x.mean(0), x.std(0) + 0.1
    x, new = x.sub_(mean).div_(spread), new.sub_(mean).div_(spread)
    axes = torch.pca_lowrank(x, min(500, *x.shape), center=False)[2]
    x, new = (x @ axes).double(), (new @ axes).double()
    x, new = x / x[:, 0].std(), new / x[:, 0].std()
    penalties, folds = torch.logspace(0, 5, 11), torch.arange(len(x)) // 100 % 5

    def weights(rows, penalties):
        gram, moment = x[rows].T @ x[rows], x[rows].T @ y[rows]
        return torch.stack([torch.linalg.solve(gram + k * torch.eye(len(gram)), moment) for k in penalties])

    errors = sum((weights(folds != k, penalties) @ x[folds == k].T - y[folds == k]).square().sum(1) for k in range(5))
    return np.corrcoef(new @ weights(folds >= 0, [penalties[errors.argmin()]])[0], response[test])[0, 1]


@contextmanager
def timed(times, name):
    start = np.array([time.perf_counter(), time.process_time()])
    yield
    times[name] = [time.perf_counter(), time.process_time()] - start
    print(f"{name}: {times[name][0]:.1f} s, {times[name][1]:.1f} s of CPU", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--frames", type=int, default=5000)
    parser.add_argument("--neurons", type=int, default=50)
    parser.add_argument("--cells", type=int, default=3)
    parser.add_argument("--fit", action="append", choices=FITS, help="besides ridge")
    parser.add_argument("--shuffled", action="store_true", help="add a shuffled copy of each neuron")
    parser.add_argument("--save", help="write the recordings for `simgen align`")
    options = parser.parse_args()
    rng, subject, times, count = np.random.default_rng(0), Subject(open_model(options.model)), {}, options.neurons
    movie = moving_texture(options.frames, rng)

    with ExitStack() as stack:
        blank = Recordings.from_movie(movie, np.zeros(len(movie)), 30)
        with timed(times, "features"):
            features = stack.enter_context(pooled_features(subject, blank))
        truth, bins = np.arange(count) % len(features), blank.windows[:, -1]
        counts = np.dstack([plant(features[subject.names[layer]], rng) for layer in truth]).astype(float)
        if options.shuffled:
            counts = np.dstack([counts, *(counts[:, rng.permutation(len(blank)), cell] for cell in range(count))])
        recordings, test = Recordings(movie, blank.windows, counts, blank.tests), blank.tests[0]
        observed, ceiling = counts.mean(0), scores.noise_ceiling(counts[:, test])
        if options.save:
            responses = np.full((REPEATS, len(movie), counts.shape[2]), np.nan)
            responses[:, bins] = counts
            np.savez(
                options.save, movie=movie, responses=responses, fps=30, test=np.isin(range(len(movie)), bins[test])
            )

        r = {}
        for fit in dict.fromkeys(["ridge", *(options.fit or [])]):
            with timed(times, fit):
                validation, predicted = fit_layers(features, recordings, FITS[fit])
            r[fit] = np.array([scores.pearson(layer, observed) for layer in predicted])
            best = validation[0].argmax(0)
            score = r[fit][best, np.arange(len(best))] / ceiling
            print(f"  layer found for {(best[:count] == truth).sum()} of {count}, score {score[:count].mean():.3f}")
            if options.shuffled:
                print("  shuffled score {:.3f} +- {:.3f}".format(*scores.mean_and_error(score[count:])))
        if not options.cells:
            return

        with timed(times, "cells"):
            theirs = [[one_cell(x, y, test) for y in observed.T[: options.cells]] for x in features.values()]
    gaps = abs(r["ridge"][:, : options.cells] - theirs)
    print(f"r differs by {gaps.mean():.4f} on average and {gaps.max():.4f} at most, over {gaps.size} fits")
    network, ours, cell = times["features"], times["ridge"], times["cells"] / options.cells
    for name, ratio in {
        "the fits alone": count * cell / ours,
        "in all, if the cells share one pass of the network": (network + count * cell) / (network + ours),
        "in all, if each cell runs the network": count * (network + cell) / (network + ours),
    }.items():
        print(f"Faster than cell by cell, {name}: {ratio[0]:.1f}x, {ratio[1]:.1f}x in CPU time")


if __name__ == "__main__":
    main()
