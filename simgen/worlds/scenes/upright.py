"""Which way is up in a scene file.

glTF has y up, and OBJ and PLY do not say, but files of all three come with z up. An interior is stood each way in turn
and scored: is the ceiling at a likely height, is it the top that is open, and are things on the floor?
"""

import math

import numpy as np

from simgen.worlds.mesh import unit
from simgen.worlds.scenes.survey import TALLEST, UNITS, Survey
from trajectories.errors import InputError

POINTS, COLUMNS = 60_000, 24
HEIGHTS = (1.9, 2.3, 3.2)  # metres: the least for a room, and the usual range
RARITY = {"y": 0.0, "z": 0.0, "-y": 2.0, "-z": 2.0, "x": 2.5, "-x": 3.0}  # taken off each axis's score
LEAD = 0.2  # that an axis needs over y in an OBJ or a PLY
DOUBT, PROOF = 1.0, 2.0  # leads over y at which a glTF is refused, and at which it is turned


def find_up(scene: str, survey: Survey, scale: float | None, *, declared: bool) -> str:
    """`declared` says whether the format's specification has y up."""
    scores = _room_scores(survey, scale)
    best = max(scores, key=scores.__getitem__, default="y")
    lead = scores[best] - scores["y"] if scores else 0
    if lead > (PROOF if declared else LEAD):
        return best

    # A place spreads along two axes, and a model stands on 0 along the third
    low, size = survey.corners.min(axis=(0, 1)), np.ptp(survey.corners, axis=(0, 1))
    (_, facing_y, facing_z), (_, on_y, on_z) = survey.areas.sum(axis=0), np.abs(low) <= 0.02 * size
    possible = not scores or scores.get("z", -np.inf) > scores["y"] - LEAD
    spreads = possible and facing_z > 1.2 * facing_y and size[:2].min() > max(1.2 * size[2], 3)
    stands = possible and on_z and not on_y and facing_y < 1.2 * facing_z
    if not declared:
        return "z" if stands or (spreads and (on_z or not on_y)) else "y"
    if spreads or lead > DOUBT:
        up = best if lead > DOUBT else "z"
        raise InputError(
            f"{scene} seems to have {up} up, though glTF has y up. If {up} is up, add --set parameters.up={up}. If it "
            "is right as it is, add --set parameters.up=y."
        )
    return "y"


def _room_scores(survey: Survey, scale: float | None) -> dict[str, float]:
    """How much the scene looks like a room with y up, and with each other axis that could be. Empty for no interior."""
    points, normals = _scatter(survey)
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    if (size := high - low).min() < 1e-3 * size.max():
        return {}
    within = (np.abs(points - (low + high) / 2) < 0.52 * size).all(axis=1)
    shares, normals = ((points[within] - low) / size).clip(0, 0.9999), normals[within]
    columns = [_columns(shares, axis) for axis in range(3)]
    gaps = [_gaps(columns[axis], shares[:, axis], normals[:, axis]) for axis in range(3)]
    hollow = [gaps[axis].sum() / len(np.unique(columns[axis])) for axis in range(3)]
    inward = np.einsum("ij,ij->i", 0.5 - shares, normals * size)
    if inward.sum() < 0.3 * np.abs(inward).sum() and np.median(hollow) < 0.45:
        return {}

    if scale is None and size.min() > TALLEST:
        scale = min(UNITS.values(), key=lambda one: abs(math.log(one * size.min() / HEIGHTS[1])))
    metres = size * (scale or 1)
    things = (np.abs(shares - 0.5) < 0.42).all(axis=1)
    for axis in range(3):
        things &= ~_in_partitions(columns[axis], shares[:, axis], normals[:, axis])
    clutter = max(np.count_nonzero(things), 0.05 * len(things))
    # A model may be of any shape, and often stands on 0. A scan, known by its fine mesh, is of a real room
    areas = np.linalg.norm(survey.areas, axis=1)
    scanned = areas[survey.sizes < 0.15 * size.min()].sum() > 0.5 * areas.sum() and metres.min() < 2 * HEIGHTS[1]
    scores = {}
    for name, rarity in RARITY.items():
        axis, sign = "xyz".index(name[-1]), -1 if name.startswith("-") else 1
        up, level = sign * normals[:, axis], 0.5 + sign * (shares[:, axis] - 0.5)
        floor = len(np.unique(columns[axis][(up > 0.9) & (level < 0.4)])) / len(np.unique(columns[axis]))
        heights = metres[axis] * (gaps[axis] if hollow[axis] > 0.3 else np.ones(1))
        if name != "y" and (floor < 0.35 or np.average(heights >= HEIGHTS[0], weights=heights) < 0.4):
            continue
        open_top = up.sum() / (np.abs(up).sum() + 1)
        oddness = np.maximum(8 * np.log(HEIGHTS[1] / heights), 6 * np.log(heights / HEIGHTS[2]))
        rooms = heights * (heights >= min(HEIGHTS[0], heights.max()))  # lower gaps are over or under things
        evidence = (
            1.2 * open_top
            - np.average(oddness.clip(0, 1 if open_top > 0.5 else 2.5), weights=rooms)
            + 0.7 * math.log(np.mean(np.abs(up) > 0.9) + 1e-3)  # floors and ceilings are the largest planes
            + 3 * (0.5 - level[things]).sum() / clutter  # things are low down
            + 1.5 * up[things].sum() / clutter  # and a scan has their tops but not their bottoms
        )
        on_zero = sign > 0 and abs(low[axis]) < 0.02 * size[axis] and not scanned
        scores[name] = evidence * (4 if scanned else 1) + on_zero - rarity
    return scores


def _scatter(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly over the scene's surface, and their normals."""
    rng, areas = np.random.default_rng(0), np.linalg.norm(survey.areas, axis=1)
    corners = survey.corners[rng.choice(len(areas), POINTS, p=areas / areas.sum())]
    a, b, c = corners.swapaxes(0, 1)
    return np.einsum("nk,nkx->nx", rng.dirichlet([1, 1, 1], POINTS), corners), unit(np.cross(b - a, c - a))


def _columns(shares: np.ndarray, axis: int) -> np.ndarray:
    return (np.delete(shares, axis, 1) * COLUMNS).astype(int) @ [COLUMNS, 1]


def _in_partitions(columns: np.ndarray, along: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Which points are in planes that span most of the scene, as inner walls and upper floors do."""
    layers, square = (along * COLUMNS).astype(int), np.abs(facing) > 0.9
    covered = np.zeros((COLUMNS, COLUMNS**2), bool)
    covered[layers[square], columns[square]] = True
    return square & (covered.sum(axis=1) > 0.55 * len(np.unique(columns)))[layers]


def _gaps(columns: np.ndarray, along: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """The distances along an axis between surfaces that face each other, as shares of the scene's size."""
    across = np.flatnonzero(np.abs(facing) > 0.5)
    across = across[np.argsort(columns[across] + 0.9 * along[across] + 0.002 * np.sign(facing[across]))]
    start, end = across[:-1], across[1:]
    gaps = (along[end] - along[start])[(columns[start] == columns[end]) & (facing[start] > 0) & (facing[end] < 0)]
    return gaps[gaps > 0]
