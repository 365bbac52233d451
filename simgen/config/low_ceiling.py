"""`collision.near` in a scene file whose ceiling is close over the eye, as a home's is."""

from collections.abc import Iterable

from simgen.config.embedded import EmbeddedEnvironment
from simgen.worlds.catalog import SceneFile
from trajectories.motion import MotionSettings
from trajectories.simulator import Environment

CLOSE = 0.65  # metres over the highest eye
SHARE, MIN_NEAR = 0.6, 0.1  # of that room; metres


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
    if near is None or near >= environment.collision.near:
        return environment
    return environment.model_copy(update={"collision": environment.collision.model_copy(update={"near": near})})
