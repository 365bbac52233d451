"""The surfaces that movers go on. Axes are east, north, up."""

from typing import Any, NamedTuple

import numpy as np

from simgen.render.jit import inline, kernel
from simgen.worlds.mesh import Mesh, unit
from simgen.worlds.world import World

LEVEL = 0.75  # the least upward part of a surface's normal, where the world does not say what its ground is
LAYER = 0.2  # metres: a surface no higher than this over another lies on it, as a road or a rug does


class Footing(NamedTuple):
    corners: np.ndarray  # (n, 3, 3)
    boxes: np.ndarray  # (n, 4): the least and the greatest x and y


def footings(world: World) -> tuple[Footing, Footing]:
    """All of a world's ground, and its roads. A scene file names no ground, so there it is whatever is level."""
    if world.ground:
        meshes = [mesh for mesh in world.meshes if any(mesh.corners is one for one in world.ground)]
        ground = world.ground
    else:
        meshes = [mesh[_is_level(mesh)] for mesh in world.meshes]
        ground = [mesh.corners for mesh in meshes]
    roads = [
        mesh.corners[np.take([one.category == "road" for one in mesh.materials], mesh.material)] for mesh in meshes
    ]
    return _footing(ground), _footing(roads)


def _is_level(mesh: Mesh) -> np.ndarray:
    a, b, c = mesh.corners.swapaxes(0, 1)
    up, sheets = unit(np.cross(b - a, c - a))[:, 2], np.take([one.two_sided for one in mesh.materials], mesh.material)
    return (up > LEVEL) | (sheets & (up < -LEVEL))


def _footing(triangles: list[np.ndarray]) -> Footing:
    corners = np.concatenate([np.empty((0, 3, 3), np.float32), *triangles], dtype=np.float32)
    a, b, c = corners[..., :2].swapaxes(0, 1)
    return Footing(corners, np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)]))


@kernel
def boxes_within(boxes: np.ndarray, x: float, y: float, reach: float, found: np.ndarray) -> int:
    """List in `found` those that come within reach of a point along x and y, and return their number."""
    count = 0
    for number in range(len(boxes)):
        found[count] = number
        count += _holds(boxes, number, x, y, reach)
    return count


@inline
def _holds(boxes: np.ndarray, number: int, x: Any, y: Any, reach: Any) -> bool:
    west, south, east, north = boxes[number, 0], boxes[number, 1], boxes[number, 2], boxes[number, 3]
    return (west <= x + reach) & (east >= x - reach) & (south <= y + reach) & (north >= y - reach)


@kernel
def height_under(ground: Footing, x: float, y: float, z: float) -> float:
    return height_near(ground, x, y, z, z)


@inline
def height_near(ground: Footing, x: Any, y: Any, level: Any, ceiling: Any = np.inf) -> Any:
    """The height of the storey that is nearest a level, at its topmost layer. NaN where there is no ground."""
    best = np.nan
    for triangle in range(len(ground.boxes)):
        if not _holds(ground.boxes, triangle, x, y, 0):
            continue
        a, b, c = ground.corners[triangle, 0], ground.corners[triangle, 1], ground.corners[triangle, 2]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        to_b = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area
        to_c = ((y - a[1]) * (b[0] - a[0]) - (x - a[0]) * (b[1] - a[1])) / area
        if to_b >= -1e-6 and to_c >= -1e-6 and to_b + to_c <= 1.000001:
            height = a[2] + to_b * (b[2] - a[2]) + to_c * (c[2] - a[2])
            if height > ceiling:
                continue
            if abs(height - best) < LAYER:
                best = max(best, height)
            elif not abs(height - level) > abs(best - level):
                best = height
    return best
