"""From a corpus to the authors' HDF5 files."""

import json
import logging
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from shards.clip import Clip
from shards.exporting import Report, appearing_whole, in_threads, new_folder
from shards.hdf5 import layout
from shards.hdf5.blank import Shapes, create_blank
from shards.hdf5.layout import COLUMNS, misfit, split_of, write_row
from shards.hdf5.source import MAX_ROW_BYTES, Note
from shards.manifest import SPLITS, Manifest, Split
from shards.reader import ClipReader
from shards.store import Location, Store
from trajectories.camera import Camera
from trajectories.errors import InputError

FILE_ROWS = 3600
MIXED, SURPLUS = "mixed", "surplus"
SKY = 10_000.0  # metres, about as in the authors' files
CONVENTION = (
    "The columns of /labels follow Mineault et al. (2021). At time t the eye is at (x, y, z) + t * speed * "
    "(cos A cos E, sin A cos E, sin E) in north-east-down axes, for A = yaw + heading_yaw and E = pitch + "
    "heading_pitch, and gazes at yaw + t * rotation_yaw, pitch + t * rotation_pitch. That pose is true. heading_yaw "
    "and heading_pitch are therefore not the direction of travel in the camera's frame."
)

WINDOWS_DEVICES = {"aux", "con", "nul", "prn", *(f"{port}{n}" for port in ("com", "lpt") for n in range(10))}

log = logging.getLogger(__name__)

Kind = tuple[Split, str]  # a split and an environment


@dataclass(frozen=True)
class Plan:
    rows: dict[str, int]  # by file
    slots: dict[Kind, deque[tuple[str, int]]]  # the file and row of each clip of a kind, in turn


def export_corpus(corpus: Location, out: Location, *, report: Report = lambda done, total: None) -> list[Path]:
    """Write a corpus into a new folder in the authors' layout, and return its files. They appear once all are whole."""
    store, out = Store(corpus), new_folder(out)
    manifest = Manifest.read(store)
    if not manifest.camera.plain:
        has = "named eyes" if manifest.camera.eyes else f"a {manifest.camera.projection} projection"
        has = "a lens for each clip" if manifest.camera.min_fov_deg else has
        raise InputError(f"The authors' layout describes one pinhole camera, and {store} has {has}.")
    reader = ClipReader(store, manifest, manifest.shards)
    table = _read_motions(reader, manifest.camera)
    kinds = list(zip(reader.table["split"].to_pylist(), reader.table["environment"].to_pylist(), strict=True))
    plan = lay_out(Counter(kinds))
    shapes = _shapes(manifest.camera, "depth" in manifest.arrays)
    needed = manifest.clips * sum(np.prod(shape) * np.dtype(kind).itemsize for shape, kind in shapes.values())
    lens = json.dumps({"fov_deg": manifest.camera.fov_deg, "fps": manifest.camera.fps})
    # PyTables tries to unpickle text that ends in a stop
    attributes = {layout.CAMERA: lens, "convention": f"{CONVENTION}\n"}

    with appearing_whole(out, int(needed)) as folder:
        nodes = {name: create_blank(folder / name, rows, shapes, attributes) for name, rows in plan.rows.items()}
        report(0, len(reader))
        clips = in_threads(lambda number: reader.clip(number, {"rgb", "depth"} & reader.arrays.keys()), len(reader))
        for done, (clip, kind, motion) in enumerate(zip(clips, kinds, table, strict=True), 1):
            name, row = plan.slots[kind].popleft()
            with (folder / name).open("r+b") as file:
                for node, values in _row_values(clip, kind[0], motion, shapes).items():
                    nodes[name][node].write(file, row, values)
            report(done, len(reader))
    if surplus := sum(rows for name, rows in plan.rows.items() if name.startswith(f"{SURPLUS}.")):
        log.warning(
            "%d clips are in %s.h5, where the authors' loader does not look: it splits by row number, and "
            "there are too few other clips to fill the rows between them.", surplus, out / SURPLUS,
        )  # fmt: skip
    return [out / name for name in plan.rows]


