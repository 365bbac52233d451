"""From shots to footage."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np

from simgen.render.cpu.renderer import Renderer
from simgen.render.layout import FROM_NED
from simgen.render.resampling import resample
from simgen.render.sensor import Images, record
from simgen.render.shot import Lit, Shot, Stretch, cross_fade
from trajectories.flow import RigidMotions
from trajectories.simulator import Footage, Output


class Painter(Protocol):
    """What draws colour frames: the CPU's `Renderer`, or a GPU's."""

    batch: int

    def colour(self, stretches: Iterable[Lit]) -> Iterator[tuple[Stretch, Iterable[np.ndarray]]]: ...


def colour_frames(shots: Sequence[Shot], painter: Painter) -> Iterator[np.ndarray]:
    """Every frame of some shots in one world, as its pinhole views stacked top to bottom."""
    return cross_fade(painter.colour(chain.from_iterable(shot.lit_stretches() for shot in shots)))


def recorded_frames(shots: Sequence[Shot], painter: Painter) -> Images:
    """Every frame of some shots in one world, as their cameras record it."""

    def ideal(*some: Shot) -> Images:
        camera = some[0].camera
        size = len(camera.eyes) or 1, camera.height, camera.width, 3
        return (resample(views, camera, np.empty(size, np.uint8)) for views in colour_frames(some, painter))

    if any(shot.camera.effects for shot in shots):
        return chain.from_iterable(record(shot, ideal) for shot in shots)
    return ideal(*shots) if shots else iter(())


def film(shots: Sequence[Shot], outputs: Container[Output], renderer: Renderer, painter: Painter) -> list[Footage]:
    """Ground truth is always drawn on the CPU, so that it does not depend on the device."""
    frames, films = recorded_frames(shots, painter), []
    for shot in shots:
        size = len(shot.eyes) or 1, len(shot.trajectory), shot.camera.height, shot.camera.width
        arrays, moved = {"rgb": np.empty((*size, 3), np.uint8)}, None
        for number, images in enumerate(islice(frames, size[1])):
            arrays["rgb"][:, number] = images
        if outputs:
            arrays["depth"], arrays["segmentation"], parts = _truth(shot, size, "segmentation" in outputs, renderer)
            if shot.parts:
                arrays["instances"] = np.append(np.uint8(0), shot.parts.movers)[parts]
                moved = RigidMotions(parts if shot.eyes else parts[0], FROM_NED @ shot.parts.matrices)
        own: dict[str, Any] = arrays if shot.eyes else {name: array[0] for name, array in arrays.items()}
        footage = Footage(**own, entries=shot.entries, eyes=shot.eyes)
        films.append(footage.with_outputs(outputs, shot.trajectory.poses, shot.camera, moved))
    return films


def _truth(shot: Shot, size: tuple[int, ...], segmentation: bool, renderer: Renderer) -> tuple[np.ndarray, ...]:
    """The maps of `Truth`, as (eyes, T, H, W)."""
    maps: tuple[np.ndarray, ...] = np.empty(size, np.float32), np.empty(size, np.uint8), np.zeros(size, np.int32)
    drawn = chain.from_iterable(renderer.truth(stretch, segmentation=segmentation) for stretch in shot.stretches())
    for number, truth in enumerate(drawn):
        frame, eye = divmod(number, size[0])
        for whole, one in zip(maps, truth, strict=True):
            if one is not None:
                whole[eye, frame] = one
    return maps
