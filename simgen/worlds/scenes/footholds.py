"""Finding where to stand in a scene that does not say.

Vertical lines through the part of the scene that has things in it give level spots with room above them. Level lines
from each spot tell a room, whose walls face it, from the inside of a house's shell. Neighbouring spots join into
regions, of which roofs, table tops and ledges are dropped. What level lines from outside meet tells the scan of a
room, which shows them the backs of its walls, from a thing to walk around.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import scipy

from simgen.worlds.scenes.rays import Crossings, Grid, Triangles, cross_lines
from simgen.worlds.scenes.rooms import MIN_FLOOR, filled_floor, on_furniture
from simgen.worlds.scenes.survey import Survey

LINES = 400  # vertical ones, along each side of a square scene
MAX_LEVELS = 1000
LEVEL = math.cos(math.radians(35))  # the least upward part of a floor's normal
MIN_COVER = 0.25  # of the scene's outline from above: with less floor than this it is an object, not a place
MIN_ROOM = 0.08  # of that outline: the same, for a floor between walls and under a ceiling
HOLLOW = 0.4  # the share of views from outside that show backs, past which a scene is an interior

# In units of the headroom, which is 2 m for a person
STEP, EYE, HIGHEST_CEILING = 0.15, 0.6, 8.0
MIN_SIDE = 1.0  # of a square with the area of the smallest region
NARROWEST_ROOM = 1.55  # of those that have an outside. Lorries and buses are narrower
REACH = (1.5, 5.0)  # how far from the nearest thing one may stand: half the things' height, within these
PLINTH = (2.75, 10.0)  # the side of an open floor that is a mere plinth: the things' height, within these


@dataclass(frozen=True)
class Footholds:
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
    ceiling: float = math.inf
    """The metres of free height that most of them have."""


@dataclass(frozen=True)
class _Spots:
    """Level spots with headroom, and what each sees. Methods take and give arrays of their numbers."""

    survey: Survey
    grid: Grid
    headroom: float
    cells: np.ndarray  # (n, 2), in the grid
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    free: np.ndarray  # metres up to the next face, or inf
    above: np.ndarray  # the upward part of that face's normal
    in_solid: np.ndarray
    fronts: np.ndarray  # of four level rays, how many first meet the front of a face
    backs: np.ndarray
    outline: np.ndarray  # the grid's vertical lines that meet the scene
    extent: int  # how many of those are near things
    lowest: float
    hollow: bool

    @cached_property
    def covered(self) -> np.ndarray:
        return self.free < HIGHEST_CEILING * self.headroom

    @cached_property
    def narrow(self) -> bool:
        cells = np.column_stack(np.divmod(self.outline, self.grid.shape[1])).astype(np.int32)
        return bool((min(cv2.minAreaRect(cells)[1]) + 1) * self.grid.step[0] < NARROWEST_ROOM * self.headroom)

    def walkable(self, chosen: np.ndarray, min_area: float = MIN_SIDE**2) -> np.ndarray:
        points, cell, headroom = self.points[chosen], self.grid.step[0], self.headroom
        regions = _regions(self.cells[chosen], points, self.normals[chosen], cell, headroom)
        return chosen[_walkable(regions, points, self.covered[chosen], self.survey, cell, headroom, min_area)]

    def off_furniture(self, chosen: np.ndarray) -> np.ndarray:
        return chosen[~on_furniture(self.points[chosen], self.grid.step[0], self.headroom)] if len(chosen) else chosen

    def cover(self, kept: np.ndarray) -> bool:
        return len(kept) >= MIN_COVER * self.extent

    def footholds(self, kept: np.ndarray) -> Footholds:
        indoors = bool(2 * np.count_nonzero(self.covered[kept]) > len(kept))
        ceiling = float(np.median(self.free[kept])) if indoors else math.inf
        plinth = np.clip(np.ptp(self.survey.bounds[:, 2]), *np.multiply(PLINTH, self.headroom)) ** 2
        wide = len(kept) * self.grid.step[0] ** 2 >= (1.5 * (MIN_SIDE * self.headroom) ** 2 if indoors else plinth)
        return Footholds(self.points[kept], indoors, self.cover(kept) and bool(wide), ceiling=ceiling)

    def room(self, chosen: np.ndarray) -> Footholds | None:
        """A room is a place however little of it is free, so long as the views from there are of its walls."""
        floor = self.walkable(self.off_furniture(chosen), MIN_FLOOR)
        if not len(floor) or self.fronts[floor].mean() < self.backs[floor].mean() + 1:
            return None
        footholds = self.footholds(floor)
        if self.hollow:
            ground = filled_floor(footholds.points, self.grid, self.outline, self.headroom)
            return replace(footholds, enough=True, hollow=True, ground=ground)
        if not (self.cover(floor) or (footholds.indoors and len(floor) >= MIN_ROOM * len(self.outline))):
            return None
        on_wheels = self.narrow and np.median(footholds.points[:, 2]) - self.lowest > STEP * self.headroom
        return replace(footholds, enough=not on_wheels)


def find_footholds(
    batches: Callable[[], Iterable[Triangles]], survey: Survey, headroom: float, *, lawn: bool
) -> Footholds:
    """`lawn` says that the scene has been set on one, to be seen from outside."""
    if (spots := _find_spots(batches, survey, headroom)) is None:
        return Footholds(np.zeros((0, 3)), indoors=False, enough=False)
    fronts, backs, covered, roofed = spots.fronts, spots.backs, spots.covered, np.isfinite(spots.free)
    facing_up, under_a_back = spots.normals[:, 2] > 0, roofed & (spots.above > 0)
    proper = facing_up & ~(spots.in_solid | (backs >= 3) | (under_a_back & ((fronts < 2) | ~covered)))
    walled = fronts >= 3
    if lawn:
        within = (covered & walled | spots.hollow) & (spots.points[:, 2] > spots.lowest + 1e-3)
        return spots.footholds(spots.walkable(np.flatnonzero(proper & ~within)))

    kept = spots.walkable(np.flatnonzero(proper))
    found = spots.footholds(kept)
    if spots.hollow or found.indoors or not found.enough:
        room = spots.room(np.flatnonzero(proper if spots.hollow or found.enough else proper & walled))
        if room:
            return room
    if spots.cover(kept):
        return found
    if room := spots.room(np.flatnonzero(facing_up & covered & walled & ~under_a_back)):  # it lines a solid
        return replace(room, in_a_shell=True)

    kept = spots.walkable(np.flatnonzero(roofed & (fronts + backs >= 3)))
    if spots.cover(kept):  # the outside of a vehicle or a house is a shell too, but is narrow or has a pitched roof
        boxy = not spots.narrow and np.mean(np.abs(spots.above[kept]) > 0.97) > 0.5
        return replace(shell := spots.footholds(kept), enough=bool(shell.enough and boxy), in_a_shell=True)
    kept = spots.walkable(np.flatnonzero(~roofed))  # ground whose faces point down
    return spots.footholds(kept) if spots.cover(kept) else found


def _find_spots(batches: Callable[[], Iterable[Triangles]], survey: Survey, headroom: float) -> _Spots | None:
    grid, near = _grid(survey, headroom)
    hits = cross_lines(batches(), grid, 2)
    free = np.where(np.diff(hits.line, append=-1) == 0, np.diff(hits.at, append=0), np.inf)
    in_reach = near[hits.line] | (free < HIGHEST_CEILING * headroom)
    spots = np.flatnonzero((np.abs(hits.normal[:, 2]) > LEVEL) & (free >= headroom - 1e-3) & in_reach)
    if not len(spots):
        return None
    cells, outline = np.column_stack(np.divmod(hits.line[spots], grid.shape[1])), np.unique(hits.line)
    points = np.column_stack([grid.origin[:2] + grid.step[:2] * cells, hits.at[spots]])
    fronts, backs, outer_backs = _walls(batches, grid, cells, points[:, 2] + EYE * headroom)
    return _Spots(
        survey,
        grid,
        headroom,
        cells,
        points,
        hits.normal[spots],
        free[spots],
        above=np.roll(hits.normal[:, 2], -1)[spots],
        in_solid=_in_solids(hits)[spots],
        fronts=fronts,
        backs=backs,
        outline=outline,
        extent=int(np.count_nonzero(near[outline])),
        lowest=float(hits.at.min()),
        hollow=outer_backs > HOLLOW and bool(2 * np.sum(fronts >= 2) > np.sum(fronts + backs > 0)),
    )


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
    return grid, (scipy.ndimage.distance_transform_edt(empty) * cell <= max(margin, cell)).ravel()


def _in_solids(hits: Crossings) -> np.ndarray:
    """Whether the space just above each crossing is in a solid: more solids end above it than begin."""
    ended = np.cumsum(np.sign(hits.normal[:, 2]) * hits.solid, dtype=float)
    return ended[np.searchsorted(hits.line, hits.line, "right") - 1] > ended


def _walls(
    batches: Callable[[], Iterable[Triangles]], grid: Grid, cells: np.ndarray, eyes: np.ndarray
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
        own = np.flatnonzero((passed > 0) & (passed < grid.shape[axis]))  # and not of a sky dome
        first, last = own[np.diff(lines[own], prepend=-1) != 0], own[np.diff(lines[own], append=-1) != 0]
        outer += [facing[first] > 0, facing[last] < 0]
    seen = np.concatenate(outer)
    return counts[0], counts[1], float(seen.sum() / max(len(seen), 1))


def _regions(cells: np.ndarray, points: np.ndarray, normals: np.ndarray, cell: float, headroom: float) -> np.ndarray:
    """Numbers the spots' regions. Neighbours join if, but for the slope of the ground, they are under a step apart."""
    if not len(cells):
        return np.zeros(0, int)
    pairs = scipy.spatial.KDTree(np.column_stack([cells, points[:, 2] / (cell + headroom) * 0.7])).query_pairs(
        1.3, output_type="ndarray"
    )
    first, second = pairs.T
    slopes, apart = -normals[:, :2] / normals[:, 2:], points[second] - points[first]
    ledge = apart[:, 2] - ((slopes[first] + slopes[second]) * apart[:, :2]).sum(axis=1) / 2
    first, second = pairs[np.abs(ledge) < STEP * headroom + 0.1 * cell].T
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(len(cells),) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _walkable(
    regions: np.ndarray,
    points: np.ndarray,
    covered: np.ndarray,
    survey: Survey,
    cell: float,
    headroom: float,
    min_area: float,
) -> np.ndarray:
    """Which spots are on a main floor, or in a smaller region that is level with one or is another storey."""
    if not len(regions):
        return np.zeros(0, bool)
    counts = np.bincount(regions)
    indoors = 2 * np.bincount(regions, covered) > counts
    lowest = np.full(len(counts), np.inf)
    np.minimum.at(lowest, regions, points[:, 2])
    roof = ~indoors & (lowest > _eaves(survey, headroom))
    sizes = np.where(roof | (counts * cell**2 < min_area * headroom**2), 0, counts)
    main = ((sizes > 0) & (sizes >= sizes.max() / 4))[regions]
    if not main.any():
        return main
    others = np.flatnonzero(~main & (sizes[regions] > 0))
    rise = np.zeros(len(points))
    rise[others] = points[others, 2] - points[main][scipy.spatial.KDTree(points[main]).query(points[others])[1], 2]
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
