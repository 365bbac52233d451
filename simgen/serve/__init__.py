"""The embedded simulator behind AirSim's protocol, for trying a configuration or a script without Unreal."""

from simgen.serve.embedded import open_server

__all__ = ["open_server"]
