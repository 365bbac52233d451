"""Drawing movers, and finding each a location in view of an observer whose path is already fixed.

A mover keeps its kind, size and speed while its distance, bearing and direction are drawn again. Only when none of
those locations is free are they drawn again too. No value is ever adjusted, so a constant is met exactly or not at all.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgen.movers.figures.animal import animal
from simgen.movers.figures.ball import ball
from simgen.movers.figures.car import car
from simgen.movers.figures.figure import Figure, Progress, pick
from simgen.movers.figures.person import person
from simgen.movers.mover import Mover
from simgen.movers.obstacles import BOTTOM, FOOTPRINT, TOP, X, Y
from simgen.movers.quantiles import quantile, quantiles
from simgen.movers.settings import MoverSettings
from simgen.movers.surroundings import Surroundings
from simgen.movers.track import ROAD_AHEAD, Body, first_free, lay_out, turning_radius
from simgen.render.layout import FROM_NED
from trajectories.camera import Camera
from trajectories.distributions import ZERO, Distribution, stream
from trajectories.trajectory import Trajectory

FIGURES = {"ball": ball, "car": car, "person": person, "animal": animal}
LOCATIONS, DRAWS = 40, 6  # locations tried for one kind, size and speed, and how often those are drawn
ROAD_DIRECTIONS = 24
ANY_DIRECTION = Distribution("uniform", (-180.0, 180.0))
IN_VIEW = 0.85  # of the field of view: the bearings that are drawn by default
TURN_AFTER = Distribution("uniform", (1.5, 5.0))  # seconds either way for which a roaming mover goes straight
NEVER = 1e9
ENDS = 1.0  # seconds at either end of a clip in which no roaming mover is met
OBSERVER_HEIGHT = 2.0  # metres that its body is taken to reach down from the eye


def figures_of(settings: MoverSettings) -> dict[str, Figure]:
    """By kind. They are all there whichever are asked for, so that one packed world serves every cell of a block."""
    return {kind: make() for kind, make in FIGURES.items()} | settings.imported() if settings.wanted else {}


class _Meeting(NamedTuple):
    """The observer at the time when a mover's distance, bearing and direction hold. Axes are east, north, up."""

    time: float
    eye: np.ndarray
    rotations: np.ndarray  # (eyes, 3, 3)
    sight: tuple[float, float, float]
    """The yaw that bearings are measured from, the gaze's rise in a level metre, and the ground's height there."""


class _Draw(NamedTuple):
    """What a mover keeps from one location to the next."""

    kind: str
    figure: Figure
    speed: float
    body: Body
    looks: Sequence[float]


