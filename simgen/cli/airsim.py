"""Commands that serve AirSim's protocol, and export corpora."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from simgen.cli.app import Corpus, app
from simgen.cli.running import progress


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


@app.command()
def export(
    corpus: Corpus,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
    form: Annotated[
        str, typer.Option("--as", metavar="NAME", help="hdf5, or video for a file of each clip and a CSV of them all.")
    ] = "hdf5",
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of video: mp4, or the lossless mkv, avi or png. [default: mp4]")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Of video: only train, val or test.")] = None,
) -> None:
    """Write a corpus as videos, or as DorsalNet's HDF5 files."""
    from trajectories.errors import InputError, suggest
    from trajectories.settings import tidy

    if tidy(form) not in (forms := ("hdf5", "video")):
        raise InputError(f"Cannot export as {form!r}. {suggest(tidy(form), forms)}")
    if tidy(form) == "video":
        from simgen.stimuli import TABLE, export_videos

        with progress() as report:
            files = export_videos(corpus, out, split=split, format="mp4" if format is None else format, report=report)
        print(f"Videos in {out}: {len(files):,}. {out / TABLE} has their labels, conditions and factors.")
        return
    if format is not None or split is not None:
        raise InputError("--format and --split are for videos. Add --as video, or leave them out for HDF5.")
    from shards.hdf5 import export_corpus

    with progress() as report:
        files = export_corpus(corpus, out, report=report)
    print(
        f"HDF5 files in {out}: {len(files):,}. Their columns follow the authors' convention, and give true poses by it."
    )
