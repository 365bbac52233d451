"""The three things that `world` can name: a built-in world, a user's Python file, or a scene file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from simgen.worlds.parameters import Parameters
from simgen.worlds.scenes.assembly import READERS, SceneParameters, build_scene, open_scene
from simgen.worlds.world import World
from trajectories.errors import InputError, suggest
from trajectories.settings import tidy
from trajectories.user_function import UserFunction, parameters_of

BUILT_IN = ("neighborhood", "forest", "blocks", "mountains", "indoor", "arena", "dots")

Builder = Callable[..., World]


@dataclass(frozen=True)
class BuiltIn:
    name: str
    seeded = True
    sha256 = None

    @property
    def parameters(self) -> type[Parameters]:
        return parameters_of(find_builder(self.name), 1, Parameters)

    def build(self, seed: int, parameters: Mapping[str, Any]) -> World:
        return find_builder(self.name)(np.random.default_rng(seed), **_own(parameters))


@dataclass(frozen=True)
class PythonFile:
    function: UserFunction
    seeded = True

    @property
    def name(self) -> str:
        return self.function.file

    @property
    def sha256(self) -> dict[str, str]:
        return self.function.sha256

    @property
    def parameters(self) -> type[Parameters]:
        return self.function.parameters(Parameters)

    def build(self, seed: int, parameters: Mapping[str, Any]) -> World:
        world = self.function(np.random.default_rng(seed), **_own(parameters))
        if not isinstance(world, World):
            raise InputError(f"The function in {self.name} should return a World, not {type(world).__name__}.")
        if not any(map(len, world.floors)):
            raise InputError(f"{self.name} has no place to stand. Give it one with `world.stand_on(mesh)`.")
        if not all(np.isfinite(points).all() for points in _positions(world)):  # each would leave a hole around it
            raise InputError(f"{self.name} has a corner, a floor or a model at a position that is NaN or infinite.")
        return world


@dataclass(frozen=True)
class SceneFile:
    name: str
    sha256: dict[str, str] = field(hash=False)
    seeded = False
    parameters = SceneParameters

    def build(self, seed: int, parameters: Mapping[str, Any]) -> World:
        return _load(self, SceneParameters.model_validate(_own(parameters)))

    def ceiling(self, parameters: Mapping[str, Any]) -> float:
        return _ceiling(self, SceneParameters.model_validate(_own(parameters)))


Source = BuiltIn | PythonFile | SceneFile


def find_world(world: str) -> Source:
    """What a name or a path stands for. A file's `name` is its absolute path, and `sha256` covers all that it reads."""
    if tidy(world) in BUILT_IN:
        return BuiltIn(tidy(world))
    path = Path(world).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the scene's .gltf, .glb, .obj or .ply file in it.")
    if not path.suffix:
        raise InputError(f"unknown world {world!r}. {suggest(world, BUILT_IN)}")
    if not path.is_file():
        raise InputError(f"there is no file {path.absolute()}")
    path = path.parent.resolve() / path.name
    if path.suffix.lower() == ".py":
        return PythonFile(UserFunction(str(path), path.read_bytes(), "world", ("rng",)))
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"cannot read {path.suffix} files. A world's file is one of {', '.join(READERS)} or .py. Export the scene "
            "as .glb, for instance from Blender."
        )
    return SceneFile(str(path), open_scene(path).files.sha256)


def find_builder(name: str) -> Builder:
    """The function of a built-in world."""
    return getattr(import_module(f"simgen.worlds.{name}"), name)


def _positions(world: World) -> Iterator[np.ndarray]:
    yield from (*world.floors, *(mesh.corners for mesh in world.meshes))
    for model, matrices, _ in world.placed:
        yield from (matrices, model.mesh.corners, *(mesh.corners for _, mesh in model.simpler if mesh))


def _own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that every world takes, which the renderer applies."""
    return {name: value for name, value in parameters.items() if name not in Parameters.model_fields}


@lru_cache(maxsize=4096)  # a configuration is read several times, and may have many scenes
def _ceiling(file: SceneFile, settings: SceneParameters) -> float:
    return _load(file, settings).ceiling


@lru_cache(maxsize=1)  # so that checking a scene and then recording it in the same process loads it once
def _load(file: SceneFile, settings: SceneParameters) -> World:
    path = Path(file.name)
    if not path.is_file():
        raise InputError(f"There is no file {path} here. On a cluster, every machine needs the scene at that path.")
    reader = open_scene(path)
    if reader.files.sha256 != file.sha256:
        raise InputError(f"{path}, or a file that it uses, is not as it was when this run began. Restore it.")
    return build_scene(reader, settings)
