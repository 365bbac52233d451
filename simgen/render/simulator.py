"""The embedded simulator's answers to the generator."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simgen.render.cpu.renderer import Renderer, Shot
from simgen.render.packing import Packed, pack
from trajectories.camera import Camera
from trajectories.collision import BODY
from trajectories.simulator import Footage, Output


class EmbeddedSimulator:
    def __init__(self, camera: Camera, outputs: tuple[Output, ...] = ()) -> None:
        self.renderer, self.outputs = Renderer(camera), outputs
        self._built: dict[tuple[str, str, int | None], tuple[Packed, np.ndarray, np.ndarray]] = {}
        # how far away the corner of the view's central half is, for each metre of planar depth
        self._corner = math.hypot(camera.width / 4 + 1, camera.height / 4 + 1, camera.focal) / camera.focal

    def enter(self, environment: Any, seed: int) -> None:
        self.collision, parameters = environment.collision, environment.parameters
        wanted = environment.world, repr(parameters), seed if environment.seeded else None
        if wanted not in self._built:
            # A scene is kept for good, as it is slow to load and the same for every seed
            self._built = {key: built for key, built in self._built.items() if key[2] is None}
            world = environment.build(seed)
            packed = pack(world, parameters["texture_scale"], parameters["texture_contrast"])
            floors = np.concatenate(world.floors).astype(float)
            (x1, y1, _), (x2, y2, _) = (floors[:, 1:] - floors[:, :1]).transpose(1, 2, 0)
            self._built[wanted] = packed, floors, np.cumsum(np.abs(x1 * y2 - x2 * y1))
        self.world, self._floors, self._areas = self._built[wanted]

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray:
        share, first, second = rng.random(3)
        first, second = sorted((first, second))
        triangle = self._floors[np.searchsorted(self._areas, share * self._areas[-1])]
        east, north, up = np.array([first, second - first, 1 - second]) @ triangle
        return np.array([north, east, -up])

    def record(self, poses: np.ndarray, conditions: Mapping[str, Any]) -> Footage | None:
        shot, near = self.renderer.plan(self.world, poses), self.collision.near
        reach = near * self._corner + 0.01
        clear = shot.clearance(reach)
        if clear <= near * BODY or (
            clear < reach - 0.005 and self.collision.too_close(self.renderer.truth(shot.within(reach))[0])
        ):
            return None
        return self._film(shot, conditions)

    def render(self, poses: np.ndarray, conditions: Mapping[str, Any]) -> Footage:
        """As `record`, wherever the poses are."""
        return self._film(self.renderer.plan(self.world, poses), conditions)

    def close(self) -> None:
        """There is nothing to end."""

    def _film(self, shot: Shot, conditions: Mapping[str, Any]) -> Footage:
        rgb = self._colour(shot, conditions)
        if not self.outputs:
            return Footage(rgb)
        return Footage(rgb, *self.renderer.truth(shot, segmentation="segmentation" in self.outputs))

    def _colour(self, shot: Shot, conditions: Mapping[str, Any]) -> np.ndarray:
        return self.renderer.colour(shot, conditions)
