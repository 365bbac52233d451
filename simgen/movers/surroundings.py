"""What a world has for movers to go on and to avoid. Axes are east, north, up."""

import math
from functools import cached_property

import numpy as np

from simgen.movers.footing import Footing, boxes_within, footings, height_under
from simgen.movers.obstacles import Obstacles, pack_bounds
from simgen.render.layout import CENTRE, RADIUS
from simgen.render.packing import Packed

SPARE = 1.5  # a search reaches this much farther than it was asked to, so that the next can use its result


class Surroundings:
    def __init__(self, world: Packed) -> None:
        self.world = world
        self._last: dict[bool, tuple[tuple[float, float], float, Footing, Obstacles]] = {}

    @cached_property
    def _footings(self) -> tuple[Footing, Footing]:
        return footings(self.world.source)

    @cached_property
    def _instance_boxes(self) -> np.ndarray:
        instances = self.world.geometry.instances
        return np.hstack([instances[:, CENTRE : CENTRE + 2] + sign * instances[:, RADIUS, None] for sign in (-1, 1)])

    @cached_property
    def _bounds(self) -> np.ndarray:
        return pack_bounds(self.world.geometry)

    @property
    def has_roads(self) -> bool:
        return bool(len(self._footings[1].boxes))

    def around(self, point: np.ndarray, reach: float, *, roads: bool) -> tuple[Footing, Obstacles]:
        """The ground, or the roads, and the obstacles: at least those within reach of a point."""
        location, last = (point[0], point[1]), self._last.get(roads)
        if last is None or last[0] != location or last[1] < reach:
            (corners, boxes), reach = self._footings[roads], reach * SPARE
            near = _within(boxes, location, reach)
            ground = Footing(corners.take(near, axis=0), boxes.take(near, axis=0))
            last = self._last[roads] = (
                location,
                reach,
                ground,
                Obstacles(_within(self._instance_boxes, location, reach), self._bounds),
            )
        return last[2:]

    def level_under(self, eye: np.ndarray) -> float:
        """The height of the ground under an eye, or of the eye if there is none."""
        level = height_under(self._footings[0], *eye)
        return float(eye[2]) if math.isnan(level) else level


def _within(boxes: np.ndarray, location: tuple[float, float], reach: float) -> np.ndarray:
    found = np.empty(len(boxes) + 1, np.int32)
    return found[: boxes_within(boxes, *location, reach, found)]