def lay_out(counts: Mapping[Kind, int]) -> Plan:
    """Give each clip a row that the authors' loader takes for the clip's own split, so that no split leaks.

    Each environment fills whole rounds of ten rows. What is left of all of them is pooled, in files that end where the
    next row's split has run out. Clips that still have no row go to one file outside the layout. No file in the layout
    has a single row, since their loader would squeeze that axis away.
    """
    plan, left = Plan({}, defaultdict(deque)), Counter(counts)

    def assign(file: str, kind: Kind) -> None:
        row = plan.rows.get(file, 0)
        plan.slots[kind].append((file, row))
        plan.rows[file], left[kind] = row + 1, left[kind] - 1

    environments = sorted({environment for _, environment in counts})
    rounds = {name: min(left["train", name] // 8, left["val", name], left["test", name]) for name in environments}
    pooled = sum(left["train", name] - 8 * rounds[name] for name in environments)
    if pooled == 1 and any(rounds.values()):
        rounds[max(rounds, key=rounds.__getitem__)] -= 1  # so that the one clip has company
    for environment, folder in zip(environments, _folders(environments), strict=True):
        for row in range(10 * rounds[environment]):
            assign(f"{folder}/{row // FILE_ROWS:06d}/output.h5", (split_of(row), environment))

    pools = {split: [kind for kind in left.elements() if kind[0] == split] for split in SPLITS}
    number = 0
    while len(pools["train"]) > 1:
        file, number = f"{MIXED}/{number:06d}/output.h5", number + 1
        while pools[split := split_of(row := plan.rows.get(file, 0))]:
            spare = len(pools["train"])
            if row >= FILE_ROWS and spare != 1:
                break
            if split == "train" and spare == 2 and row > 1 and not pools[split_of(row + 1)]:
                break  # the file would end after this row, and leave the next a single clip
            assign(file, pools[split].pop())
    for kind in chain(*pools.values()):
        assign(f"{SURPLUS}.h5", kind)
    return plan


def _folders(environments: list[str]) -> Iterator[str]:
    """Names that are safe on any file system, and distinct even where case is ignored."""
    taken = {MIXED, *WINDOWS_DEVICES}
    for environment in environments:
        name = re.sub(r"[^\w-]", "_", environment)[:60] or "_"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        yield name


def _shapes(camera: Camera, depth: bool) -> Shapes:
    """The shape and type of one row of each node. /short_videos is the middle ten frames, if the clip has such."""
    picture = (camera.height, camera.width)
    short = layout.SHORT_FRAMES if camera.frames > layout.SHORT_FRAMES and camera.frames % 2 == 0 else camera.frames
    shapes: dict[str, tuple[tuple[int, ...], np.typing.DTypeLike]] = {
        layout.TABLE: ((), [(column, "f8") for column in COLUMNS]),
        layout.NOTES: ((), f"S{MAX_ROW_BYTES}"),
        layout.SHORT_VIDEOS: ((short, 3, *picture), "u1"),
    }
    if short < camera.frames:
        shapes[layout.VIDEOS] = ((camera.frames, 3, *picture), "u1")
    if depth:
        shapes[layout.DEPTH] = (picture, "f8")
    return shapes


def _read_motions(reader: ClipReader, camera: Camera) -> np.ndarray:
    """Every clip's `COLUMNS`, provided that the authors' rule makes its poses from them."""
    table = np.empty((len(reader), len(COLUMNS)))
    for number, info in enumerate(in_threads(reader.info, len(reader))):
        table[number] = row = write_row(info, camera.times)
        if fault := misfit(dict(zip(COLUMNS, row, strict=True)), np.array(info["poses"]), camera.times):
            raise InputError(
                f"{reader.store} does not fit the authors' HDF5 layout: in {reader.key(number)}, {fault}. That "
                "layout describes only a straight path at one speed, and a gaze that turns at constant rates without "
                "roll. Read this corpus with ClipDataset or webdataset instead."
            )
    return table


def _row_values(clip: Clip, split: Split, motion: np.ndarray, shapes: Shapes) -> dict[str, Any]:
    note = Note(
        key=clip.key, split=split, **{name: clip.info[name] for name in ("environment", "height", "conditions")}
    )
    frames = clip.rgb.transpose(0, 3, 1, 2)
    margin = (len(frames) - shapes[layout.SHORT_VIDEOS][0][0]) // 2
    values = {
        layout.TABLE: tuple(motion),
        layout.NOTES: note.model_dump_json().encode(),
        layout.SHORT_VIDEOS: frames[margin : len(frames) - margin],
    }
    if margin:
        values[layout.VIDEOS] = frames
    if clip.depth is not None:
        values[layout.DEPTH] = np.minimum(clip.depth[len(frames) // 2], SKY)
    return values
