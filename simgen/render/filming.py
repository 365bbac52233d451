"""From shots to footage."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

import numpy as np

from simgen.render.cpu.renderer import Renderer
from simgen.render.samples import soften
from simgen.render.shot import Lit, Shot, Stretch, cross_fade
from trajectories.simulator import Footage, Output


class Painter(Protocol):
    """What draws colour frames: the CPU's `Renderer`, or a GPU's."""

    batch: int

    def colour(self, stretches: Iterable[Lit]) -> Iterator[tuple[Stretch, Iterable[np.ndarray]]]: ...


def colour_frames(shots: Sequence[Shot], painter: Painter) -> Iterator[np.ndarray]:
    """Every frame of some shots in one world, before the lens softens it."""
    return cross_fade(painter.colour(chain.from_iterable(shot.lit_stretches() for shot in shots)))


def film(shots: Sequence[Shot], outputs: Container[Output], renderer: Renderer, painter: Painter) -> list[Footage]:
    """Ground truth is always drawn on the CPU, so that it does not depend on the device."""
    frames, films = colour_frames(shots, painter), []
    for shot in shots:
        size = len(shot.trajectory), shot.camera.height, shot.camera.width
        rgb, depth, classes = np.empty((*size, 3), np.uint8), None, None
        for frame, softened in zip(islice(frames, len(rgb)), rgb, strict=True):
            soften(frame, softened)
        if outputs:
            depth, classes = np.empty(size, np.float32), np.empty(size, np.uint8)
            drawn = (renderer.truth(stretch, segmentation="segmentation" in outputs) for stretch in shot.stretches())
            for number, (distances, ids) in enumerate(chain.from_iterable(drawn)):
                depth[number] = distances
                if ids is not None:
                    classes[number] = ids
        films.append(Footage(rgb, depth, classes).with_outputs(outputs, shot.trajectory.poses, shot.camera))
    return films
