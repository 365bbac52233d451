"""The command that serves AirSim's protocol."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from simgen.cli.app import app


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def serve(
    context: typer.Context,
    port: Annotated[
        int | None, typer.Option("--port", metavar="P", help="Default: that of the settings, or 41451. 0 is any.")
    ] = None,
    settings: Annotated[
        Path | None,
        typer.Option("--settings", "-settings", metavar="FILE", help="A settings.json. Default: where AirSim looks."),
    ] = None,
    world: Annotated[str, typer.Option(metavar="NAME", help="A built-in world, or a file.")] = "neighborhood",
    seed: Annotated[int, typer.Option(metavar="S", help="Another seed gives another world.")] = 0,
) -> None:
    """Serve a built-in world by AirSim's protocol, on loopback.

    Unreal's own flags, such as -RenderOffscreen, are ignored, so that this can stand in for a packaged map.
    """
    from simgen.serve import open_server
    from trajectories.errors import InputError, suggest

    for extra in context.args:
        if extra.startswith("--") or not extra.startswith("-"):
            raise InputError(
                f"Unknown argument {extra!r}. {suggest(extra, ['--port', '--settings', '--world', '--seed'])}"
            )
    with open_server(settings, port=port, world=world, seed=seed) as server, suppress(KeyboardInterrupt):
        print("Serving AirSim's protocol at {}:{}".format(*server.server_address), flush=True)
        server.serve_forever()
