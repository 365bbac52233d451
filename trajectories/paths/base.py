"""What every kind of path does. A clip's motion is drawn once, and then placed until it is clear."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trajectories.labels import LABELS, OMEGA, measure_labels
from trajectories.simulator import Scene
from trajectories.trajectory import Trajectory


class Draw(NamedTuple):
    """Which motion of which clip. It names that motion's random streams."""

    seed: int = 0
    split: str = "train"
    number: int = 0
    dropped: int = 0
    """How many of the clip's motions found no free location before this one."""

    @property
    def names(self) -> tuple[int | str, ...]:
        return self.seed, self.split, self.number, *(("after", self.dropped) if self.dropped else ())


class Placement(NamedTuple):
    trajectory: Trajectory
    known: Mapping[str, Any]
    """Entries of the clip's JSON that poses do not show, such as `height`, and labels that are known exactly."""
    middle: np.ndarray | None = None
    """The pose (4, 4) at t = 0, from a path that knows it better than the frames on each side show it."""
    fixation_points: np.ndarray | None = None
    """For each frame (T, 3), the point that the eye holds or is on its way to, if it fixates."""
    pursued: Any = None
    """The mover that the eye follows, as the scene gave it."""

    def with_middle(self) -> Trajectory:
        """The trajectory, with a pose at t = 0 even if no frame is there."""
        path = self.trajectory
        if 0 in path.times:
            return path
        at, middle = np.searchsorted(path.times, 0), path.at(0).poses[0] if self.middle is None else self.middle
        times, poses = (path.times[:at], [0], path.times[at:]), (path.poses[:at], [middle], path.poses[at:])
        return Trajectory(np.concatenate(times), np.concatenate(poses))

    @property
    def labels(self) -> dict[str, Any]:
        complete = self.known.keys() >= {*LABELS, *OMEGA}
        return ({} if complete else measure_labels(self.trajectory)) | dict(self.known)


class Motion(ABC):
    """What a clip keeps when a location is rejected, so that collisions do not skew the labels."""

    @abstractmethod
    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        """The motion at a random location, or None if it cannot be made there. Collisions are checked afterwards."""

    def pursuing_from(self, first_try: int) -> "Motion":
        """The same, but a mover that the eye follows passes over its locations before this one."""
        return self


class Path(ABC):
    """A source of motions. It is pickled with the configuration, and so reaches every worker."""

    keys: ClassVar[tuple[str, ...]]
    """The keys of `motion` that it uses. Giving another is an error."""

    name: str
    """As `motion.path` has it. For a file, its absolute path."""

    @property
    def sha256(self) -> dict[str, str]:
        """Of the files that it reads, by name."""
        return {}

    def for_corpus(self, shares: Mapping[str, float], times: np.ndarray) -> "Path":
        """The path for splits with these shares of the clips, and for these frame times. It may refuse them."""
        return self

    @abstractmethod
    def draw(self, values: Mapping[str, float], draw: Draw) -> Motion:
        """`values` has a number for each of its distributions, in SI units and named without `_deg`."""
