"""Drawing a stretch on the CPU: cast shadows once, then rasterise and shade each frame."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from simgen.render.cpu.raster import SET_UP_ROWS, as_image, copy_around, draw, new_target, rasterise
from simgen.render.cpu.resolve import new_fragments, new_surfaces, outdate, resolve, turn_sheets
from simgen.render.cpu.scattered import Scattered
from simgen.render.lanes import LANES, aligned
from simgen.render.layout import CENTRE, RADIUS, DrawList, Geometry, Target
from simgen.render.light import shadow_side
from simgen.render.moving import Moving
from simgen.render.shading import NEAR_MAP
from simgen.render.shot import Lit, Stretch
from trajectories.camera import Camera
from trajectories.faces import faces_of, pinhole_of
from trajectories.simulator import OUTSIDE

UNDRAWN = np.array([OUTSIDE, 0], np.uint8)  # the classes of the ids -2 and -1
SHADOW_BLUR = 3  # texels from a point within which its shadow is looked up
f32 = np.float32


class Truth(NamedTuple):
    """One eye's maps (H, W) of one frame, at pixel centres."""

    depth: np.ndarray
    classes: np.ndarray | None
    parts: np.ndarray | None
    """0 for the still world, and from 1 for each moving part. None if nothing moves."""


class Renderer:
    """The buffers for one camera. One thread may use it at a time."""

    batch = 1

    def __init__(self, camera: Camera) -> None:
        pinhole, faces = pinhole_of(camera), faces_of(camera)
        self.focal, self.shadow_side = f32(pinhole.focal), shadow_side(camera)
        self.samples = new_target(pinhole.width, pinhole.height, multisampled=True)
        self.centres = Scattered(faces) if faces else new_target(camera.width, camera.height, multisampled=False)
        self.shadow_map = new_target(self.shadow_side, self.shadow_side, multisampled=False)
        self.fragments = new_fragments(pinhole.width)
        self.scratch = aligned(SET_UP_ROWS * LANES, f32)
        self._covered = aligned(2 * self.shadow_side**2, f32, zeroed=False)
        self._cast: tuple[DrawList, bytes, np.ndarray] | None = None

    def colour(self, stretches: Iterable[Lit]) -> Iterator[tuple[Stretch, Iterable[np.ndarray]]]:
        """Each stretch with its frames, which are drawn as they are asked for. A frame is its views, stacked."""
        return ((lit.stretch, self._frames(lit)) for lit in stretches)

    def _frames(self, lit: Lit) -> Iterator[np.ndarray]:
        stretch, light, _, items = lit
        geometry, shadows = stretch.world.geometry, self.shadows(lit)
        surfaces, moves = new_surfaces(len(items.owner) * LANES), stretch.viewpoints.any()
        frames = zip(stretch.views, stretch.rays, stretch.viewpoints, stretch.path.times.astype(f32), strict=True)
        moving = stretch.moving
        maps = self._maps_to_move(lit, moving, shadows) if moving else []
        for frame, (views, rays, viewpoint, time) in enumerate(frames):
            if moving:  # their shadows are drawn over the still world's, and taken out again after the frame
                parts, cast, self._cast = moving.pose(items, frame), self._cast, None  # not reused after an interrupt
                for target, under, sun in maps:
                    copy_around(parts.transforms, *sun, self.shadow_side, under, target.inverse_depth)
                    draw(geometry, parts, *sun, f32(0), target, self.scratch, False)
                outdate(surfaces, moving.ids)
            images = np.empty((len(views), self.samples.height, self.samples.width, 3), np.uint8)
            if moves:
                turn_sheets(geometry, items, surfaces, light, viewpoint)
            for view, own, image in zip(views, rays, images, strict=True):
                rasterise(geometry, items, view, self.focal, time, self.samples, self.scratch)
                resolve(geometry, items, surfaces, light, shadows, own, viewpoint, self.samples, self.fragments, image)
            if moving:
                for target, under, sun in maps:
                    copy_around(parts.transforms, *sun, self.shadow_side, target.inverse_depth, under)
                self._cast = cast
            yield images.reshape(-1, self.samples.width, 3)

    def shadows(self, lit: Lit) -> np.ndarray:
        """Both maps of the still world. The cells of a factorial block cast them once."""
        items, sun = lit.stretch.items, b"".join(view.tobytes() for view, _ in lit.sun_views)
        if self._cast is None or self._cast[0] is not items or self._cast[1] != sun:
            self._cast = items, sun, aligned(2 * self.shadow_side**2, f32, zeroed=False)
            for half, (view, focal) in zip(self._cast[2].reshape(2, -1), lit.sun_views, strict=True):
                target = self.shadow_map._replace(inverse_depth=half)
                rasterise(lit.stretch.world.geometry, items, view, focal, f32(0), target, self.scratch)
        return self._cast[2]

    def _maps_to_move(self, lit: Lit, moving: Moving, maps: np.ndarray) -> list[tuple[Target, np.ndarray, Any]]:
        """Each shadow map that moving parts matter in, with room to keep what they cover, and its view.

        The far one is read only beyond the near one, so it is left alone if their shadows keep well within that.
        """
        light, transforms = lit.light, moving.transforms
        across = np.abs(transforms[..., CENTRE:RADIUS] @ np.transpose([light.sun_right, light.sun_down])).max(axis=-1)
        blur = SHADOW_BLUR * 2 * light.far_radius / self.shadow_side
        far = (across + transforms[..., RADIUS]).max() + blur > light.near_radius * NEAR_MAP
        targets = [self.shadow_map._replace(inverse_depth=half) for half in maps.reshape(2, -1)[: 1 + far]]
        return list(zip(targets, self._covered.reshape(2, -1), lit.sun_views, strict=False))

    def truth(self, stretch: Stretch, *, segmentation: bool = False) -> Iterator[Truth]:
        """Depth, moving parts and, if asked, class ids, for each eye of each frame. Nothing that falls is in them.

        Frames that the next stretch shares are left to it.
        """
        items, moving, class_of, part_of = stretch.items, stretch.moving, None, None
        if moving:
            items = moving.after(items)
            part_of = np.append(np.maximum(items.owner + 1 - len(stretch.items.transforms), 0), 0)  # by pack
        if segmentation:
            packs = np.arange(len(items.owner)) + (items.spans[:, 0] - items.spans[:, 2] // LANES)[items.owner]
            class_of = np.append(stretch.world.classes.reshape(-1, LANES)[packs], UNDRAWN)
        for frame, views in enumerate(stretch.views[: len(stretch.path) - stretch.fade_out]):
            if moving:
                moving.pose(items, frame)
            for own in views.reshape(len(stretch.eyes), -1, 12):
                depth, ids = self._visible(stretch.world.geometry, items, own)
                classes = None if class_of is None else class_of[ids]
                yield Truth(depth, classes, None if part_of is None else part_of[ids // LANES])

    def _visible(self, geometry: Geometry, items: DrawList, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Depth and triangle ids (H, W), through one eye's views."""
        target = self.centres
        if isinstance(target, Scattered):
            return target.draw(geometry, items, views, self.scratch)
        rasterise(geometry, items, views[0], self.focal, f32(0), target, self.scratch)
        with np.errstate(divide="ignore"):
            return np.reciprocal(as_image(target, target.inverse_depth)), as_image(target, target.ids)
