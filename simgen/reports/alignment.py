"""The results of `align` for one or more models, as a folder with a report."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from dorsalnet.analyses.alignment.align import FEW_TESTS, Alignment
from shards.table import as_text
from simgen.reports import folder
from simgen.reports.page import COLOURS, MUTED, WIDTH, chart, shortened, write_page

NEURONS_FILE = "neurons.csv"

Span = tuple[float, float]


def write_alignment(results: Mapping[str, Alignment], out: Path | str, recordings: str = "recordings") -> None:
    """Write `summary.json`, `report.html` and `neurons.csv` for some models, by name, on the same recordings."""
    results = dict(zip(folder.public_names(*results), results.values(), strict=True))
    (recordings,) = folder.public_names(recordings)
    out, models = Path(out), {name: result.summary() for name, result in results.items()}
    folder.claim(out, "align", NEURONS_FILE)
    (reference, first), *others = results.items()
    paired = {name: {"against": reference} | result.against(first) for name, result in others}
    folder.write_summary(out, "align", {"recordings": recordings, "models": models, "paired": paired})
    _write_neurons(results, out / NEURONS_FILE)
    limits = _limits([layer for model in models.values() for layer in model["layers"].values()])
    pictures = {name: _layers(result, limits) for name, result in results.items()}
    write_page(
        out / folder.REPORT,
        "alignment.html",
        recordings,
        models=models,
        pictures=pictures,
        scores=_scores(results),
        paired=paired,
        pairs=_pairs(results) if paired else None,
        few_tests=FEW_TESTS,
    )


def _write_neurons(results: Mapping[str, Alignment], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["model", "neuron", "layer", "validation", "r", "ceiling", "score", "neurons_best"])
        for model, result in results.items():
            scores, best = result.normalised(result.layer_r), result.neuron_layers
            for neuron, layer in np.ndindex(scores.T.shape):
                names = model, result.neurons[neuron], result.layers[layer]
                at = layer, neuron
                values = result.validation[at], result.layer_r[at], result.ceiling[neuron], scores[at]
                numbers = ("" if np.isnan(value) else f"{value:.6f}" for value in values)
                table.writerow([*map(as_text, names), *numbers, int(best[neuron] == layer)])


@chart
def _scores(results: Mapping[str, Alignment]) -> Figure:
    figure = Figure((WIDTH, 0.7 + 0.45 * len(results)))
    axes = figure.subplots()
    for position, result in enumerate(results.values()):
        summary, jitter = result.summary(), np.random.default_rng(0).uniform(-0.25, 0.25, len(result.r))
        axes.scatter(result.normalised(result.r), jitter - position, 10, COLOURS[0], alpha=0.45, lw=0)
        axes.errorbar(summary["score"], -position, xerr=summary["sem"], fmt="o", color="black", ms=5, capsize=3)
    axes.axvline(0, color=MUTED, lw=0.6)
    axes.set_yticks(-np.arange(len(results)), list(map(shortened, results)))
    axes.set(xlabel="score", ylim=(0.5 - len(results), 0.5))
    return figure


@chart
def _pairs(results: Mapping[str, Alignment]) -> Figure:
    (reference, first), *others = ((name, result.normalised(result.r)) for name, result in results.items())
    ends = _span(np.concatenate([first, *(scores for _, scores in others)]))
    columns = min(len(others), 3)
    rows = math.ceil(len(others) / columns)
    figure = Figure((WIDTH, 3.2 * rows))
    for position, (name, scores) in enumerate(others):
        axes = figure.add_subplot(rows, columns, position + 1)
        axes.plot(ends, ends, color=MUTED, lw=0.6)
        axes.scatter(first, scores, 14, COLOURS[0], alpha=0.6, lw=0)
        axes.set(xlabel=shortened(reference), ylabel=shortened(name), xlim=ends, ylim=ends, aspect=1)
    return figure


def _span(values: ArrayLike) -> Span:
    """Limits for an axis that holds 0 and every value, with a margin."""
    low, high = np.nanmin(np.append(values, 0)), np.nanmax(np.append(values, 0.01))
    return 1.08 * low, 1.08 * high


def _limits(layers: list[dict[str, float]]) -> list[Span]:
    """Those of the three panels, which all models share."""
    score, sem, validation, count = np.transpose(
        [[layer[key] for key in ("score", "sem", "validation", "best_for")] for layer in layers]
    )
    return [_span([score, score - sem, score + sem]), _span(validation), _span(count)]


@chart
def _layers(result: Alignment, limits: list[Span]) -> Figure:
    figure = Figure((WIDTH, 2.6))
    layers, positions = result.summary()["layers"].values(), range(len(result.layers))
    test, validation, counts = panels = figure.subplots(1, 3)
    test.errorbar(positions, [one["score"] for one in layers], [one["sem"] for one in layers], marker="o", capsize=3)
    validation.plot(positions, [one["validation"] for one in layers], marker="o")
    counts.bar(positions, [one["best_for"] for one in layers])
    counts.locator_params("y", integer=True)
    titles = "Test score", "Validation R², which picks the layer", "Neurons that it predicts best"
    for axes, title, limit in zip(panels, titles, limits, strict=True):
        axes.set(title=title, xlim=(-0.6, len(positions) - 0.4), ylim=limit)
        axes.set_xticks(positions, result.layers, rotation=30, ha="right")
    return figure
