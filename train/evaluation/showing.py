"""Showing a corpus's clips to a model that was trained with another camera."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dorsalnet import Lens, Model
from dorsalnet.analyses.frames import fitter
from dorsalnet.analyses.self_motion import RATES, at_rate, caveat, match, rate_gains
from dorsalnet.analyses.video import Frame
from dorsalnet.bins import HEADINGS
from dorsalnet.centre import FRAMES
from shards.dataset import LENS
from trajectories.camera import Camera


def run(model: Model, camera: Camera, batch: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, float]]:
    """What calling the model gives for a batch, and the factor that takes each target from that to true units."""
    if _same_camera(model, camera):
        return model(batch["rgb"]), dict.fromkeys(model.spec.bins, 1.0)
    fovs = batch[LENS].tolist() if LENS in batch else [camera.fov_deg] * len(batch["rgb"])
    shown = [_shown(model, camera, fov, clip) for fov, clip in zip(fovs, batch["rgb"].cpu().numpy(), strict=True)]
    clips, lenses, gains = zip(*shown, strict=True)
    outputs = model(np.stack(clips), torch.tensor(lenses) if model.spec.fov_range_deg else None)
    return outputs, {target: gains[0] if target in RATES else 1.0 for target in model.spec.bins}


def caveats(model: Model, camera: Camera) -> list[str]:
    """What a user should know of how the corpus's camera differs from the model's."""
    notes = []
    if not _same_camera(model, camera):
        size = camera.height, camera.width
        shown, _ = match(model, _lens(camera, camera.fov_deg), size)
        drawn = ", each from its own lens, of which these are the widest" * bool(camera.min_fov_deg)
        notes.append(f"The clips were brought from {_describe(camera)} to {_describe(shown)}{drawn}.")
        notes += filter(None, [caveat(model, _lens(camera, camera.min_fov_deg or camera.fov_deg), size)])
        if camera.fps > model.fps and (others := model.spec.bins.keys() - {*RATES, *HEADINGS}):
            notes.append(f"Short clips are shown frame for frame, which biases {min(others)} if it is a rate.")
    if _directions(camera.eyes) != _directions(model.spec.eyes):
        notes.append(
            "These eyes look another way, from the head, than those that the model was trained on. Labels belong to "
            "the head, so expect wrong headings and rotations."
        )
    if camera.frames != model.frames and min(camera.frames, model.frames) < FRAMES:
        notes.append(f"The corpus's clips have {camera.frames} frames, but the model was trained on {model.frames}.")
    return notes


def _shown(model: Model, camera: Camera, fov_deg: float, clip: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A clip as the model is to see it, the field of view of that, and the gain of the model's rates."""
    if clip.shape[3] > 3:
        eyes = [_shown(model, camera, fov_deg, eye) for eye in np.split(clip, clip.shape[3] // 3, 3)]
        return np.concatenate([eye[0] for eye in eyes], 3), *eyes[0][1:]
    lens = _lens(camera, fov_deg)
    model, view = match(model, lens, clip.shape[1:3])
    near = np.abs(camera.times) <= model.frames / model.fps + 1 / camera.fps  # the model reads only the middle
    frames = [Frame(index / camera.fps, pixels) for index, pixels in enumerate(clip[near])]
    timed = list(at_rate(model, frames, lens, view))
    if len(timed) < min(len(frames), model.frames, FRAMES):  # the clip is too brief to be thinned out
        timed = [(seconds, fitter(view, lens)(pixels, aspect)) for seconds, pixels, aspect in frames]
    ticks, pixels = map(np.array, zip(*timed, strict=True))
    return pixels, model.fov_deg, rate_gains(ticks, np.array(len(ticks) // 2), model.fps).item()


def _directions(eyes: Iterable[Any]) -> list[tuple[float, float]]:
    return [(eye.yaw_deg, eye.pitch_deg) for eye in eyes] or [(0, 0)]


def _lens(camera: Camera, fov_deg: float) -> Lens:
    return Lens(fov_deg=fov_deg, projection=camera.projection)


def _same_camera(model: Model, camera: Camera) -> bool:
    keys = "fov_deg", "fps", "width", "height"
    alike = all(math.isclose(getattr(camera, key), getattr(model, key), rel_tol=1e-4) for key in keys)
    return alike and camera.projection == model.projection and not camera.min_fov_deg


def _describe(camera: Camera | Model) -> str:
    optics = f"{camera.width}x{camera.height} {camera.projection} of {camera.fov_deg:.4g} degrees"
    return f"a {optics} at {camera.fps:.4g} frames a second"
