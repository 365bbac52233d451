"""Filling a visibility buffer on the CPU: 16 triangles are set up at once, and 16 samples tested at once."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simgen.render.jit import inline, kernel
from simgen.render.lanes import LANES, aligned, load, store, true_lanes, where
from simgen.render.layout import CENTRE, CUT_OUT, PACK, RADIUS, DrawList, Geometry, Target
from simgen.render.samples import SAMPLES
from simgen.render.triangles import bound, cover, placed, set_up, sphere_in_view, uncut
from simgen.render.vectors import Vector, affine, compose, move, triple

NARROW = 4  # blocks: a triangle this wide is tested over its whole box, and a wider one row by row
SET_UP_ROWS = 17
f32, u64 = np.float32, np.uint64


def new_target(width: int, height: int, *, multisampled: bool) -> Target:
    """With four samples a pixel, a block holds its 2x2 pixels in turn; with one, at the centre, its 4x4."""
    step, samples = (2, SAMPLES) if multisampled else (4, ((0.5, 0.5),))
    offsets = [(column + x, row + y) for row in range(step) for column in range(step) for x, y in samples]
    size = -(-width // step) * -(-height // step) * LANES
    return Target(aligned(size, f32), aligned(size, np.int32), np.array(offsets, f32).T.ravel(), width, height, step)


def as_image(target: Target, values: np.ndarray) -> np.ndarray:
    """The values of a target with one sample a pixel, as (H, W)."""
    blocks = values.reshape(-(-target.height // 4), -1, 4, 4)
    return blocks.swapaxes(1, 2).reshape(len(blocks) * 4, -1)[: target.height, : target.width]


def rasterise(
    geometry: Geometry, items: DrawList, view: np.ndarray, focal: Any, time: Any, target: Target, scratch: np.ndarray
) -> None:
    """Draw a list as seen through `view`, 12 numbers that take its points to homogeneous pixels."""
    draw(geometry, items, view, focal, time, target, scratch, True)


@kernel
def draw(
    geometry: Geometry,
    items: DrawList,
    view: np.ndarray,
    focal: Any,
    time: Any,
    target: Target,
    scratch: np.ndarray,
    clear: bool,
) -> None:
    """The same, but over what the target holds unless `clear`."""
    for start in range(0, len(target.ids) if clear else 0, LANES):
        store(target.inverse_depth, start, 0.0)
        store(target.ids, start, -1)
    camera = affine(view)
    half_width, half_height = f32(target.width / 2), f32(target.height / 2)
    spacing, shift = (f32(0.25), 3) if target.step == 2 else (f32(1), 2)
    columns = (target.width + target.step - 1) // target.step
    for item in range(len(items.transforms)):
        transform = items.transforms[u64(item)]
        seen, centre = sphere_in_view(transform, time, camera, focal, half_width, half_height)
        if not seen or _hidden(target, columns, centre, transform[RADIUS], focal):
            continue
        matrix = compose(camera, placed(transform, time))
        first, count, first_id = items.spans[item, 0], items.spans[item, 1], items.spans[item, 2]
        for pack in range(first, first + count):
            waiting = set_up_pack(geometry, pack, matrix, half_width, half_height, spacing, scratch)
            while waiting:
                lane = trailing_zeros(waiting)
                waiting &= waiting - 1
                cut = geometry.packs[u64(pack * PACK + 9 * LANES + lane)] >= CUT_OUT
                number = first_id + (pack - first) * LANES + lane
                if cut:
                    _fill(geometry, pack * LANES + lane, focal, scratch[lane:], number, target, columns, shift)
                else:
                    _fill(geometry, None, focal, scratch[lane:], number, target, columns, shift)


@kernel
def copy_around(
    transforms: np.ndarray, view: np.ndarray, focal: Any, side: int, to: np.ndarray, source: np.ndarray
) -> None:
    """Copy the blocks that some items may cover from one shadow map to another."""
    for transform in transforms:
        (x, y, w), radius = move(affine(view), triple(transform, CENTRE)), transform[RADIUS]
        near, far = f32(1) / (w - radius), f32(1) / (w + radius)
        left, right = _blocks(x, radius * focal, near, far, side, 4)
        top, bottom = _blocks(y, radius * focal, near, far, side, 4)
        for row in range(top, bottom + 1):
            for block in range(row * (side // 4) + left, row * (side // 4) + right + 1):
                store(to, block * LANES, load(source, block * LANES))


@inline
def set_up_pack(
    geometry: Geometry, pack: int, matrix: Any, half_width: Any, half_height: Any, spacing: Any, scratch: np.ndarray
) -> int:
    """Put 16 triangles' edges, planes and boxes in `scratch`, and return a bit for each that may cover a sample."""
    a = move(matrix, pack_corner(geometry.packs, pack, 0))
    b = move(matrix, pack_corner(geometry.packs, pack, 1))
    c = move(matrix, pack_corner(geometry.packs, pack, 2))
    boxed, box, nearest = bound(a, b, c, half_width, half_height, spacing)
    if not true_lanes(boxed):
        return 0
    shown, edges, plane = set_up(a, b, c, load(geometry.packs, pack * PACK + 9 * LANES))
    rows = (*edges[0], *edges[1], *edges[2], *plane, nearest, *box)
    for row in range(SET_UP_ROWS):
        store(scratch, row * LANES, rows[row])
    return true_lanes(boxed & shown)


