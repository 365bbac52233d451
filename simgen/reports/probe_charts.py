"""The pictures in `probe`'s reports."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dorsalnet.analyses.physiology import indices, stimuli
from dorsalnet.analyses.physiology.preferences import CELL
from dorsalnet.analyses.physiology.probe import MEANS, Physiology, Units
from dorsalnet.analyses.subject import CONTRAST, GREY
from simgen.reports.mosaic import mosaic
from simgen.reports.page import COLOURS, MUTED, WIDTH, animation, chart, shortened
from simgen.reports.probe_indices import INDICES

SHOWN = 16  # units of each layer
PAPER: dict[str, Any] = {
    "marker": "D",
    "color": "black",
    "mfc": "white",
    "ms": 5,
    "ls": "",
    "label": "the paper's DorsalNet",
}
COMPARED = (
    "circular_variance",
    "direction_selectivity",
    "speed_index",
    "pattern_correlation",
    "expansion_bias",
    "radial_index",
)
SPIRALS = ("expansion", "", "anticlockwise", "", "contraction", "", "clockwise", "")

Layers = dict[str, Units]


def first_filters(filters: np.ndarray) -> str:
    scaled = filters[:128] / abs(filters[:128]).max((1, 2, 3, 4), keepdims=True).clip(1e-30)
    clips = np.moveaxis(127.5 * (1 + scaled), 1, -1).round().astype(np.uint8)
    return animation(mosaic(np.broadcast_to(clips, (*clips.shape[:-1], 3)), 16), 6)


def stimulus_examples(result: Physiology) -> str:
    """One of each kind, on a window as wide as the gratings' disc."""
    settings, window, frames = result.settings, (72, 72), 24
    directions = 2 * np.pi * np.arange(settings.directions) / settings.directions
    gratings = stimuli.gratings(window, directions, 16, frames / 2, frames, settings.radius)
    clips = [gratings[0], stimuli.plaids(gratings, settings.plaid_steps)[0]]
    for kind, step in [("translation", 0), ("spiral", 0), ("spiral", 2), ("deformation", 0)]:
        field = stimuli.flow_field(kind, settings.flow_speed, settings.flow_gradient)
        paths = stimuli.dot_paths(field, stimuli.FLOW_STEPS, window, frames, 6, np.random.default_rng(0))
        clips.append(stimuli.draw_dots(paths[step, None], window, settings.dot_sd)[0])
    pixels = (GREY + CONTRAST * np.array(clips)).clip(0, 255).astype(np.uint8)
    return animation(mosaic(pixels[..., None].repeat(3, -1), len(clips), gap=2), 15)


@chart
def separability(filters: np.ndarray) -> Figure:
    figure = Figure((WIDTH, 1.9))
    axes = figure.subplots()
    axes.axvspan(0.71 - 0.15, 0.71 + 0.15, color=COLOURS[1], alpha=0.15, lw=0, label="macaque V1, mean and SD")
    axes.axvline(0.71, color=COLOURS[1])
    axes.hist(indices.separability(filters), 30, range=(0, 1), rwidth=0.9, label="this model")
    axes.set(xlabel="separability", ylabel="filters", xlim=(0, 1))
    axes.legend()
    return figure


@chart
def index_strips(layers: Layers) -> Figure:
    figure = Figure((WIDTH, 2.9))
    keys = ("circular_variance", "direction_selectivity", "speed_index")
    for key, axes in zip(keys, figure.subplots(1, len(keys)), strict=True):
        for position, units in enumerate(layers.values()):
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(units[key]))
            label = "" if position else "a unit"
            axes.scatter(position + jitter, units[key], 9, COLOURS[0], alpha=0.5, lw=0, label=label)
            if len(values := units[key][np.isfinite(units[key])]):
                middle = values.mean() if key in MEANS else np.median(values)
                axes.hlines(middle, position - 0.32, position + 0.32, "black", lw=2, label="this model")
        _references(axes, key, list(layers), shift=0.42)
        axes.set_title(f"{INDICES[key].label} ({'mean' if key in MEANS else 'median'})")
    _legend(figure, "outside right center")
    return figure


