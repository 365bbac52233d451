"""From a visibility buffer to an image, on the CPU. Each triangle in a pixel is shaded once, 16 fragments at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES, aligned, gather_four, load, spread_in_fours, store, to_float, to_int, true_lanes
from simgen.render.layout import DrawList, Geometry, Target
from simgen.render.light import Light
from simgen.render.samples import centroid, mean_colour, shared_samples
from simgen.render.shading import CLOUDS, from_behind, shade_sky, shade_surface, surface
from simgen.render.vectors import Vector, affine, triple

STRIP = 8  # rows of pixels whose fragments are listed together, so that the lists stay in the cache
GROUP = 4  # blocks whose samples have a bit each in one integer
FLOATS, WORDS = 14, 4  # of a triangle's surface
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
f32, u64 = np.float32, np.uint64


class Surfaces(NamedTuple):
    """Each triangle's `surface`, worked out when a stretch first sees it."""

    slot: np.ndarray  # int32, by id: its row, 0 if not yet seen, or negative if out of date. The last counts the rows
    numbers: np.ndarray  # int32, by row: its id
    backs: np.ndarray  # bool, by row: whether it is of the triangle's back
    floats: np.ndarray
    words: np.ndarray


def new_surfaces(triangles: int) -> Surfaces:
    rows = triangles + 1
    floats, words = np.empty(rows * FLOATS, f32), np.empty(rows * WORDS, np.int32)
    floats[:FLOATS] = words[:WORDS] = 0  # spare lanes read row 0
    return Surfaces(np.zeros(rows, np.int32), np.empty(rows, np.int32), np.empty(rows, bool), floats, words)


def outdate(surfaces: Surfaces, ids: int) -> None:
    """Have the last ids' surfaces worked out again when they are next seen, because they have moved."""
    slots = surfaces.slot[-1 - ids : -1]
    np.minimum(slots, -slots, out=slots)


class Fragments(NamedTuple):
    """A strip's fragments. A code is (row in the strip) << 16 | column << 4 | the samples covered."""

    codes: np.ndarray
    numbers: np.ndarray
    inverse_depth: np.ndarray
    sky_codes: np.ndarray
    colours: np.ndarray
    sums: np.ndarray  # by code >> 4
    group_codes: np.ndarray  # by sample of a group, as if each were the first of a fragment
    group_depths: np.ndarray


def new_fragments(width: int) -> Fragments:
    size = 4 * STRIP * (width + 1) + 2 * LANES
    codes, numbers, sky_codes, colours = (aligned(size, np.int32) for _ in range(4))
    group = aligned(GROUP * LANES, np.int32), aligned(GROUP * LANES, f32)
    return Fragments(codes, numbers, aligned(size, f32), sky_codes, colours, aligned(STRIP << 12, np.int32), *group)


@kernel
def resolve(
    geometry: Geometry,
    items: DrawList,
    surfaces: Surfaces,
    light: Light,
    shadows: np.ndarray,
    rays: np.ndarray,
    viewpoint: np.ndarray,
    target: Target,
    fragments: Fragments,
    image: np.ndarray,
) -> None:
    """Shade a multisampled target into `image`. `rays` is 12 numbers: see `shading._ray`."""
    camera, eye = affine(rays), triple(viewpoint, 0)
    for top in range(0, target.height, STRIP):
        rows = min(STRIP, target.height - top)
        count, sky_count = _list_fragments(target, top, rows, fragments)
        for k in range(count):
            fragments.numbers[k] = _slot(geometry, items, light, surfaces, fragments.numbers[k], eye)
        store(fragments.numbers, count, 0)
        for start in range(0, count, LANES):
            x, y, samples = _centroid(load(fragments.codes, start), target, top)
            floats, words = _recall(surfaces, load(fragments.numbers, start))
            inverse_depth = load(fragments.inverse_depth, start) / samples
            colour = shade_surface(floats, words, x, y, inverse_depth, camera, light, geometry.texels, shadows)
            store(fragments.colours, start, colour * to_int(samples))
        _add_up(fragments, fragments.codes, count)
        for start in range(0, sky_count, LANES):
            x, y, samples = _centroid(load(fragments.sky_codes, start), target, top)
            colour = shade_sky(x, y, camera, light, geometry.texels, geometry.textures[0, CLOUDS])
            store(fragments.colours, start, colour * to_int(samples))
        _add_up(fragments, fragments.sky_codes, sky_count)
        for row in range(rows):
            line, sums = image[top + row], fragments.sums[row << 12 :]
            for column in range(u64(target.width)):
                line[column, 0], line[column, 1], line[column, 2] = mean_colour(sums[column])
                sums[column] = 0


