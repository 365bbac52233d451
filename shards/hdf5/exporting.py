"""From a corpus to the authors' HDF5 files."""

import json
import logging
import re
import shutil
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from shards.clip import Clip, decode
from shards.hdf5 import layout
from shards.hdf5.layout import COLUMNS, THREADS, Report, split_of, write_row
from shards.hdf5.source import MAX_ROW_BYTES, Note
from shards.manifest import SPLITS, Manifest, Shard, Split
from shards.store import Location, Store
from shards.tar import DamagedShard, read_shard
from shards.verify import intact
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

log = logging.getLogger(__name__)

Kind = tuple[Split, str]  # a split and an environment


@dataclass(frozen=True)
class Plan:
    rows: dict[str, int]  # by file
    slots: dict[Kind, deque[tuple[str, int]]]  # the file and row of each clip of a kind, in turn


def export_corpus(corpus: Location, out: Location, *, report: Report = lambda done, total: None) -> list[Path]:
    """Write a corpus into a new folder in the authors' layout, and return its files. They appear once all are whole."""
    store, out = Store(corpus), Path(out).expanduser().resolve()
    manifest = Manifest.read(store)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Use a new folder.")
    counts: Counter[Kind] = Counter()
    for shard in manifest.shards:
        counts.update({(shard.split, name): clips for name, clips in shard.environments.items()})
    plan = lay_out(counts)
    shapes = _shapes(manifest.camera, "depth" in manifest.config.get("outputs", ()))
    needed = manifest.clips * sum(np.prod(shape) * np.dtype(kind).itemsize for shape, kind in shapes.values())
    if needed > (free := Store(out).free_bytes()):
        raise InputError(f"Too little disk space: {out} needs {needed / 1e9:,.2f} GB and {free / 1e9:,.2f} GB is free.")

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", suffix=".partial", dir=out.parent) as scratch:
        partial = Path(scratch, "export")
        for name, rows in plan.rows.items():
            _create(partial / name, rows, shapes, manifest.camera)
        _fill(partial, plan, store, manifest, report)
        out.mkdir(exist_ok=True)
        for folder in list(partial.iterdir()):
            shutil.move(folder, out)
    if surplus := sum(rows for name, rows in plan.rows.items() if name.startswith(f"{SURPLUS}.")):
        log.warning(
            "%d held-out clips are in %s.h5, where the authors' loader does not look: it splits by row number, and "
            "there are too few other clips to fill the rows between them.", surplus, out / SURPLUS,
        )  # fmt: skip
    return [out / name for name in plan.rows]


def lay_out(counts: Mapping[Kind, int]) -> Plan:
    """Give each clip a row that the authors' loader takes for the clip's own split, so that no split leaks.

    Each environment fills whole rounds of ten rows. What is left of all of them is pooled, in files that end where the
    next row's split has run out. Held-out clips that still have no row go to one file outside the layout.
    """
    plan, left = Plan({}, defaultdict(deque)), Counter(counts)

    def place(file: str, kind: Kind) -> None:
        row = plan.rows.get(file, 0)
        plan.slots[kind].append((file, row))
        plan.rows[file], left[kind] = row + 1, left[kind] - 1

    environments = sorted({environment for _, environment in counts})
    for environment, folder in zip(environments, _folders(environments), strict=True):
        rounds = min(left["train", environment] // 8, left["val", environment], left["test", environment])
        for row in range(10 * rounds):
            place(f"{folder}/{row // FILE_ROWS:06d}/output.h5", (split_of(row), environment))

    pools = {split: [kind for kind in left.elements() if kind[0] == split] for split in SPLITS}
    number = 0
    while pools["train"]:
        file, number = f"{MIXED}/{number:06d}/output.h5", number + 1
        while (row := plan.rows.get(file, 0)) < FILE_ROWS and pools[split_of(row)]:
            place(file, pools[split_of(row)].pop())
    for kind in pools["val"] + pools["test"]:
        place(f"{SURPLUS}.h5", kind)
    return plan


def _folders(environments: list[str]) -> Iterator[str]:
    """Names that are safe on any file system, and distinct even where case is ignored."""
    taken = {MIXED}
    for environment in environments:
        name = re.sub(r"[^\w-]", "_", environment)[:60] or "_"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        yield name


def _shapes(camera: Camera, depth: bool) -> dict[str, tuple[tuple[int, ...], np.typing.DTypeLike]]:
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


def _create(
    path: Path, rows: int, shapes: Mapping[str, tuple[tuple[int, ...], np.typing.DTypeLike]], camera: Camera
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for node, (shape, kind) in shapes.items():
            file.create_dataset(node, (rows, *shape), kind)
        file.attrs[layout.CAMERA] = np.bytes_(json.dumps({"fov_deg": camera.fov_deg, "fps": camera.fps}))
        file.attrs["convention"] = np.bytes_(f"{CONVENTION}\n")  # PyTables tries to unpickle text that ends in a stop


def _fill(folder: Path, plan: Plan, store: Store, manifest: Manifest, report: Report) -> None:
    done = 0
    report(done, manifest.clips)
    for shard in manifest.shards:
        with ExitStack() as stack:
            files: dict[str, dict[str, h5py.Dataset]] = {}  # looking a node up costs as much as writing a row
            for clip in _read_clips(store, shard):
                if not (slots := plan.slots[shard.split, clip.info["environment"]]):
                    raise DamagedShard(store, shard, "its environments are not those that the manifest lists")
                name, row = slots.popleft()
                if name not in files:
                    files[name] = dict(stack.enter_context(h5py.File(folder / name, "r+")))
                _write_clip(files[name], row, clip, shard.split, manifest.camera)
        done += shard.clips
        report(done, manifest.clips)


def _read_clips(store: Store, shard: Shard) -> Iterator[Clip]:
    if not intact(store, [shard]):
        raise DamagedShard(store, shard, "it is missing, or its checksum is not the manifest's")

    def unpack(key: str, members: dict[str, bytes]) -> Clip:
        return decode(
            key, {field: data for field, data in members.items() if field.startswith(("json", "rgb", "depth"))}
        )

    stored = read_shard(store, shard)
    with ThreadPoolExecutor(THREADS) as pool:
        while batch := list(islice(stored, 2 * THREADS)):
            yield from pool.map(unpack, *zip(*batch, strict=True))


def _write_clip(file: Mapping[str, h5py.Dataset], row: int, clip: Clip, split: Split, camera: Camera) -> None:
    note = Note(
        key=clip.key, split=split, **{name: clip.info[name] for name in ("environment", "height", "conditions")}
    )
    file[layout.TABLE][row] = write_row(clip.info, camera.times)
    file[layout.NOTES][row] = note.model_dump_json().encode()
    frames, short = clip.rgb.transpose(0, 3, 1, 2), file[layout.SHORT_VIDEOS]
    margin = (len(frames) - short.shape[1]) // 2
    short[row] = frames[margin : len(frames) - margin]
    if margin:
        file[layout.VIDEOS][row] = frames
    if clip.depth is not None:
        file[layout.DEPTH][row] = np.minimum(clip.depth[len(frames) // 2], SKY)
