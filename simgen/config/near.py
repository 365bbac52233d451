"""`collision.near` where its default is too far: for a low eye, and under a low ceiling."""

import math
from collections.abc import Iterable, Sequence

from simgen.config.embedded import EmbeddedEnvironment
from simgen.worlds.catalog import SceneFile
from trajectories.camera import Camera
from trajectories.collision import BODY
from trajectories.errors import InputError
from trajectories.motion import MotionSettings
from trajectories.simulator import Environment

CLOSE = 0.65  # metres over the highest eye
SHARE, MIN_NEAR = 0.6, 0.1  # of that room; metres


def fit_collision(environment: Environment, walks: Sequence[MotionSettings], camera: Camera) -> Environment:
    """The default shrinks with the eye's height. A distance that level ground itself would break is refused.

    It would otherwise leave a low eye only the brows of hills, or only the clips that look up.
    """
    height, collision = min(walk.height.least for walk in walks), environment.collision
    height = max(height - max((eye.position[1] for eye in camera.eyes), default=0), 0)
    edge, nearest = camera.height / 4 / camera.focal, height  # the central half's edge, and level ground's least depth
    if camera.lens.depth == "planar":
        edge = math.atan(edge)
        nearest *= math.cos(edge)
    if "near" not in collision.model_fields_set:
        return _set_near(environment, min(collision.near, float(f"{nearest / 2:.2g}")))
    if all(walk.gaze == "turn" for walk in walks):
        pitch = min(walk.gaze_pitch_deg.least + min(walk.pitch_rate_deg.least, 0) * camera.times[-1] for walk in walks)
        pitch += min((eye.pitch_deg for eye in camera.eyes), default=0)
        nearest /= max(math.sin(min(edge - math.radians(pitch), math.pi / 2)), 1e-9)
    if collision.near >= (limit := min(nearest, height / BODY)):
        raise InputError(
            f"In {environment.name!r}, collision.near = {collision.near:g} m would reject the ground under an eye "
            f"{height:g} m high. Leave it out, so that it follows motion.height, or set it below {limit:.2g}."
        )
    return environment


def near_under_ceiling(cells: Iterable[tuple[MotionSettings, Environment]]) -> float | None:
    """What the default should shrink to, if at all. The ceiling would otherwise reject all tall eyes that look up."""
    fitting = []
    for motion, one in cells:
        default = "near" not in one.collision.model_fields_set
        if default and isinstance(one, EmbeddedEnvironment) and isinstance(one.source, SceneFile):
            room = one.source.ceiling(one.parameters) - motion.height.greatest
            fitting += [max(round(SHARE * room, 2), MIN_NEAR)] if 0 < room < CLOSE else []
    return min(fitting, default=None)


def with_near(environment: Environment, near: float | None) -> Environment:
    return environment if near is None or near >= environment.collision.near else _set_near(environment, near)


def _set_near(environment: Environment, near: float) -> Environment:
    return environment.model_copy(update={"collision": environment.collision.model_copy(update={"near": near})})
