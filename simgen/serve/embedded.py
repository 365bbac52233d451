"""Joining the server to an embedded world."""

from shards.store import Location
from simgen.serve.api import Api, Render
from simgen.serve.server import Server
from simgen.serve.settings import ServedSettings
from trajectories.errors import InputError
from unreal_envs.protocol import FRONT, LOOPBACK, ImageType


def open_server(
    settings: Location | None = None, *, port: int | None = None, world: Location = "neighborhood", seed: int = 0
) -> Server:
    """A server that is listening at its `server_address`. Call its `serve_forever`, in a `with` block.

    `settings` is an AirSim settings.json, and `port` overrides the one there. It listens on loopback unless the
    settings give a LocalHostIp.
    """
    served = ServedSettings.read(settings)
    port = served.port if port is None else port
    if not 0 <= port <= 65535:
        raise InputError(f"A port is between 1 and 65535, or 0 for any that is free, not {port}.")
    if seed < 0:
        raise InputError(f"A seed is 0 or more, not {seed}.")
    api = Api(served, embedded_render(world, seed))
    # As in AirSim, the port opens last. The first frame compiles the renderer, for longer than a client would wait.
    api.image(FRONT, ImageType.SCENE, "", False)
    return Server(served.host or LOOPBACK, port, api.methods())


def embedded_render(world: Location, seed: int) -> Render:
    from simgen.scene import Scene  # so that wrong settings are refused before Numba loads

    scene = Scene(world, seed)
    return lambda camera, pose, conditions: scene.render([pose], camera, conditions, ("depth", "segmentation"))
