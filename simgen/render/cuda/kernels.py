"""The CUDA kernels. They only arrange threads: set-up and shading are the functions that the CPU calls.

A sample is one 64-bit word, 1/depth above the complement of the id. An atomic maximum then keeps the nearest triangle,
and the earliest on a tie, whatever the order of the threads. A kernel that reads a word leaves it 0 for the next batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from simgen.render.jit import cuda_kernel, inline
from simgen.render.lanes import bits_of, floor, to_int
from simgen.render.layout import CUT_OUT, DrawList, Geometry
from simgen.render.light import Light
from simgen.render.samples import XS, YS, centroid, mean_colour, shared_samples
from simgen.render.shading import (
    CLOUDS,
    corner,
    find,
    from_behind,
    in_blocks,
    kind_of,
    shade_sky,
    shade_surface,
    surface,
)
from simgen.render.triangles import at, bound, cover, placed, set_up, sphere_in_view, uncut
from simgen.render.vectors import Vector, affine, compose, move, triple

LOW_WORD = 2**32 - 1
ANY_SIZE = np.float32(np.inf)
f32 = np.float32


LIGHT = np.dtype([(name, f32, () if kind is Any else (3,)) for name, kind in Light.__annotations__.items()])
VIEW = np.dtype(
    [
        ("matrix", f32, (12,)),
        ("focal", f32),
        ("time", f32),
        ("stretch", np.int32),
        ("first", np.int32),  # the first id that it draws
        ("first_moving", np.int32),  # the first id of the moving parts
        ("moved", np.int32),  # added to a moving part's item, it gives the row of `transforms` for this frame
    ]
)
EYE = np.dtype([("rays", f32, (12,)), ("viewpoint", f32, (3,)), ("shadows", np.int32)])


class DrawLists(NamedTuple):
    """Those of several stretches, end to end. After their `transforms` come those of the moving parts in each frame."""

    transforms: Any
    spans: Any
    owner: Any
    starts: Any  # int32 (stretches, 2): each one's first item and first pack


class Pass(NamedTuple):
    """Some views of every stretch: its frames, or its shadow maps."""

    views: Any  # VIEW (views,)
    ids: Any  # int32 (stretches,): how many triangles are drawn
    words: Any  # uint64, flat: by view, row, column and sample
    samples: int  # in a pixel: 4, or 1 at its centre
    width: int
    height: int


@inline
def _items(lists: DrawLists, view: Any, number: int) -> DrawList:
    """The draw list in which a view finds an id."""
    item, pack = lists.starts[view["stretch"], 0], lists.starts[view["stretch"], 1]
    row = view["moved"] if number >= view["first_moving"] else item
    return DrawList(lists.transforms[row:], lists.spans[item:], lists.owner[pack:])


@inline
def _single(vector: Vector) -> Vector:
    return f32(vector[0]), f32(vector[1]), f32(vector[2])


@inline
def _draw(geometry: Geometry, lists: DrawLists, to: Pass, task: Any, first: Any, stride: Any, largest: Any) -> bool:
    """Fill every `stride`th pixel of one triangle's box, or return False if it has over `largest` samples."""
    view, number = task
    seen = to.views[view]
    items = _items(lists, seen, number)
    item, triangle = find(items, number)
    transform, camera, focal, time = items.transforms[item], affine(seen["matrix"]), seen["focal"], seen["time"]
    half_width, half_height, samples = f32(to.width) * f32(0.5), f32(to.height) * f32(0.5), to.samples
    if not sphere_in_view(transform, time, camera, focal, half_width, half_height)[0]:
        return True
    matrix, kind = (compose(camera, placed(transform, time)), kind_of(geometry, triangle))
    a, b = move(matrix, corner(geometry, triangle, 0)), move(matrix, corner(geometry, triangle, 1))
    c = move(matrix, corner(geometry, triangle, 2))
    spacing = 0.25 if samples == 4 else 1.0
    boxed, box, nearest = bound(a, b, c, half_width, half_height, spacing)
    if not boxed:
        return True
    shown, edges, plane = set_up(a, b, c, kind)
    if not shown:
        return True
    left, top = floor(box[0] * spacing), floor(box[2] * spacing)
    columns, rows = floor(box[1] * spacing) - left + 1.0, floor(box[3] * spacing) - top + 1.0
    if columns * rows * f32(samples) > largest:
        return False
    edges = _single(edges[0]), _single(edges[1]), _single(edges[2])
    face = (
        edges,
        plane,
        nearest,
        LOW_WORD - int(number),
        triangle if kind >= CUT_OUT else -1,
        f32(math.sqrt(spacing)) / focal,
    )
    start = view * to.height * to.width
    # Floats hold a pixel's position exactly, and a GPU is much quicker with them than with 64-bit integers.
    down = floor(stride / columns)
    across, row = stride - down * columns, floor(first / columns)
    column = first - row * columns
    while row < rows:
        x, y = left + column - half_width, top + row - half_height
        if _touches(edges[0], x, y) & _touches(edges[1], x, y) & _touches(edges[2], x, y):
            pixel = start + int((top + row) * f32(to.width) + (left + column))
            if samples == 4:
                for sample in range(4):
                    _plot(geometry, to.words, 4 * pixel + sample, face, x + XS[sample], y + YS[sample])
            else:
                _plot(geometry, to.words, pixel, face, x + 0.5, y + 0.5)
        row, column = row + down, column + across
        if column >= columns:
            row, column = row + 1.0, column - columns
    return True