@chart
def comparison(summaries: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure((WIDTH, 5.8))
    names = list(dict.fromkeys(layer for summary in summaries.values() for layer in summary["cka"]["layers"]))
    for key, axes in zip(COMPARED, figure.subplots(2, 3).flat, strict=True):
        for number, (model, summary) in enumerate(summaries.items(), 1):
            own = sorted(summary["cka"]["layers"], key=names.index)
            values, label = [summary[layer][key] for layer in own], f"{number}. {shortened(model)}"
            axes.plot(list(map(names.index, own)), values, marker="o", ms=4, label=label)
        _references(axes, key, names, shift=0)
        axes.set_title(INDICES[key].label)
    _legend(figure, "outside lower center", ncols=4)
    return figure


def _references(axes: Axes, key: str, layers: list[str], shift: float) -> None:
    """Name the layers along x, and mark the paper's and the macaque's figures for an index."""
    for name, value in INDICES[key].paper.items():
        if name in layers:
            axes.plot(layers.index(name) + shift, value, **PAPER)
    for area, value in INDICES[key].macaque.items():
        axes.axhline(value, color=MUTED, lw=1, ls="--", label=f"macaque {area}")
    axes.set_xticks(range(len(layers)), layers, rotation=30, ha="right")


def _legend(figure: Figure, position: Any, **options: Any) -> None:
    """One entry for each label in any panel."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc=position, **options)


def _sheet(layers: Layers, columns: int = SHOWN) -> tuple[Figure, Axes]:
    """Axes with a square cell for each unit (x) of each layer (-y)."""
    figure = Figure((WIDTH, 0.35 + len(layers) * (WIDTH - 0.7) / columns))
    axes = figure.subplots()
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(0.5 - len(layers), 0.5), xticks=range(columns), aspect="equal")
    axes.set_yticks(-np.arange(len(layers)), list(layers))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure, axes


@chart
def direction_curves(layers: Layers) -> Figure:
    figure, axes = _sheet(layers)
    for row, units in enumerate(layers.values()):
        curves = indices.direction_curves(units["gratings"][:SHOWN]).clip(0)
        turns = np.exp(2j * np.pi * np.arange(curves.shape[1]) / curves.shape[1])
        for column, curve in enumerate(curves):
            outline = column - 1j * row + 0.45 * turns * curve / (curve.max() or 1)
            axes.fill(outline.real, outline.imag, facecolor=(COLOURS[0], 0.25), edgecolor=COLOURS[0], lw=0.8)
        axes.plot(range(len(curves)), [-row] * len(curves), "+", color=MUTED, ms=3, mew=0.6)
    return figure


@chart
def plaid_curves(layers: Layers) -> Figure:
    figure, axes = _sheet(layers)
    for row, units in enumerate(layers.values()):
        pairs = np.stack(indices.plaid_curves(units["gratings"], units["plaids"]), 1).clip(0)
        turns = np.exp(2j * np.pi * np.arange(pairs.shape[2]) / pairs.shape[2])
        for column, (pair, colour) in enumerate(zip(pairs[:SHOWN], _class_colours(units), strict=False)):
            grating, plaid = column - 1j * row + 0.45 * turns * pair / (pair.max() or 1)
            axes.fill(grating.real, grating.imag, facecolor="#d9dde2")
            axes.fill(plaid.real, plaid.imag, fill=False, edgecolor=colour, lw=1)
            axes.plot(column, -row, "+", color=MUTED, ms=3, mew=0.6)
    return figure


def _class_colours(units: Units) -> np.ndarray:
    return np.select([units["is_pattern"], units["is_component"]], [COLOURS[1], COLOURS[0]], MUTED)


@chart
def frequency_planes(result: Physiology) -> Figure:
    """One set of axes, whose ticks start again in each unit's cell."""
    layers, columns, half = result.layers, SHOWN // 2, 0.45
    figure = Figure((WIDTH, 1.5 + 1.02 * len(layers)))
    axes = figure.subplots()
    for row, (name, units) in enumerate(layers.items()):
        tuning = units["gratings"][:columns]
        for column, direction in enumerate(indices.peak(tuning)[2]):
            plane = tuning[column, ::-1, :, direction].T.clip(0)  # frequencies rise to the right and upward
            edges = column - half, column + half, -row - half, -row + half
            image = axes.imshow(plane / (plane.max() or 1), "Blues", vmin=0, vmax=1, extent=edges, interpolation="none")
            axes.add_patch(Rectangle(edges[::2], 2 * half, 2 * half, fill=False, color="#b9c0c9", lw=0.6))
        axes.annotate(
            name, (-0.5, -row), (-34, 0), textcoords="offset points", ha="right", va="center", annotation_clip=False
        )
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(0.5 - len(layers), 0.5), aspect="auto")

    def ticks(lengths: Iterable[float], cells: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """The positions of a few of the lengths in each cell, longest first, and the length at each position."""
        values, centres = np.sort([*lengths])[::-1], np.array([*cells])
        chosen = np.arange(len(values))[:: math.ceil(len(values) / 3)]
        positions = centres[:, None] + half * ((2 * chosen + 1) / len(values) - 1)
        return positions.ravel(), np.tile(values[chosen], len(centres))

    x, wavelengths = ticks(result.settings.wavelengths, range(columns))
    y, periods = ticks(result.settings.periods, range(0, -len(layers), -1))
    axes.set_xticks(x, [f"{value:g}" for value in wavelengths])
    axes.set_yticks(y, [f"{value:g}" for value in periods])
    axes.set(xlabel="wavelength, pixels", ylabel="period, frames")
    right = axes.secondary_yaxis("right", ylabel="temporal frequency, Hz")
    right.set_ticks(y, [f"{result.fps / value:.2g}" for value in periods])
    sides = [axes, right]
    if result.pixel_deg:
        top = axes.secondary_xaxis("top", xlabel="spatial frequency, cycles a degree")
        top.set_ticks(x, [f"{1 / (value * result.pixel_deg):.2g}".lstrip("0") for value in wavelengths])
        sides.append(top)
    for side in sides:
        side.spines[:].set_visible(False)
        side.tick_params(labelsize=7, length=2)
    figure.colorbar(image, label="response, as a share of the best", fraction=0.02, pad=0.01, aspect=8 * len(layers))
    return figure


@chart
def plaid_correlations(layers: Layers, directions: int) -> Figure:
    rows = math.ceil(len(layers) / 6)
    figure = Figure((WIDTH, 0.4 + 1.85 * rows))
    z = np.linspace(-3, 3, 121)
    other, boundary = np.tanh(z), np.tanh(z.clip(0) + indices.plaid_margin(directions))
    for position, (name, units) in enumerate(layers.items()):
        axes = figure.add_subplot(rows, 6, position + 1)
        axes.plot(other, boundary, boundary, other, color="#b9c0c9", lw=1)
        colours = _class_colours(units)
        axes.scatter(
            units["component_correlation"], units["pattern_correlation"], 10, colours, alpha=0.8, lw=0, zorder=3
        )
        axes.set(title=name, xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), xticks=(-1, 0, 1), yticks=(-1, 0, 1), aspect=1)
        axes.set(xlabel="component", ylabel="" if position % 6 else "pattern")
    return figure


