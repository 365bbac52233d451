"""The arrays that the kernels read. Their axes are east, north, up, in metres, and their floats are 32-bit."""

from typing import NamedTuple

import numpy as np

FROM_NED = np.array([[0.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
"""Takes north, east, down to east, north, up, and back."""

# Triangles come in packs of 16, one to a lane. A pack has 10 rows: x, y and z of each corner, then the triangles' kind.
PACK_ROWS = 10
PACK = PACK_ROWS * 16
TWO_SIDED, SOLID, TWINNED, CUT_OUT, TWINNED_CUT_OUT = range(5)  # kinds from CUT_OUT on have holes

# Columns of `Geometry.attributes`: for three corners each, then the texture repeats in a metre
NORMALS, COLOURS, UVS, DENSITY, ATTRIBUTES = 0, 9, 18, 24, 25

# Columns of `Geometry.instances` and `DrawList.transforms`, which both start with a 3x4 matrix, and their count
CENTRE, RADIUS, TINT, SIZE, VELOCITY, COLUMNS = 12, 15, 16, 19, 20, 23

# Columns of `Geometry.materials`
COLOUR, SNOW_FROM, TRANSLUCENCY = 0, 3, 4
UNLIT = -(2**31)  # the sign bit of a word in `Geometry.textures`


class Geometry(NamedTuple):
    """A world: models, each at some levels of detail, and instances that place them."""

    packs: np.ndarray  # flat
    attributes: np.ndarray  # (triangles, ATTRIBUTES)
    material: np.ndarray  # int32 (triangles,)
    materials: np.ndarray  # (seasons, materials, 5)
    textures: (
        np.ndarray
    )  # int32 (seasons, materials): where a texture starts in `texels`, times 16, plus log2 of its side
    texels: np.ndarray  # int32, flat: RGBA of every texture's mip levels, smallest first
    levels: np.ndarray  # int32 (models, levels, 2): first pack and number of packs, finest first
    lod_thresholds: np.ndarray  # (models, levels): a level is used once this many metres cover less than a pixel
    """Level 0 has none: there, 0 marks a chunk of the world's own meshes, which is drawn however small it looks."""
    instances: np.ndarray  # (instances, COLUMNS)
    model: np.ndarray  # int32 (instances,)


class DrawList(NamedTuple):
    """What one stretch draws, nearest first, each at one level of detail. Its origin is the stretch's.

    Its triangles are numbered in order, 16 to a pack. Those numbers are the ids in a visibility buffer.
    """

    transforms: np.ndarray  # (items, COLUMNS)
    spans: np.ndarray  # int32 (items, 3): first pack, number of packs, first id
    owner: np.ndarray  # int32 (ids / 16,): the item that a pack belongs to


class Target(NamedTuple):
    """A visibility buffer: 1/depth and triangle id at each sample, in blocks of 16 samples."""

    inverse_depth: np.ndarray  # flat; 0 where nothing is drawn
    ids: np.ndarray  # int32, flat; -1 where nothing is drawn
    offsets: np.ndarray  # (2 * 16,): the samples' x and then y in a block, in pixels from its corner
    width: int
    height: int
    step: int  # a block's side in pixels: 2 with four samples a pixel, 4 with one
