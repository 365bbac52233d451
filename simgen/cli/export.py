"""The command that writes a corpus in other formats."""

from pathlib import Path
from typing import Annotated

import typer

from simgen.cli.app import Corpus, app
from simgen.cli.running import progress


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
