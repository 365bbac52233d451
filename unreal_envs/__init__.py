"""AirSim: its protocol, launching it, and its maps."""

from unreal_envs.client import Client
from unreal_envs.environment import AirSimEnvironment
from unreal_envs.settings import airsim_settings

__all__ = ["AirSimEnvironment", "Client", "airsim_settings"]
