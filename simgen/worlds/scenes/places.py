"""Finding where to stand in a scene that does not say.

Vertical lines through the part of the scene that has things in it give level spots with room above them. Level lines
from each spot tell a room, whose walls face it, from the inside of a house's shell. Neighbouring spots join into
regions, of which roofs, table tops and ledges are dropped. What level lines from outside meet tells the scan of a
room, which shows them the backs of its walls, from a thing to walk around.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from simgen.worlds.scenes.rays import Batch, Crossings, Grid, cross_lines
from simgen.worlds.scenes.rooms import LEAST_FLOOR, filled_floor, on_furniture
from simgen.worlds.scenes.survey import Survey

LINES = 400  # vertical ones, along each side of a square scene
MAX_LEVELS = 1000
LEVEL = math.cos(math.radians(35))  # the least upward part of a floor's normal
LEAST_COVER = 0.25  # of the scene's outline from above: with less floor than this it is an object, not a place
LEAST_ROOM = 0.08  # of that outline: the same, for a floor between walls and under a ceiling

# In units of the headroom, which is 2 m for a person
STEP, EYE, HIGHEST_CEILING = 0.15, 0.6, 8.0
LEAST_SIDE = 1.0  # of a square with the area of the smallest region
NARROWEST_ROOM = 1.55  # of those that have an outside. Lorries and buses are narrower
REACH = (1.5, 5.0)  # how far from the nearest thing one may stand: half the things' height, within these
PLINTH = (2.75, 10.0)  # the side of an open floor that is a mere plinth: the things' height, within these


@dataclass(frozen=True)
class Places:
    points: np.ndarray  # (n, 3)
    indoors: bool
    """Whether most are under a ceiling."""
    enough: bool
    """Whether they make the scene a place to be in, and not an object to walk around."""
    in_a_shell: bool = False
    """Whether they look at the backs of faces, as in a room made of a plain box."""
    hollow: bool = False
    """Whether the scene is made to be seen from inside alone, as the scan of a room is."""
    ground: np.ndarray | None = None
    """The triangles of a room's floor, with no holes."""


