"""Finding and vetting HDF5 files in the authors' layout."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from shards.hdf5.layout import CAMERA, COLUMNS, NOTES, SHORT_VIDEOS, TABLE, VIDEOS, split_of
from shards.manifest import Split
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.settings import explain

SUFFIXES = (".h5", ".hdf5")
MAX_ROWS = 1_000_000  # in one file. The authors' have 3,600.
MAX_ROW_BYTES = 4096  # of the table and the notes, which are read whole

FOOTAGE = "To import a video or images, give their --poses."


class Note(BaseModel):
    """What is known of a clip beyond its row of the table."""

    key: str = ""
    split: Split
    environment: str
    height: FiniteFloat | None = None
    conditions: dict[str, FiniteFloat | str] = {}


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    name: str  # its path below the folder that is imported
    node: str
    camera: Camera
    table: np.ndarray  # float64 (rows, COLUMNS)
    notes: list[Note]


def read_sources(root: Path, long: bool) -> list[Source]:
    """Every file at or below `root`, in a fixed order."""
    if root.is_file():
        return [_read_source(root, root.name, long)]
    if not root.is_dir():
        raise InputError(f"{root} does not exist.")
    paths: dict[Path, Path] = {}  # by real path, so that links bring no clip in twice
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if paths.setdefault(here.resolve(), here) != here:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):  # macOS leaves ._output.h5 about
                paths.setdefault((here / name).resolve(), here / name)
    files = [path for path in paths.values() if not path.is_dir()]
    if not files:
        raise InputError(f"There is no .h5 file below {root}. Expected {root}/<environment>/<run>/output.h5. {FOOTAGE}")
    return [_read_source(path, path.relative_to(root).as_posix(), long) for path in files]


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except OSError as error:
        raise InputError(
            f"{path} cannot be read as HDF5: {error}. Fetch it again, or move it away. {FOOTAGE}"
        ) from None


def _read_source(path: Path, name: str, long: bool) -> Source:
    with opened(path) as file:
        try:
            table = _read_table(_dataset(file, TABLE))
            node = VIDEOS if long or (VIDEOS in file and SHORT_VIDEOS not in file) else SHORT_VIDEOS
            camera = _read_camera(_dataset(file, node), len(table), json.loads(file.attrs.get(CAMERA, "{}")))
            return Source(path, name, node, camera, table, _read_notes(file, path, len(table)))
        except ValidationError as error:
            raise InputError(f"{path} cannot be imported: in /{NOTES}, {explain(error)}.") from None
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} cannot be imported: {error}.") from None


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    link = file.get(name, getlink=True)
    if link is None:
        raise ValueError(f"it has no /{name}")
    node = file[name] if isinstance(link, h5py.HardLink) else None
    # HDF5 can point at any file on this machine, whose bytes would then end up in a corpus
    if not isinstance(node, h5py.Dataset) or node.is_virtual or node.external or not node.shape:
        raise ValueError(f"/{name} is not an array that is stored in the file itself")
    return node


def _read_whole(node: h5py.Dataset) -> np.ndarray:
    if node.ndim != 1 or len(node) > MAX_ROWS or node.dtype.itemsize > MAX_ROW_BYTES:
        raise ValueError(f"{node.name} must be a table of at most {MAX_ROWS:,} rows of {MAX_ROW_BYTES} bytes")
    return node[:]


def _read_table(node: h5py.Dataset) -> np.ndarray:
    if missing := [column for column in COLUMNS if column not in (node.dtype.names or ())]:
        raise ValueError(f"/{TABLE} lacks the columns {', '.join(missing)}")
    rows = _read_whole(node)
    table = np.column_stack([rows[column] for column in COLUMNS]).astype(float)
    if len(wrong := np.argwhere(~np.isfinite(table))):
        raise ValueError(f"in row {wrong[0, 0]} of /{TABLE}, {COLUMNS[wrong[0, 1]]} is not a finite number")
    return table


def _read_camera(videos: h5py.Dataset, rows: int, lens: Any) -> Camera:
    if videos.ndim != 5 or videos.shape[2] != 3 or videos.dtype != np.uint8:
        raise ValueError(f"{videos.name} is {videos.dtype} {videos.shape}, not uint8 (clips, frames, 3, height, width)")
    if len(videos) != rows:
        raise ValueError(
            f"{videos.name} has {len(videos)} clips but /{TABLE} has {rows} rows. Was its writing cut off?"
        )
    _, frames, _, height, width = videos.shape
    return Camera.parse(lens | {"frames": frames, "height": height, "width": width})


def _read_notes(file: h5py.File, path: Path, rows: int) -> list[Note]:
    if NOTES not in file:
        environment = path.absolute().parent.parent.name
        return [Note(split=split_of(row), environment=environment) for row in range(rows)]
    notes = _read_whole(_dataset(file, NOTES))
    if len(notes) != rows:
        raise ValueError(f"/{NOTES} has {len(notes)} rows but /{TABLE} has {rows}")
    return [Note.model_validate_json(note) for note in notes]
