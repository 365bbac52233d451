"""A trajectory through a world, cut into stretches that each choose their detail and cast their shadows once.

A short clip is one stretch. On a longer path they overlap, and each fades into the next, so that nothing pops.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np

from simgen.render.anchor import REACH, Anchor
from simgen.render.clearance import clearance
from simgen.render.layout import CENTRE, FROM_NED, RADIUS, DrawList
from simgen.render.light import Light, light_for, shadow_side, sun_axes, sun_view
from simgen.render.moving import Moving, Parts, moving
from simgen.render.packing import Packed
from simgen.render.selection import select
from simgen.render.weather import falling, with_weather
from trajectories.camera import Camera
from trajectories.faces import faces_of, pinhole_of
from trajectories.trajectory import Trajectory, distances_along

STRETCH, FADE = 4.0, 1.0  # metres of path from one stretch's start to the next one's, and that the two share
FALL_SPEED = 3.0  # m/s: while things fall, a slower eye counts as this fast, as new ones keep coming into reach
SHADOW_RADII = (11.0, 55.0)  # metres about a short path that the two shadow maps cover
FIXED_RADII = (11.5, 57.5)  # on a long path: five near texels to a far one, so that both keep to one grid
STRAIGHT = 1e-6  # metres from the chord
ONE_VIEWPOINT = 1.0  # metres: along a straight path no longer than the paper's, sheets are lit as from its middle
f32 = np.float32


@dataclass(frozen=True)
class Stretch:
    """Some frames of a path, and what they draw. Axes are east, north, up, from `origin`; times are from `now`."""

    world: Packed
    camera: Camera
    items: DrawList
    origin: np.ndarray
    now: float
    path: Trajectory
    """The head's."""
    eyes: np.ndarray
    """The poses (eyes, T, 4, 4) of its eyes, of which there is at least one."""
    half_chord: np.ndarray
    bulge: float
    """The most that the path strays from the segment `origin` ± `half_chord`."""
    fade_in: np.ndarray
    """Its share in each of its first frames. The stretch before it has the rest."""
    fade_out: int
    """How many of its last frames the next stretch draws too."""
    alone: bool
    anchor: Anchor | None = None
    moving: Moving | None = None

    @cached_property
    def rays(self) -> np.ndarray:
        """(T, views, 12): from homogeneous pixels to points."""
        poses, focal = self._pinholes, pinhole_of(self.camera).focal
        return (poses[..., :3, :] / [focal, focal, 1, 1]).reshape(len(poses), -1, 12).astype(f32, "C")

    @cached_property
    def views(self) -> np.ndarray:
        """(T, views, 12): from points to homogeneous pixels. A frame has a view for each face of each eye."""
        poses, focal = self._pinholes, pinhole_of(self.camera).focal
        turns = poses[..., :3, :3].swapaxes(-1, -2) * np.array([[focal], [focal], [1]])
        views = np.concatenate([turns, -turns @ poses[..., :3, 3:]], axis=-1)
        return views.reshape(len(poses), -1, 12).astype(f32, "C")

    @cached_property
    def _pinholes(self) -> np.ndarray:
        faces = faces_of(self.camera)
        return (faces.poses(self.eyes) if faces else self.eyes).swapaxes(0, 1)

    @cached_property
    def viewpoints(self) -> np.ndarray:
        """(T, 3): from where each frame decides which side of a sheet is lit."""
        fixed = (
            self.alone
            and not self.anchor
            and self.bulge < STRAIGHT
            and 2 * math.hypot(*self.half_chord) <= ONE_VIEWPOINT
        )
        return (self.path.positions * (not fixed)).astype(f32)

    def clearance(self, reach: float) -> float:
        """The distance from the head or an eye to the nearest triangle, or `reach` if that is less. In a solid, 0."""
        points = np.array([-self.half_chord, self.half_chord]) if self.bulge < STRAIGHT else self.path.positions
        spread = self.camera.spread
        head = self._clearance(points, reach + 2 * spread)
        if not spread or head == 0 or head > reach + spread:
            return min(head, reach)
        return min(head, *(self._clearance(eye[:, :3, 3], reach) for eye in self.eyes))

    def _clearance(self, points: np.ndarray, reach: float) -> float:
        points = points.repeat(2, axis=0) if len(points) == 1 else points
        box = np.array([points.min(axis=0) - reach, points.max(axis=0) + reach], f32)
        return clearance(self.world.geometry, self.items, np.ascontiguousarray(points, f32), box, f32(reach))

    def within(self, reach: float) -> "Stretch":
        """The same, with only the items that may come so near an eye."""
        transforms, spans, owner = self.items
        reach += self.camera.spread
        near = np.linalg.norm(transforms[:, CENTRE:RADIUS], axis=1) < transforms[:, RADIUS] + reach + self._extent
        return replace(self, items=DrawList(transforms[near], spans[near], owner))

    def lit(self, conditions: Mapping[str, Any]) -> "Lit":
        known, key = self.anchor.lit if self.anchor else {}, repr(conditions)
        if key not in known:
            radii = [radius + self._extent for radius in SHADOW_RADII] if self.alone else FIXED_RADII
            light = light_for(conditions, self.world.source, radii, shadow_side(self.camera))
            times, points, margin = self.path.times, self.path.positions, 0.0
            if self.anchor:  # the same drops and flakes for every path through it
                times, points, margin = np.array([-REACH, REACH]) / FALL_SPEED, np.zeros((2, 3)), self.bulge
            items = with_weather(self.items, self.world, conditions, self.origin, self.now, times, points, margin)
            known.clear()
            known[key] = light, [sun_view(light, radius) for radius in (light.near_radius, light.far_radius)], items
        light, sun_views, items = known[key]
        return Lit(self, light, sun_views, self.moving.after(items) if self.moving else items)

    @property
    def _extent(self) -> float:
        return math.hypot(*self.half_chord) + self.bulge


