"""Finding where to stand in a scene that does not say.

Vertical lines through the part of the scene that has things in it give level spots with room above them. Level lines
from each spot tell a room, whose walls face it, from the inside of a house's shell. Neighbouring spots join into
regions, of which roofs, table tops and ledges are dropped.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from simgen.worlds.scenes.rays import Batch, Crossings, Grid, cross_lines
from simgen.worlds.scenes.survey import Survey

LINES = 400  # vertical ones, along each side of a square scene
MAX_LEVELS = 1000
LEVEL = math.cos(math.radians(35))  # the least upward part of a floor's normal
MIN_COVER = 0.25  # of the scene's outline from above: with less floor than this it is an object, not a place

# In units of the headroom, which is 2 m for a person
STEP, EYE, HIGHEST_CEILING = 0.15, 0.6, 8.0
MIN_SIDE = 1.0  # of a square with the area of the smallest region
REACH = (1.5, 5.0)  # how far from the nearest thing one may stand: half the things' height, within these
PLINTH = (2.75, 10.0)  # the side of an open floor that is a mere plinth: the things' height, within these


@dataclass(frozen=True)
class Places:
    points: np.ndarray  # (n, 3)
    indoors: bool
    """Whether most are under a ceiling."""
    in_a_shell: bool
    """Whether they look at the backs of faces, as in a room made of a plain box."""
    enough: bool
    """Whether they make the scene a place to be in, and not an object to walk around."""


def find_places(batches: Callable[[], Iterable[Batch]], survey: Survey, headroom: float) -> Places:
    grid, near = _grid(survey, headroom)
    hits = cross_lines(batches(), grid, 2)
    room = np.where(np.diff(hits.line, append=-1) == 0, np.diff(hits.at, append=0), np.inf)
    covered = room < HIGHEST_CEILING * headroom
    spots = np.flatnonzero(
        (np.abs(hits.normal[:, 2]) > LEVEL) & (room >= headroom - 1e-3) & (near[hits.line] | covered)
    )
    cells = np.column_stack(np.divmod(hits.line[spots], grid.shape[1]))
    points = np.column_stack([grid.origin[:2] + grid.step[:2] * cells, hits.at[spots]])
    facing_up, roofed = hits.normal[spots, 2] > 0, np.isfinite(room[spots])

    fronts, backs = _walls(batches, grid, cells, points[:, 2] + EYE * headroom) if len(spots) else np.zeros((2, 0))
    under_a_back = roofed & (np.roll(hits.normal[:, 2], -1)[spots] > 0)
    inside = _in_solids(hits)[spots] | (backs >= 3) | (under_a_back & ((fronts < 2) | ~covered[spots]))

    outline, cell = np.count_nonzero(near[np.unique(hits.line)]), grid.step[0]
    plinth = np.clip(np.ptp(survey.bounds[:, 2]), *np.multiply(PLINTH, headroom)) ** 2
    proper, in_a_shell, upside_down = facing_up & ~inside, roofed & (fronts + backs >= 3), ~roofed
    tries = []
    for kind in (proper, in_a_shell, upside_down):
        mine = spots[kind]
        regions = _regions(cells[kind], points[kind], hits.normal[mine], cell, headroom)
        kept = _walkable(regions, points[kind], covered[mine], survey, cell, headroom)
        count = int(np.count_nonzero(kept))
        indoors = 2 * int(np.count_nonzero(covered[mine][kept])) > count
        covers = bool(count >= MIN_COVER * outline)
        enough = covers and bool(count * cell**2 >= (1.5 * (MIN_SIDE * headroom) ** 2 if indoors else plinth))
        tries.append(Places(points[kind][kept], indoors, kind is in_a_shell, enough))
        if covers:
            return tries[-1]
    return tries[0]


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


def _walls(batches: Callable[[], Iterable[Batch]], grid: Grid, cells: np.ndarray, eyes: np.ndarray) -> np.ndarray:
    """Of four level rays from each eye, how many first meet the front of a face, and how many the back."""
    counts = np.zeros((2, len(cells)), int)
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
    return counts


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
    regions: np.ndarray, points: np.ndarray, covered: np.ndarray, survey: Survey, cell: float, headroom: float
) -> np.ndarray:
    """Which spots are on a main floor, or in a smaller region that is level with one or is another storey."""
    if not len(regions):
        return np.zeros(0, bool)
    counts = np.bincount(regions)
    indoors = 2 * np.bincount(regions, covered) > counts
    lowest = np.full(len(counts), np.inf)
    np.minimum.at(lowest, regions, points[:, 2])
    roof = ~indoors & (lowest > _eaves(survey, headroom))
    sizes = np.where(roof | (counts * cell**2 < (MIN_SIDE * headroom) ** 2), 0, counts)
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
