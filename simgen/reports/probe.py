"""The results of `probe`, as a folder with a report."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dorsalnet.analyses.physiology import indices, stimuli
from dorsalnet.analyses.physiology.preferences import CELL
from dorsalnet.analyses.physiology.probe import Physiology, Units
from dorsalnet.analyses.subject import CONTRAST, GREY
from simgen.reports import folder
from simgen.reports.mosaic import mosaic
from simgen.reports.page import COLOURS, MUTED, WIDTH, animation, chart, write_page

UNITS_FILE = "units.npz"
SHOWN = 16  # units of each layer
SPIRALS = ("expansion", "", "anticlockwise", "", "contraction", "", "clockwise", "")

Layers = dict[str, Units]


class Index(NamedTuple):
    label: str
    meaning: str
    paper: dict[str, float]
    macaque: dict[str, float]


INDICES = {  # the figures are those that Mineault et al. (2021) report or cite
    "circular_variance": Index(
        "Circular variance", "mean; 0 is one direction only", {"layer1": 0.75, "layer2": 0.41}, {}
    ),
    "direction_selectivity": Index("Direction selectivity", "median; 1 is none opposite", {}, {}),
    "direction_selectivity_centred": Index("The same, centred", "median; less the curve's mean", {"layer1": 0.98}, {}),
    "speed_index": Index(
        "Speed index", "median; 1 is tuned for speed", {"layer1": -0.14, "layer2": 0.58}, {"MT": 0.52}
    ),
    "preferred_speed": Index("Preferred speed", "mean; pixels a frame", {}, {}),
    "pattern_correlation": Index("Pattern correlation", "median", {}, {}),
    "component_correlation": Index("Component correlation", "median", {}, {}),
    "expansion_bias": Index("Expansion bias", "outward over inward spirals", {}, {}),
    "radial_index": Index("Radial index", "median; over translation", {}, {}),
    "rotation_index": Index("Rotation index", "median; over translation", {}, {}),
    "deformation_index": Index("Deformation index", "median; over translation", {}, {}),
}


def write_probe(result: Physiology, out: Path | str, model: str = "model") -> None:
    """Write `summary.json`, `report.html`, and every unit's measurements as `units.npz`."""
    out, summary, layers = Path(out), result.summary(), result.layers
    folder.claim(out, "probe", UNITS_FILE)
    folder.write_summary(out, "probe", {"model": folder.public_names(model)[0]} | summary)
    arrays: dict[str, Any] = {f"{name}/{key}": value for name, units in layers.items() for key, value in units.items()}
    np.savez(out / UNITS_FILE, **arrays)

    pictures: dict[str, Any] = {
        "stimuli": _stimuli(result),
        "indices": _index_strips(layers),
        "directions": _direction_curves(layers),
        "frequencies": _frequency_planes(layers),
        "plaids": _plaids(layers, result.settings.directions),
        "flow": _flow(layers),
        "cka": _cka(list(layers), result.cka),
    }
    if result.filters is not None:
        pictures |= {"filters": _filters(result.filters), "separability": _separability(result.filters)}
    if result.settings.reverse_correlation_clips:
        pictures["fields"] = _motion_fields(layers)
    if result.settings.optimal_steps:
        pictures["optimal"] = {
            name: animation(mosaic(units["optimal_stimuli"], 8), 7) for name, units in layers.items()
        }
    write_page(
        out / folder.REPORT,
        "probe.html",
        Path(model).name or model,
        summary=summary,
        layers={name: summary[name] for name in layers},
        windows=result.windows,
        indices=INDICES,
        pictures=pictures,
    )


def _filters(filters: np.ndarray) -> str:
    scaled = filters[:128] / abs(filters[:128]).max((1, 2, 3, 4), keepdims=True).clip(1e-30)
    clips = np.moveaxis(127.5 * (1 + scaled), 1, -1).round().astype(np.uint8)
    return animation(mosaic(np.broadcast_to(clips, (*clips.shape[:-1], 3)), 16), 6)


def _stimuli(result: Physiology) -> str:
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
def _separability(filters: np.ndarray) -> Figure:
    figure = Figure((WIDTH, 1.9))
    axes = figure.subplots()
    axes.axvspan(0.71 - 0.15, 0.71 + 0.15, color=COLOURS[1], alpha=0.15, lw=0, label="macaque V1, mean and SD")
    axes.axvline(0.71, color=COLOURS[1])
    axes.hist(indices.separability(filters), 30, range=(0, 1), rwidth=0.9, label="this model")
    axes.set(xlabel="separability", ylabel="filters", xlim=(0, 1))
    axes.legend()
    return figure


