"""Commands that serve AirSim's protocol and exchange corpora with the DorsalNet authors' layout."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from simgen.cli.app import Corpus, app


@app.command("import")
def import_(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="An HDF5 file, or a folder with some below it.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="The corpus to make or finish.")],
    long: Annotated[bool, typer.Option("--long", help="Take the 40 frames of /videos, not the middle 10.")] = False,
    codec: Annotated[str, typer.Option(metavar="NAME", help="png, jpg or npy.")] = "png",
    shard_size: Annotated[int, typer.Option(metavar="N", help="Clips in a shard.")] = 256,
) -> None:
    """Make a corpus from the DorsalNet authors' HDF5 files, with true labels."""
    from shards.hdf5 import import_corpus

    with _progress() as report:
        made = import_corpus(
            source, out, long=long, codec=cast(Any, codec.strip().lower()), shard_size=shard_size, report=report
        )
    print(f"{made.clips:,} clips in {len(made.shards):,} shards at {out}")


@app.command()
def export(corpus: Corpus, out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")]) -> None:
    """Write a corpus in the DorsalNet authors' HDF5 layout and convention."""
    from shards.hdf5 import export_corpus

    with _progress() as report:
        files = export_corpus(corpus, out, report=report)
    print(f"{len(files):,} files in {out}. Their columns follow the authors' convention, and give true poses by it.")


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """Shows progress from the first report on, since that brings the total."""
    from simgen.progress import Progress

    with ExitStack() as stack:
        shown: list[Progress] = []

        def report(done: int, total: int) -> None:
            if not shown:
                shown.append(stack.enter_context(Progress(total, "clips", done)))
            shown[0].update(done)

        yield report
