"""The movers that a Python world brings with it."""

from dataclasses import replace

import numpy as np

from simgen.movers.figures.figure import without_snow
from simgen.movers.mover import Mover
from simgen.worlds.mesh import Model
from simgen.worlds.world import OwnMover, World
from trajectories.errors import InputError
from trajectories.trajectory import checked_poses


def own_movers(world: World) -> list[OwnMover]:
    """As they are drawn."""
    bare = {model: _bare(model) for model in {model for mover in world.movers for model in mover.models}}
    return [replace(mover, models=[bare[model] for model in mover.models]) for mover in world.movers]


def _bare(model: Model) -> Model:
    simpler = [(threshold, mesh and without_snow(mesh)) for threshold, mesh in model.simpler]
    return Model(without_snow(model.mesh), simpler)


def at_times(mover: OwnMover, times: np.ndarray) -> Mover:
    parts, about = len(mover.models), f"The path of the mover {mover.name!r}"
    try:
        given = np.array(mover.path(times.copy()), float)
    except Exception as error:
        raise InputError(f"{about} failed: {type(error).__name__}: {error!s:.200}") from error
    shape = (parts, len(times)) if mover.jointed else (len(times),)
    if given.shape not in ((*shape, 3), (*shape, 4, 4)):
        raise InputError(f"{about} should give points {(*shape, 3)} or matrices {(*shape, 4, 4)}, not {given.shape}.")
    if given.shape[-1] == 3:
        points, given = given, np.tile(np.eye(4), (*shape, 1, 1))
        given[..., :3, 3] = points
    try:
        matrices = np.array([checked_poses(part) for part in given.reshape(parts, -1, 4, 4)])
    except InputError as error:
        raise InputError(f"{about} is not rigid. {error}") from None
    mesh = mover.models[0].mesh
    values = {"kind": mover.name, "class": mesh.materials[np.bincount(mesh.material).argmax()].category}
    return Mover(mover.models, matrices, np.ones((parts, 3)), 1.0, values)
