"""`simgen preview`: a look at a configuration before spending compute on it."""

import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shards.store import Location
from simgen.config.corpus import ConfigSource, load_config
from simgen.reports.mosaic import mosaic
from simgen.run.clip_maker import ClipMaker
from simgen.run.fingerprint import check_environments
from trajectories.errors import InputError

MAX_CLIPS = 96
MAX_PIXELS = 2**28  # of all frames together
GAP = 2
FIRST_BLOCK = 32  # from here many clips in a row share their worlds, so few have to be built


def preview(
    out: Location,
    config: ConfigSource = None,
    *,
    clips: int = 24,
    seed: int | None = None,
    world: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Tile up to 96 training clips: their middle frames in a `.png` or `.jpg`, or all their frames in a `.gif`."""
    path = Path(out)
    settings = load_config(config, clips=clips, seed=seed, world=world, overrides=overrides)
    camera, moving = settings.camera, path.suffix.lower() == ".gif"
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".gif"):
        raise InputError(f"{path} should end in .png or .jpg, or in .gif for a moving preview.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    check_environments(settings)
    shown = slice(None) if moving else slice(camera.frames // 2, camera.frames // 2 + 1)
    count = min(
        clips, MAX_CLIPS, MAX_PIXELS // (camera.width * camera.height * camera.frames * (len(camera.eyes) or 1))
    )
    with closing(ClipMaker(settings.model_copy(update={"device": "cpu"}))) as maker:
        made = maker.clips("train", range(start := FIRST_BLOCK * len(settings.cells), start + count))
        first, *rest = map(Image.fromarray, _sheet([clip.side_by_side()[shown].copy() for clip in made]))
    animation: dict[str, Any] = {
        "save_all": True,
        "append_images": rest,
        "loop": 0,
        "duration": max(1000 / camera.fps, 20),
    }
    try:
        first.save(path, **(animation if moving else {}))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _sheet(clips: list[np.ndarray]) -> np.ndarray:
    """Clips (T, H, W, 3) side by side, in a sheet about three times as wide as it is high."""
    height, width = clips[0].shape[1:3]
    rows = max(1, round(math.sqrt(len(clips) * width / height / 3)))
    return mosaic(np.stack(clips), math.ceil(len(clips) / rows), GAP)
