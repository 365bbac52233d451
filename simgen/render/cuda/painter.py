"""Colour frames on a GPU: its memory, and the order of the kernels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import cuda

from simgen.render.cuda import kernels
from simgen.render.lanes import LANES
from simgen.render.layout import COLUMNS, Geometry
from simgen.render.light import shadow_side
from simgen.render.packing import Packed
from simgen.render.shot import Lit, Stretch
from trajectories.camera import Camera
from trajectories.faces import faces_of, pinhole_of

BATCH_PIXELS = 2**22  # 33 default clips; their samples take 130 MB
BATCH_TEXELS = 2**24  # of the shadow maps of moving parts, which each frame has its own of
MAX_STRETCHES, MAX_VIEWS = 64, 2**15  # in a batch
NO_ID = 2**31 - 1
THREADS = 128
SMALL = 48  # samples in the box of a triangle that one thread fills
TEAM = 8  # threads that share a larger one
PIXELS_FOR_A_THREAD = 4  # sets how many teams work through the queue


class CudaPainter:
    def __init__(self, camera: Camera) -> None:
        self.camera, self.side, faces = pinhole_of(camera), shadow_side(camera), faces_of(camera)
        self._views = (len(camera.eyes) or 1) * (len(faces.turns) if faces else 1)  # in a frame
        self._frames_at_once = min(BATCH_PIXELS // (self.camera.width * self.camera.height), MAX_VIEWS) // self._views
        self.batch = min(max(self._frames_at_once // camera.frames, 1), MAX_STRETCHES)
        self._world: Packed | None = None
        self._on_device: dict[str, Any] = {}
        self._on_host: dict[str, np.ndarray] = {}

    def colour(self, stretches: Iterable[Lit]) -> Iterator[tuple[Stretch, Iterable[np.ndarray]]]:
        """Each stretch with its frames, which are drawn a batch at a time."""
        for batch in self._batches(stretches):
            frames = np.split(self.paint(batch), np.cumsum([len(lit.stretch.path) for lit in batch])[:-1])
            for lit, own in zip(batch, frames, strict=True):  # those that fade out must outlast the batch
                yield lit.stretch, own.copy() if lit.stretch.fade_out else own

    def _batches(self, stretches: Iterable[Lit]) -> Iterator[list[Lit]]:
        batch: list[Lit] = []
        frames = 0
        for lit in stretches:
            if batch and (
                lit.stretch.world is not batch[0].stretch.world
                or len(batch) == MAX_STRETCHES
                or frames + len(lit.stretch.path) > self._frames_at_once
            ):
                yield batch
                batch, frames = [], 0
            batch.append(lit)
            frames += len(lit.stretch.path)
        if batch:
            yield batch

    def paint(self, batch: Sequence[Lit]) -> np.ndarray:
        """uint8 frames, each its views stacked, for all the stretches in turn. The next call overwrites it."""
        camera, stretches = self.camera, [lit.stretch for lit in batch]
        if self._world is not stretches[0].world:
            self._world = stretches[0].world
            self.geometry = Geometry(*map(cuda.to_device, self._world.geometry))
        sizes = np.array([(len(lit.items.transforms), len(lit.items.owner)) for lit in batch], np.int32)
        moved = [one.moving.transforms.reshape(-1, COLUMNS) for one in stretches if one.moving]
        lists = kernels.DrawLists(
            self._send("transforms", [lit.items.transforms for lit in batch] + moved),
            self._send("spans", [lit.items.spans for lit in batch]),
            self._send("owner", [lit.items.owner for lit in batch]),
            self._send("starts", [sizes.cumsum(axis=0, dtype=np.int32) - sizes]),
        )
        suns = np.array(
            [[(*sun, 0, number, 0, NO_ID, 0) for sun in lit.sun_views] for number, lit in enumerate(batch)],
            kernels.VIEW,
        )
        counts, each = [len(stretch.path) for stretch in stretches], self._views
        views, eyes = np.zeros((sum(counts), each), kernels.VIEW), np.empty((sum(counts), each), kernels.EYE)
        views["matrix"], views["focal"] = np.concatenate([one.views for one in stretches]), camera.focal
        views.T["time"] = np.concatenate([one.path.times for one in stretches])
        views.T["stretch"] = np.repeat(np.arange(len(batch)), counts)
        views.T["first_moving"], views.T["moved"] = _moving_rows(batch)
        at_once = min(len(views), max(self._frames_at_once, 1))
        at_once = min(max(BATCH_TEXELS // (2 * self.side**2), 1), at_once) if moved else at_once
        eyes.T["shadows"] = len(batch) + np.arange(len(views)) % at_once if moved else views["stretch"].T
        eyes["rays"] = np.concatenate([one.rays for one in stretches])
        eyes["viewpoint"] = np.concatenate([one.viewpoints for one in stretches])[:, None]
        lights = self._send("lights", [np.array([lit.light for lit in batch], kernels.LIGHT)])

        casting = np.array([len(stretch.items.owner) for stretch in stretches], np.int32)
        shadows = self._device("shadows", (len(batch) + at_once * bool(moved), 2 * self.side**2), np.float32)
        self._cast(lists, suns, casting * LANES, shadows, 0)
        pixels, ids = camera.height * camera.width, sizes[:, 1] * LANES
        size = views.size * pixels * 3
        rgb, host = self._device("rgb", (size,), np.uint8), self._host("rgb", (size,), np.uint8)
        for start in range(0, len(views), at_once):
            some, seen_by = views[start : start + at_once], self._send("eyes", [eyes[start : start + at_once].ravel()])
            if moved:
                own = suns[some["stretch"][:, 0]]
                own["first"] = own["first_moving"] = some["first_moving"][:, :1]
                own["moved"] = some["moved"][:, :1]
                self._cast(lists, own, ids, shadows, len(batch))
            frames = self._draw("frames", lists, some.ravel(), ids, 4, camera.width, camera.height)
            kernels.shade[(_blocks(pixels), some.size), THREADS](
                self.geometry, lists, frames, seen_by, lights, shadows, rgb[start * each * pixels * 3 :]
            )
        rgb[:size].copy_to_host(host[:size])
        return host[:size].reshape(len(views), -1, camera.width, 3)

    def _cast(self, lists: kernels.DrawLists, suns: np.ndarray, ids: np.ndarray, shadows: Any, first: int) -> None:
        """Draw a pair of shadow maps for each pair of views, into `shadows` from row `first` on."""
        maps = self._draw("maps", lists, suns.ravel(), ids, 1, self.side, self.side)
        kernels.keep_shadows[(_blocks(2 * self.side**2), len(suns)), THREADS](maps, shadows, first)

    def _draw(
        self,
        name: str,
        lists: kernels.DrawLists,
        views: np.ndarray,
        ids: np.ndarray,
        samples: int,
        width: int,
        height: int,
    ) -> kernels.Pass:
        pixels = len(views) * width * height
        words, queue = (
            self._device("words", (pixels * samples,), np.uint64),
            self._device("queue", (pixels // 2 + 1, 2), np.int32),
        )
        to = kernels.Pass(
            self._send(f"{name} views", [views]), self._send(f"{name} ids", [ids]), words, samples, width, height
        )
        arguments = self.geometry, lists, to, queue, self._send(f"{name} queued", [np.zeros(1, np.int64)])
        most = (ids[views["stretch"]] - views["first"]).max()
        kernels.draw_small[(_blocks(most), len(views)), THREADS](*arguments, SMALL)
        kernels.draw_large[_blocks(pixels / PIXELS_FOR_A_THREAD), THREADS](*arguments, TEAM)
        return to

    def _send(self, name: str, parts: list[np.ndarray]) -> Any:
        """Join arrays on the GPU. The result may have spare rows."""
        shape = sum(map(len, parts)), *parts[0].shape[1:]
        host, device = self._host(name, shape, parts[0].dtype), self._device(name, shape, parts[0].dtype)
        np.concatenate(parts, out=host[: shape[0]])
        device.copy_to_device(host)
        return device

    def _device(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array on the GPU with at least so many rows. It is kept, and starts as zeros."""
        if name not in self._on_device or len(self._on_device[name]) < shape[0]:
            self._on_device[name] = cuda.to_device(np.zeros(_roomier(shape), dtype))
        return self._on_device[name]

    def _host(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The same in page-locked memory."""
        if name not in self._on_host or len(self._on_host[name]) < shape[0]:
            self._on_host[name] = cuda.pinned_array(_roomier(shape), dtype)
        return self._on_host[name]


def _moving_rows(batch: Sequence[Lit]) -> tuple[np.ndarray, np.ndarray]:
    """`first_moving` and `moved` of each frame's `VIEW`."""
    firsts, rows, row = [], [], sum(len(lit.items.transforms) for lit in batch)
    for stretch, _, _, items in batch:
        frames, (parts, ids) = (
            len(stretch.path),
            (len(stretch.moving.levels), stretch.moving.ids) if stretch.moving else (0, 0),
        )
        firsts.append(np.full(frames, len(items.owner) * LANES - ids))
        rows.append(row + parts * np.arange(frames) - (len(items.transforms) - parts))
        row += parts * frames
    return np.concatenate(firsts), np.concatenate(rows)


def _roomier(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[0] + shape[0] // 4, *shape[1:]


def _blocks(threads: float) -> int:
    return max(math.ceil(threads / THREADS), 1)