class Lit(NamedTuple):
    """A stretch, and what conditions add to it."""

    stretch: Stretch
    light: Light
    sun_views: list[tuple[np.ndarray, np.float32]]  # each shadow map's view and focal length
    items: DrawList  # the stretch's, followed by whatever falls from the sky, and then by any moving parts


class Shot:
    """Stretches are made as they are asked for, so that memory does not grow with the path."""

    def __init__(
        self,
        world: Packed,
        camera: Camera,
        trajectory: Trajectory,
        conditions: Mapping[str, Any],
        anchor: Anchor | None = None,
        fixation: np.ndarray | None = None,
    ) -> None:
        """Eyes converge on `fixation`, a point for each frame (T, 3)."""
        self.eyes = camera.eye_poses(trajectory.poses, fixation)
        self.world, self.camera, self.trajectory, self.conditions = world, camera, trajectory, conditions
        self._anchor = anchor
        self._path = Trajectory(trajectory.times, FROM_NED @ trajectory.poses)
        self._travelled = distances_along(self._path.positions)
        self.parts: Parts | None = None
        self.entries: dict[str, Any] = {}

    def with_movers(self, parts: Parts | None, entries: Mapping[str, Any]) -> "Shot":
        """The same shot with things that move in it, and with what its clip's JSON says of them."""
        shot = copy.copy(self)
        shot.parts, shot.entries = parts, dict(entries)
        return shot

    def at(self, times: np.ndarray) -> "Shot":
        """The same shot at other times. Between two frames, and a little past the ends, everything moves evenly."""
        own = self.trajectory.times
        shot = Shot(self.world, self.camera, self.trajectory.at(times), self.conditions, self._anchor)
        shot.eyes = {name: Trajectory(own, poses).at(times).poses for name, poses in self.eyes.items()}
        if self.parts:
            first = (own.searchsorted(times) - 1).clip(0, len(own) - 2)
            share = ((times - own[first]) / np.diff(own)[first])[:, None, None]
            before, after = self.parts.matrices[:, first], self.parts.matrices[:, first + 1]
            shot.parts = self.parts._replace(matrices=before + share * (after - before))
        return shot

    def stretches(self) -> Iterator[Stretch]:
        """Those for depth and collisions, which do not depend on the conditions."""
        return self._cut(self._travelled, None)

    def leaps(self) -> Iterator[Stretch]:
        """The steps from a frame to the next that lie in no one stretch."""
        progress, short, _ = self._aligned(self._travelled)
        if not short:
            first, last = progress[:-1] // STRETCH, _first_stretch(progress[1:])
            yield from (self._stretch(slice(frame, frame + 2)) for frame in np.flatnonzero(last > first))

    def lit_stretches(self) -> Iterator[Lit]:
        progress = self._travelled
        if falling(self.world, self.conditions):
            progress = np.append(0, np.cumsum(np.maximum(np.diff(progress), FALL_SPEED * np.diff(self._path.times))))
        return (stretch.lit(self.conditions) for stretch in self._cut(progress, self.conditions["hour"]))

    @cached_property
    def _whole(self) -> Stretch:
        return self._stretch(slice(None), anchor=self._anchor)

    def _aligned(self, progress: np.ndarray) -> tuple[np.ndarray, bool, int | None]:
        """The progress with any anchor in the middle of a stretch; whether one stretch will do; and the anchor's."""
        if not self._anchor:
            return progress, progress[-1] <= STRETCH, None
        progress = progress - np.interp(0, self._path.times, progress)
        number = math.ceil(-progress[0] / STRETCH)
        return progress + number * STRETCH + REACH, np.abs(progress).max() <= REACH, number

    def _cut(self, progress: np.ndarray, hour: float | None) -> Iterator[Stretch]:
        progress, short, anchored = self._aligned(progress)
        if short:
            yield self._with_parts(self._whole, slice(None))
            return
        for number in np.union1d(_first_stretch(progress), progress // STRETCH):
            start = number * STRETCH
            first, faded_in, fading, stop = np.searchsorted(
                progress, start + np.array([0, FADE, STRETCH, STRETCH + FADE])
            )
            shares = (progress[first:faded_in] - start) / FADE if number else np.zeros(0)
            if first < stop:
                frames, anchor = slice(first, stop), self._anchor if number == anchored else None
                yield self._with_parts(self._stretch(frames, hour, shares, stop - fading, anchor), frames)

    def _with_parts(self, stretch: Stretch, frames: slice) -> Stretch:
        if self.parts is None:
            return stretch
        parts = moving(self.world, self.parts, frames, stretch.origin, stretch.path.positions, self.camera.focal)
        return replace(stretch, moving=parts)

    def _stretch(
        self,
        frames: slice,
        hour: float | None = None,
        fade_in: np.ndarray | None = None,
        fade_out: int = 0,
        anchor: Anchor | None = None,
    ) -> Stretch:
        times, poses = self._path.times[frames], self._path.poses[frames].copy()
        points = poses[:, :3, 3]
        if anchor:
            origin, half_chord, now, bulge, items = anchor.origin, np.zeros(3), 0.0, anchor.radius, anchor.items
        else:
            origin, half_chord, bulge = self._around(points, hour)
            now, items = (
                float(times[0] + times[-1]) / 2,
                select(self.world.geometry, origin, half_chord, bulge + self.camera.spread, self.camera.focal),
            )
        points -= origin
        eyes = poses[None]
        if self.eyes:
            eyes = FROM_NED @ np.stack([eye[frames] for eye in self.eyes.values()])
            eyes[..., :3, 3] -= origin
        alone = anchor.radius <= REACH if anchor else fade_in is None
        path, shares = Trajectory(times - now, poses), np.zeros(0) if fade_in is None else fade_in
        return Stretch(
            self.world, self.camera, items, origin, now, path, eyes, half_chord, bulge, shares, fade_out, alone, anchor
        )

    def _around(self, points: np.ndarray, hour: float | None) -> tuple[np.ndarray, np.ndarray, float]:
        """The middle and the half of a segment along some points, and the most that they stray from it."""
        origin, half_chord = (points[-1] + points[0]) / 2, (points[-1] - points[0]) / 2
        if hour is not None:  # on the grid of the shadow maps, so that an edge of shadow stays where it was
            across, texel = sun_axes(hour)[1:], 2 * FIXED_RADII[1] / shadow_side(self.camera)
            origin += (np.round(across @ origin / texel) * texel - across @ origin) @ across
        along = ((points - origin) @ half_chord / (half_chord @ half_chord + 1e-30)).clip(-1, 1)
        return origin, half_chord, float(np.linalg.norm(points - origin - np.outer(along, half_chord), axis=1).max())


def _first_stretch(progress: np.ndarray) -> np.ndarray:
    """The earlier of the one or two stretches that hold each frame."""
    return np.maximum(progress - FADE, 0) // STRETCH


def cross_fade(drawn: Iterable[tuple[Stretch, Iterable[np.ndarray]]]) -> Iterator[np.ndarray]:
    """A path's frames, from those of each of its stretches."""
    earlier: Iterator[np.ndarray] = iter(())
    for stretch, images in drawn:
        frames = iter(images)
        for share in stretch.fade_in:
            yield cv2.addWeighted(next(earlier), 1 - share, next(frames), share, 0)
        yield from islice(frames, len(stretch.path) - len(stretch.fade_in) - stretch.fade_out)
        earlier = frames
