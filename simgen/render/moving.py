"""Rigid parts that move. Each is an item at the end of a draw list, with a pose of its own in every frame."""

from typing import NamedTuple

import numpy as np

from simgen.render.jit import kernel
from simgen.render.lanes import LANES
from simgen.render.layout import CENTRE, COLUMNS, RADIUS, SIZE, TINT, DrawList
from simgen.render.packing import Packed


class Parts(NamedTuple):
    """The parts of all the movers in a shot. Axes are east, north, up."""

    models: np.ndarray  # (n,): each one's number in the world's `Geometry`
    matrices: np.ndarray  # (n, T, 4, 4): from its model to the world. They scale alike along every axis
    tints: np.ndarray  # (n, 3)
    movers: np.ndarray  # uint8 (n,): whose part it is, from 1


class Moving(NamedTuple):
    """Those parts as one stretch draws them."""

    transforms: np.ndarray  # (T, n, COLUMNS)
    levels: np.ndarray  # int32 (n, 2): first pack and number of packs

    def after(self, items: DrawList) -> DrawList:
        """A new draw list that ends in the parts, as they are in the first frame."""
        counts = self.levels[:, 1]
        spans = np.column_stack([self.levels, (len(items.owner) + counts.cumsum(dtype=np.int32) - counts) * LANES])
        owner = np.repeat(np.arange(len(counts), dtype=np.int32) + len(items.transforms), counts)
        return DrawList(*map(np.concatenate, zip(items, (self.transforms[0], spans, owner), strict=True)))

    @property
    def ids(self) -> int:
        """How many triangle ids they take."""
        return int(self.levels[:, 1].sum()) * LANES

    def pose(self, items: DrawList, frame: int) -> DrawList:
        """Move the parts at the end of a draw list to where they are in a frame, and return a list of them alone."""
        first = len(items.transforms) - len(self.levels)
        items.transforms[first:] = self.transforms[frame]
        return DrawList(items.transforms[first:], items.spans[first:], items.owner)


def moving(world: Packed, parts: Parts, frames: slice, origin: np.ndarray, eyes: np.ndarray, focal: float) -> Moving:
    """Some frames' parts about `origin`, each at the level of detail that it needs when it is nearest the eye."""
    matrices, geometry = np.ascontiguousarray(parts.matrices[:, frames]), world.geometry
    transforms = np.zeros((len(eyes), len(matrices), COLUMNS), np.float32)
    _fill_transforms(matrices, world.spheres[parts.models], origin, transforms)
    transforms[..., TINT:SIZE] = parts.tints
    nearest = np.linalg.norm(transforms[..., CENTRE:RADIUS] - eyes[:, None], axis=2).min(axis=0)
    gaps = nearest - transforms[0, :, RADIUS] / 2
    level = (geometry.lod_thresholds[parts.models, 1:] < (gaps / focal / transforms[0, :, SIZE])[:, None]).sum(axis=1)
    return Moving(transforms, geometry.levels[parts.models, level])


@kernel
def _fill_transforms(matrices: np.ndarray, spheres: np.ndarray, origin: np.ndarray, transforms: np.ndarray) -> None:
    for frame in range(len(transforms)):
        for part in range(len(matrices)):
            transform, matrix, (x, y, z, radius) = transforms[frame, part], matrices[part, frame], spheres[part]
            for axis in range(3):
                a, b, c, shift = matrix[axis]
                shift -= origin[axis]
                row = transform[4 * axis :]
                row[0], row[1], row[2], row[3] = a, b, c, shift
                transform[CENTRE + axis] = a * x + b * y + c * z + shift
            transform[SIZE] = np.sqrt(a * a + b * b + c * c)
            transform[RADIUS] = radius * transform[SIZE]
