"""`motion.path = "walk"`: over the ground at the height of the eye, with a gait. The body turns with the path."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trajectories.distributions import stream
from trajectories.paths.base import Draw, Motion, Path, Placement
from trajectories.paths.footing import rise_along
from trajectories.paths.gait import Gait
from trajectories.paths.straight import arc
from trajectories.rotations import gaze_rotations
from trajectories.simulator import Scene
from trajectories.trajectory import Trajectory


@dataclass(frozen=True)
class Walking(Motion):
    """At t = 0, in rad, rad/s, m/s, m and 1/m. Heading and speed are as seen from above, and rates are on the body."""

    gait: Gait
    phase: float
    heading_yaw: float
    speed: float
    height: float
    curvature: float
    gaze_pitch: float
    yaw_rate: float
    pitch_rate: float
    roll: float
    roll_rate: float

    def place(self, scene: Scene, rng: np.random.Generator, times: np.ndarray) -> Placement | None:
        if (spot := scene.draw_spot(rng)) is None:
            return None
        facing, t = rng.uniform(-math.pi, math.pi), np.append(times, 0.0)
        course, metres = facing + self.heading_yaw, self.speed * t

        def route(metres: np.ndarray) -> np.ndarray:
            return spot + arc(np.array([math.cos(course), math.sin(course), 0]), self.curvature, metres)

        if (rise := rise_along(scene, spot, route, metres, self.height, self.speed)) is None:
            return None
        bend, (up, right, yaw, pitch, roll) = self.curvature * metres, self.gait.offsets(self.phase, t)
        sway = -right * np.sin(course + bend), right * np.cos(course + bend)
        positions = route(metres) + np.column_stack([*sway, -(self.height + rise + up)])
        rotations = gaze_rotations(
            facing + bend + self.yaw_rate * t + yaw,
            self.gaze_pitch + self.pitch_rate * t + pitch,
            self.roll + self.roll_rate * t + roll,
        )
        head, gait = Trajectory.of(t, rotations, positions), self.gait
        walk = {"speed": self.speed, "curvature": self.curvature}
        walk |= {"step_rate": gait.step_rate, "bob": gait.bob, "sway": gait.sway}
        known = {"height": self.height, "walk": {name: float(value) for name, value in walk.items()}}
        return Placement(head[:-1], known, middle=head.poses[-1])


@dataclass(frozen=True)
class Walk(Path):
    name = "walk"
    keys = (
        "heading_yaw_deg", "yaw_rate_deg", "pitch_rate_deg", "speed", "height", "gaze_pitch_deg", "roll_deg",
        "roll_rate_deg", "curvature", "gait", "step_rate_scale", "bob_scale", "sway_scale", "head_rotation_scale",
    )  # fmt: skip

    def draw(self, values: Mapping[str, float], draw: Draw) -> Walking:
        rest = dict(values)
        scale, step_rate = rest.pop("gait"), rest.pop("step_rate_scale")
        sizes = [scale * rest.pop(f"{part}_scale") for part in ("bob", "sway", "head_rotation")]
        gait = Gait.of(rest["speed"], rest["height"], step_rate, *sizes)
        return Walking(gait, stream(*draw.names, "stride").uniform(0, math.tau), **rest)
