"""The command that makes one film."""

import signal
from pathlib import Path
from typing import Annotated

import typer

import simgen
from simgen.cli.app import Assignments, ConfigFile, app
from simgen.cli.corpora import Seed, World


@app.command()
def render(
    trajectory: Annotated[str, typer.Argument(metavar="TRAJECTORY", help="A recording, a .py path or a path's name.")],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="An .mp4 file, a lossless .mkv or .avi file, or a folder for frames.")
    ],
    config: ConfigFile = None,
    seed: Seed = None,
    world: World = None,
    start: Annotated[float | None, typer.Option(metavar="SECONDS", help="From a recording's first row.")] = None,
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="[default: all of a recording]")] = None,
    keep_coordinates: Annotated[
        bool, typer.Option("--keep-coordinates", help="Film a recording where it is, not at a free location.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT and its poses.")] = False,
    assignments: Assignments = None,
) -> None:
    """Make one film along a trajectory.

    For example: simgen render walk.txt walk.mp4 --world forest --set camera.width=1280 --set camera.height=720

    The poses and velocities of its frames are written to OUT.poses.csv.
    """
    from simgen.config.overrides import parse_assignments

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-written film is removed
    filmed = simgen.render_video(
        trajectory,
        out,
        config,
        start=start,
        duration=duration,
        keep_coordinates=keep_coordinates,
        seed=seed,
        world=world,
        overrides=parse_assignments(assignments or []),
        overwrite=overwrite,
    )
    print(f"{out}: {len(filmed):,} frames. Their poses are in {out}.poses.csv")
