"""A user's glTF model, which glides as one rigid part."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from simgen.movers.figures.figure import Figure, Progress, ranges, without_snow
from simgen.worlds.mesh import Model
from simgen.worlds.scenes.assembly import as_one_mesh, open_scene
from trajectories.distributions import Distribution
from trajectories.errors import InputError

FROM_GLTF = np.array([[-1.0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])  # there, y is up and the front is +z
MAX_TRIANGLES = 500_000


@lru_cache(maxsize=8)
def imported(file: str, sha256: tuple[tuple[str, str], ...], category: str) -> Figure:
    path = Path(file)
    if not path.is_file():
        raise InputError(f"There is no file {path} here. On a cluster, every machine needs the model at that path.")
    reader = open_scene(path)
    if reader.files.sha256 != dict(sha256):
        raise InputError(f"{path}, or a file that it uses, is not as it was when this run began. Restore it.")
    mesh = as_one_mesh(reader, FROM_GLTF, MAX_TRIANGLES)
    low, high = mesh.corners.min(axis=(0, 1)), mesh.corners.max(axis=(0, 1))
    width, length, height = map(float, high - low)
    if not height > 1e-6 * max(width, length):
        raise InputError(f"{path} is flat, and a mover's size is its height. In glTF, y is up.")
    mesh = replace(mesh, materials=tuple(replace(one, category=category) for one in mesh.materials))
    typical = ranges(speed=(0.5, 3), distance=(2, 8)) | {"size": Distribution("choice", (height,))}
    return Figure(
        category, [Model(without_snow(mesh.moved(*-(low + high) / 2)))], (width, length, height), typical, _glide
    )


def _glide(progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    return np.tile(np.eye(4), (1, len(progress.times), 1, 1)), np.ones((1, 3))
