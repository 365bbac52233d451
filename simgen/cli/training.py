"""Commands that train and evaluate."""

import dataclasses
import json
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from simgen.cli.app import Assignments, ConfigFile, Corpus, Device, EyeName, ModelName, app
from simgen.cli.running import import_train, progress, resumable
from trajectories.errors import InputError


@app.command()
def train(
    corpora: Annotated[list[str], typer.Argument(metavar="CORPUS...", help="One or more folders or bucket URLs.")],
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A new folder, or a run to go on with.")],
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Train a network on corpora or on image tars, or resume a run.

    Common settings: --set epochs=N, --set objective=NAME, --set backbone=resnet18,
    --set head=spatial, --set recipe=paper, --set init=dorsalnet, --set device=cpu.
    """
    from simgen.config.overrides import overlay, parse_assignments, read_toml

    table, changes = read_toml(config), parse_assignments(assignments or [])
    settings = overlay(table, changes)
    import_train()
    from train import loop
    from train.run.plan import recorded_keys
    from trajectories.settings import tidy

    recorded = recorded_keys(table) - {tidy(key.partition(".")[0]) for key in changes}
    with resumable(), progress() as watch:
        state = loop.train(corpora, run, settings, watch, recorded=recorded)
    if os.environ.get("RANK", "0") == "0":
        print(f"{run}: {state.clips:,} clips in {state.seconds:,.0f} s, best loss {state.best_loss:.3f}")


@app.command()
def evaluate(
    model: ModelName,
    corpus: Corpus,
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val or test.")] = "test",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Error and bias by a label, condition or factor. A second KEY gives curves."),
    ] = None,
    table: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write a row for each clip.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Plot predicted against true, or the errors of --by. [default: in a run]"),
    ] = None,
    probe: Annotated[
        bool, typer.Option("--linear-probe", help="Fit and score a linear decoder on each frozen layer of any model.")
    ] = False,
    classes: Annotated[
        bool, typer.Option("--classes", help="Probe each frozen layer for classes, in place of self-motion.")
    ] = False,
    layers: Annotated[
        list[str] | None, typer.Option("--layer", metavar="NAME", help="A layer to probe. Repeatable. [default: all]")
    ] = None,
    eye: EyeName = None,
    device: Device = "auto",
) -> None:
    """Score a model on every clip of a split.

    For example: simgen evaluate dorsalnet foggy --by conditions.fog --csv clips.csv
    """
    import_train()
    from shards.dataset import ClipDataset
    from train import evaluation
    from train.evaluation import report, scores
    from train.evaluation.source import Source

    if plot:
        _plots().check_picture(plot)
    if table:
        scores.check_table(table)
    if classes:
        if plot or by or table:
            raise InputError("--plot, --by and --csv are for self-motion, which --classes does not score.")
        from train.class_probe import class_probe

        with progress() as watch:
            found = class_probe(model, corpus, split, layers=layers, eye=eye, device=device, watch=watch)
        print(json.dumps(found.summary(), indent=1) if as_json else found.as_text())
        return
    if layers and not probe:
        raise InputError("--layer chooses the layers of --linear-probe. Add that, or leave --layer out.")
    if by:
        _plots().check_curves(Source.of(model, ClipDataset(corpus, split)), by)
    with progress() as watch:
        if probe:
            from train.linear_probe import linear_probe

            probed = linear_probe(model, corpus, split, layers=layers, eye=eye, device=device, watch=watch)
            result, summary = probed.layers[probed.best_layer], probed.summary()
        else:
            result = evaluation.evaluate(model, corpus, split, eye=eye, device=device, watch=watch)
            summary = result.summary()
    if by:
        summary["by"] = result.by(*by)
    if as_json:
        print(json.dumps(summary, indent=1))
    elif probe:
        print(probed.as_text() + (f"\n\n{report.by_keys(summary['by'])}" if by else ""))
    else:
        print(report.as_text(summary))
    if table:
        result.write_csv(table)
        print(f"A row for each clip: {table}", file=sys.stderr)
    plot = plot or _default_plot(result, None if probe else Path(model), summary["by"]["keys"] if by else [])
    if plot and by:
        _plots().plot_by(result, plot, *by)
        print(f"Error and bias: {plot}", file=sys.stderr)
    elif plot:
        _plots().plot(result, plot)
        print(f"Predicted against true: {plot}", file=sys.stderr)


def _plots() -> ModuleType:
    """Only a run that plots waits for Matplotlib."""
    from train.evaluation import plots

    return plots


def _default_plot(result: Any, model: Path | None, keys: list[str]) -> Path | None:
    """In the model's run. If it has none that can be written to, only a plot by keys is made, in the current folder."""
    from dorsalnet.weights import BEST

    def name(*words: str) -> str:
        return re.sub(r"[^\w.]+", "-", "-".join(words))[:200] + ".png"

    by = [result.source.corpus, result.split, "by", *keys]
    if model and (model / BEST).is_file() and os.access(model, os.W_OK):
        return model / (name(*by) if keys else name(result.split))
    return Path(name(result.source.model, *by)) if keys and os.access(".", os.W_OK) else None


@app.command()
def consistency(
    model: ModelName,
    corpus: Corpus,
    trials: Annotated[Path, typer.Argument(metavar="TRIALS", help="A CSV file: image, distractor, choice.")],
    split: Annotated[str, typer.Option(metavar="NAME", help="Where the trials' images are: val or test.")] = "test",
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="The layer to read. [default: the last]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    device: Device = "auto",
) -> None:
    """Compare a model's mistakes on images with subjects' (i2n)."""
    import_train()
    from train import class_probe
    from train.evaluation import report

    with progress() as watch:
        found = class_probe.consistency(model, corpus, trials, split, layer=layer, device=device, watch=watch)
    if as_json:
        print(json.dumps(dataclasses.asdict(found), indent=1))
    else:
        print(f"{found.trials:,} trials on {found.images:,} images")
        print(report.table([[name, report.number(getattr(found, name))] for name in ("raw", "ceiling", "score")]))
