"""Commands that make and check corpora."""

import signal
from pathlib import Path
from typing import Annotated, Any

import typer

import simgen
from simgen.cli.app import Assignments, ConfigFile, Corpus, app
from simgen.cli.running import resumable

Seed = Annotated[
    int | None, typer.Option(metavar="S", help="Another seed gives other motions and worlds. [default: 0]")
]
World = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="One world in place of the configured environments: a name or a file."),
]


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    from simgen.config.overrides import parse_assignments

    return parse_assignments(assignments or [])


@app.command()
def generate(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new folder or bucket URL, or a corpus to go on with.")],
    config: ConfigFile = None,
    clips: Annotated[int | None, typer.Option(metavar="N", help="Clips in all splits. [default: 39645]")] = None,
    seed: Seed = None,
    world: World = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="cpu or cuda. [default: cpu]")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="[default: one for each core, or GPU]")] = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A Ray cluster to work on, auto, or local. [default: RAY_ADDRESS]"),
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Make a corpus, or finish, repair or extend one.

    For example: simgen generate foggy --clips 2000 --world forest --set conditions.fog=0.5

    `simgen init FILE` writes out every key that --set and --config take.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with resumable():
        manifest = simgen.generate(
            out,
            config,
            clips=clips,
            seed=seed,
            world=world,
            device=device,
            overrides=_overrides(assignments),
            workers=workers,
            address=address,
        )
    print(f"{out}: {_summary(manifest)}")


@app.command()
def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The TOML file to write, or AirSim's settings.json.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help="The configuration to start from.")] = "default",
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Write a commented configuration to edit.

    A FILE that ends in .json gets the settings that a running AirSim needs for --config and --set.
    """
    print(simgen.init(file, preset, config=config, overrides=_overrides(assignments)))


@app.command()
def preview(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .png file, or a .gif for a moving one.")],
    config: ConfigFile = None,
    clips: Annotated[int, typer.Option(metavar="N", help="Clips to show.")] = 24,
    seed: Seed = None,
    world: World = None,
    workers: Annotated[int | None, typer.Option(hidden=True)] = None,  # so that any generate line can be previewed
    device: Annotated[str | None, typer.Option(hidden=True)] = None,
    address: Annotated[str | None, typer.Option(hidden=True)] = None,
    assignments: Assignments = None,
) -> None:
    """Draw a contact sheet of a configuration's clips."""
    print(simgen.preview(out, config, clips=clips, seed=seed, world=world, overrides=_overrides(assignments)))


@app.command()
def verify(corpus: Corpus) -> None:
    """Check a corpus's checksums and counts."""
    print(f"{corpus} is sound: {_summary(simgen.verify(corpus))}")


def _summary(manifest: Any) -> str:
    megabytes = sum(shard.bytes for shard in manifest.shards) / 1e6
    return f"{manifest.clips:,} clips in {len(manifest.shards):,} shards, {megabytes:,.1f} MB"
