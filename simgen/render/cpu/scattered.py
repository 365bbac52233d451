"""A visibility buffer whose samples are the rays of a fisheye or a panorama, wherever in its faces they fall.

Each pixel's depth and triangle are then those on its own ray, with nothing interpolated.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simgen.render.cpu.raster import lane_row, set_up_pack
from simgen.render.jit import kernel
from simgen.render.lanes import LANES, load, store, true_lanes, where
from simgen.render.layout import CUT_OUT, DrawList, Geometry
from simgen.render.shading import kind_of
from simgen.render.triangles import cover, placed, sphere_in_view, uncut
from simgen.render.vectors import affine, compose
from trajectories.faces import Faces

OUTSIDE_ID = -2  # of a pixel that shows nothing, as -1 is of the sky
FINE, BAND = 8, 2  # log2 of the steps in a pixel that boxes are measured in, and of the rows of pixels in a band
f32 = np.float32


class Samples(NamedTuple):
    """Sorted by face, band of rows, and column. 16 spare ones follow each face's."""

    x: np.ndarray  # pixels from its face's centre
    y: np.ndarray
    starts: np.ndarray  # (faces, bands, side + 1): the first sample at or past each column
    inverse_depth: np.ndarray
    ids: np.ndarray


class Scattered:
    def __init__(self, faces: Faces) -> None:
        side, count = faces.camera.width, len(faces.turns)
        columns, rows = (faces.positions + side / 2).astype(int).clip(0, side - 1).T
        shape = count, ((side - 1) >> BAND) + 1, side + 1
        cells = np.ravel_multi_index((faces.face_of, rows >> BAND, columns), shape)
        order = cells.argsort(kind="stable")
        slots = order.argsort() + LANES * faces.face_of
        starts = cells[order].searchsorted(np.arange(np.prod(shape))).reshape(shape)
        x, y, inverse_depth = np.zeros((3, len(slots) + LANES * count + 1), f32)
        x[slots], y[slots] = faces.positions.T
        starts += LANES * np.arange(count)[:, None, None]
        self._samples = Samples(x, y, starts, inverse_depth, np.empty(len(x), np.int32))
        self._slots, self._cosines = faces.image(slots, -1), faces.image(faces.cosines.astype(f32), np.nan)
        self._focal = f32(faces.camera.focal)

    def draw(
        self, geometry: Geometry, items: DrawList, views: np.ndarray, scratch: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Range and triangle ids (H, W), as seen through one eye's views (faces, 12)."""
        samples = self._samples
        samples.inverse_depth[:], samples.ids[:], samples.ids[-1] = 0, -1, OUTSIDE_ID
        for view, starts in zip(views, samples.starts, strict=True):
            _draw(geometry, items, view, self._focal, samples, starts, scratch)
        with np.errstate(divide="ignore"):
            return np.reciprocal(samples.inverse_depth[self._slots] * self._cosines), samples.ids[self._slots]


@kernel
def _draw(
    geometry: Geometry,
    items: DrawList,
    view: np.ndarray,
    focal: Any,
    samples: Samples,
    starts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    camera, side = affine(view), starts.shape[1] - 1
    half = f32(side / 2)
    for item in range(len(items.transforms)):
        if not sphere_in_view(items.transforms[item], f32(0), camera, focal, half, half)[0]:
            continue
        matrix = compose(camera, placed(items.transforms[item], f32(0)))
        first, count, first_id = items.spans[item, 0], items.spans[item, 1], items.spans[item, 2]
        for pack in range(first, first + count):
            waiting = set_up_pack(geometry, pack, matrix, half, half, f32(0.5**FINE), scratch)
            while waiting:
                lane = trailing_zeros(waiting)
                waiting &= waiting - 1
                row, triangle = scratch[lane:], pack * LANES + lane
                edges, plane = (lane_row(row, 0), lane_row(row, 3), lane_row(row, 6)), lane_row(row, 9)
                left, top = max(int(row[13 * LANES]) - 1, 0) >> FINE, max(int(row[15 * LANES]) - 1, 0) >> FINE
                right = min((int(row[14 * LANES]) + 1) >> FINE, side - 1)
                bottom = min((int(row[16 * LANES]) + 1) >> FINE, side - 1)
                for band in range(top >> BAND, (bottom >> BAND) + 1):
                    for start in range(starts[band, left], starts[band, right + 1], LANES):
                        x, y = load(samples.x, start), load(samples.y, start)
                        before = load(samples.inverse_depth, start)
                        inside, inverse_depth = cover(edges, plane, row[12 * LANES], x, y)
                        wins = inside & (inverse_depth > before)
                        if not true_lanes(wins):
                            continue
                        if kind_of(geometry, triangle) >= CUT_OUT:
                            wins = wins & uncut(geometry, triangle, edges, x, y, f32(1) / focal / inverse_depth)
                        number = first_id + (pack - first) * LANES + lane
                        store(samples.inverse_depth, start, where(wins, inverse_depth, before))
                        store(samples.ids, start, where(wins, number, load(samples.ids, start)))
