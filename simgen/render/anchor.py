"""What the cells of a factorial block share around t = 0, so that their frames there are the same, and cost less."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgen.render.layout import FROM_NED, DrawList
from simgen.render.packing import Packed
from simgen.render.selection import select
from trajectories.camera import Camera
from trajectories.trajectory import Trajectory

REACH = 2.5  # metres of path before and after t = 0
SAME_POINT = 0.05  # metres. With an even number of frames, paths that bend do not quite meet between the middle two


@dataclass(frozen=True)
class Anchor:
    """A ball about the eye at t = 0, and what is drawn from anywhere in it. Axes are east, north, up."""

    origin: np.ndarray
    radius: float
    items: DrawList
    lit: dict[str, Any] = field(default_factory=dict)
    """What the latest conditions add to it."""


class Anchors:
    """Those of the latest block in a world. There are several if a factor, such as height, moves the eye."""

    def __init__(self, world: Packed) -> None:
        self.world = world
        self._block: Sequence[Trajectory] = ()
        self._found: list[Anchor] = []

    def find(self, trajectory: Trajectory, block: Sequence[Trajectory], camera: Camera) -> Anchor | None:
        if len(block) < 2:
            return None
        if block is not self._block:
            self._block, self._found = block, []
        middle = trajectory.middle_position
        origin = FROM_NED[:3, :3] @ middle
        for anchor in self._found:
            if math.dist(anchor.origin, origin) < SAME_POINT:
                return anchor
        points = np.concatenate([one.positions for one in block if math.dist(one.middle_position, middle) < SAME_POINT])
        radius = min(float(np.linalg.norm(points - middle, axis=1).max()), REACH + SAME_POINT)
        self._found.append(
            Anchor(
                origin, radius, select(self.world.geometry, origin, np.zeros(3), radius + camera.spread, camera.focal)
            )
        )
        return self._found[-1]
