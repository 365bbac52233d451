"""Where one may stand in a world, how high its ground is, and where it ends. Axes are east, north, up."""

from functools import cached_property
from typing import Any

import numpy as np

from simgen.render.jit import kernel
from simgen.render.layout import CENTRE, RADIUS
from simgen.render.packing import Packed
from simgen.render.raycast import raycast

MARGIN = 2.0  # metres that the eye may go beyond the edge of a world that states no limits
MIN_HEADROOM = 10.0  # and over its top, if it has no roof. Over a wide world it may go half its width
MAX_STEP, MAX_SLOPE, SKIN = 0.3, 0.7, 0.01  # from a known spot to the floor beside it
ROOF_PROBES = 64
POINTS_AT_ONCE = 256
UP = np.array([0.0, 0, 1])


class Ground:
    def __init__(self, world: Packed) -> None:
        self.world, self.floors = world, np.concatenate(world.source.floors).astype(float)
        (x1, y1, _), (x2, y2, _) = (self.floors[:, 1:] - self.floors[:, :1]).transpose(1, 2, 0)
        self._areas = np.cumsum(np.abs(x1 * y2 - x2 * y1))

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray:
        share, first, second = rng.random(3)
        first, second = sorted((first, second))
        triangle = self.floors[np.searchsorted(self._areas, share * self._areas[-1])]
        return np.array([first, second - first, 1 - second]) @ triangle

    def heights(self, points: np.ndarray) -> np.ndarray:
        """At points (n, 2), or NaN. Of several storeys it is the highest."""
        if not self.world.source.ground:
            return self._beside_floors(points)
        heights = np.full(len(points), np.nan)
        for start in range(0, len(points), POINTS_AT_ONCE):  # neighbours along a path share their few triangles
            some = np.ascontiguousarray(points[start : start + POINTS_AT_ONCE])
            _highest(*self._triangles, some, some.min(axis=0), some.max(axis=0), heights[start:])
        return heights

    def contains(self, points: np.ndarray) -> bool:
        """Whether points (n, 3) are all within the world's limits."""
        low, high = self.limits
        return bool(((points >= low) & (points <= high)).all())

    @cached_property
    def limits(self) -> np.ndarray:
        """The least and the greatest x, y and z."""
        if limits := self.world.source.limits:
            bottom = self.floors[..., 2].min() - max(limits[:2])  # where no ground stops the eye, as among dots
            return np.array([[-limits[0], -limits[1], bottom], limits])
        source, placed = self.world.source, self.world.geometry.instances[: -self._chunks or None]
        points = [one.reshape(-1, 3) for one in (self.floors, *(mesh.corners for mesh in source.meshes)) if len(one)]
        points += [placed[:, CENTRE:RADIUS] + sign * placed[:, RADIUS, None] for sign in (-1, 1) if len(placed)]
        low, high = np.min([one.min(axis=0) for one in points], 0), np.max([one.max(axis=0) for one in points], 0)
        top = high[2] + max(MIN_HEADROOM, (high - low)[:2].max() / 2)
        if source.setting == "indoors":
            spots = self.floors[np.linspace(0, len(self.floors) - 1, ROOF_PROBES).astype(int)].mean(axis=1)
            roofs = top - self._drop(np.column_stack([spots[:, :2], np.full(len(spots), top)]))
            top = roofs.max() if np.mean(roofs > spots[:, 2] + SKIN) > 0.5 else top
        return np.array([low - MARGIN, [*(high[:2] + MARGIN), top]])

    @property
    def _chunks(self) -> int:
        geometry = self.world.geometry
        return int(np.count_nonzero(geometry.lod_thresholds[:, 0] == 0))

    @cached_property
    def _triangles(self) -> tuple[np.ndarray, np.ndarray]:
        """Their corners (n, 3, 3), and their boxes from above (n, 4)."""
        corners = np.concatenate(self.world.source.ground).astype(float)
        a, b, c = corners[:, :, :2].swapaxes(0, 1)
        return corners, np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)])

    @cached_property
    def _spots(self) -> Any:
        from scipy.spatial import KDTree

        spots = self.floors[:, 0]
        return KDTree(spots * [1, 1, 0] + np.outer(spots[:, 2].max() - spots[:, 2], UP) * 0.1), spots[:, 2]

    def _beside_floors(self, points: np.ndarray) -> np.ndarray:
        """A scene file has only spots to stand on, so look down for a surface that is level with the nearest."""
        tree, heights = self._spots
        nearest = tree.query(np.column_stack([points, np.zeros(len(points))]))[1]
        rise = np.linalg.norm(tree.data[nearest, :2] - points, axis=1) * MAX_SLOPE + SKIN
        found = np.full(len(points), np.nan)
        for step in np.minimum(rise, MAX_STEP), rise:  # first from low down, so as to look under tables
            drops = self._drop(np.column_stack([points, heights[nearest] + step]))
            found = np.where(np.isnan(found) & (drops <= 2 * step), heights[nearest] + step - drops, found)
        return found

    def _drop(self, points: np.ndarray) -> np.ndarray:
        return raycast(self.world.geometry, points, np.broadcast_to(-UP, points.shape))


@kernel
def _highest(
    corners: np.ndarray, boxes: np.ndarray, points: np.ndarray, low: np.ndarray, high: np.ndarray, heights: np.ndarray
) -> None:
    for triangle in range(len(boxes)):
        box = boxes[triangle]
        if box[0] > high[0] or box[1] > high[1] or box[2] < low[0] or box[3] < low[1]:
            continue
        a, b, c = corners[triangle, 0], corners[triangle, 1], corners[triangle, 2]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        for point in range(len(points)):
            x, y = points[point, 0] - a[0], points[point, 1] - a[1]
            to_b = (x * (c[1] - a[1]) - y * (c[0] - a[0])) / area
            to_c = (y * (b[0] - a[0]) - x * (b[1] - a[1])) / area
            if to_b >= -1e-9 and to_c >= -1e-9 and to_b + to_c <= 1 + 1e-9:
                height = a[2] + to_b * (b[2] - a[2]) + to_c * (c[2] - a[2])
                if not heights[point] > height:
                    heights[point] = height
