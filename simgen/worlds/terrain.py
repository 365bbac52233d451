"""Uneven ground, and putting things on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simgen.worlds.mesh import Material, Mesh, Model, unit
from simgen.worlds.shapes import grid_triangles
from simgen.worlds.world import World


def waves(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, wavelength: float) -> np.ndarray:
    """A smooth random field of SD 1, whose features are about a wavelength apart."""
    angles, phases = rng.uniform(0, 2 * np.pi, (2, 6))
    numbers = 2 * np.pi / (wavelength * rng.uniform(0.7, 1.5, 6))
    along = x[..., None] * (numbers * np.cos(angles)) + y[..., None] * (numbers * np.sin(angles))
    return np.sin((along + phases).astype(np.float32)).sum(axis=-1) / 3**0.5


def widened(lines: np.ndarray, reach: float, count: int = 8) -> np.ndarray:
    """Grid lines, with ever wider cells added on both sides out to `reach`."""
    beyond = np.geomspace(4 * (lines[1] - lines[0]), reach - lines[-1], count)
    return np.concatenate([lines[0] - beyond[::-1], lines, lines[-1] + beyond])


class Terrain:
    """Heights (rows, columns) over grid lines, which need not be evenly spaced."""

    def __init__(self, world: World, xs: np.ndarray, ys: np.ndarray, heights: np.ndarray) -> None:
        self.world, self.xs, self.ys, self.heights = world, xs, ys, heights

    def mesh(self, rng: np.random.Generator, materials: Sequence[Material], cells: Any = 0) -> Mesh:
        """The ground, mottled on a larger scale than its textures repeat. `cells` picks each cell's material."""
        x, y = np.meshgrid(self.xs, self.ys)
        rise_y, rise_x = np.gradient(self.heights, self.ys, self.xs)
        normals = unit(np.dstack([-rise_x, -rise_y, np.ones_like(x)]))
        colours = 1 + 0.06 * waves(rng, x, y, 23)[..., None] + waves(rng, x, y, 57)[..., None] * [0.04, 0.01, 0]
        parts = np.dstack([x, y, self.heights]), normals, colours
        corners, normals, colours = (grid_triangles(part.astype(np.float32)) for part in parts)
        material = np.broadcast_to(cells, (len(self.ys) - 1, len(self.xs) - 1)).repeat(2).astype(np.int32)
        repeats = np.array([one.repeat for one in materials], np.float32)[material]
        return Mesh(corners, normals, colours, corners[..., :2] / repeats[:, None, None], material, tuple(materials))

    def surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mesh's exact height (n,) and slope (n, 2) at points (n, 2)."""
        column = (np.searchsorted(self.xs, points[:, 0]) - 1).clip(0, len(self.xs) - 2)
        row = (np.searchsorted(self.ys, points[:, 1]) - 1).clip(0, len(self.ys) - 2)
        cell = np.column_stack([np.diff(self.xs)[column], np.diff(self.ys)[row]])
        inside = (points - np.column_stack([self.xs[column], self.ys[row]])) / cell
        low, right, high, left = (self.heights[row + r, column + c] for r, c in ((0, 0), (0, 1), (1, 1), (1, 0)))
        rises = np.where(inside[:, 0] > inside[:, 1], [right - low, high - right], [high - left, left - low]).T
        return low + (rises * inside).sum(axis=1), rises / cell

    def scatter(
        self,
        rng: np.random.Generator,
        models: Sequence[Model],
        points: np.ndarray,
        *,
        turn: Any = None,
        size: Any = (0.75, 1.25),
        tint: Any = None,
        lean: bool = False,
    ) -> None:
        """Stand one of some models at each point (n, 2). With `lean` they follow the slope.

        By default they are turned and tinted at random. `size` is a (least, most) tuple, or as for `World.place`.
        """
        count = len(points)
        heights, slopes = self.surface(points)
        turn = rng.uniform(0, 360, count) if turn is None else np.broadcast_to(turn, count)
        size = rng.uniform(size[0], size[1], count) if isinstance(size, tuple) else np.broadcast_to(size, (count, 3))
        if tint is None:
            tint = rng.uniform(0.85, 1.15, (count, 1)) * rng.uniform([0.9, 0.96, 0.92], [1.1, 1.04, 1.08], (count, 3))
        tint, chosen = np.broadcast_to(tint, (count, 3)), rng.integers(len(models), size=count)
        for number, model in enumerate(models):
            mine = chosen == number
            at, slope = np.column_stack([points[mine], heights[mine]]), slopes[mine] if lean else None
            self.world.place(model, at, turn=turn[mine], size=size[mine], tint=tint[mine], slope=slope)


def hollow(rng: np.random.Generator, world: World, reach: float, relief: float = 1, cell: float = 2) -> Terrain:
    """Rough ground out to `reach` along x and y, ringed by hills that hide the edge of the world."""
    lines = widened(np.linspace(-reach, reach, round(2 * reach / cell) + 1), reach + 850)
    x, y = np.meshgrid(lines, lines)
    rough = 0.55 * waves(rng, x, y, 45) + 0.16 * waves(rng, x, y, 12) + rng.normal(0, 0.05, x.shape)
    hills = np.clip((np.hypot(x, y) - reach - 10) / 200, 0, 1) * (20 + 4 * waves(rng, x, y, 300))
    return Terrain(world, lines, lines, relief * rough + hills)


def sprinkle(rng: np.random.Generator, reach: float, per_square_metre: float, beyond: float = 0) -> np.ndarray:
    """Random points (n, 2) within `reach` of the origin along x and y, but not within `beyond`."""
    points = rng.uniform(-reach, reach, (round(4 * reach**2 * per_square_metre), 2))
    return points[np.abs(points).max(axis=1, initial=0) >= beyond]
