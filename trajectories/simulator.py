"""What the generator asks of a simulator. Sampling, rejection, labels and writing all sit outside it."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from trajectories.camera import Camera
from trajectories.collision import Collision
from trajectories.conditions import Conditions
from trajectories.settings import Settings

Output = str
"""The name of an array that a clip may have beside its frames. `shards.fields` lists them."""

CLASSES = (
    "sky", "ground", "road", "building", "fence", "foliage", "wood", "vehicle", "pole", "rock",
    "floor", "wall", "ceiling", "furniture", "object",
)  # fmt: skip
"""Segmentation classes, by id."""


@dataclass(frozen=True)
class Footage:
    """One clip's frames. Depth is planar, in metres at pixel centres, and +inf for sky."""

    rgb: np.ndarray  # uint8 (T, H, W, 3)
    depth: np.ndarray | None = None  # float32 (T, H, W); needed for the outputs "depth" and "flow"
    segmentation: np.ndarray | None = None  # uint8 (T, H, W), ids of CLASSES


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
    def open_simulator(self, camera: Camera, outputs: tuple[Output, ...], worker: int) -> "Simulator":
        """A simulator that can `enter` every environment of this kind. Workers, counted from 0, open one of a kind."""

    def most_workers(self) -> int | None:
        """How many workers can record here at once, or None for any number."""
        return None


class Simulator(Protocol):
    def enter(self, environment: Any, seed: int) -> None:
        """Build the environment's world from a seed, or launch its map. Cheap if that is already done."""

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray | None:
        """A random point on the ground (north, east, down), or None if the place drawn has no ground."""

    def record(self, poses: np.ndarray, conditions: Mapping[str, Any]) -> Footage | None:
        """The frames seen from camera-to-world poses (T, 4, 4) under drawn `Conditions`, or None on a collision."""

    def close(self) -> None:
        """End whatever the simulator started."""


@runtime_checkable
class Batching(Protocol):
    """A simulator whose `record` returns colour frames that are still blank, so as to draw many clips at once."""

    batch: int
    """The most clips, all in one world, that may wait."""

    def finish(self) -> None:
        """Fill in the frames of every clip that waits."""
