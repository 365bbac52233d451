"""Walking: rigid bones that swing forward and back about their joints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgen.movers.figures.figure import GRAVITY, Progress, hinged
from simgen.worlds.mesh import Model

USUAL_SWING, MAX_SWING = 0.38, 0.65  # radians that a leg swings either way
USUAL_PACE = 0.47  # the square root of the Froude number: 1.4 m/s for a person


class Bone(NamedTuple):
    model: Model
    parent: int
    joint: tuple[float, float, float]
    """In its parent's axes."""
    colour: int
    """Which of a walker's colours it has."""
    rest: float = 0
    swing: float = 0
    """Its angle swings by this times the legs', and is foremost a quarter into its stride."""
    bend: float = 0
    """It bends by this times the legs' swing, while it is carried forward."""
    lag: float = 0
    """In strides."""
    soles: Sequence[tuple[float, float]] = ()
    """The y and z of its points that may touch the ground."""


class Skeleton:
    """The first bone is the body, and parents come before their children."""

    def __init__(self, bones: Sequence[Bone], height: float, leg: float) -> None:
        self.models, self.colours = [bone.model for bone in bones], [bone.colour for bone in bones]
        self.height, self.leg, self.parents = height, leg, [bone.parent for bone in bones]
        self.ancestors = np.eye(len(bones))
        for number, bone in enumerate(bones[1:], 1):
            self.ancestors[number] += self.ancestors[bone.parent]
        x, y, z = np.array([bone.joint for bone in bones]).T[..., None]
        self.across, self.offsets = self.ancestors @ x, y + 1j * z
        self.rest, self.swing, self.bend, self.lag = np.array([bone[4:8] for bone in bones], float).T[..., None]
        self.feet = [number for number, bone in enumerate(bones) for _ in bone.soles]
        self.soles = np.array([[complex(*sole)] for bone in bones for sole in bone.soles])

    def walk(self, progress: Progress) -> np.ndarray:
        """The bones' matrices. A stride is as long as the legs' swing makes it, and one foot is on the ground."""
        pace = progress.speed / math.sqrt(GRAVITY * self.leg / progress.scale)
        swing = min(USUAL_SWING * math.sqrt(pace / USUAL_PACE), MAX_SWING)
        strides = progress.travelled / (4 * self.leg * math.sin(swing) + 1e-12) + progress.chances[0]
        phases = 2 * np.pi * (strides - self.lag)
        bent = np.maximum(np.cos(phases + 0.45), 0) ** 2
        angles = self.ancestors @ (self.rest + swing * (self.swing * np.sin(phases) + self.bend * bent))
        turns = np.exp(1j * angles)
        joints = self.ancestors @ (self.offsets * turns[self.parents])
        lowest = (joints[self.feet] + self.soles * turns[self.feet]).imag.min(axis=0)
        return hinged(angles, self.across, joints - 1j * (lowest + self.height / 2))