def find_places(batches: Callable[[], Iterable[Batch]], survey: Survey, headroom: float, *, lawn: bool) -> Places:
    """`lawn` says that the scene has been set on one, and so is no interior."""
    grid, near = _grid(survey, headroom)
    hits = cross_lines(batches(), grid, 2)
    room = np.where(np.diff(hits.line, append=-1) == 0, np.diff(hits.at, append=0), np.inf)
    spots = np.flatnonzero(
        (np.abs(hits.normal[:, 2]) > LEVEL)
        & (room >= headroom - 1e-3)
        & (near[hits.line] | (room < HIGHEST_CEILING * headroom))
    )
    cells = np.column_stack(np.divmod(hits.line[spots], grid.shape[1]))
    points, normals = np.column_stack([grid.origin[:2] + grid.step[:2] * cells, hits.at[spots]]), hits.normal[spots]
    if not len(spots):
        return Places(points, indoors=False, enough=False)
    roofed, covered = np.isfinite(room[spots]), room[spots] < HIGHEST_CEILING * headroom
    above = np.roll(hits.normal[:, 2], -1)[spots]
    fronts, backs, outside_backs = _walls(batches, grid, cells, points[:, 2] + EYE * headroom)
    inside = _in_solids(hits)[spots] | (backs >= 3) | (roofed & (above > 0) & ((fronts < 2) | ~covered))

    outline, cell = np.unique(hits.line), grid.step[0]
    plinth = np.clip(np.ptp(survey.bounds[:, 2]), *np.multiply(PLINTH, headroom)) ** 2

    def walkable(chosen: np.ndarray, least_area: float = LEAST_SIDE**2) -> np.ndarray:
        regions = _regions(cells[chosen], points[chosen], normals[chosen], cell, headroom)
        return chosen[_walkable(regions, points[chosen], covered[chosen], survey, cell, headroom, least_area)]

    def covers(kept: np.ndarray) -> bool:
        return bool(len(kept) >= LEAST_COVER * np.count_nonzero(near[outline]))

    def places(kept: np.ndarray) -> Places:
        indoors = bool(2 * np.count_nonzero(covered[kept]) > len(kept))
        wide = len(kept) * cell**2 >= (1.5 * (LEAST_SIDE * headroom) ** 2 if indoors else plinth)
        return Places(points[kept], indoors, covers(kept) and bool(wide))

    proper = np.flatnonzero((normals[:, 2] > 0) & ~inside)
    kept = walkable(proper)
    found, narrow = places(kept), _width(outline, grid) < NARROWEST_ROOM * headroom
    if lawn:
        return found

    # A room is a place however little of it is free, so long as the views from there are of its walls
    hollow = outside_backs > 0.4
    walled = proper[fronts[proper] >= (2 if hollow else 3)]
    if len(walled) and (hollow or found.indoors or not found.enough):
        wide_open = found.enough and not hollow
        floor = kept if wide_open else proper if hollow else walled[covered[walled]]
        floor = floor[~on_furniture(points[floor], cell, headroom)] if len(floor) else floor
        floor = floor if wide_open else walkable(floor, LEAST_FLOOR)
        if len(floor) and np.mean(fronts[floor]) > np.mean(backs[floor]):
            raised = np.median(points[floor, 2]) - hits.at.min() > STEP * headroom
            vehicle = narrow and raised and not hollow
            in_a_room = hollow or len(floor) >= LEAST_ROOM * len(outline)
            ground = filled_floor(points[floor], grid, outline, headroom) if hollow else None
            enough = bool((found.enough or in_a_room) and not vehicle)
            return replace(places(floor), enough=enough, hollow=hollow, ground=ground)
    if covers(kept):
        return found

    kept = walkable(np.flatnonzero(roofed & (fronts + backs >= 3)))
    if covers(kept):  # the outside of a vehicle or a house is a shell too, but is narrow or has a pitched roof
        boxy = not narrow and np.mean(np.abs(above[kept]) > 0.97) > 0.5
        return replace(shell := places(kept), enough=bool(shell.enough and boxy), in_a_shell=True)
    kept = walkable(np.flatnonzero(~roofed))  # ground whose faces point down
    return places(kept) if covers(kept) else found


def _width(outline: np.ndarray, grid: Grid) -> float:
    """Of the scene from above, across its narrowest way."""
    cells = np.column_stack(np.divmod(outline, grid.shape[1])).astype(np.int32)
    return float((min(cv2.minAreaRect(cells)[1]) + 1) * grid.step[0])


def _grid(survey: Survey, headroom: float) -> tuple[Grid, np.ndarray]:
    """A grid about the scene's things, and which of its vertical lines are within reach of one."""
    margin = np.clip(np.ptp(survey.bounds[:, 2]) / 2, *np.multiply(REACH, headroom))
    low, high = survey.bounds + np.array([[-margin], [margin]])
    size = high - low
    cell = math.sqrt(size[0] * size[1]) / LINES
    step = np.array([cell, cell, max(headroom / 8, size[2] / MAX_LEVELS)])
    grid = Grid(low + step * [0.3183, 0.4142, 0.2718], step, np.ceil(size / step).astype(int))  # off round numbers
    things = survey.things[..., :2]
    if (np.ptp(things, axis=1).max(axis=1) > 2 * margin).mean() > 0.5:  # too coarse to say where things are
        return grid, np.ones(grid.shape[0] * grid.shape[1], bool)
    cells = ((things.reshape(-1, 2) - grid.origin[:2]) / cell).round().astype(int)
    empty = np.ones(grid.shape[:2], bool)
    empty[tuple(cells[((cells >= 0) & (cells < empty.shape)).all(axis=1)].T)] = False
    return grid, (ndimage.distance_transform_edt(empty) * cell <= max(margin, cell)).ravel()


def _in_solids(hits: Crossings) -> np.ndarray:
    """Whether the space just above each crossing is in a solid: more solids end above it than begin."""
    ended = np.cumsum(np.sign(hits.normal[:, 2]) * hits.solid, dtype=float)
    return ended[np.searchsorted(hits.line, hits.line, "right") - 1] > ended


