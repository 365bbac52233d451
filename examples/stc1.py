"""Real neurons through `align`: the heading tuning of 129 cells in macaque MSTd.

    python examples/stc1.py MSTd.mat OUT MODEL...

MSTd.mat is from CRCNS stc-1 (Gu, Chen, Liu, Fetsch, Yang, Sunkara, Lakshminarasimhan, Pitkow, DeAngelis and Angelaki,
2018, doi 10.6080/K07P8WKF). It holds each cell's mean rate for 10 headings through a field of stars. The stars are
drawn anew here, with a depth and a speed of our choosing. Each heading is predicted from the other nine.

Ten headings can show that a model's features predict these cells about as well as a cosine of heading does. They
cannot rank layers or models: any smooth function of heading does well.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.io

from dorsalnet.analyses import Recordings, align, open_model, open_recordings
from dorsalnet.analyses.alignment import scores
from dorsalnet.analyses.physiology.stimuli import DOT_CONTRAST, draw_dots
from simgen.reports.alignment import write_alignment

SIZE, FPS, FRAMES, FOV_DEG = 112, 30, 60, 90
STARS, HALF_WIDTH, NEAR, FAR, SPEED = 800, 1.0, 0.3, 1.0, 0.3  # a slab of stars, in metres and m/s


def star_field(heading_deg, rng):
    """Grey frames of travel in the horizontal plane. 0 degrees is forward, and 90 is to the right."""
    low, high = np.array([-HALF_WIDTH, -HALF_WIDTH, NEAR]), np.array([HALF_WIDTH, HALF_WIDTH, FAR])
    stars = rng.uniform(low, high, (STARS, 3))  # right, up, ahead
    velocity = SPEED * np.array([np.sin(np.radians(heading_deg)), 0, np.cos(np.radians(heading_deg))])
    times = (np.arange(FRAMES) - FRAMES / 2)[:, None, None] / FPS
    x, y, z = np.moveaxis(low + (stars - velocity * times - low) % (high - low), -1, 0)
    focal = SIZE / 2 / np.tan(np.radians(FOV_DEG) / 2)
    dots = draw_dots((focal * (x + 1j * y) / z)[None], (SIZE, SIZE), spread=0.7)[0]
    return (255 / DOT_CONTRAST * dots).round().astype(np.uint8)


def convert(source, destination):
    """Write the recordings in the layout that `simgen align` reads, and return their headings."""
    units = scipy.io.loadmat(source, simplify_cells=True)["experiment1"]["units"]
    headings = units[0]["vis"]["stim_global"]
    if any(not np.array_equal(unit["vis"]["stim_global"], headings) for unit in units):
        raise SystemExit(f"The cells of {source} were not all shown the same headings.")
    rng = np.random.default_rng(0)  # new stars for each heading, so that only their motion tells headings apart
    np.savez_compressed(
        destination,
        trials=np.array([star_field(heading, rng) for heading in headings]),
        responses=np.array([unit["vis"]["resp_global"] for unit in units]).T,
        names=[unit["file_id"] for unit in units],
        fps=FPS,
    )
    return headings


def cosine_model(headings, responses):
    """Each cell's r when each heading is predicted from the others, and scored as `align` scores."""
    design = np.column_stack([np.cos(np.radians(headings)), np.sin(np.radians(headings))])
    predicted = []
    for held in np.eye(len(headings), dtype=bool):
        x, y = design - design[~held].mean(0), responses - responses[~held].mean(0)
        predicted.append(x[held] @ np.linalg.lstsq(x[~held], y[~held])[0])
    return scores.pearson(np.vstack(predicted), responses)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    file = options.out / "stc1.npz"
    headings = convert(options.source, file)

    with open_recordings(file) as (recordings,):
        results = {model: align(open_model(model), recordings) for model in options.models}
        write_alignment(results, options.out, "stc-1, macaque MSTd")
        rates = recordings.responses[0]
        shuffled = Recordings.from_trials(recordings.frames, np.random.default_rng(0).permuted(rates, axis=0))
        rows = {"cosine of heading": cosine_model(headings, rates)} | {name: one.r for name, one in results.items()}
        rows[f"{options.models[0]}, headings shuffled"] = align(open_model(options.models[0]), shuffled).r
    print("mean r +- SEM   median r")
    for name, r in rows.items():
        print("{:6.2f} +- {:.2f}   {:8.2f}   {}".format(*scores.mean_and_error(r), np.nanmedian(r), name))


if __name__ == "__main__":
    main()
