"""Drawing one clip: select once, cast shadows once, then rasterise and shade each frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from simgen.render.clearance import clearance
from simgen.render.cpu.raster import SET_UP_ROWS, as_image, new_target, rasterise
from simgen.render.cpu.resolve import FLOATS, WORDS, Surfaces, new_fragments, resolve
from simgen.render.lanes import LANES, aligned
from simgen.render.layout import CENTRE, RADIUS, DrawList
from simgen.render.light import Light, light_for, sun_view
from simgen.render.packing import Packed
from simgen.render.samples import soften
from simgen.render.selection import select
from simgen.render.weather import with_weather
from trajectories.camera import Camera

FROM_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
"""Takes north, east, down to the worlds' east, north, up, and back."""

f32 = np.float32


@dataclass(frozen=True)
class Shot:
    """A path through a world, and what is drawn along it. All but `origin` is relative to the middle of the path."""

    world: Packed
    items: DrawList
    origin: np.ndarray
    half_path: np.ndarray
    views: np.ndarray  # (T, 12): from points to homogeneous pixels
    rays: np.ndarray  # (T, 12): the inverses

    def clearance(self, reach: float) -> float:
        return clearance(self.world.geometry, self.items, self.half_path.astype(f32), f32(reach))

    def within(self, reach: float) -> "Shot":
        """The same, with only the items that may come so near the path."""
        places, spans, owner = self.items
        near = np.linalg.norm(places[:, CENTRE:RADIUS], axis=1) < places[:, RADIUS] + reach + math.hypot(
            *self.half_path
        )
        return replace(self, items=DrawList(places[near], spans[near], owner))


class Stage(NamedTuple):
    """What conditions add to a shot."""

    light: Light
    sun_views: list[tuple[np.ndarray, np.float32]]  # each shadow map's view and focal length
    items: DrawList  # the shot's, followed by whatever falls from the sky
    times: np.ndarray


class Renderer:
    def __init__(self, camera: Camera) -> None:
        self.camera, self.focal = camera, f32(camera.focal)
        self.samples = new_target(camera.width, camera.height, multisampled=True)
        self.centres = new_target(camera.width, camera.height, multisampled=False)
        # a texel to about a pixel, a third of the way to a map's edge; a narrow view's detail is not worth its cost
        self.shadow_side = 4 * math.ceil(min(max(2 * min(camera.focal, camera.width * 0.29), 16), 512))
        self.shadows = aligned(2 * self.shadow_side**2, f32)
        square = new_target(self.shadow_side, self.shadow_side, multisampled=False)
        self.shadow_maps = [square._replace(inverse_depth=half) for half in np.split(self.shadows, 2)]
        self.fragments = new_fragments(camera.width)
        self.scratch = aligned(SET_UP_ROWS * LANES, f32)
        self.floats, self.words = np.zeros(0, f32), np.zeros(0, np.int32)

    def plan(self, world: Packed, poses: np.ndarray) -> Shot:
        """`poses` are camera-to-world matrices in north, east, down, along a straight path."""
        rays = FROM_NED @ poses[:, :3]
        origin, half_path = (rays[-1, :, 3] + rays[0, :, 3]) / 2, (rays[-1, :, 3] - rays[0, :, 3]) / 2
        rays[:, :, 3] -= origin
        zoom = np.array([self.camera.focal, self.camera.focal, 1])
        views = np.empty_like(rays)
        views[:, :, :3] = rays[:, :, :3].swapaxes(1, 2) * zoom[:, None]
        views[:, :, 3:] = -views[:, :, :3] @ rays[:, :, 3:]
        rays[:, :, :3] /= zoom
        items = select(world.geometry, origin, half_path, self.camera.focal)
        return Shot(
            world, items, origin, half_path, views.reshape(-1, 12).astype(f32), rays.reshape(-1, 12).astype(f32)
        )

    def light(self, shot: Shot, conditions: Mapping[str, Any]) -> Light:
        length = 2 * math.hypot(*shot.half_path)
        return light_for(conditions, shot.world.source, length, self.shadow_side)

    def stage(self, shot: Shot, conditions: Mapping[str, Any]) -> Stage:
        light = self.light(shot, conditions)
        times = (np.arange(len(shot.views), dtype=f32) - f32(len(shot.views) - 1) / 2) / f32(self.camera.fps)
        items = with_weather(shot.items, shot.world, conditions, shot.origin, shot.half_path, float(times[-1]))
        return Stage(light, [sun_view(light, radius) for radius in (light.near_radius, light.far_radius)], items, times)

    def colour(self, shot: Shot, conditions: Mapping[str, Any]) -> np.ndarray:
        """uint8 (T, H, W, 3)."""
        camera, geometry = self.camera, shot.world.geometry
        light, sun_views, items, times = self.stage(shot, conditions)
        for target, (view, focal) in zip(self.shadow_maps, sun_views, strict=True):
            rasterise(geometry, shot.items, view, focal, f32(0), target, self.scratch)
        surfaces = self._surfaces(len(items.owner) * LANES)
        rgb = np.empty((len(times), camera.height, camera.width, 3), np.uint8)
        for view, rays, time, image in zip(shot.views, shot.rays, times, rgb, strict=True):
            rasterise(geometry, items, view, self.focal, time, self.samples, self.scratch)
            resolve(geometry, items, surfaces, light, self.shadows, rays, self.samples, self.fragments, image)
        return soften(rgb, np.empty_like(rgb))

    def truth(self, shot: Shot, *, segmentation: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """Planar depth and, if asked, class ids, both (T, H, W) at pixel centres. Nothing that falls is in them."""
        items, target = shot.items, self.centres
        depth = np.empty((len(shot.views), self.camera.height, self.camera.width), f32)
        classes = np.empty(depth.shape, np.uint8) if segmentation else None
        if segmentation:
            packs = np.arange(len(items.owner)) + (items.spans[:, 0] - items.spans[:, 2] // LANES)[items.owner]
            class_of = np.append(shot.world.classes.reshape(-1, LANES)[packs], np.uint8(0))  # id -1 is the sky
        for frame, view in enumerate(shot.views):
            rasterise(shot.world.geometry, items, view, self.focal, f32(0), target, self.scratch)
            depth[frame] = as_image(target, target.inverse_depth)
            if classes is not None:
                classes[frame] = as_image(target, class_of[target.ids])
        with np.errstate(divide="ignore"):
            return np.reciprocal(depth, out=depth), classes

    def _surfaces(self, triangles: int) -> Surfaces:
        if len(self.words) < (triangles + 1) * WORDS:
            self.floats, self.words = (
                np.zeros((triangles + 1) * FLOATS, f32),
                np.zeros((triangles + 1) * WORDS, np.int32),
            )
        return Surfaces(np.zeros(triangles + 1, np.int32), self.floats, self.words)
