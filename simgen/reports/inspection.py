"""`simgen inspect`: a corpus's summary, and a page that shows it."""

import json
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from shards.manifest import Manifest
from shards.store import Location, Store
from simgen.reports import captions, footage
from simgen.reports import summary as summaries
from simgen.reports.inspection_charts import pictures
from simgen.reports.mean_flow import MeanFlow, mean_flow
from simgen.reports.mosaic import mosaic
from simgen.reports.page import animation, write_page
from simgen.reports.sample import Entry, read_sample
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
    flow: MeanFlow | None = None
    """If the corpus has flow or depth."""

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
    flow = mean_flow(manifest, entries)
    shown = [_card(entry, manifest) for entry in _varied(entries, clips)]
    seen = sorted({number for card in shown for number in card["classes"]})
    outputs = {*summary["outputs"], *("flow" for card in shown if card["fastest"])}
    values = {
        "summary": summary,
        "words": summaries,
        "clips": shown,
        "slowed": SLOWED,
        "classes": {one: footage.CLASS_COLOURS[n].tolist() for n, one in enumerate(manifest.classes) if n in seen},
        "pictures": pictures(manifest, entries, summary, flow, outputs),
        "outputs": outputs,
        "flow": flow,
        "has_movers": any(entry.reader.has_movers for entry in entries),
        "captions": captions,
        "config": "\n".join(
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in manifest.config.items()
        ),
        "written_by": manifest.version,
    }
    try:
        write_page(page, "inspection.html", name, **values)
    except OSError as error:
        raise InputError(f"Cannot write {page}: {error.strerror}. Name another file with --out.") from None
    return Inspection(str(store), summary, page, flow)


def _check_destination(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is one page, so {page} should end in .html.")
    if page.is_file():
        with page.open("rb") as file:
            if SIGNATURE not in file.read(2**16):
                raise InputError(f"{page} exists and is not a corpus's report. Name another file with --out.")


def _varied(entries: list[Entry], count: int) -> list[Entry]:
    """Clips at random, from each environment in turn. With factors, each one's come from one block, to be compared."""
    groups: dict[str, list[Entry]] = {}
    for number in np.random.default_rng(0).permutation(len(entries)):
        groups.setdefault(entries[number].environment, []).append(entries[number])
    blocks = {block: rank for rank, block in enumerate(dict.fromkeys(one.block for one in chain(*groups.values())))}
    turns = zip_longest(*(sorted(group, key=lambda one: blocks[one.block]) for group in groups.values()))
    chosen = list(islice(filter(None, chain.from_iterable(turns)), count))
    return sorted(chosen, key=lambda one: one.key) if None not in blocks else chosen


def _card(entry: Entry, manifest: Manifest) -> dict[str, Any]:
    reader = entry.reader
    clip = reader.clip(entry.number, [*reader.arrays, *(() if reader.has_movers else reader.computed)])
    shown, panels, fastest = footage.panels(clip, entry.motion.headings, manifest.camera)
    step = shown[1] if len(shown) > 1 else 1
    return {
        "entry": entry,
        "picture": animation(mosaic(panels, len(panels), 4), min(manifest.camera.fps / step / SLOWED, 50), False),
        "width": len(panels) * panels.shape[3],
        "motion": captions.motion(clip.info),
        "conditions": captions.conditions(clip.info),
        "factors": captions.factors(clip.info),
        "fastest": fastest,
        "classes": [] if (ids := clip.side_by_side("segmentation")) is None else np.unique(ids).tolist(),
    }
