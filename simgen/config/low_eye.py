"""`collision.near` for a walker, who is always near the ground."""

import math
from collections.abc import Sequence

from trajectories.camera import Camera
from trajectories.collision import BODY
from trajectories.errors import InputError
from trajectories.motion import MotionSettings
from trajectories.simulator import Environment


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
        near = min(collision.near, float(f"{nearest / 2:.2g}"))
        return environment.model_copy(update={"collision": collision.model_copy(update={"near": near})})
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
