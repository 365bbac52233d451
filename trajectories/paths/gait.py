"""How the head bobs, sways and nods with each step.

The tables are typical values for a person. Another animal is that person scaled at the same Froude number: lengths go
with the height of the eye, and speeds and times with its square root.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

EYE_HEIGHT = 1.6  # metres
USUAL_SPEED, USUAL_STEP_RATE = 1.4, 1.9  # m/s and Hz. The rate grows with the square root of speed

# Half of peak to peak, from standing through walking to running
SPEEDS = (0, 0.6, 1.7, 2.2, 3)
BOB = (0, 0.005, 0.024, 0.035, 0.04)  # metres
SWAY = (0, 0.025, 0.02, 0.015, 0.012)
YAW_DEG = (0, 2.7, 2.7, 2.7, 2.7)
PITCH_DEG = (0, 0.5, 1.4, 1.8, 2)
ROLL_DEG = (0, 0.8, 0.9, 1, 1)


@dataclass(frozen=True)
class Gait:
    """Steps a second, and amplitudes in metres and radians."""

    step_rate: float
    bob: float
    sway: float
    yaw: float
    pitch: float
    roll: float

    @classmethod
    def of(cls, speed: float, height: float, step_rate: float, bob: float, sway: float, rotation: float) -> Self:
        """At a speed and an eye's height. The other arguments are factors."""
        size = height / EYE_HEIGHT
        pace = speed / math.sqrt(size)  # the person's speed
        rate = step_rate * USUAL_STEP_RATE * math.sqrt(pace / USUAL_SPEED / size)
        up, across, *angles = (float(np.interp(pace, SPEEDS, one)) for one in (BOB, SWAY, YAW_DEG, PITCH_DEG, ROLL_DEG))
        return cls(rate, bob * size * up, sway * size * across, *(rotation * math.radians(one) for one in angles))

    def offsets(self, phase: float, times: np.ndarray) -> tuple[np.ndarray, ...]:
        """Up, right, yaw, pitch and roll, against their values at t = 0, when the stride is at a phase in radians.

        A stride is two steps. The head is highest, and farthest to one side, as it passes over a foot. Its pitch and
        yaw oppose that, and it leans outward.
        """
        stride = phase + math.pi * self.step_rate * times
        up, right = math.cos(2 * phase) - np.cos(2 * stride), np.sin(stride) - math.sin(phase)
        return self.bob * up, self.sway * right, -self.yaw * right, -self.pitch * up, self.roll * right
