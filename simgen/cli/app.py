"""The application that each command adds itself to, and the options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Make self-motion video corpora, and train and measure brain-like motion models on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Corpus = Annotated[str, typer.Argument(metavar="CORPUS", help="The corpus's folder or bucket URL.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML configuration.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A dotted key and a TOML value. Repeatable.")
]
