"""Heading error against the rate of a simulated eye rotation, from tables of `simgen evaluate --csv`.

python examples/eye_rotation.py FIGURE.png MODEL.csv...
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats


def read_errors(table):
    """By environment: the rates, and the signed errors (rates, locations, headings), in degrees."""
    errors = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rate = float(row["factors.motion.yaw_rate_deg"])
            errors[row["environment"]][rate][row["block"]].append(float(row["heading_yaw_error_deg"]))
    return {
        name: (sorted(rates), np.array([list(rates[rate].values()) for rate in sorted(rates)]))
        for name, rates in sorted(errors.items())
    }


def draw(models):
    figure = Figure((3.6 * len(models) + 0.6, 5.6), layout="constrained")
    panels = figure.subplots(2, len(models), sharex=True, sharey="row", squeeze=False)
    for (above, below), (model, environments) in zip(panels.T, models.items(), strict=True):
        for name, (rates, errors) in environments.items():
            for axes, values in (above, np.abs(errors)), (below, errors):
                places = values.mean(axis=2)
                axes.errorbar(rates, places.mean(axis=1), stats.sem(places, axis=1), marker="o", capsize=2, label=name)
        above.set(title=model)
        below.set(xlabel="Rotation to the right, degrees a second")
        below.axhline(0, color="grey", linewidth=0.8, zorder=0)
    panels[0, 0].set(ylabel="Mean absolute error, degrees", ylim=0)
    panels[1, 0].set(ylabel="Bias to the right, degrees")
    panels[0, 0].legend(frameon=False)
    figure.suptitle("Heading error during a simulated eye rotation")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path)
    parser.add_argument("tables", nargs="+", type=Path)
    options = parser.parse_args()
    models = {table.stem: read_errors(table) for table in options.tables}
    draw(models).savefig(options.figure, dpi=90)
    for model, environments in models.items():
        for name, (rates, errors) in environments.items():
            slopes = np.polyfit(rates, errors.mean(axis=2), 1)[0]  # one for each location
            print(
                f"{model}, {name}: bias changes by {slopes.mean():.2f} ± {stats.sem(slopes):.2f} degrees per degree/s"
            )


if __name__ == "__main__":
    main()
