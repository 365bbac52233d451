"""The results of `probe`, as a folder with a report."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dorsalnet.analyses.physiology.probe import Physiology
from simgen.reports import folder
from simgen.reports import probe_charts as charts
from simgen.reports.mosaic import mosaic
from simgen.reports.page import animation, write_page
from simgen.reports.probe_indices import INDICES

UNITS_FILE = "units.npz"
COMPARISON = "probe MODEL..."  # its own kind of folder, which one model's results must not be mixed into


def write_probe(result: Physiology, out: Path | str, model: str = "model") -> None:
    """Write `summary.json`, `report.html`, and every unit's measurements as `units.npz`."""
    out, summary, layers = Path(out), result.summary(), result.layers
    folder.claim(out, "probe", UNITS_FILE)
    folder.write_summary(out, "probe", {"model": folder.public_names(model)[0]} | summary)
    arrays: dict[str, Any] = {f"{name}/{key}": value for name, units in layers.items() for key, value in units.items()}
    np.savez(out / UNITS_FILE, **arrays)

    pictures: dict[str, Any] = {
        "stimuli": charts.stimulus_examples(result),
        "indices": charts.index_strips(layers),
        "directions": charts.direction_curves(layers),
        "frequencies": charts.frequency_planes(result),
        "plaids": charts.plaid_correlations(layers, result.settings.directions),
        "plaid_curves": charts.plaid_curves(layers),
        "flow": charts.flow_curves(layers),
        "cka": charts.cka_matrix(list(layers), result.cka),
    }
    if result.filters is not None:
        pictures |= {
            "filters": charts.first_filters(result.filters),
            "separability": charts.separability(result.filters),
        }
    if result.settings.reverse_correlation_clips:
        pictures["fields"] = charts.motion_fields(layers)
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


def claim_folders(out: Path, models: Iterable[str]) -> list[Path]:
    """Make the folder for each model's results: `out` itself for one model, and numbered folders in it for several."""
    names = folder.public_names(*models)
    destinations = [out]
    if len(names) > 1:
        folder.claim(out, COMPARISON)
        words = (re.sub(r"[^\w-]+", "-", name[-40:]).strip("-") for name in names)
        destinations = [out / f"{number}-{word}" for number, word in enumerate(words, 1)]
    for destination in destinations:
        folder.claim(destination, "probe", UNITS_FILE)
    return destinations


def write_probes(results: Mapping[str, Physiology], out: Path | str) -> None:
    """Write each model's results, by name, and for several models a `summary.json` and `report.html` of them all."""
    out = Path(out)
    destinations = claim_folders(out, results)
    for (name, result), destination in zip(results.items(), destinations, strict=True):
        write_probe(result, destination, name)
    if len(results) == 1:
        return
    results = dict(zip(folder.public_names(*results), results.values(), strict=True))
    summaries = {name: result.summary() for name, result in results.items()}
    folder.write_summary(out, COMPARISON, {"models": summaries})
    write_page(
        out / folder.REPORT,
        "probe_comparison.html",
        f"{len(results)} models",
        summaries=summaries,
        links={name: f"{own.name}/{folder.REPORT}" for name, own in zip(results, destinations, strict=True)},
        indices=INDICES,
        picture=charts.comparison(summaries),
    )