@chart
def flow_curves(layers: Layers) -> Figure:
    """Each layer has its own scale, since a linear one, whose mean is near 0, would dwarf the rest."""
    figure = Figure((WIDTH, 0.9 + 0.95 * len(layers)))
    panels = figure.subplots(len(layers), len(stimuli.FLOWS), sharex="col", sharey="row", squeeze=False)
    for row, (name, units) in zip(panels, layers.items(), strict=True):
        curves = indices.flow_population(units["flow"])
        for axes, curve in zip(row, curves, strict=True):
            axes.plot(curve, marker="o", ms=3, lw=1.2)
        row[0].set(ylabel=name, ylim=(0, 1.15 * curves.max() or 1))
    ticks = ("right", "", "up", "", "left", "", "down", ""), SPIRALS, [f"{45 * step}°" for step in range(8)]
    for column, kind, labels in zip(panels.T, stimuli.FLOWS, ticks, strict=True):
        column[0].set_title(kind.capitalize())
        column[-1].set_xticks(range(stimuli.FLOW_STEPS), labels, rotation=30, ha="right")
    figure.supylabel("population response", fontsize=9)
    return figure


@chart
def cka_matrix(names: list[str], matrix: np.ndarray) -> Figure:
    side = min(WIDTH, 1.2 + 0.45 * len(names))
    figure = Figure((side, side))
    axes = figure.subplots()
    axes.imshow(matrix, "Blues", vmin=0, vmax=1, interpolation="none")
    for (row, column), value in np.ndenumerate(matrix if len(names) <= 20 else np.empty((0, 0))):
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color="white" if value > 0.6 else "black")
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.spines[:].set_visible(False)
    return figure


@chart
def motion_fields(layers: Layers) -> Figure:
    figure, axes = _sheet(layers, 8)
    for row, units in enumerate(layers.values()):
        for column, field in enumerate(units["motion_fields"][:8]):
            middle = field[tuple(slice(max(0, side // 2 - 12 // CELL), side // 2 + 12 // CELL) for side in field.shape)]
            y, x = np.meshgrid(*(np.linspace(-0.36, 0.36, side) for side in middle.shape), indexing="ij")
            arrows = 0.22 * middle / (abs(middle).max() or 1)
            options: dict[str, Any] = {"units": "xy", "scale": 1, "width": 0.018, "pivot": "mid", "color": COLOURS[0]}
            axes.quiver(column + x, -row - y, arrows.real, arrows.imag, **options)
    return figure