@inline
def pack_corner(packs: np.ndarray, pack: int, corner: int) -> Vector:
    start = pack * PACK + corner * 3 * LANES
    return load(packs, start), load(packs, start + LANES), load(packs, start + 2 * LANES)


@inline
def lane_row(lane: np.ndarray, row: int) -> Vector:
    return lane[row * LANES], lane[(row + 1) * LANES], lane[(row + 2) * LANES]


@inline
def _fill(
    geometry: Geometry,
    cut_out: Any,
    focal: Any,
    lane: np.ndarray,
    number: int,
    target: Target,
    columns: int,
    shift: int,
) -> None:
    """Test one set-up triangle against the blocks that it may cover. `cut_out` is its index if it has holes."""
    edges = lane_row(lane, 0), lane_row(lane, 3), lane_row(lane, 6)
    plane, nearest = lane_row(lane, 9), lane[12 * LANES]
    left, right = int(lane[13 * LANES]) >> shift, int(lane[14 * LANES]) >> shift
    top, bottom = int(lane[15 * LANES]) >> shift, int(lane[16 * LANES]) >> shift
    step, half_width, half_height = f32(target.step), f32(target.width) * f32(0.5), f32(target.height) * f32(0.5)
    xs, ys = load(target.offsets, 0) - half_width, load(target.offsets, LANES) - half_height
    for row in range(top, bottom + 1):
        y = ys + f32(row) * step
        first, last = left, right
        if right - left >= NARROW:
            low, high = _span(edges, f32(row) * step - half_height, step, half_width)
            first, last = max(left, int((low + half_width) / step)), min(right, int((high + half_width) / step))
        for column in range(first, last + 1):
            x, start = xs + f32(column) * step, (row * columns + column) * LANES
            inside, inverse_depth = cover(edges, plane, nearest, x, y)
            before = load(target.inverse_depth, start)
            wins = inside & (inverse_depth > before)
            if cut_out is not None:
                if not true_lanes(wins):
                    continue
                wins = wins & uncut(geometry, cut_out, edges, x, y, step / (f32(4) * focal) / inverse_depth)
            store(target.inverse_depth, start, where(wins, inverse_depth, before))
            store(target.ids, start, where(wins, number, load(target.ids, start)))


@inline
def _span(edges: Any, top: Any, step: Any, half_width: Any) -> Any:
    """The least and the greatest x that three edges leave open, anywhere in a row of blocks."""
    low, high = -half_width, half_width
    for a, b, c in edges:
        crossing = -(b * (top + step if b > 0 else top) + c) / a
        low = crossing if (a > 0) & (crossing > low) else low
        high = crossing if (a < 0) & (crossing < high) else high
    return min(low, half_width), max(high, -half_width)


@inline
def _hidden(target: Target, columns: int, centre: Vector, radius: Any, focal: Any) -> bool:
    """Whether all that is drawn so far around a sphere's image lies in front of it."""
    x, y, w = centre
    if w < f32(1.5) * radius:
        return False
    near, far, reach = f32(1) / (w - radius), f32(1) / (w + radius), radius * focal
    left, right = _blocks(x, reach, near, far, target.width, target.step)
    top, bottom = _blocks(y, reach, near, far, target.height, target.step)
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            if true_lanes(load(target.inverse_depth, (row * columns + column) * LANES) <= near):
                return False
    return True


@inline
def _blocks(middle: Any, reach: Any, near: Any, far: Any, size: int, step: int) -> tuple[int, int]:
    low, high, half = middle - reach, middle + reach, f32(size) * f32(0.5)
    low, high = max(min(low * near, low * far) + half, f32(0)), min(max(high * near, high * far) + half, f32(size - 1))
    return int(low / f32(step)), int(high / f32(step))
