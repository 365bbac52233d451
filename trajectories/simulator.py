"""What the generator asks of a simulator. Sampling, rejection, labels and writing all sit outside it."""

from abc import abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from trajectories.camera import Camera
from trajectories.collision import Collision
from trajectories.conditions import Conditions
from trajectories.errors import InputError, suggest
from trajectories.flow import RigidMotions, flow_from_depth, occlusion_mask
from trajectories.settings import Settings
from trajectories.trajectory import Trajectory

Output = str
"""The name of an array that a clip may have beside its frames. `shards.fields` lists them."""

CLASSES = (
    "sky", "ground", "road", "building", "fence", "foliage", "wood", "vehicle", "pole", "rock",
    "floor", "wall", "ceiling", "furniture", "object", "ball", "person", "animal",
)  # fmt: skip
"""Segmentation classes, by id."""
OUTSIDE = 255
"""In place of a class, for the pixels outside a fisheye's circle."""


def array_name(eye: str | None, name: str) -> str:
    """Such as "depth", or "left.depth" for a named eye."""
    return f"{eye}.{name}" if eye else name


@dataclass(frozen=True)
class Footage:
    """One clip's frames. Depth is the projection's own, in metres at pixel centres, and +inf for sky.

    With named eyes, every array has a first axis more, for the eyes in the camera's order.
    """

    rgb: np.ndarray  # uint8 (T, H, W, 3)
    depth: np.ndarray | None = None  # float32 (T, H, W); needed for "depth", "flow" and "occlusion"
    segmentation: np.ndarray | None = None  # uint8 (T, H, W), ids of CLASSES
    flow: np.ndarray | None = None  # float32 (T-1, H, W, 2)
    instances: np.ndarray | None = None  # uint8 (T, H, W): 0 for the still world, and from 1 for each mover
    occlusion: np.ndarray | None = None  # uint8 (T-1, H, W): 1 where a pixel's point is not seen in the next frame
    entries: Mapping[str, Any] = field(default_factory=dict)
    """What the simulator adds to the clip's JSON, such as its `movers`."""
    eyes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each named eye's own poses (T, 4, 4)."""

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, by their names in a clip, such as "depth" or "left.depth"."""
        owners = {name: self.eye(name) for name in self.eyes} or {"": self}
        return {array_name(eye, name): array for eye, own in owners.items() for name, array in own._maps.items()}

    @property
    def info(self) -> dict[str, Any]:
        """Its part of the clip's JSON."""
        eyes = {name: {"poses": poses.tolist()} for name, poses in self.eyes.items()}
        return {**self.entries, **({"eyes": eyes} if eyes else {})}

    def eye(self, name: str) -> "Footage":
        """What one named eye saw."""
        if name not in self.eyes:
            raise InputError(f"The camera has no eye {name!r}. {suggest(name, self.eyes) if self.eyes else ''}")
        number = list(self.eyes).index(name)
        return Footage(**{kind: array[number] for kind, array in self._maps.items()}, entries=self.entries)

    def with_outputs(
        self, outputs: Container[Output], poses: np.ndarray, camera: Camera, moved: RigidMotions | None = None
    ) -> "Footage":
        """With just these outputs. Those that the simulator did not give are derived, and all is still but `moved`."""
        arrays = self._maps

        def derive(function: Callable[..., np.ndarray]) -> np.ndarray:
            lens = camera.intrinsics if camera.projection == "pinhole" else camera.lens
            if not self.eyes:
                return function(arrays["depth"], poses, lens, moved)
            movements = [moved._replace(ids=ids) for ids in moved.ids] if moved else [None] * len(self.eyes)
            eyes = zip(arrays["depth"], self.eyes.values(), movements, strict=True)
            return np.stack([function(depth, own, lens, movement) for depth, own, movement in eyes])

        if self.flow is None and "flow" in outputs:
            arrays["flow"] = derive(flow_from_depth)
        if self.occlusion is None and "occlusion" in outputs:
            arrays["occlusion"] = derive(occlusion_mask).view(np.uint8)
        if self.instances is None and "instances" in outputs:
            arrays["instances"] = np.zeros(self.rgb.shape[:-1], np.uint8)
        kept = {name: array for name, array in arrays.items() if name == "rgb" or name in outputs}
        return Footage(**kept, entries=self.entries, eyes=self.eyes)

    @property
    def _maps(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


class Environment(Settings):
    """One entry of a configuration's `environments`. Each simulator has its own subclass."""

    simulator: str
    name: str = Field("", max_length=80, description="Stored with each clip")
    weight: float = Field(1.0, ge=1e-6, le=1e6, description="Its share of the clips, against the other weights")
    conditions: Conditions = Conditions()
    collision: Collision = Collision()

    @property
    @abstractmethod
    def label(self) -> str:
        """`name`, or else what the world or map is called."""

    @abstractmethod
    def check(self, outputs: tuple[Output, ...]) -> str:
        """Raise `InputError` if this cannot be recorded here. It runs before anything is written.

        A simulator that cannot draw a clip twice alike returns a digest of its map, and a corpus is continued only
        under the same one. Others return "".
        """

    @abstractmethod
    def open_simulator(self, camera: Camera, outputs: tuple[Output, ...], worker: int, device: str) -> "Simulator":
        """A simulator that can `enter` every environment of this kind. Workers, counted from 0, open one of a kind."""

    @property
    def draws_movers(self) -> bool:
        """Whether clips get movers, which only the embedded simulator can add."""
        return False

    def max_workers(self) -> int | None:
        """How many workers can record here at once, or None for any number."""
        return None


class Scene(Protocol):
    """The questions that a path may ask of a world. Axes are north, east, down, in metres."""

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray | None:
        """A random point on the ground (north, east, down), or None if the location drawn has no ground."""

    def ground(self, north: ArrayLike, east: ArrayLike) -> np.ndarray:
        """The ground's height, which is minus its `down`. NaN where there is no ground."""

    def raycast(self, origins: ArrayLike, directions: ArrayLike) -> np.ndarray:
        """The metres along rays (..., 3) to the first surface, and +inf for the sky."""

    def is_clear(self, poses: ArrayLike) -> bool:
        """Whether a path through poses (T, 4, 4) passes the collision rule."""


class Simulator(Protocol):
    batch: int
    """How many shots, all in one world, it would best film at once."""

    def enter(self, environment: Any, seed: int) -> Scene:
        """Build the environment's world from a seed, or launch its map. Cheap if that is already done."""

    def plan(
        self,
        trajectory: Trajectory,
        conditions: Mapping[str, Any],
        block: Sequence[Trajectory] = (),
        fixation: np.ndarray | None = None,
    ) -> Any | None:
        """A shot of the entered world under drawn `Conditions`, or None on a collision. Only `film` looks inside it.

        With factors, `block` has the trajectories of all the cells, whose frames at t = 0 should be drawn alike.
        Eyes converge on `fixation`, a point for each frame (T, 3).
        """

    def film(self, shots: Sequence[Any]) -> list[Footage]:
        """Each shot's frames."""

    def close(self) -> None:
        """End whatever the simulator started."""
