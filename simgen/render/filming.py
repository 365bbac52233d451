"""From shots to footage."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

import numpy as np

from simgen.render.cpu.renderer import Renderer
from simgen.render.layout import FROM_NED
from simgen.render.samples import soften
from simgen.render.shot import Lit, Shot, Stretch, cross_fade
from trajectories.flow import RigidMotions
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
        rgb, depth, classes, instances, moved = np.empty((*size, 3), np.uint8), None, None, None, None
        for frame, softened in zip(islice(frames, len(rgb)), rgb, strict=True):
            soften(frame, softened)
        if outputs:
            depth, classes = np.empty(size, np.float32), np.empty(size, np.uint8)
            drawn = (renderer.truth(stretch, segmentation="segmentation" in outputs) for stretch in shot.stretches())
            parts = np.zeros(size, np.int32)
            for number, truth in enumerate(chain.from_iterable(drawn)):
                for whole, one in zip((depth, classes, parts), truth, strict=True):
                    if one is not None:
                        whole[number] = one
            if shot.parts:
                instances = np.append(np.uint8(0), shot.parts.movers)[parts]
                moved = RigidMotions(parts, FROM_NED @ shot.parts.matrices)
        footage = Footage(rgb, depth, classes, instances=instances, entries=shot.entries)
        films.append(footage.with_outputs(outputs, shot.trajectory.poses, shot.camera, moved))
    return films
