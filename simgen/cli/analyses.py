"""Commands that measure a network."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from simgen.cli import lens
from simgen.cli.app import MODELS, Assignments, ConfigFile, Device, EyeName, ModelName, app
from simgen.cli.running import open_on_device, prepare_analysis
from trajectories.errors import InputError

log = logging.getLogger(__name__)

CKA_CLIPS = 1000

ModelNames = Annotated[list[str], typer.Argument(metavar="MODEL...", help=f"{MODELS} Several are compared.")]
Folder = Annotated[Path, typer.Argument(metavar="OUT", help="A folder for the results.")]
Layers = Annotated[
    list[str] | None, typer.Option("--layer", metavar="NAME", help="A layer to use. Repeatable. [default: all]")
]


@app.command()
def probe(
    models: ModelNames,
    out: Folder,
    layers: Layers = None,
    reverse_correlation: Annotated[
        bool, typer.Option("--reverse-correlation", help="Also map motion receptive fields with dots. Slow.")
    ] = False,
    optimal_stimuli: Annotated[
        bool, typer.Option("--optimal-stimuli", help="Also find the movies that drive units most. Slow.")
    ] = False,
    corpus: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Compare layers (CKA) on this corpus's test clips.")
    ] = None,
    eye: EyeName = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Measure a model's tuning to gratings, plaids and optic flow.

    Change the stimuli with, for example, --set directions=24 or --set 'wavelengths=[4, 8, 16]'.
    """
    prepare_analysis()
    from dorsalnet import analyses
    from dorsalnet.analyses.subject import Subject, layers_by_model
    from simgen.config.overrides import overlay, parse_assignments, read_toml
    from simgen.reports import folder
    from simgen.reports.probe import claim_folders, write_probes
    from simgen.reports.probe_indices import INDICES
    from trajectories.settings import Settings

    class Checked(Settings, analyses.ProbeSettings, frozen=True):
        """Keys are read, and mistakes explained, as in every other configuration."""

    table = read_toml(config)
    table = overlay(table, {"reverse_correlation_clips": 20_000} if reverse_correlation else {})
    table = overlay(table, {"optimal_steps": 512} if optimal_stimuli else {})
    settings = Checked.parse(overlay(table, parse_assignments(assignments or [])))
    networks, datasets = {model: open_on_device(model, device) for model in models}, {}
    if corpus:
        from shards.splits import open_clips

        datasets = {name: open_clips(corpus, "test", eye, Subject(one).eyes) for name, one in networks.items()}
    elif eye:
        raise InputError("--eye chooses among the eyes of --corpus. Add that, or leave --eye out.")
    own, results = layers_by_model(networks, _names(layers)), {}
    claim_folders(out, networks)
    for name, network in networks.items():
        clips = None
        if dataset := datasets.get(name):
            clips = (dataset.read(index)["rgb"] for index in range(0, len(dataset), -(-len(dataset) // CKA_CLIPS)))
        results[name] = analyses.probe(network, settings, own[name], clips)
    write_probes(results, out)

    for number, (name, result) in enumerate(results.items()):
        summary = result.summary()
        if number:
            print()
        rows = [[key, *(summary[layer][key] for layer in result.layers)] for key in INDICES]
        _print_table([name if len(results) > 1 else "", *result.layers], rows)
        if result.filters is not None:
            print(f"\nseparability {summary['separability']:.3f}")
    log.info("Report: %s", out / folder.REPORT)


@app.command()
def features(
    model: ModelName,
    video: Annotated[
        Path,
        typer.Argument(metavar="VIDEO", help="A video, a folder or pattern of images, or a file of arrays."),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .npz, .h5 or .mat file.")],
    layers: Layers = None,
    pool: Annotated[
        str, typer.Option(metavar="HOW", help="Over space: mean, centre, none, or the side of a grid, such as 8.")
    ] = "mean",
    bin_seconds: Annotated[
        float | None, typer.Option("--bin", metavar="SECONDS", help="Average over time. [default: a row a frame]")
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The input's size. [default: the model's]")] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="RATE", help="VIDEO's frame rate, if it states none or a wrong one.")
    ] = None,
    fov: lens.Fov = None,
    intrinsics: lens.Intrinsics = None,
    distortion: lens.Distortion = None,
    projection: lens.Projection = None,
    calibrated_size: lens.CalibratedSize = None,
    device: Device = "auto",
) -> None:
    """Save a model's layers for each frame of a video."""
    prepare_analysis()
    from dorsalnet.analyses import save_features

    sides = re.fullmatch(r"(\d+) *x *(\d+)", (size or "").strip().lower())
    if size and not sides:
        raise InputError(f"--size takes a width and a height, such as 200x112, not {size!r}.")
    shapes = save_features(
        open_on_device(model, device),
        video,
        out,
        layers=_names(layers),
        pool=pool,
        bin_seconds=bin_seconds,
        size=(int(sides[2]), int(sides[1])) if sides else None,
        fps=fps,
        lens=lens.parse(fov, intrinsics, distortion, projection, calibrated_size),
    )
    for name, shape in shapes.items():
        print(f"{name}: {' x '.join(map(str, shape))}")


@app.command()
def align(
    models: ModelNames,
    recordings: Annotated[
        Path, typer.Argument(metavar="RECORDINGS", help="A .h5, .npz, .mat or .nwb file, or a folder of them.")
    ],
    out: Folder,
    fit: Annotated[str, typer.Option(metavar="NAME", help="ridge, boosting or factorised.")] = "ridge",
    layers: Layers = None,
    scales: Annotated[
        list[float] | None,
        typer.Option("--scale", metavar="FACTOR", help="Resize the input. Repeatable; the paper tried 0.66 and 1.5."),
    ] = None,
    arrays: Annotated[
        list[str] | None,
        typer.Option("--array", metavar="ROLE=NAME", help="The file's name for movie, responses or another array."),
    ] = None,
    axes: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=AXES", help="An array's order, such as responses=neurons,samples,repeats."),
    ] = None,
    fps: Annotated[float | None, typer.Option(metavar="RATE", help="The movie's frame rate.")] = None,
    delay: Annotated[int | None, typer.Option(metavar="FRAMES", help="How late the responses are.")] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Between slow responses, such as a scanner's TR.")
    ] = None,
    lags: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="The earlier intervals that predict a slow response.")
    ] = None,
    pixel_range: Annotated[
        str | None, typer.Option(metavar="BLACK,WHITE", help="The stimulus's values. [default: 0,255]")
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="START,STOP", help="In NWB, when to count spikes, in seconds from each onset.")
    ] = None,
    fov: lens.Fov = None,
    intrinsics: lens.Intrinsics = None,
    distortion: lens.Distortion = None,
    projection: lens.Projection = None,
    calibrated_size: lens.CalibratedSize = None,
    device: Device = "auto",
) -> None:
    """Predict recorded neurons from each layer of some models.

    --array and --axes are repeatable. With them, a lab's file needs no converting.
    """
    prepare_analysis()
    from dorsalnet import analyses
    from simgen.reports import folder
    from simgen.reports.alignment import NEURONS_FILE, write_alignment

    networks = {model: open_on_device(model, device) for model in models}
    optics = lens.parse(fov, intrinsics, distortion, projection, calibrated_size)
    lists = {"lags": lags, "pixel_range": pixel_range, "window": window}
    layout: dict[str, Any] = {"arrays": _by_role("--array", arrays), "axes": _by_role("--axes", axes)}
    layout |= {"fps": fps, "delay": delay, "interval": interval}
    layout |= {name: _names([text]) for name, text in lists.items() if text is not None}
    with analyses.open_recordings(recordings, **layout) as sessions:
        folder.claim(out, "align", NEURONS_FILE)
        results = analyses.compare(
            networks, sessions, fit=fit, layers=_names(layers), scales=scales or [1], lens=optics
        )
    write_alignment(results, out, str(recordings))

    keys = ["best_layer", "score", "sem", "r", "neurons"]
    _print_table(["model", *keys], [[name, *map(result.summary().get, keys)] for name, result in results.items()])
    log.info("Report: %s", out / folder.REPORT)


def _names(layers: list[str] | None) -> list[str]:
    """`--layer a,b` is taken as `--layer a --layer b`."""
    return [name.strip() for names in layers or [] for name in names.split(",") if name.strip()]


def _by_role(option: str, assignments: list[str] | None) -> dict[str, str]:
    found = {}
    for assignment in assignments or []:
        role, _, value = assignment.partition("=")
        if not value or (role := role.strip().lower()) in found:
            raise InputError(f"{option} takes ROLE=VALUE, once for each role, not {assignment!r}.")
        found[role] = value
    return found


def _print_table(head: list[str], rows: list[list]) -> None:
    from trajectories.tables import table

    cells = [
        [f"{cell:z.3f}".replace("nan", "-") if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    ]
    print(table([head, *cells]))
