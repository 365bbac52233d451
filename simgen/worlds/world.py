"""A world: meshes, placed models, and where an observer may stand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from simgen.worlds.mesh import Mesh, Model, turns
from trajectories.errors import InputError

Setting = Literal["outdoors", "indoors", "void"]


@dataclass(frozen=True)
class OwnMover:
    """See `World.add_mover`."""

    models: Sequence[Model]
    path: Callable[[np.ndarray], Any]
    name: str
    jointed: bool


@dataclass
class World:
    """Meshes and placed models, in metres: x is east, y north and z up.

    `setting` is "outdoors", "indoors" or "void". `limits` is how far the eye may go along x, along y and upward.
    """

    setting: Setting = "outdoors"
    """Indoors there are lamps, and no fog, seasons or falling things. A void is black, and evenly lit at any hour."""
    haze: float = 1.0
    """Against clear air, in which a third of the contrast is left at 900 m."""
    exposure: float = 1.0
    """Above 1 for a world that lies mostly in shade, as an eye there would adapt."""
    meshes: list[Mesh] = field(default_factory=list)
    placed: list[tuple[Model, np.ndarray, np.ndarray]] = field(default_factory=list)
    """Models, each with its instances' matrices (n, 3, 4) and tints (n, 3)."""
    floors: list[np.ndarray] = field(default_factory=list)
    """Triangles (n, 3, 3). Places to stand are drawn evenly over their area."""
    ground: list[np.ndarray] = field(default_factory=list)
    """Triangles (n, 3, 3) that a path may follow: the floors, and the rest of their meshes."""
    limits: tuple[float, float, float] | None = None
    """How far from the origin the eye may go along x, along y and upward. By default, as far as the world does."""
    ceiling: float = np.inf
    """In a scene file, the usual metres from its floor to its ceiling."""
    movers: list[OwnMover] = field(default_factory=list)

    def add_mover(
        self, shape: Mesh | Model | Sequence[Mesh | Model], path: Callable[[np.ndarray], Any], name: str = "own"
    ) -> None:
        """Add a thing that moves. `path` takes a clip's times (T,), which are 0 at its middle.

        It returns where the shape's origin is (T, 3), or rigid matrices (T, 4, 4) from the shape to the world. For a
        list of shapes, such as a body and its limbs, it returns a list of those.
        """
        shapes = shape if isinstance(shape, Sequence) else [shape]
        models = [Model(one) if isinstance(one, Mesh) else one for one in shapes]
        if not (models and all(isinstance(one, Model) and len(one.mesh) for one in models) and callable(path)):
            raise InputError("add_mover takes a Mesh, a Model or a list of them, and then a function of the times.")
        self.movers.append(OwnMover(models, path, str(name), isinstance(shape, Sequence)))

    def add(self, mesh: Mesh) -> None:
        """Add a mesh where it is."""
        self.meshes.append(mesh)

    def stand_on(self, mesh: Mesh, within: float = np.inf) -> None:
        """Let observers stand on a mesh's triangles, or on those within a distance of the origin along x and y."""
        self.floors.append(mesh.corners[np.abs(mesh.corners[..., :2]).max(axis=(1, 2)) <= within])
        self.ground.append(mesh.corners)

    def place(
        self, model: Model, at: Any, *, turn: Any = 0.0, size: Any = 1.0, tint: Any = 1.0, slope: Any = None
    ) -> None:
        """Put instances of a model at points (n, 3).

        `turn` is in degrees and `size` a factor, each one number or (n,); `size` may also be (n, 3). `tint` broadcasts
        to (n, 3). `slope` (n, 2) shears each instance to follow ground that rises so much along x and y.
        """
        at = np.asarray(at, float).reshape(-1, 3)
        size = np.asarray(size, float)
        matrices = turns(np.broadcast_to(turn, len(at))) * (size[:, None] if size.ndim == 2 else size.reshape(-1, 1, 1))
        if slope is not None:
            matrices[:, 2] += slope[:, :1] * matrices[:, 0] + slope[:, 1:] * matrices[:, 1]
        if len(at) and len(model.mesh):
            self.placed.append((model, np.dstack([matrices, at]), np.broadcast_to(tint, at.shape)))
