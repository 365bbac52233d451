"""The floor of a furnished room, which in a scan is rough, has holes, and may be smaller than the bed."""

import numpy as np
import scipy

from simgen.worlds.scenes.rays import Grid
from simgen.worlds.shapes import grid_triangles

# In units of the headroom, which is 2 m for a person
BLOCK = (0.15, 0.15, 0.03)  # spots are compared in blocks of this size
WIDEST, LOWEST, HIGHEST = 1.1, 0.07, 0.95  # of furniture: how far its top reaches from the floor, and its height
MIN_FLOOR = 0.06  # area, in squares of the headroom
GROUND_CELL, WIDEST_HOLE, STOREY = 0.05, 0.5, 0.5


def on_furniture(points: np.ndarray, cell: float, headroom: float) -> np.ndarray:
    """Which spots have some floor beside them and lower down, by more than a gentle slope explains."""
    size = np.maximum(np.multiply(BLOCK, headroom), [2 * cell, 2 * cell, 0])
    voxels = ((points - points.min(axis=0)) / size).astype(int)
    _, block, counts = np.unique(
        np.ravel_multi_index(voxels.T, voxels.max(axis=0) + 1), return_inverse=True, return_counts=True
    )
    middles = np.column_stack([np.bincount(block, values) for values in points.T]) / counts[:, None] / headroom
    pairs = scipy.spatial.KDTree(middles).query_pairs(WIDEST, p=np.inf, output_type="ndarray")
    mine, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    apart = middles[mine] - middles[other]
    allowed = LOWEST + 0.1 * np.hypot(apart[:, 0], apart[:, 1])
    lower, level = (
        np.bincount(mine, counts[other] * chosen, len(counts)) * (cell / headroom) ** 2
        for chosen in ((apart[:, 2] > allowed) & (apart[:, 2] < HIGHEST), np.abs(apart[:, 2]) <= allowed)
    )
    return (lower > np.maximum(MIN_FLOOR, 0.1 * level))[block]


def filled_floor(points: np.ndarray, grid: Grid, outline: np.ndarray, headroom: float) -> np.ndarray | None:
    """Triangles through the spots of one storey, carried on level across holes and under furniture.

    `outline` has the numbers of the grid's vertical lines that meet the scene.
    """
    if np.ptp(points[:, 2]) > STOREY * headroom:
        return None
    every = max(round(GROUND_CELL * headroom / grid.step[0]), 3)
    cell, shape = every * grid.step[0], grid.shape[:2] // every + 2
    met = np.zeros(shape, bool)
    met[tuple(np.round(np.divide(np.divmod(outline, grid.shape[1]), every)).astype(int))] = True
    radius = WIDEST_HOLE * headroom / cell
    swollen = scipy.ndimage.binary_fill_holes(scipy.ndimage.distance_transform_edt(~met) <= radius)
    inside = scipy.ndimage.distance_transform_edt(np.pad(swollen, 1))[1:-1, 1:-1] >= radius - 1
    nodes = grid.origin[:2] + cell * np.indices(shape).transpose(1, 2, 0)
    heights = np.full(shape, np.nan)
    heights[inside] = points[scipy.spatial.KDTree(points[:, :2]).query(nodes[inside])[1], 2]
    triangles = grid_triangles(np.dstack([nodes, heights]).swapaxes(0, 1))
    return triangles[np.isfinite(triangles).all(axis=(1, 2))]
