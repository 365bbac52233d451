"""The command that reports on a corpus."""

import json
from pathlib import Path
from typing import Annotated

import typer

import simgen
from simgen.cli.app import Corpus, app


@app.command()
def inspect(
    corpus: Corpus,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page. [default: ./NAME-report.html]")] = None,
    sample: Annotated[int, typer.Option(metavar="N", help="Clips whose labels are read.")] = 2000,
    clips: Annotated[int, typer.Option(metavar="N", help="Clips to show.")] = 12,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Summarise a corpus, and show its clips on an HTML page."""
    found = simgen.inspect(corpus, out, sample=sample, clips=clips)
    print(json.dumps(found.summary | {"page": str(found.page)}, indent=1) if as_json else found)
