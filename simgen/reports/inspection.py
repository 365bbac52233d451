"""`simgen inspect`: a corpus's summary, and a page that shows it."""

import json
import math
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shards.manifest import Manifest
from shards.store import Location, Store
from simgen.reports import footage
from simgen.reports import summary as summaries
from simgen.reports.mosaic import mosaic
from simgen.reports.page import COLOURS, WIDTH, animation, chart, still, write_page
from simgen.reports.sample import Entry, read_sample
from trajectories.distributions import Distribution
from trajectories.errors import InputError

MAX_SAMPLED, MAX_SHOWN = 100_000, 96
SLOWED = 3  # times: at full speed the default clip is over in a third of a second
SIGNATURE = b"simgen &middot; corpus"


@dataclass(frozen=True)
class Inspection:
    corpus: str
    summary: summaries.Summary
    """Plain values, as `--json` prints them."""
    page: Path

    def __str__(self) -> str:
        return f"{summaries.as_text(self.corpus, self.summary)}\n\nReport: {self.page}"


def inspect(corpus: Location, out: Location | None = None, *, sample: int = 2000, clips: int = 12) -> Inspection:
    """Summarise a corpus, finished or not, and write a page about it to `out` (by default `./NAME-report.html`).

    Counts come from the manifest, labels and conditions from about `sample` clips, and `clips` of those are shown.
    """
    if not (1 <= sample <= MAX_SAMPLED and 0 <= clips <= MAX_SHOWN):
        raise InputError(f"sample must be between 1 and {MAX_SAMPLED:,}, and clips between 0 and {MAX_SHOWN}.")
    store = Store(corpus)
    manifest = Manifest.read(store, unfinished_ok=True)
    name = Path(str(store)).resolve().name or "corpus"
    page = Path(f"{name}-report.html" if out is None else out).expanduser()
    _check_destination(page)
    entries = read_sample(store, manifest, sample)
    summary = summaries.summarise(manifest, entries)
    shown = [_card(entry, manifest) for entry in _varied(entries, clips)]
    seen = sorted({number for card in shown for number in card["classes"]})
    values = {
        "summary": summary,
        "words": summaries,
        "clips": shown,
        "slowed": SLOWED,
        "classes": {one: footage.CLASS_COLOURS[n].tolist() for n, one in enumerate(manifest.classes) if n in seen},
        "pictures": _pictures(manifest, entries, summary),
        "config": "\n".join(
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in manifest.config.items()
        ),
        "written_by": manifest.version,
    }
    try:
        write_page(page, "inspection.html", name, **values)
    except OSError as error:
        raise InputError(f"Cannot write {page}: {error.strerror}. Name another file with --out.") from None
    return Inspection(str(store), summary, page)


def _check_destination(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is one page, so {page} should end in .html.")
    if page.is_file():
        with page.open("rb") as file:
            if SIGNATURE not in file.read(2**16):
                raise InputError(f"{page} exists and is not a corpus's report. Name another file with --out.")


def _varied(entries: list[Entry], count: int) -> list[Entry]:
    """Clips at random, from each environment in turn."""
    groups: dict[str, list[Entry]] = {}
    for number in np.random.default_rng(0).permutation(len(entries)):
        groups.setdefault(entries[number].environment, []).append(entries[number])
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups.values()))), count))


def _card(entry: Entry, manifest: Manifest) -> dict[str, Any]:
    clip = entry.reader.clip(entry.number)
    shown, panels, fastest = footage.panels(clip, entry.motion.headings, manifest.camera)
    step = shown[1] if len(shown) > 1 else 1
    return {
        "entry": entry,
        "picture": animation(mosaic(panels, len(panels), 4), min(manifest.camera.fps / step / SLOWED, 50), False),
        "panels": len(panels),
        "labels": {name: float(values[0]) for name, values in summaries.label_values([entry]).items()},
        "conditions": ", ".join(
            f"{name} {value:.3g}" if isinstance(value, int | float) else str(value)
            for name, value in entry.conditions.items()
            if value or name == "hour"
        ),
        "fastest": fastest,
        "classes": [] if (ids := clip.side_by_side("segmentation")) is None else np.unique(ids).tolist(),
    }


def _pictures(manifest: Manifest, entries: list[Entry], summary: summaries.Summary) -> dict[str, str]:
    pictures = {}
    if entries:
        pictures["labels"] = _labels(summaries.label_values(entries), summaries.configured(manifest))
    mixes = summary["conditions"]
    constant = [name for name, mix in mixes.items() if len(mix.get("shares", ())) == 1]
    varied = {name: values for name, values in summaries.condition_values(entries).items() if name not in constant}
    if varied:
        pictures["conditions"] = _conditions(dict(islice(varied.items(), 12)), mixes)
    if "depth" in summary["outputs"]:
        pictures["depth"] = _depth_scale()
    if "flow" in summary["outputs"]:
        flow = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 56)] * 2))
        pictures["flow"] = still(np.dstack([footage.flow_colours(flow), (np.hypot(*flow.T) <= 1) * np.uint8(255)]))
    return pictures


def _panels(count: int) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / 4)
    figure = Figure((WIDTH, 2.1 * rows))
    return figure, [figure.add_subplot(rows, 4 if count > 3 else 3, place + 1) for place in range(count)]


@chart
def _labels(labels: dict[str, np.ndarray], laws: dict[str, Distribution]) -> Figure:
    figure, panels = _panels(len(labels))
    for axes, (name, values) in zip(panels, labels.items(), strict=True):
        expected = summaries.quantiles(name, laws[name]) if name in laws else values
        low, high = np.quantile(expected, [0.0005, 0.9995])
        low, high = min(low, values.min()), max(high, values.max())
        bins = int(np.clip(math.sqrt(len(values)), 7, 31)) | 1
        edges = np.linspace(*((low, high) if high - low > 1e-6 else (low - 1, high + 1)), bins + 1)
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
    figure.legend(*panels[0].get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.88, 0.25))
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
