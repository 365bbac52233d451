"""`predict`: a model's estimates of self-motion for each frame of a video."""

import os
from pathlib import Path

import numpy as np
from torch import nn

from dorsalnet import Lens, Model
from dorsalnet.analyses import open_model
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.self_motion import estimate_video
from dorsalnet.analyses.video import open_video
from dorsalnet.lens import check_lens
from shards.store import Location
from shards.store.folder import partial_name
from shards.table import write_csv
from simgen.footage.overlay import draw_motion
from simgen.video import check_destination, write_video
from trajectories.errors import InputError
from trajectories.files import rename


def predict(
    model: nn.Module | Location,
    video: Location | np.ndarray,
    out: Location | None = None,
    *,
    lens: Lens | None = None,
    fps: float | None = None,
    overlay: Location | None = None,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Columns with a row for each frame: `time`, each target, and the `_low` and `_high` ends of its 90% interval.

    Units are s, rad, rad/s and m/s. `lens` is required, and `fps` replaces the video's own rate. `out` names a CSV file
    for the columns, and `overlay` a copy of the video to draw them on. Neither replaces a file without `overwrite`.
    """
    lens = check_lens(lens)
    source = Path(video).expanduser() if isinstance(video, str | os.PathLike) else np.asarray(video)
    table, film = (None if path is None else Path(path).expanduser() for path in (out, overlay))
    if table:
        _check_table(table, overwrite)
    if film:
        if isinstance(source, Path) and film.resolve() in (source.resolve(), *source.resolve().parents):
            raise InputError(f"{film} is the video itself. Draw on a copy with another name.")
        check_destination(film, 1, overwrite=overwrite)
    opened = model if isinstance(model, nn.Module) else open_model(model)
    if not isinstance(opened, Model) or opened.head is None:
        raise InputError("This model has no self-motion head, so it predicts nothing. `features` saves its layers.")
    if len(opened.eyes) > 1:
        raise InputError(f"This model sees through the eyes {', '.join(opened.eyes)} at once, and a video has one.")

    with open_video(source, fps) as found:
        columns = estimate_video(opened, steps(found.frames, "Estimating", found.count), lens)
    if table:
        _write_table(table, columns)
    if film:
        times = columns["time"]
        with open_video(source, fps) as found:
            rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            drawn = (draw_motion(frame, lens, row) for frame, row in zip(found.frames, rows, strict=True))
            write_video(film, steps(drawn, "Drawing", len(times)), (len(times) - 1) / times[-1], overwrite=overwrite)
    return columns


def _check_table(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .csv.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            names = file.readline(10_000).strip().split(b",")
        if names[0] != b"time" or not names[-1].endswith(b"_high"):
            raise InputError(f"{path} exists, and holds no predictions. Choose another name, or add --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")


def _write_table(path: Path, columns: dict[str, np.ndarray]) -> None:
    """It appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name[:40]))
    try:
        write_csv(partial, {name: one if name == "time" else one.astype(np.float32) for name, one in columns.items()})
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