def _walls(
    batches: Callable[[], Iterable[Batch]], grid: Grid, cells: np.ndarray, eyes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Of four level rays from each eye, how many first meet the front of a face, and how many the back.

    Also the share of level rays from outside the scene that first meet a back.
    """
    counts, outer = np.zeros((2, len(cells)), int), []
    level = ((eyes - grid.origin[2]) / grid.step[2]).round().clip(0, grid.shape[2] - 1).astype(int)
    for axis in (0, 1):
        hits = cross_lines(batches(), grid, axis)
        line = cells[:, 1 - axis] * grid.shape[2] + level
        passed = np.ceil((hits.at - grid.origin[axis]) / grid.step[axis]).clip(0, grid.shape[axis]).astype(int)
        stride = grid.shape[axis] + 1
        ahead = np.searchsorted(
            np.maximum.accumulate(hits.line * stride + passed), line * stride + cells[:, axis], "right"
        )
        lines, facing = np.append(hits.line, -1), np.append(hits.normal[:, axis], 0)
        for hit, direction in ((ahead, 1), (ahead - 1, -1)):
            side = (lines[hit] == line) * facing[hit] * direction
            counts += [side < 0, side > 0]
        ends = np.flatnonzero(np.diff(lines, prepend=-1))
        outer += [facing[ends[:-1]] > 0, facing[ends[1:] - 1] < 0]
    seen = np.concatenate(outer)
    return counts[0], counts[1], float(seen.sum() / max(len(seen), 1))


def _regions(cells: np.ndarray, points: np.ndarray, normals: np.ndarray, cell: float, headroom: float) -> np.ndarray:
    """Numbers the spots' regions. Neighbours join if, but for the slope of the ground, they are under a step apart."""
    if not len(cells):
        return np.zeros(0, int)
    pairs = KDTree(np.column_stack([cells, points[:, 2] / (cell + headroom) * 0.7])).query_pairs(
        1.3, output_type="ndarray"
    )
    first, second = pairs.T
    slopes, apart = -normals[:, :2] / normals[:, 2:], points[second] - points[first]
    ledge = apart[:, 2] - ((slopes[first] + slopes[second]) * apart[:, :2]).sum(axis=1) / 2
    first, second = pairs[np.abs(ledge) < STEP * headroom + 0.1 * cell].T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(len(cells),) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1]


def _walkable(
    regions: np.ndarray,
    points: np.ndarray,
    covered: np.ndarray,
    survey: Survey,
    cell: float,
    headroom: float,
    least_area: float,
) -> np.ndarray:
    """Which spots are on a main floor, or in a smaller region that is level with one or is another storey."""
    if not len(regions):
        return np.zeros(0, bool)
    counts = np.bincount(regions)
    indoors = 2 * np.bincount(regions, covered) > counts
    lowest = np.full(len(counts), np.inf)
    np.minimum.at(lowest, regions, points[:, 2])
    roof = ~indoors & (lowest > _eaves(survey, headroom))
    sizes = np.where(roof | (counts * cell**2 < least_area * headroom**2), 0, counts)
    main = ((sizes > 0) & (sizes >= sizes.max() / 4))[regions]
    if not main.any():
        return main
    others = np.flatnonzero(~main & (sizes[regions] > 0))
    rise = np.zeros(len(points))
    rise[others] = points[others, 2] - points[main][KDTree(points[main]).query(points[others])[1], 2]
    rises = np.abs(np.bincount(regions, rise)) / counts
    return ((sizes > 0) & ((rises < STEP * headroom) | (indoors & (rises > headroom))))[regions]


def _eaves(survey: Survey, headroom: float) -> float:
    """The height with two thirds of the scene's upright faces below it. Open ground begins lower."""
    tops, bottoms = survey.corners[survey.upright, :, 2].max(axis=1), survey.corners[survey.upright, :, 2].min(axis=1)
    if not len(tops):
        return np.inf
    weights = survey.weights[survey.upright]
    level = np.quantile((tops + bottoms) / 2, 2 / 3, weights=weights, method="inverted_cdf")
    return max(float(level), float(survey.corners[..., 2].min()) + headroom / 2)
