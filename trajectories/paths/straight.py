"""The motion of Mineault et al. (2021): a steady glide while the head turns at constant rates. It may bend and roll."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trajectories.labels import LABELS, OMEGA
from trajectories.paths.base import Draw, Motion, Path, Placement
from trajectories.rotations import gaze_rotations
from trajectories.simulator import Scene
from trajectories.trajectory import Trajectory


@dataclass(frozen=True)
class Glide(Motion):
    """At t = 0, in rad, rad/s, m/s, m and 1/m. Heading is in the camera's own frame."""

    heading_yaw: float
    heading_pitch: float
    yaw_rate: float
    pitch_rate: float
    speed: float
    height: float
    gaze_pitch: float
    roll: float = 0.0
    roll_rate: float = 0.0
    curvature: float = 0.0

    @property
    def labels(self) -> dict[str, float]:
        """Exact, even where two frames could not show them: at rest, in one frame, or at half a turn a frame."""
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        turning, rolling = self.yaw_rate * math.cos(self.gaze_pitch), -self.yaw_rate * math.sin(self.gaze_pitch)
        omega = self.pitch_rate * cos + turning * sin, turning * cos - self.pitch_rate * sin, self.roll_rate + rolling
        return {name: getattr(self, name) for name in (*LABELS, "height")} | dict(zip(OMEGA, omega, strict=True))

    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        if (spot := scene.draw_spot(rng)) is None:
            return None
        poses = self.poses(spot, rng.uniform(-math.pi, math.pi), np.append(times, 0.0))
        return Placement(Trajectory(times, poses[:-1]), self.labels, middle=poses[-1])

    def poses(self, spot: np.ndarray, gaze_yaw: float, times: np.ndarray) -> np.ndarray:
        """Camera-to-world matrices (T, 4, 4) for an eye that is `height` above a spot on the ground at t = 0."""
        t = np.append(times, 0.0)
        rotations = gaze_rotations(
            gaze_yaw + self.yaw_rate * t, self.gaze_pitch + self.pitch_rate * t, self.roll + self.roll_rate * t
        )
        velocity = self.speed * rotations[-1] @ heading_vector(self.heading_yaw, self.heading_pitch)
        positions = spot - np.array([0, 0, self.height]) + arc(velocity, self.curvature, times)
        return Trajectory.of(times, rotations[:-1], positions).poses


@dataclass(frozen=True)
class Straight(Path):
    name = "straight"
    keys = (
        "heading_yaw_deg", "heading_pitch_deg", "yaw_rate_deg", "pitch_rate_deg", "speed", "height", "gaze_pitch_deg",
        "roll_deg", "roll_rate_deg", "curvature",
    )  # fmt: skip

    def draw(self, values: Mapping[str, float], draw: Draw) -> Glide:
        return Glide(**{**values, "heading_yaw": math.remainder(values["heading_yaw"], math.tau)})


def heading_vector(yaw: float, pitch: float) -> np.ndarray:
    """The direction of travel in camera axes."""
    return np.array([math.cos(pitch) * math.sin(yaw), -math.sin(pitch), math.cos(pitch) * math.cos(yaw)])


def arc(velocity: np.ndarray, curvature: float, times: np.ndarray) -> np.ndarray:
    """Where a point is (T, 3) that passes the origin at t = 0 and, seen from above, bends to the right."""
    if not curvature:
        return np.outer(times, velocity)
    north, east, down = velocity
    half_angle = curvature * math.hypot(north, east) * times / 2
    level = complex(north, east) * times * np.sinc(half_angle / np.pi) * np.exp(1j * half_angle)  # the chord
    return np.column_stack([level.real, level.imag, down * times])
