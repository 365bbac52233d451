"""Rigid parts that move. Each is an item at the end of a draw list, with a pose of its own in every frame."""

from typing import NamedTuple

import numpy as np

from simgen.render.jit import kernel
from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, PLACE, RADIUS, SIZE, TINT, DrawList
from simgen.render.packing import Packed


class Parts(NamedTuple):
    """The parts of all the movers in a shot. Axes are east, north, up."""

    models: np.ndarray  # (n,): each one's number in the world's `Geometry`
    matrices: np.ndarray  # (n, T, 4, 4): from its model to the world. They scale alike along every axis
    tints: np.ndarray  # (n, 3)
    movers: np.ndarray  # uint8 (n,): whose part it is, from 1


class Moving(NamedTuple):
    """Those parts as one stretch draws them."""

    places: np.ndarray  # (T, n, PLACE)
    levels: np.ndarray  # int32 (n, 2): first pack and number of packs

    def after(self, items: DrawList) -> DrawList:
        """A new draw list that ends in the parts, as they are in the first frame."""
        counts = self.levels[:, 1]
        spans = np.column_stack([self.levels, (len(items.owner) + counts.cumsum(dtype=np.int32) - counts) * LANES])
        owner = np.repeat(np.arange(len(counts), dtype=np.int32) + len(items.places), counts)
        return DrawList(*map(np.concatenate, zip(items, (self.places[0], spans, owner), strict=True)))

    @property
    def ids(self) -> int:
        """How many triangle ids they take."""
        return int(self.levels[:, 1].sum()) * LANES

    def pose(self, items: DrawList, frame: int) -> DrawList:
        """Move the parts at the end of a draw list to where they are in a frame, and return a list of them alone."""
        first = len(items.places) - len(self.levels)
        items.places[first:] = self.places[frame]
        return DrawList(items.places[first:], items.spans[first:], items.owner)


def moving(world: Packed, parts: Parts, frames: slice, origin: np.ndarray, eyes: np.ndarray, focal: float) -> Moving:
    """Some frames' parts about `origin`, each at the level of detail that it needs when it is nearest the eye."""
    matrices, geometry = np.ascontiguousarray(parts.matrices[:, frames]), world.geometry
    places = np.zeros((len(eyes), len(matrices), PLACE), np.float32)
    _fill_places(matrices, world.spheres[parts.models], origin, places)
    places[..., TINT:SIZE] = parts.tints
    gaps = np.linalg.norm(places[..., CENTRE:RADIUS] - eyes[:, None], axis=2).min(axis=0) - places[0, :, RADIUS] / 2
    level = (geometry.lod_thresholds[parts.models, 1:] < (gaps / focal / places[0, :, SIZE])[:, None]).sum(axis=1)
    return Moving(places, geometry.levels[parts.models, level])


@kernel
def _fill_places(matrices: np.ndarray, spheres: np.ndarray, origin: np.ndarray, places: np.ndarray) -> None:
    for frame in range(len(places)):
        for part in range(len(matrices)):
            place, matrix, (x, y, z, radius) = places[frame, part], matrices[part, frame], spheres[part]
            for axis in range(3):
                a, b, c, shift = matrix[axis]
                shift -= origin[axis]
                place[4 * axis], place[4 * axis + 1], place[4 * axis + 2], place[4 * axis + 3] = a, b, c, shift
                place[CENTRE + axis] = a * x + b * y + c * z + shift
            place[SIZE] = np.sqrt(a * a + b * b + c * c)
            place[RADIUS] = radius * place[SIZE]