@inline
def _touches(edge: Vector, x: Any, y: Any) -> Any:
    """Whether any of the pixel whose corner is at (x, y) lies inside an edge."""
    return at(edge, x, y) + max(edge[0], 0.0) + max(edge[1], 0.0) >= 0.0


@inline
def _plot(geometry: Geometry, words: Any, index: int, face: Any, x: Any, y: Any) -> None:
    edges, plane, nearest, low_word, cut_out, spread = face
    inside, inverse_depth = cover(edges, plane, nearest, x, y)
    if inside & (inverse_depth > 0.0) and (
        cut_out < 0 or uncut(geometry, cut_out, edges, x, y, spread / inverse_depth)
    ):
        cuda.atomic.max(words, np.uint64(index), np.uint64(int(bits_of(inverse_depth)) << 32 | low_word))


@cuda_kernel
def draw_small(geometry: Geometry, lists: DrawLists, to: Pass, queue: Any, queued: Any, small: int) -> None:
    """A thread for each triangle and view. Triangles with over `small` samples in their box are queued."""
    number, view = cuda.grid(2)
    number += to.views[view]["first"]
    largest, ids = f32(small), to.ids[to.views[view]["stretch"]]
    while number < ids and not _draw(geometry, lists, to, (view, number), f32(0), f32(1), largest):
        slot = cuda.atomic.add(queued, 0, 1)
        if slot < len(queue):
            queue[slot, 0], queue[slot, 1] = view, number
            return
        largest = ANY_SIZE


@cuda_kernel
def draw_large(geometry: Geometry, lists: DrawLists, to: Pass, queue: Any, queued: Any, team: int) -> None:
    """A team of threads for each queued triangle."""
    thread = cuda.grid(1)
    for slot in range(thread // team, min(queued[0], len(queue)), cuda.gridsize(1) // team):
        task = int(queue[slot, 0]), int(queue[slot, 1])
        _draw(geometry, lists, to, task, f32(thread % team), f32(team), ANY_SIZE)


@inline
def _take(words: Any, index: int) -> Any:
    """A sample's id, which is -1 for the sky, and its 1/depth."""
    word = np.int64(words[index])
    words[index] = 0
    return (LOW_WORD - (word & LOW_WORD) if word else -1), np.int32(word >> 32).view(np.float32)


@cuda_kernel
def keep_shadows(maps: Pass, shadows: Any, first: int) -> None:
    """A thread for each texel of a pair of maps: from words to the layout that shading reads, from row `first` on.

    The stretches' own pairs come first. Later ones are of moving parts, and are laid over their stretch's.
    """
    texel, pair = cuda.grid(2)
    if texel < shadows.shape[1]:
        index = in_blocks(texel // maps.width, maps.width * 4, 4) + in_blocks(texel % maps.width, 16, 1)
        still = shadows[maps.views[2 * pair]["stretch"], index] if first else f32(0)
        shadows[first + pair, index] = max(_take(maps.words, pair * shadows.shape[1] + texel)[1], still)


@inline
def _light(row: Any) -> Light:
    return Light(
        triple(row["sun"], 0),
        triple(row["sun_right"], 0),
        triple(row["sun_down"], 0),
        triple(row["sunlight"], 0),
        triple(row["skylight"], 0),
        triple(row["zenith"], 0),
        triple(row["horizon"], 0),
        triple(row["clouds"], 0),
        row["cover"],
        row["drift"],
        row["haze"],
        row["season"],
        row["near_radius"],
        row["far_radius"],
        row["shadow_side"],
    )


@cuda_kernel
def shade(geometry: Geometry, lists: DrawLists, frames: Pass, eyes: Any, lights: Any, shadows: Any, rgb: Any) -> None:
    """A thread for each pixel and frame. `rgb` is flat."""
    pixel, frame = cuda.grid(2)
    if pixel >= frames.width * frames.height:
        return
    index, view, eye = frame * frames.width * frames.height + pixel, frames.views[frame], eyes[frame]
    a, b = _take(frames.words, 4 * index), _take(frames.words, 4 * index + 1)
    c, d = _take(frames.words, 4 * index + 2), _take(frames.words, 4 * index + 3)
    ids, inverse_depth = (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])
    light, camera, maps = _light(lights[view["stretch"]]), affine(eye["rays"]), shadows[eye["shadows"]]
    total = done = 0
    while done != 15:
        sample = 0 if not done & 1 else 1 if not done & 2 else 2 if not done & 4 else 3
        covered, summed = shared_samples(ids, inverse_depth, ids[sample])
        x, y, count = centroid(covered)
        x, y = f32(x + (pixel % frames.width - frames.width / 2)), f32(y + (pixel // frames.width - frames.height / 2))
        if ids[sample] < 0:
            colour = shade_sky(x, y, camera, light, geometry.texels, geometry.textures[0, CLOUDS])
        else:
            items = _items(lists, view, ids[sample])
            back = from_behind(geometry, items, ids[sample], triple(eye["viewpoint"], 0))
            floats, words = surface(geometry, items, light, ids[sample], back)
            colour = shade_surface(floats, words, x, y, summed / count, camera, light, geometry.texels, maps)
        total, done = total + colour * to_int(count), done | covered
    rgb[3 * index], rgb[3 * index + 1], rgb[3 * index + 2] = mean_colour(total)
