"""The charts on a corpus's page."""

import math
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from shards.manifest import Manifest
from simgen.reports import footage
from simgen.reports import summary as summaries
from simgen.reports.mean_flow import MeanFlow
from simgen.reports.page import COLOURS, MUTED, WIDTH, chart
from simgen.reports.sample import Entry
from trajectories.distributions import Distribution
from trajectories.trajectory import distances_along

MAX_PATHS = 200
ARROWS = 13  # along the image's longer side


def pictures(
    manifest: Manifest, entries: list[Entry], summary: summaries.Summary, flow: MeanFlow | None, outputs: set[str]
) -> dict[str, str]:
    """By the names that inspection.html knows them by."""
    made = {}
    if entries:
        made["labels"] = _labels(summaries.label_values(entries), summaries.configured(manifest))
    mixes = summary["conditions"]
    constant = [name for name, mix in mixes.items() if len(mix.get("shares", ())) == 1]
    varied = {name: values for name, values in summaries.condition_values(entries).items() if name not in constant}
    if varied:
        made["conditions"] = _conditions(dict(islice(varied.items(), 12)), mixes)
    if "depth" in outputs:
        made["depth"] = _depth_scale()
    if "flow" in outputs:
        made["flow"] = _flow_wheel()
    if summary["slope"]:
        made["paths"] = _paths([entry.motion.path for entry in entries], summaries.slopes(entries))
    if flow:
        made["mean_flow"] = _mean_flow(flow, manifest.camera.eye_names)
    return made


def _panels(count: int) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / 4)
    figure = Figure((WIDTH, 2.1 * rows))
    return figure, [figure.add_subplot(rows, 4 if count > 3 else 3, index + 1) for index in range(count)]


@chart
def _labels(labels: dict[str, np.ndarray], laws: dict[str, Distribution]) -> Figure:
    figure, panels = _panels(len(labels))
    for axes, (name, values) in zip(panels, labels.items(), strict=True):
        expected = summaries.quantiles(name, laws[name]) if name in laws else values
        low, high = np.quantile(expected, [0.0005, 0.9995])
        low, high = min(low, values.min()), max(high, values.max())
        edges = np.linspace(*((low, high) if high - low > 1e-6 else (low - 1, high + 1)), _bins(values) + 1)
        axes.hist(values, edges.tolist(), rwidth=0.9, alpha=0.8, label="sampled clips")
        if name in laws:
            smooth = laws[name].family != "choice"
            fine = np.linspace(edges[0], edges[-1], 62) if smooth else edges
            counts = np.histogram(expected.clip(low, high), fine, density=True)[0] * len(values) * np.diff(edges)[0]
            style = {"lw": 1.6} if smooth else {"ls": "", "marker": "_", "ms": 9, "mew": 2}
            middles = (fine[1:] + fine[:-1]) / 2
            axes.plot(middles, np.where(counts > 0, counts, np.nan), color=COLOURS[1], label="configured", **style)
        axes.set(title=f"{name.replace('_', ' ')}, {summaries.UNITS[name]}")
        axes.locator_params("y", integer=True, nbins=4)
    if laws:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@chart
def _conditions(conditions: dict[str, list[Any]], mixes: dict[str, Any]) -> Figure:
    figure, panels = _panels(len(conditions))
    for axes, (name, values) in zip(panels, conditions.items(), strict=True):
        if shares := mixes[name].get("shares"):
            axes.bar(range(len(shares)), np.multiply(list(shares.values()), len(values)), alpha=0.8)
            axes.set_xticks(range(len(shares)), [value[:12] for value in shares])
        else:
            axes.hist(values, 15, rwidth=0.9, alpha=0.8)
        axes.set(title=name[:40])
        axes.locator_params("y", integer=True, nbins=4)
    return figure


@chart
def _depth_scale() -> Figure:
    figure = Figure((3.2, 0.5))
    axes = figure.subplots()
    edges = np.geomspace(footage.DEPTHS.vmin or 1, footage.DEPTHS.vmax or 1, 65)
    axes.pcolormesh(edges, [0, 1], edges[None, :-1], norm=footage.DEPTHS, cmap=footage.DEPTH_COLOURS, rasterized=True)
    axes.set(xscale="log", yticks=[])
    axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100 m"])
    axes.minorticks_off()
    return figure


