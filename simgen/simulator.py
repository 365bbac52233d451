"""The embedded simulator's answers to the generator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgen.render.cpu.renderer import Renderer
from simgen.render.filming import Painter, film
from simgen.render.shot import Shot
from simgen.scene import Scene
from simgen.worlds.parameters import Parameters
from trajectories.camera import Camera
from trajectories.simulator import Footage, Output
from trajectories.trajectory import Trajectory


class EmbeddedSimulator:
    def __init__(self, camera: Camera, outputs: tuple[Output, ...] = (), device: str = "cpu") -> None:
        self.camera, self.outputs, self.renderer = camera, outputs, Renderer(camera)
        self.painter: Painter = self.renderer
        if device == "cuda":
            from simgen.render.cuda.painter import CudaPainter

            self.painter = CudaPainter(camera)
        self.batch = self.painter.batch
        self._built: dict[tuple[int | None, str, str], Scene] = {}
        self.scene: Scene
        self._entered: tuple[Any, int] = None, 0

    def use(self, camera: Camera) -> None:
        """Plan the next shots with a clip's own camera. Only the CPU can change its lens."""
        if camera.lens != self.camera.lens:
            self.painter = self.renderer = Renderer(camera)
        self.camera, self._entered = camera, (None, 0)

    def enter(self, environment: Any, seed: int) -> Scene:
        if self._entered[0] is environment and self._entered[1] == seed:
            return self.scene
        shapes = {key: value for key, value in environment.parameters.items() if key not in Parameters.model_fields}
        movers = environment.movers
        looks = repr((environment.parameters, movers.wanted, movers.model, movers.category))
        wanted = seed if environment.seeded else None, f"{environment.world} {shapes}", looks
        if wanted not in self._built:
            # Kept are scene files, which are slow to load and the same for every seed, and this world in other textures
            self._built = {key: scene for key, scene in self._built.items() if key[0] is None or key[:2] == wanted[:2]}
            self._built[wanted] = Scene(environment.source, seed, environment.parameters, movers)
        self.scene, self._entered = (
            self._built[wanted].for_corpus(self.camera, environment.collision, movers),
            (environment, seed),
        )
        return self.scene

    def plan(
        self,
        trajectory: Trajectory,
        conditions: Mapping[str, Any],
        block: Sequence[Trajectory] = (),
        fixation: np.ndarray | None = None,
    ) -> Shot | None:
        return self.scene.plan(trajectory, conditions, block, fixation)

    def film(self, shots: Sequence[Shot]) -> list[Footage]:
        return film(shots, self.outputs, self.renderer, self.painter)

    def close(self) -> None:
        """There is nothing to end."""
