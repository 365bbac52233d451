"""The application that each command adds itself to, and the options that commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Make a corpus": ("generate", "preview", "render", "init", "inspect", "verify"),
    "Train and measure a model": ("train", "evaluate", "predict", "probe", "features", "align", "consistency"),
    "Work with other tools": ("import", "export", "serve"),
}


class _Sections(TyperGroup):
    """Lists the commands in the order of use, each with the whole first line of its help."""

    def format_commands(self, context: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), str(self.commands[name].help).split("\n")[0]) for name in names]
                )


app = typer.Typer(
    cls=_Sections,
    help="Make self-motion video corpora, and train brain-like motion models on them.",
    epilog="`simgen COMMAND --help` gives a command's options.",
    context_settings={"max_content_width": 120},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from shards.manifest import VERSION

        print(f"simgen {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    """The options that come before a command."""


MODELS = (
    "dorsalnet, dorsalnet-paper, dorsalnet-spatial, dorsalnet-camera, a run's folder, a weights file, "
    "FILE.py:FUNCTION, or a baseline: untrained, gabor, gabor-no-motion, motionnet, r3d_18, mc3_18, r2plus1d_18."
)

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=MODELS)]
Corpus = Annotated[str, typer.Argument(metavar="CORPUS", help="The corpus's folder or bucket URL.")]
EyeName = Annotated[
    str | None, typer.Option("--eye", metavar="NAME", help="Which of a corpus's eyes to show. [default: the model's]")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or mps.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML configuration.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A dotted key and a TOML value. Repeatable.")
]
