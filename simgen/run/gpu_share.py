"""How much of a GPU a worker asks Ray for, and how the maps that it launches come to run on that one."""

from typing import TypeGuard

from simgen.config.corpus import Config
from trajectories.errors import InputError
from trajectories.simulator import Environment
from unreal_envs import AirSimEnvironment
from unreal_envs.gpus import visible_gpus

RAY_STEPS = 10_000  # into which Ray divides a resource


def launches(environment: Environment) -> TypeGuard[AirSimEnvironment]:
    """Whether a worker starts a map for it, on a GPU of the worker's own machine."""
    return isinstance(environment, AirSimEnvironment) and not environment.instance.attach


def gpu_share(config: Config, cluster_gpus: float | None) -> float:
    """`cluster_gpus` is how many a joined cluster counts, or None on a private Ray, where maps take GPUs in turn."""
    if config.device == "cuda":
        return 1
    launched = [one.instance for one in config.environments if launches(one)]
    if not launched or cluster_gpus is None:
        return 0
    if not cluster_gpus and all(options.gpus for options in launched):  # adapters of a kind that Ray does not count
        return 0
    return RAY_STEPS // min(options.per_gpu for options in launched) / RAY_STEPS


def on_given_gpu(config: Config) -> Config:
    """For a worker that Ray gave a GPU: `instance.gpus` lists the adapter of each of a node's, so keep that one's."""

    def narrowed(environment: Environment) -> Environment:
        if not (launches(environment) and environment.instance.gpus):
            return environment
        number, adapters = visible_gpus()[0], environment.instance.gpus
        if number >= len(adapters):
            raise InputError(
                f"Ray gave a worker GPU {number}, but instance.gpus is {list(adapters)}. On a cluster, leave it out, "
                "or list the Vulkan adapter of each of a node's GPUs, in order."
            )
        instance = environment.instance.model_copy(update={"gpus": (adapters[number],)})
        return environment.model_copy(update={"instance": instance})

    return config.model_copy(update={"environments": [narrowed(one) for one in config.environments]})
