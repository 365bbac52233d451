"""How an observer moves: along a straight line, while the head turns at a constant rate.

World axes are north, east, down, in metres. Positive yaw turns right and positive pitch looks up.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from trajectories.distributions import Distribution, Drawn, between
from trajectories.rotations import gaze_rotations


@dataclass(frozen=True)
class Motion:
    """One clip's motion at t = 0, in rad, rad/s, m/s and m. Heading is in the camera's own frame."""

    heading_yaw: float
    heading_pitch: float
    yaw_rate: float
    pitch_rate: float
    speed: float
    height: float
    gaze_pitch: float

    def poses(self, spot: np.ndarray, gaze_yaw: float, times: np.ndarray) -> np.ndarray:
        """Camera-to-world matrices (T, 4, 4) for an eye that is `height` above a spot on the ground at t = 0."""
        yaw, pitch = self.heading_yaw, self.heading_pitch
        heading = np.array([math.cos(pitch) * math.sin(yaw), -math.sin(pitch), math.cos(pitch) * math.cos(yaw)])
        t = np.append(times, 0.0)
        turned = gaze_rotations(gaze_yaw + self.yaw_rate * t, self.gaze_pitch + self.pitch_rate * t)
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        poses[:, :3, :3] = turned[:-1]
        poses[:, :3, 3] = spot - np.array([0, 0, self.height]) + np.outer(times, self.speed * turned[-1] @ heading)
        return poses


class MotionSettings(Drawn):
    """The distributions of motion. The defaults are those of Mineault et al. (2021)."""

    heading_yaw_deg: Annotated[Distribution, between(-720, 720)] = Field(
        Distribution("von_mises", (0, 2.5)), description="Direction of travel, to the right of gaze"
    )
    heading_pitch_deg: Annotated[Distribution, between(-90, 90)] = Field(
        Distribution("von_mises", (0, 16)), description="Direction of travel, above gaze"
    )
    yaw_rate_deg: Annotated[Distribution, between(-3600, 3600)] = Field(
        Distribution("normal", (0, 30)), description="Turning to the right, a second"
    )
    pitch_rate_deg: Annotated[Distribution, between(-3600, 3600)] = Field(
        Distribution("normal", (0, 10)), description="Turning upward, a second"
    )
    speed: Annotated[Distribution, between(0, 100)] = Field(
        Distribution("uniform", (0, 3)), description="Metres a second"
    )
    height: Annotated[Distribution, between(0.005, 500)] = Field(
        Distribution("uniform", (1.4, 2)), description="Metres from the ground to the eye"
    )
    gaze_pitch_deg: Annotated[Distribution, between(-90, 90)] = Field(
        Distribution("uniform", (-14.32, 14.32)), description="Gaze above the horizon"
    )

    def sample(self, *names: int | str) -> Motion:
        """The motion that belongs to a path of names, such as (seed, split, index)."""
        drawn = {
            key.removesuffix("_deg"): math.radians(value) if key.endswith("_deg") else value
            for key, value in self.draw(*names).items()
        }
        return Motion(**drawn | {"heading_yaw": math.remainder(drawn["heading_yaw"], math.tau)})

    def sample_many(self, rng: np.random.Generator, count: int) -> Motion:
        """A `Motion` whose every field is an array, for estimates."""
        drawn: dict[str, Any] = {key: one.draw_many(rng, count) for key, one in self}
        return Motion(
            **{key.removesuffix("_deg"): np.radians(one) if key.endswith("_deg") else one for key, one in drawn.items()}
        )
