"""`simgen preview`: a look at a configuration before spending compute on it."""

import logging
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from shards.store import Location
from simgen.config.corpus import ConfigSource, load_config
from simgen.reports import captions
from simgen.reports.mosaic import mosaic
from simgen.run.clip_maker import ClipMaker, Tally
from simgen.run.fingerprint import check_environments
from trajectories.errors import InputError

MAX_CLIPS = 96
MAX_PIXELS = 2**28  # of all frames together
GAP = 4
MIN_SIDE = 224  # pixels: smaller frames are enlarged, a whole number of times
SHEET_WIDTH = 1400
FONT_SIZE, LINE, LETTERS = 12, 15, 33  # the pixels of a caption's letters and lines, and the letters in a line
CAPTION_ROWS = 8 * LINE  # about
PNG_LEVEL = 3  # three times as quick as the default, for a file 7% larger
FIRST_BLOCK = 32  # from here many clips in a row share their worlds, so few have to be built

log = logging.getLogger(__name__)


def preview(
    out: Location,
    config: ConfigSource = None,
    *,
    clips: int = 24,
    seed: int | None = None,
    world: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Tile up to 96 training clips, with captions: middle frames in a `.png` or `.jpg`, or all in a `.gif`."""
    path = Path(out)
    settings = load_config(config, clips=clips, seed=seed, world=world, overrides=overrides)
    camera, moving = settings.camera, path.suffix.lower() == ".gif"
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".gif"):
        raise InputError(f"{path} should end in .png or .jpg, or in .gif for a moving preview.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    check_environments(settings)
    shown = slice(None) if moving else slice(camera.frames // 2, camera.frames // 2 + 1)
    zoom = math.ceil(MIN_SIDE / max(camera.width, camera.height))
    size = zoom * camera.width * (len(camera.eyes) or 1), zoom * camera.height
    pixels = max(size[0], MIN_SIDE) * (size[1] + CAPTION_ROWS) * len(range(camera.frames)[shown])
    if pixels > MAX_PIXELS:
        raise InputError(f"A clip of {camera.frames:,} frames is too long for a .gif. Use a .png, or `simgen render`.")
    if (count := min(clips, MAX_CLIPS, MAX_PIXELS // pixels)) < clips:
        log.info("The sheet has room for %d clips.", count)
    start, tally = FIRST_BLOCK * len(settings.cells), Tally()
    with closing(ClipMaker(settings.model_copy(update={"device": "cpu"}))) as maker:
        made = maker.clips("train", range(start, start + count), tally)
        frames, texts = zip(*((one.side_by_side()[shown].copy(), _caption(one.info)) for one in made), strict=True)
    tally.check_losses(len(settings.cells))
    for name, left_out in (+tally.movers_left_out).items():
        log.warning(
            "In %s, %d of %d movers found no free location in view.", name, left_out, left_out + tally.movers[name]
        )
    tiles = np.stack([*map(partial(_tile, zoom=zoom), frames, _lettered(texts, max(size[0], MIN_SIDE)))])
    levels = len([*settings.factors.values()][-1]) if settings.factors else 0
    first, *rest = map(Image.fromarray, mosaic(tiles, _columns(tiles, levels), GAP))
    animation: dict[str, Any] = {
        "save_all": True,
        "append_images": rest,
        "loop": 0,
        "duration": max(1000 / camera.fps, 20),
    }
    try:
        first.save(path, **(animation if moving else {"compress_level": PNG_LEVEL}))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _columns(tiles: np.ndarray, levels: int) -> int:
    """At least as many as fill a screen. If there is room, a column for each level of the last factor."""
    height, width = tiles.shape[2:4]
    fitting = max(SHEET_WIDTH // width, round(math.sqrt(len(tiles) * height / width / 2)), 1)
    if 1 < levels <= 1.5 * fitting:
        return min(levels * max(fitting // levels, 1), len(tiles))
    return math.ceil(len(tiles) / math.ceil(len(tiles) / fitting))


def _caption(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Lines of text, each with a part on the left and a part on the right."""
    conditions = textwrap.wrap(captions.conditions(info), LETTERS, max_lines=2, placeholder="...")
    factors = [(factor, "") for factor in captions.factors(info)]
    return [(info["environment"], ""), *factors, *captions.motion(info).items(), *((line, "") for line in conditions)]


def _lettered(texts: Sequence[list[tuple[str, str]]], width: int) -> Iterator[np.ndarray]:
    """Captions as pictures of one size."""
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", FONT_SIZE)
    for lines in texts:
        image = Image.new("RGB", (width, LINE * max(map(len, texts)) + LINE // 2), "white")
        draw = ImageDraw.Draw(image)
        for number, (name, value) in enumerate(lines):
            top = 3 + number * LINE
            draw.text((2, top), " ".join(name.split())[:200], "#555555" if value else "black", font)
            draw.text((MIN_SIDE - 8, top), value, "black", font, anchor="ra")
        yield np.asarray(image)


def _tile(frames: np.ndarray, caption: np.ndarray, zoom: int) -> np.ndarray:
    """Enlarged frames (T, H, W, 3), with every pixel kept sharp, above their caption."""
    frames = frames.repeat(zoom, axis=1).repeat(zoom, axis=2)
    frames = np.pad(frames, [(0, 0), (0, 0), (0, caption.shape[1] - frames.shape[2]), (0, 0)], constant_values=255)
    return np.concatenate([frames, np.broadcast_to(caption, (len(frames), *caption.shape))], axis=1)
