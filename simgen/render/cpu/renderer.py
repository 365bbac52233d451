"""Drawing a stretch on the CPU: cast shadows once, then rasterise and shade each frame."""

from collections.abc import Iterable, Iterator

import numpy as np

from simgen.render.cpu.raster import SET_UP_ROWS, as_image, new_target, rasterise
from simgen.render.cpu.resolve import new_fragments, new_surfaces, resolve, turn_sheets
from simgen.render.lanes import LANES, aligned
from simgen.render.light import shadow_side
from simgen.render.shot import Lit, Stretch
from trajectories.camera import Camera

f32 = np.float32


class Renderer:
    """The buffers for one camera. One thread may use it at a time."""

    batch = 1

    def __init__(self, camera: Camera) -> None:
        self.camera, self.focal, self.shadow_side = camera, f32(camera.focal), shadow_side(camera)
        self.samples = new_target(camera.width, camera.height, multisampled=True)
        self.centres = new_target(camera.width, camera.height, multisampled=False)
        self.shadow_map = new_target(self.shadow_side, self.shadow_side, multisampled=False)
        self.fragments = new_fragments(camera.width)
        self.scratch = aligned(SET_UP_ROWS * LANES, f32)

    def colour(self, stretches: Iterable[Lit]) -> Iterator[tuple[Stretch, Iterable[np.ndarray]]]:
        """Each stretch with its frames, uint8 (H, W, 3), which are drawn as they are asked for."""
        return ((lit.stretch, self._frames(lit)) for lit in stretches)

    def _frames(self, lit: Lit) -> Iterator[np.ndarray]:
        stretch, light, sun_views, items = lit
        geometry, shadows = stretch.world.geometry, aligned(2 * self.shadow_side**2, f32, zeroed=False)
        for half, (view, focal) in zip(shadows.reshape(2, -1), sun_views, strict=True):
            target = self.shadow_map._replace(inverse_depth=half)
            rasterise(geometry, stretch.items, view, focal, f32(0), target, self.scratch)
        surfaces, moves = new_surfaces(len(items.owner) * LANES), stretch.viewpoints.any()
        frames = zip(stretch.views, stretch.rays, stretch.viewpoints, stretch.path.times.astype(f32), strict=True)
        for view, rays, viewpoint, time in frames:
            image = np.empty((self.camera.height, self.camera.width, 3), np.uint8)
            rasterise(geometry, items, view, self.focal, time, self.samples, self.scratch)
            if moves:
                turn_sheets(geometry, items, surfaces, light, viewpoint)
            resolve(geometry, items, surfaces, light, shadows, rays, viewpoint, self.samples, self.fragments, image)
            yield image

    def truth(self, stretch: Stretch, *, segmentation: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Planar depth and, if asked, class ids (H, W) at pixel centres. Nothing that falls is in them.

        Frames that the next stretch shares are left to it.
        """
        items, target, class_of = stretch.items, self.centres, None
        if segmentation:
            packs = np.arange(len(items.owner)) + (items.spans[:, 0] - items.spans[:, 2] // LANES)[items.owner]
            class_of = np.append(stretch.world.classes.reshape(-1, LANES)[packs], np.uint8(0))  # id -1 is the sky
        for view in stretch.views[: len(stretch.path) - stretch.fade_out]:
            rasterise(stretch.world.geometry, items, view, self.focal, f32(0), target, self.scratch)
            with np.errstate(divide="ignore"):
                depth = np.reciprocal(as_image(target, target.inverse_depth))
            yield depth, None if class_of is None else as_image(target, class_of[target.ids])