@chart
def _index_strips(layers: Layers) -> Figure:
    figure = Figure((WIDTH, 2.9))
    keys = ("circular_variance", "direction_selectivity", "speed_index")
    for key, axes in zip(keys, figure.subplots(1, len(keys)), strict=True):
        for place, units in enumerate(layers.values()):
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(units[key]))
            axes.scatter(place + jitter, units[key], 9, COLOURS[0], alpha=0.5, lw=0, label="" if place else "a unit")
        paper = {place: INDICES[key].paper[name] for place, name in enumerate(layers) if name in INDICES[key].paper}
        if paper:
            axes.scatter(list(paper), list(paper.values()), 500, "black", marker="_", label="the paper")
        for area, value in INDICES[key].macaque.items():
            axes.axhline(value, color=COLOURS[1], lw=1, label=f"macaque {area}")
        axes.set_title(INDICES[key].label)
        axes.set_xticks(range(len(layers)), list(layers), rotation=30, ha="right")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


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
def _direction_curves(layers: Layers) -> Figure:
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
def _frequency_planes(layers: Layers) -> Figure:
    figure, axes = _sheet(layers)
    for row, units in enumerate(layers.values()):
        tuning = units["gratings"][:SHOWN]
        for column, direction in enumerate(indices.peak(tuning)[2]):
            plane = tuning[column, ::-1, :, direction].T  # frequencies rise to the right and upward
            edges = column - 0.45, column + 0.45, -row - 0.45, -row + 0.45
            axes.imshow(plane, "Blues", vmin=0, vmax=max(plane.max(), 1e-30), extent=edges, interpolation="none")
    return figure


@chart
def _plaids(layers: Layers, directions: int) -> Figure:
    rows = math.ceil(len(layers) / 6)
    figure = Figure((WIDTH, 0.4 + 1.85 * rows))
    z = np.linspace(-3, 3, 121)
    other, boundary = np.tanh(z), np.tanh(z.clip(0) + indices.plaid_margin(directions))
    for place, (name, units) in enumerate(layers.items()):
        axes = figure.add_subplot(rows, 6, place + 1)
        axes.plot(other, boundary, boundary, other, color="#b9c0c9", lw=1)
        colours = np.select([units["is_pattern"], units["is_component"]], [COLOURS[1], COLOURS[0]], MUTED)
        axes.scatter(
            units["component_correlation"], units["pattern_correlation"], 10, colours, alpha=0.8, lw=0, zorder=3
        )
        axes.set(title=name, xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), xticks=(-1, 0, 1), yticks=(-1, 0, 1), aspect=1)
        axes.set(xlabel="component", ylabel="" if place % 6 else "pattern")
    return figure


@chart
def _flow(layers: Layers) -> Figure:
    figure = Figure((WIDTH, 2.9))
    panels = figure.subplots(1, len(stimuli.FLOWS), sharey=True)
    for name, units in layers.items():
        for axes, curve in zip(panels, indices.flow_population(units["flow"]), strict=True):
            axes.plot(curve, marker="o", ms=3, lw=1.2, label=name)
    ticks = ("right", "", "up", "", "left", "", "down", ""), SPIRALS, [f"{45 * step}°" for step in range(8)]
    for axes, kind, labels in zip(panels, stimuli.FLOWS, ticks, strict=True):
        axes.set_title(kind.capitalize())
        axes.set_xticks(range(stimuli.FLOW_STEPS), labels, rotation=30, ha="right")
    panels[0].set(ylabel="population response", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


@chart
def _cka(names: list[str], matrix: np.ndarray) -> Figure:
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
def _motion_fields(layers: Layers) -> Figure:
    figure, axes = _sheet(layers, 8)
    for row, units in enumerate(layers.values()):
        for column, field in enumerate(units["motion_fields"][:8]):
            middle = field[tuple(slice(max(0, side // 2 - 12 // CELL), side // 2 + 12 // CELL) for side in field.shape)]
            y, x = np.meshgrid(*(np.linspace(-0.36, 0.36, side) for side in middle.shape), indexing="ij")
            arrows = 0.22 * middle / (abs(middle).max() or 1)
            options: dict[str, Any] = {"units": "xy", "scale": 1, "width": 0.018, "pivot": "mid", "color": COLOURS[0]}
            axes.quiver(column + x, -row - y, arrows.real, arrows.imag, **options)
    return figure
