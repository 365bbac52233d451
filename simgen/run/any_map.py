"""The entries of a clip's JSON that no map decides. For AirSim they are all that can be drawn again alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shards.manifest import Split
from simgen.config.corpus import Config
from simgen.run.clip_maker import ClipMaker
from trajectories.errors import InputError
from trajectories.simulator import Footage
from trajectories.trajectory import Trajectory


def entries_of_any_map(config: Config, split: Split, index: int) -> dict[str, Any]:
    """Those that come out the same on two made-up slopes, if the clip's first motion finds a location."""
    infos = []
    with suppress(InputError):
        for slope in _Slope(0.01), _Slope(0.02):
            maker = ClipMaker(config.model_copy(update={"outputs": ()}))
            maker.simulators = {environment.simulator: slope for environment in config.environments}
            infos.append(next(maker.clips(split, range(index, index + 1))).info)
        return {name: value for name, value in infos[0].items() if value == infos[1][name]}
    return {}


@dataclass
class _Slope:
    """A simulator, and its scene, that accepts every path and draws nothing."""

    gradient: float
    batch: int = 1

    def enter(self, environment: Any, seed: int) -> Self:
        return self

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray:
        return np.array([1, 0, -self.gradient])

    def ground(self, north: ArrayLike, east: ArrayLike) -> np.ndarray:
        return self.gradient * np.add(north, east)

    def raycast(self, origins: ArrayLike, directions: ArrayLike) -> np.ndarray:
        return np.full(np.add(origins, directions).shape[:-1], 500 * self.gradient)

    def is_clear(self, poses: ArrayLike) -> bool:
        return True

    def plan(self, trajectory: Trajectory, *_: Any, **__: Any) -> Trajectory:
        return trajectory

    def film(self, shots: Sequence[Any]) -> list[Footage]:
        return [Footage(np.empty(0, np.uint8)) for _ in shots]

    def close(self) -> None:
        """There is nothing to end."""