@kernel
def turn_sheets(geometry: Geometry, items: DrawList, surfaces: Surfaces, light: Light, viewpoint: np.ndarray) -> None:
    """Work out again the surfaces of the sheets that the eye has gone round."""
    for slot in range(1, surfaces.slot[-1] + 1):
        number = surfaces.numbers[slot]
        back = from_behind(geometry, items, number, triple(viewpoint, 0))
        if back != surfaces.backs[slot]:
            _remember(geometry, items, light, surfaces, slot, number, back)


@inline
def _list_fragments(target: Target, top: int, rows: int, fragments: Fragments) -> tuple[int, int]:
    """List each distinct id in each pixel, at the first sample that has it. A block's four pixels go together."""
    columns, lane = (target.width + 1) // 2, load(LANE_NUMBERS, 0)
    across, down, earlier = (lane >> 2) & 1, lane >> 3, (1 << (lane & 3)) - 1
    count = sky_count = 0
    for row in range(0, rows, 2):
        for group in range(0, columns, GROUP):
            start, surfaces, sky = (((top + row) >> 1) * columns + group) * LANES, 0, 0
            for block in range(min(GROUP, columns - group)):
                at, x, y = block * LANES, across + 2 * (group + block), down + row
                ids, inverse_depths = load(target.ids, start + at), load(target.inverse_depth, start + at)
                covered, total = shared_samples(spread_in_fours(ids), spread_in_fours(inverse_depths), ids)
                store(fragments.group_codes, at, (y << 16) | (x << 4) | covered)
                store(fragments.group_depths, at, total)
                first = ((covered & earlier) == 0) & (x < target.width) & (y < rows)
                surfaces, sky = (
                    surfaces | true_lanes(first & (ids >= 0)) << at,
                    sky | true_lanes(first & (ids < 0)) << at,
                )
            while surfaces:
                sample, to = u64(trailing_zeros(surfaces)), u64(count)
                fragments.codes[to], fragments.numbers[to] = (
                    fragments.group_codes[sample],
                    target.ids[u64(start) + sample],
                )
                fragments.inverse_depth[to] = fragments.group_depths[sample]
                surfaces, count = surfaces & (surfaces - 1), count + 1
            while sky:
                fragments.sky_codes[u64(sky_count)] = fragments.group_codes[u64(trailing_zeros(sky))]
                sky, sky_count = sky & (sky - 1), sky_count + 1
    return count, sky_count


@inline
def _slot(geometry: Geometry, items: DrawList, light: Light, surfaces: Surfaces, number: int, eye: Vector) -> int:
    slot = surfaces.slot[u64(number)]
    if slot <= 0:
        surfaces.slot[-1] += slot == 0
        slot = surfaces.slot[u64(number)] = -slot if slot else surfaces.slot[-1]
        _remember(geometry, items, light, surfaces, slot, number, from_behind(geometry, items, number, eye))
    return slot


@inline
def _remember(
    geometry: Geometry, items: DrawList, light: Light, surfaces: Surfaces, slot: int, number: int, back: bool
) -> None:
    floats, words = surface(geometry, items, light, number, back)
    surfaces.numbers[u64(slot)], surfaces.backs[u64(slot)] = number, back
    for k in range(FLOATS):
        surfaces.floats[u64(slot * FLOATS + k)] = floats[k]
    for k in range(WORDS):
        surfaces.words[u64(slot * WORDS + k)] = words[k]


@inline
def _centroid(code: Any, target: Target, top: int) -> Any:
    """The middle of a fragment's samples, in pixels from the image's centre, and their number."""
    x, y, samples = centroid(code)
    return (
        x + to_float((code >> 4) & 4095) - target.width / 2,
        y + to_float(code >> 16) + (top - target.height / 2),
        samples,
    )


@inline
def _recall(surfaces: Surfaces, slot: Any) -> Any:
    floats, at = surfaces.floats, slot * FLOATS
    planes = (*gather_four(floats, at), *gather_four(floats[4:], at))
    return (*planes, *gather_four(floats[8:], at), *gather_four(floats[10:], at)[2:]), gather_four(
        surfaces.words, slot * WORDS
    )


@inline
def _add_up(fragments: Fragments, codes: np.ndarray, count: int) -> None:
    for k in range(u64(count)):
        fragments.sums[u64(codes[k] >> 4)] += fragments.colours[k]
