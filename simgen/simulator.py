"""The embedded simulator's answers to the generator."""

from collections.abc import Mapping, Sequence
from typing import Any

from simgen.render.cpu.renderer import Renderer
from simgen.render.filming import Painter, film
from simgen.render.shot import Shot
from simgen.scene import Scene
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
        self._built: dict[tuple[str, str, int | None], Scene] = {}

    def enter(self, environment: Any, seed: int) -> Scene:
        wanted = environment.world, repr(environment.parameters), seed if environment.seeded else None
        if wanted not in self._built:
            # A scene file is kept for good, as it is slow to load and the same for every seed
            self._built = {key: scene for key, scene in self._built.items() if key[2] is None}
            self._built[wanted] = Scene(environment.source, seed, environment.parameters)
        self.scene = self._built[wanted].for_corpus(self.camera, environment.collision)
        return self.scene

    def plan(self, trajectory: Trajectory, conditions: Mapping[str, Any]) -> Shot | None:
        return self.scene.plan(trajectory, conditions)

    def film(self, shots: Sequence[Shot]) -> list[Footage]:
        return film(shots, self.outputs, self.renderer, self.painter)

    def close(self) -> None:
        """There is nothing to end."""
