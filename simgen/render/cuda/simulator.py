"""The embedded simulator with its colour frames drawn on a GPU, a batch of clips at a time.

Places, collisions, depth and segmentation stay on the CPU, so labels and ground truth do not depend on the device.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import cuda

from simgen.render.cpu.renderer import Shot, Stage
from simgen.render.cuda import kernels
from simgen.render.lanes import LANES
from simgen.render.layout import Geometry
from simgen.render.packing import Packed
from simgen.render.samples import soften
from simgen.render.simulator import EmbeddedSimulator
from trajectories.camera import Camera
from trajectories.simulator import Output

BATCH_PIXELS = 2**22  # 33 default clips; their samples take 130 MB
MAX_IN_A_BATCH = 64
THREADS = 128
SMALL = 48  # samples in the box of a triangle that one thread fills
TEAM = 8  # threads that share a larger one
PIXELS_FOR_A_THREAD = 4  # sets how many teams work through the queue
f32 = np.float32


class CudaSimulator(EmbeddedSimulator):
    """A `Batching` simulator."""

    def __init__(self, camera: Camera, outputs: tuple[Output, ...] = ()) -> None:
        super().__init__(camera, outputs)
        self.batch = min(max(BATCH_PIXELS // (camera.frames * camera.width * camera.height), 1), MAX_IN_A_BATCH)
        self._waiting: list[tuple[Shot, Stage, np.ndarray]] = []
        self._painter = Painter(camera, self.renderer.shadow_side, self.batch)

    def _colour(self, shot: Shot, conditions: Mapping[str, Any]) -> np.ndarray:
        camera = self.renderer.camera
        rgb = np.empty((camera.frames, camera.height, camera.width, 3), np.uint8)
        self._waiting.append((shot, self.renderer.stage(shot, conditions), rgb))
        return rgb

    def finish(self) -> None:
        shots, stages, promised = zip(*self._waiting, strict=True)
        self._waiting = []
        for rgb, frames in zip(promised, self._painter.paint(shots, stages), strict=True):
            soften(frames, rgb)


class Painter:
    """The GPU's memory, and the order of the kernels."""

    def __init__(self, camera: Camera, shadow_side: int, clips: int) -> None:
        self.camera, self.side = camera, shadow_side
        pixels = camera.frames * camera.height * camera.width
        self.words = cuda.to_device(np.zeros(clips * max(4 * pixels, 2 * shadow_side**2), np.uint64))
        self.shadows = cuda.device_array((clips, 2 * shadow_side**2), f32)
        self.queue = cuda.device_array((clips * pixels // 2 + 1, 3), np.int32)
        self.rgb, self.frames = (
            cuda.device_array(clips * pixels * 3, np.uint8),
            cuda.pinned_array(clips * pixels * 3, np.uint8),
        )
        self._world: Packed | None = None
        self._staged: dict[str, tuple[np.ndarray, Any]] = {}

    def paint(self, shots: Sequence[Shot], stages: Sequence[Stage]) -> np.ndarray:
        """uint8 (clips, T, H, W, 3) for shots in one world. The next call overwrites it."""
        camera, count = self.camera, len(shots)
        if self._world is not shots[0].world:
            self._world, self.geometry = shots[0].world, Geometry(*map(cuda.to_device, shots[0].world.geometry))
        sizes = np.array([(len(stage.items.places), len(stage.items.owner)) for stage in stages], np.int32)
        batch = kernels.Batch(
            self._send("places", [stage.items.places for stage in stages]),
            self._send("spans", [stage.items.spans for stage in stages]),
            self._send("owner", [stage.items.owner for stage in stages]),
            self._send("starts", [sizes.cumsum(axis=0, dtype=np.int32) - sizes]),
            self._send("lights", [np.array([(*sum(stage.light[:8], ()), *stage.light[8:]) for stage in stages], f32)]),
            self._send("rays", [shot.rays[None] for shot in shots]),
        )
        suns, eyes = np.zeros((count, 2, 14), f32), np.zeros((count, camera.frames, 14), f32)
        suns[..., :12] = [[view for view, _ in stage.sun_views] for stage in stages]
        suns[..., 12] = [[focal for _, focal in stage.sun_views] for stage in stages]
        eyes[..., :12], eyes[..., 12], eyes[..., 13] = [shot.views for shot in shots], camera.focal, stages[0].times

        casting = np.array([len(shot.items.owner) for shot in shots], np.int32)
        maps = self._draw("maps", batch, suns, casting * LANES, 1, self.side, self.side)
        kernels.keep_shadows[(_blocks(2 * self.side**2), count), THREADS](maps, self.shadows)
        frames = self._draw("frames", batch, eyes, sizes[:, 1] * LANES, 4, camera.width, camera.height)
        grid = _blocks(camera.width * camera.height), camera.frames, count
        kernels.shade[grid, THREADS](self.geometry, batch, frames, self.shadows, self.rgb)
        self.rgb.copy_to_host(self.frames)
        return self.frames.reshape(-1, camera.frames, camera.height, camera.width, 3)[:count]

    def _draw(
        self, name: str, batch: kernels.Batch, views: np.ndarray, ids: np.ndarray, samples: int, width: int, height: int
    ) -> kernels.Pass:
        to = kernels.Pass(
            self._send(f"{name} views", [views]), self._send(f"{name} ids", [ids]), self.words, samples, width, height
        )
        arguments = self.geometry, batch, to, self.queue, self._send(f"{name} queued", [np.zeros(1, np.int64)])
        kernels.draw_small[(_blocks(ids.max()), views.shape[1], len(views)), THREADS](*arguments, SMALL)
        kernels.draw_large[_blocks(views[..., 0].size * width * height / PIXELS_FOR_A_THREAD), THREADS](
            *arguments, TEAM
        )
        return to

    def _send(self, name: str, parts: list[np.ndarray]) -> Any:
        """Join arrays on the GPU, through page-locked memory that is kept. The result may have spare rows."""
        rows = sum(map(len, parts))
        if name not in self._staged or len(self._staged[name][0]) < rows:
            shape = rows + rows // 4, *parts[0].shape[1:]
            self._staged[name] = cuda.pinned_array(shape, parts[0].dtype), cuda.device_array(shape, parts[0].dtype)
        host, device = self._staged[name]
        np.concatenate(parts, out=host[:rows])
        device.copy_to_device(host)
        return device


def _blocks(threads: float) -> int:
    return max(math.ceil(threads / THREADS), 1)
