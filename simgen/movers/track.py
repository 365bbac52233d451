"""Finding a free track over the ground, among some that were drawn. Axes are east, north, up.

A track is straight for `leg` metres either way from where its mover is met. Then it turns to the right and comes
back, round and round, so that a clip of any length needs only so much room.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simgen.movers.footing import Footing, height_near
from simgen.movers.obstacles import Obstacles, box_is_blocked, meet
from simgen.render.jit import inline, kernel
from simgen.render.layout import Geometry
from simgen.render.vectors import Vector, add, cross, dot, scale, subtract

MAX_SLOPE = 0.8
STEP_OVER, MAX_STEP_OVER = 0.25, 0.2  # what is lower than this share of a mover, and these metres, is no obstacle
ROAD_AHEAD = 3.0  # of its own lengths, before and behind, where a car must have road: so it drives along one


class Body(NamedTuple):
    """A mover's room, in metres, and how it goes."""

    width: float
    length: float
    height: float
    lift: float
    bounce: float
    leg: float
    upright: bool
    on_roads: bool
    directions: int
    """How many to try at each location, evenly spaced from the one that was drawn."""


@kernel
def lay_out(
    ground: Footing,
    eye: np.ndarray,
    sight: Vector,
    body: Body,
    distances: np.ndarray,
    bearings: np.ndarray,
    directions: np.ndarray,
    locations: np.ndarray,
) -> bool:
    """Fill in rows of `locations`, and say whether any has ground. Bearings and directions are in degrees.

    A row has the point that the eye must see, which is in the mover's upper half and as near the gaze as may be, then
    the ground's height, and the yaw of travel.
    """
    (yaw, rise, level), grounded = sight, False
    for number, distance in enumerate(distances):
        location, toward = locations[number], yaw + math.radians(bearings[number])
        x, y = eye[0] + distance * math.sin(toward), eye[1] + distance * math.cos(toward)
        z = height_near(ground, x, y, level)
        middle = z + body.lift + body.height / 2
        seen = middle + min(max(eye[2] + distance * rise - middle, 0), body.height / 5)
        location[0], location[1], location[2] = x, y, seen
        location[3], location[4], grounded = z, toward + math.radians(directions[number]), grounded or not math.isnan(z)
    return grounded


@kernel
def first_free(
    geometry: Geometry,
    obstacles: Obstacles,
    ground: Footing,
    eye: np.ndarray,
    locations: np.ndarray,
    in_view: np.ndarray,
    body: Body,
    travelled: np.ndarray,
    footprints: np.ndarray,
    frames: np.ndarray,
) -> tuple[int, int]:
    """The first location and direction with a free track, or -1.

    The mover keeps out of all `footprints` but the last, which becomes its own. Its poses go in `frames`.
    """
    for number in range(len(locations)):
        x, y, seen, z, drawn = locations[number]
        for turn in range(body.directions * in_view[number]):
            start = x, y, z, drawn + 2 * math.pi * turn / body.directions
            if body.on_roads and not _along_a_road(ground, start, body):
                continue
            if _hidden(geometry, obstacles, (eye[0], eye[1], eye[2]), (x, y, seen), body):
                break
            if _obstructed(geometry, obstacles, ground, start, body, travelled[0], travelled[-1]):
                continue
            if _follow(ground, start, body, travelled, footprints[-1], frames) and not _meets_any(footprints):
                return number, turn
    return -1, -1


@inline
def _meets_any(footprints: np.ndarray) -> bool:
    met = False
    for other in range(len(footprints) - 1):
        met = met or meet(footprints[-1], footprints[other])
    return met


@inline
def turning_radius(body: Body) -> Any:
    return max(body.width, body.length) * 0.6


@inline
def _on_track(start: Any, body: Body, travelled: Any) -> Any:
    """The x and y there, and the east and north of its direction."""
    leg, radius = body.leg, turning_radius(body)
    right, ahead, angle = 0.0 * travelled, travelled, 0.0 * travelled
    if abs(travelled) > leg:
        half = 2 * leg + math.pi * radius
        halves = math.floor((travelled + leg) / half)
        into = travelled + leg - halves * half
        angle = max(into - 2 * leg, 0) / radius
        right, ahead = radius * (1 - math.cos(angle)), min(into - leg, leg) + radius * math.sin(angle)
        if halves % 2:
            right, ahead, angle = 2 * radius - right, -ahead, angle + math.pi
    x, y, _, yaw = start
    sin, cos = math.sin(yaw), math.cos(yaw)
    return x + ahead * sin + right * cos, y + ahead * cos - right * sin, math.sin(yaw + angle), math.cos(yaw + angle)