class Placer:
    """Places the movers of one clip. `near` is how far they keep from the observer."""

    def __init__(
        self,
        surroundings: Surroundings,
        settings: MoverSettings,
        camera: Camera,
        near: float,
        path: Trajectory,
        names: Sequence[int | str],
    ) -> None:
        self.surroundings, self.settings, self.lens, self.times = surroundings, settings, camera.lens, path.times
        self.figures, self.poses, rng = figures_of(settings), FROM_NED @ path.poses, stream(*names, "movers")
        self.kinds = [kind for kind in settings.kinds if settings.kind or kind != "car" or surroundings.has_roads]
        self.count = round(quantile(settings.count, rng.random()))
        # Each key of each try has its own number, so that no setting moves another's value
        self.chances = rng.random((self.count, DRAWS, 4, LOCATIONS))
        widest = min(IN_VIEW * camera.fov_deg / 2 + max((abs(eye.yaw_deg) for eye in camera.eyes), default=0), 180)
        self.bearings = settings.bearing_deg or Distribution("uniform", (-widest, widest))
        self.mounts = np.array([eye.poses(np.eye(4)[None])[0, :3, :3] for eye in camera.eyes] or [np.eye(3)])
        self.footprints, near = np.empty((self.count + 1, len(path), FOOTPRINT)), near + camera.spread
        self.footprints[0] = 0, 0, 0, 1, near, near, -OBSERVER_HEIGHT, near
        self.footprints[0][:, [X, Y, BOTTOM, TOP]] += self.poses[:, [0, 1, 2, 2], 3]
        self.placed: list[Mover] = []
        self._middle = self._meeting(0.0)

    def find(self, number: int, first: int = 0, *, roam: bool = False) -> Mover | None:
        """A mover at the earliest of its tries, from `first` on, that is free. Unless it roams, it is met at t = 0."""
        latest = max(self.times[-1] - ENDS, 0) if roam and self.settings.roaming else 0
        for redraws in range(first // LOCATIONS, DRAWS):
            own, *locations = self.chances[number, redraws]
            when, *chances = own[:11].tolist()
            meeting = self._meeting(latest * (2 * when - 1)) if latest else self._middle
            skipped = max(first - redraws * LOCATIONS, 0)
            if mover := self._try(self._draw(*chances), meeting, locations, redraws, skipped):
                return mover
        return None

    def keep(self, mover: Mover) -> None:
        self.placed.append(mover)
        self.footprints[len(self.placed)] = mover.footprints

    def _meeting(self, time: float) -> _Meeting:
        times = self.times
        before, after = max(bisect_left(times, time) - 1, 0), min(bisect_right(times, time), len(times) - 1)
        first, step = self.poses[before], self.poses[after] - self.poses[before]
        share = (time - times[before]) / (times[after] - times[before] or 1)
        pose = self.poses[before + 1] if after - before == 2 else first + share * step
        (east, north, up), eye = pose[:3, 2].tolist(), pose[:3, 3].copy()
        by_heading = self.settings.relative_to == "heading" and math.hypot(*step[:2, 3]) > 1e-9
        yaw = math.atan2(*step[:2, 3]) if by_heading else math.atan2(east, north)
        sight = yaw, up / (math.hypot(east, north) + 1e-9), self.surroundings.level_under(eye)
        return _Meeting(float(time), eye, pose[:3, :3] @ self.mounts, sight)

    def _law(self, figure: Figure, key: str) -> Distribution:
        return getattr(self.settings, key) or figure.typical.get(key, ZERO)

    def _draw(self, which: float, turning: float, *chances: float) -> _Draw:
        figure = self.figures[kind := pick(self.kinds, which)]
        keys = "size", "speed", "lift", "bounce"
        size, speed, lift, bounce = (quantile(self._law(figure, key), chances[n]) for n, key in enumerate(keys))
        bounce, scale = bounce if "bounce" in figure.typical else 0.0, size / figure.extent[2]
        if bounce and self.settings.bounce is None:  # or a ball in a mouse's arena would bounce out of view
            bounce *= min(size / figure.typical["size"].least, 1)
        leg = speed * (quantile(TURN_AFTER, turning) if self.settings.roaming and not figure.on_roads else NEVER)
        on_roads = figure.on_roads and self.surroundings.has_roads
        directions = ROAD_DIRECTIONS if on_roads and self.settings.direction_deg is None else 1
        width, length = figure.extent[0] * scale, figure.extent[1] * scale
        body = Body(width, length, size, lift, bounce, leg, figure.upright, on_roads, directions)
        return _Draw(kind, figure, speed, body, chances[len(keys) :])

    def _try(
        self, draw: _Draw, meeting: _Meeting, chances: Sequence[np.ndarray], redraws: int, skipped: int
    ) -> Mover | None:
        """At the first of its locations that is free and in view."""
        (kind, figure, speed, body, looks), eye = draw, meeting.eye
        distances, travelled = quantiles(self._law(figure, "distance"), chances[0]), speed * (self.times - meeting.time)
        way = min(max(-travelled[0], travelled[-1]), body.leg + 2 * turning_radius(body))
        reach = distances.max() + way + (1 + ROAD_AHEAD * body.on_roads) * max(body.width, body.length)
        ground, obstacles = self.surroundings.around(eye, reach, roads=body.on_roads)
        bearings = quantiles(self.bearings, chances[1])
        directions = quantiles(self.settings.direction_deg or ANY_DIRECTION, chances[2])
        locations = np.empty((LOCATIONS, 5))
        if not lay_out(ground, eye, meeting.sight, body, distances, bearings, directions, locations):
            return None
        seen = self.lens.shows(*self.lens.project((locations[:, :3] - eye) @ meeting.rotations)[:2]).any(axis=0)
        seen &= np.arange(LOCATIONS) >= skipped
        frames, footprints = np.zeros((len(travelled), 4, 4)), self.footprints[: len(self.placed) + 2]
        world = self.surroundings.world.geometry
        found, turn = first_free(world, obstacles, ground, eye, locations, seen, body, travelled, footprints, frames)
        if found < 0:
            return None

        scale = body.height / figure.extent[2]
        progress = Progress(travelled / scale, self.times, speed / scale, body.bounce / scale, scale, looks)
        matrices, tints = figure.animate(progress)
        direction = math.remainder(directions[found] + 360 * turn / body.directions, 360) if turn else directions[found]
        values = {
            "kind": kind,
            "class": figure.category,
            "size": body.height,
            "speed": speed,
            "lift": body.lift,
            "bounce": body.bounce,
            "distance": float(distances[found]),
            "bearing": math.radians(bearings[found]),
            "direction": math.radians(direction),
            "time": meeting.time,
            "places_rejected": redraws * LOCATIONS + found,
            "redraws": redraws,
        }
        return Mover(figure.models, frames * (scale, scale, scale, 1) @ matrices, tints, scale, values, footprints[-1])
