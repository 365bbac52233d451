"""A model's estimates of self-motion for video from any camera, in true units."""

import itertools
import logging
from array import array
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from dorsalnet.analyses.bars import find_bars, hide_bars
from dorsalnet.analyses.frames import fitter
from dorsalnet.analyses.retiming import retime
from dorsalnet.analyses.subject import evaluating
from dorsalnet.analyses.video import Frame, Timed, resample
from dorsalnet.bins import HEADINGS
from dorsalnet.camera.contrast import UNSEEN
from dorsalnet.lens import Lens
from dorsalnet.model import Model
from dorsalnet.reprojection import View, seen, widest_view
from trajectories.errors import InputError

log = logging.getLogger(__name__)

RATES = ("yaw_rate", "pitch_rate", "speed", "omega_x", "omega_y", "omega_z")
"""The targets that are per second, and so scale with the frame rate."""
ENDS = ("", "_low", "_high")
CHUNK_PIXELS = 700_000
SEEN_HEIGHT = 0.75  # the least share of its view's height that a lens fills, for a model with a range of lenses
NARROW = 0.7  # the share of a view below which a model is out of its depth
RATE_STEPS = 4  # about a window's middle, over which its frame rate is measured


def match(model: Model, lens: Lens, size: tuple[int, int], aspect: float = 1.0) -> tuple[Model, View]:
    """The model for frames of some height and width, and the view to show it.

    A model with one lens has never seen a still border, which it takes for a still world. So it is shown the frame's
    edges drawn outward.
    """
    if not model.spec.fov_range_deg:
        return model, View.of(model, fill=None)
    shape, (low, high) = (round(SEEN_HEIGHT * model.height), model.width), model.spec.fov_range_deg
    model = model.for_lens(max(widest_view(lens, size, aspect, shape, high).fov_deg, low))
    return model, View.of(model, UNSEEN)


def caveat(model: Model, lens: Lens, size: tuple[int, int], aspect: float = 1.0) -> str | None:
    """What a user should know if a lens is much narrower than any that the model was trained with."""
    model, view = match(model, lens, size, aspect)
    if (share := seen(lens, view, size, aspect)[~view.blank()].mean()) >= NARROW:
        return None
    return (
        f"This lens fills {share:.0%} of the model's view of {model.fov_deg:g} degrees. The less it fills, the worse "
        "the estimates, of heading and speed above all, and their intervals do not show it."
    )


def estimate_video(model: Model, frames: Iterable[Frame], lens: Lens) -> dict[str, np.ndarray]:
    """Columns with a row for each frame: `time`, each target, and the `_low` and `_high` ends of its 90% interval.

    Frames too near either end for a whole window get the estimates of the nearest that has one.
    """
    frames, times, ticks = iter(frames), array("d"), array("d")
    first = next(frames)
    camera = lens, first.pixels.shape[:2], first.aspect
    model, view = match(model, *camera)
    if note := caveat(model, *camera):
        log.warning("Note: %s", note)

    def noted() -> Iterator[Frame]:
        for frame in _without_bars(itertools.chain([first], frames), view.fill):
            times.append(frame.seconds)
            yield frame

    def shown() -> Iterator[np.ndarray]:
        for seconds, pixels in at_rate(model, noted(), lens, view):
            ticks.append(seconds)
            yield pixels

    with evaluating(model):
        parts = list(_along(model, shown()))
    if not parts:
        raise InputError(
            f"The video is too short. The model reads {model.frames} frames at {model.fps:g} a second, and this one "
            f"lasts {times[-1]:.3g} s."
        )
    estimates = np.concatenate(parts)
    middles = np.arange(len(estimates)) + model.frames // 2
    gains = rate_gains(np.array(ticks), middles, model.fps)
    columns = {"time": np.array(times)}
    for target, ends in zip(model.spec.bins, estimates.transpose(1, 2, 0), strict=True):
        value, low, high = ends * (gains if target in RATES else 1.0)
        circular = target == "heading_yaw"
        parts = [np.unwrap(value) if circular else value, low - value, high - value]
        value, below, above = (np.interp(times, np.array(ticks)[middles], part) for part in parts)
        value = (value + np.pi) % (2 * np.pi) - np.pi if circular else value
        columns |= {target + end: value + gap for end, gap in zip(ENDS, (0, below, above), strict=True)}
    return columns


def at_rate(model: Model, frames: Iterable[Frame], lens: Lens, view: View) -> Timed:
    """Frames as the model is shown them. Their rate is exact only if some target's unit is unknown."""
    fit = fitter(view, lens, grey=model.spec.colour == "contrast")
    if model.spec.bins.keys() <= {*RATES, *HEADINGS}:
        return retime(frames, fit, model.fps)
    exact = resample(((seconds, fit(pixels, aspect)) for seconds, pixels, aspect in frames), model.fps)
    return ((tick / model.fps, pixels) for tick, pixels in enumerate(exact))


def rate_gains(ticks: np.ndarray, middles: np.ndarray, fps: float) -> np.ndarray:
    """The true frame rate around some frames over the model's, by which its `RATES` are to be multiplied."""
    before, after = (np.clip(middles + side * RATE_STEPS // 2, 0, len(ticks) - 1) for side in (-1, 1))
    return np.where(after > before, (after - before) / np.maximum(ticks[after] - ticks[before], 1e-9) / fps, 1)


def _without_bars(frames: Iterable[Frame], fill: float | None) -> Iterator[Frame]:
    told = False
    for frame in frames:
        if bars := find_bars(frame.pixels):
            frame = frame._replace(pixels=hide_bars(frame.pixels, bars, fill))
            if any(bars[1]) and not told:
                log.warning("Note: the lens is taken to span the black bars at this video's sides. If not, crop them.")
                told = True
        yield frame


def _along(model: Model, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """The value and the ends (windows, targets, 3) for every run of `model.frames` frames, a chunk at a time."""
    overlap = model.frames - 1
    length = overlap + max(2 * overlap, CHUNK_PIXELS // (model.height * model.width), 1)
    channels = 1 if model.spec.colour == "contrast" else 3  # `at_rate` has made such a model's frames grey
    held: list[np.ndarray] = []
    while len(held := held + list(itertools.islice(frames, length - len(held)))) > overlap:
        video = torch.from_numpy(np.stack([frame[..., :channels] for frame in held]))
        found = model.estimate_along(video.expand(-1, -1, -1, 3))
        yield torch.stack([torch.stack(ends, 1) for ends in found.values()], 1).cpu().double().numpy()
        held = held[len(held) - overlap :]