@inline
def _along_a_road(ground: Footing, start: Any, body: Body) -> bool:
    x, y, z, yaw = start
    east, north = math.sin(yaw), math.cos(yaw)
    for ahead in (ROAD_AHEAD, -ROAD_AHEAD, ROAD_AHEAD / 2, -ROAD_AHEAD / 2):
        for side in (-0.6, 0.6):
            along, across = ahead * body.length, side * body.width
            if math.isnan(height_near(ground, x + along * east + across * north, y + along * north - across * east, z)):
                return False
    return True


@inline
def _hidden(geometry: Geometry, obstacles: Obstacles, eye: Vector, point: Vector, body: Body) -> bool:
    half, thin = scale(subtract(point, eye), 0.5), min(max(body.width, body.length), body.height) * 0.04
    right = cross(half, (0.0, 0.0, 1.0))
    up = cross(right, half)
    return box_is_blocked(geometry, obstacles, add(eye, half), scale(_unit(right), thin), half, scale(_unit(up), thin))


@inline
def _unit(vector: Vector) -> Vector:
    return scale(vector, 1 / math.sqrt(dot(vector, vector)))


@inline
def _stance(ground: Footing, start: Any, body: Body, travelled: Any, level: Any) -> tuple[Vector, Vector, Vector, bool]:
    """The ground's point there, its steps of a level metre to the right and forward, and whether it can be stood on."""
    x, y, east, north = _on_track(start, body, travelled)
    along, across = max(body.length, body.width) * 0.35, max(body.width, body.length * 0.2) * 0.45
    z = height_near(ground, x, y, level)
    front = height_near(ground, x + east * along, y + north * along, z)
    back = height_near(ground, x - east * along, y - north * along, z)
    right = height_near(ground, x + north * across, y - east * across, z)
    left = height_near(ground, x - north * across, y + east * across, z)
    rise, tilt = (front - back) / (2 * along), (right - left) / (2 * across)
    return (x, y, z), (north, -east, tilt), (east, north, rise), math.hypot(rise, tilt) + 0 * z < MAX_SLOPE


@inline
def _obstructed(
    geometry: Geometry, obstacles: Obstacles, ground: Footing, start: Any, body: Body, first: Any, last: Any
) -> bool:
    """Sweep its box along the track in pieces, both ways from where it is met."""
    low = body.lift if body.lift else min(STEP_OVER * body.height, MAX_STEP_OVER)
    high, lap = body.lift + body.bounce + body.height, 4 * body.leg + 2 * math.pi * turning_radius(body)
    longest = max(body.length, body.width, 0.25)
    for end in (min(last, lap), max(first, min(last, lap) - lap)):
        pieces = int(abs(end) / (longest if abs(end) <= body.leg else longest / 3)) + 1
        level, step = start[2], end / pieces
        for piece in range(pieces):
            point, right, forward, firm = _stance(ground, start, body, (piece + 0.5) * step, level)
            if not firm or abs(point[2] - level) > MAX_SLOPE * abs(step) + MAX_STEP_OVER:
                return True
            level, up = point[2], (0.0 * low, 0.0 * low, (high - low) / 2)
            across, along = (
                scale(right, max(body.width, 1e-3) / 2),
                scale(forward, (body.length + abs(step) + 1e-3) / 2),
            )
            if box_is_blocked(geometry, obstacles, (point[0], point[1], level + (low + high) / 2), across, along, up):
                return True
    return False


@inline
def _follow(
    ground: Footing, start: Any, body: Body, travelled: np.ndarray, footprints: np.ndarray, frames: np.ndarray
) -> bool:
    """Fill in its footprints, and the poses of its middle, outward from where it is met. False if the ground ends."""
    met = np.searchsorted(travelled, 0)
    for first, stop, way in ((met, len(travelled), 1), (met - 1, -1, -1)):
        level = start[2]
        for frame in range(first, stop, way):
            (x, y, level), right, forward, firm = _stance(ground, start, body, travelled[frame], level)
            if not firm:
                return False
            row, bottom = footprints[frame], level + body.lift
            row[0], row[1], row[2], row[3] = x, y, forward[0], forward[1]
            row[4], row[5], row[6], row[7] = body.width / 2, body.length / 2, bottom, bottom + body.bounce + body.height
            raised = 1 if body.upright or body.lift else math.sqrt(1 + right[2] ** 2 + forward[2] ** 2)
            leaning = 0 if body.upright or body.lift or body.bounce else 1
            forward = _unit((forward[0], forward[1], forward[2] * leaning))
            up = _unit(cross((right[0], right[1], right[2] * leaning), forward))
            right, middle = cross(forward, up), (x, y, bottom + body.height / 2 * raised)
            frames[frame, 3, 3] = 1
            for axis in range(3):
                row = frames[frame, axis]
                row[0], row[1], row[2], row[3] = right[axis], forward[axis], up[axis], middle[axis]
    return True