@chart
def _flow_wheel() -> Figure:
    figure = Figure((1.5, 1.15))
    axes = figure.subplots()
    flow = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 128)] * 2))
    wheel = np.dstack([footage.flow_colours(flow), (np.hypot(*flow.T) <= 1) * np.uint8(255)])
    axes.imshow(wheel, extent=(-1, 1, 1, -1))
    for name, (x, y) in {"right": (1, 0), "left": (-1, 0), "up": (0, -1), "down": (0, 1)}.items():
        axes.annotate("", (0.9 * x, 0.9 * y), (0.2 * x, 0.2 * y), arrowprops={"arrowstyle": "->", "lw": 0.8})
        axes.text(1.6 * x, 1.3 * y, name, ha="center", va="center", color=MUTED)
    axes.set(xlim=(-2.15, 2.15), ylim=(1.65, -1.65))
    axes.set_axis_off()
    return figure


@chart
def _paths(paths: list[np.ndarray], slopes: np.ndarray) -> Figure:
    figure = Figure((WIDTH, 3.3))
    above, side, slope = figure.subplots(1, 3)
    shown = [paths[number] for number in np.random.default_rng(0).permutation(len(paths))[:MAX_PATHS]]
    profiles = [np.column_stack([distances_along(path[:, :2]), path[:, 2]]) for path in shown]
    for axes, lines in (above, [path[:, :2] for path in shown]), (side, profiles):
        axes.add_collection(LineCollection(lines, color=COLOURS[0], alpha=min(0.8, 4 / len(shown) ** 0.5), lw=0.9))
        axes.plot(0, 0, "o", color=COLOURS[1], ms=4)
    above.set(title="from above", xlabel="metres to the right of gaze", ylabel="metres ahead")
    above.set_aspect("equal", "datalim")
    side.set(title="from the side", xlabel="metres along the path, as seen from above", ylabel="metres up")
    reach = max(np.abs(slopes).max(), 1)
    slope.hist(slopes, np.linspace(-reach, reach, _bins(slopes) + 1).tolist(), rwidth=0.9, alpha=0.8)
    slope.set(title="slope", xlabel="degrees upward", ylabel="clips")
    slope.locator_params("y", integer=True, nbins=4)
    return figure


@chart
def _mean_flow(flow: MeanFlow, eyes: tuple[str, ...]) -> Figure:
    count, height, width = flow.speed.shape
    columns, inches = min(count, 2), min(4.2 * width / height, WIDTH / min(count, 2) - 1.2)
    rows = math.ceil(count / columns)
    figure = Figure((columns * inches + 1.2, rows * max(inches * height / width + 0.3, 2)))
    spacing = max(max(height, width) / ARROWS, 1)
    down, across = (_evenly(side, spacing) for side in (height, width))
    arrows = flow.vector[:, down[:, None], across]
    longest = max(np.quantile(np.nan_to_num(np.linalg.norm(arrows, axis=-1)), 0.95), 1e-3)
    fastest = max(np.nanquantile(flow.speed, 0.99), 0.01)
    for eye in range(count):
        axes = figure.add_subplot(rows, columns, eye + 1, title=eyes[eye] if eyes else "", xticks=[], yticks=[])
        image = axes.imshow(flow.speed[eye], vmin=0, vmax=fastest)
        drawn = np.moveaxis(arrows[eye], -1, 0) * spacing / longest
        axes.quiver(across, down, *drawn, angles="xy", scale_units="xy", scale=1, color="white", pivot="middle")
        axes.spines[:].set_visible(False)
    figure.colorbar(image, ax=figure.axes, label="mean speed, pixels a frame", extend="max")
    return figure


def _evenly(pixels: int, spacing: float) -> np.ndarray:
    count = max(round(pixels / spacing), 1)
    return ((np.arange(count) + 0.5) * pixels / count).astype(int)


def _bins(values: np.ndarray) -> int:
    return int(np.clip(math.sqrt(len(values)), 7, 31)) | 1
