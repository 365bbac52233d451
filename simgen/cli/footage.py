"""Commands for video from real cameras."""

import signal
from pathlib import Path
from typing import Annotated

import typer

import simgen
from simgen.cli import lens
from simgen.cli.app import Assignments, ConfigFile, Device, app
from simgen.cli.running import open_on_device, prepare_analysis, progress, resumable
from trajectories.errors import InputError

Rate = Annotated[float | None, typer.Option(metavar="RATE", help="The frame rate, if it states none or a wrong one.")]


@app.command()
def predict(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A shipped model's name, a run's folder or a weights file.")
    ],
    video: Annotated[
        Path, typer.Argument(metavar="VIDEO", help="A video, a folder or pattern of images, or a file of arrays.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .csv file.")],
    fov: lens.Fov = None,
    intrinsics: lens.Intrinsics = None,
    distortion: lens.Distortion = None,
    projection: lens.Projection = None,
    calibrated_size: lens.CalibratedSize = None,
    fps: Rate = None,
    overlay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw heading and rotation on a copy, such as drawn.mp4.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT and the overlay.")] = False,
    device: Device = "auto",
) -> None:
    """Estimate the camera's motion at each frame of a video.

    For example: simgen predict dorsalnet-camera walk.mp4 walk.csv --fov 70 --overlay drawn.mp4
    """
    prepare_analysis()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are removed
    given = lens.parse(fov, intrinsics, distortion, projection, calibrated_size)
    network = open_on_device(model, device)
    columns = simgen.predict(network, video, out, lens=given, fps=fps, overlay=overlay, overwrite=overwrite)
    print(f"{out}: {len(columns['time']):,} rows of {', '.join([*columns][1::3])}")


@app.command("import")
def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SRC", help="A video or a folder of images; or an HDF5 file or a folder of them.")
    ],
    out: Annotated[str, typer.Argument(metavar="OUT", help="The corpus to make or finish.")],
    poses: Annotated[Path | None, typer.Option(metavar="FILE", help="The trajectory of the footage's camera.")] = None,
    fov: lens.Fov = None,
    intrinsics: lens.Intrinsics = None,
    distortion: lens.Distortion = None,
    projection: lens.Projection = None,
    calibrated_size: lens.CalibratedSize = None,
    fps: Rate = None,
    start: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time of the first frame on the poses' clock.")
    ] = None,
    long: Annotated[bool, typer.Option("--long", help="Of HDF5: the 40 frames of /videos, not the middle 10.")] = False,
    codec: Annotated[str | None, typer.Option(metavar="NAME", help="png, jpg or npy. [default: png]")] = None,
    shard_size: Annotated[int | None, typer.Option(metavar="N", help="Clips in a shard. [default: 256]")] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Make a corpus from footage and poses, or from HDF5 files.

    For example: simgen import walk.mp4 corpus --poses walk.txt --fov 70

    Without --poses, SRC is in the DorsalNet authors' HDF5 layout.
    """
    from trajectories.settings import tidy

    options = {key: one for key, one in {"codec": tidy(codec), "shard_size": shard_size}.items() if one is not None}
    optics = fov, intrinsics, distortion, projection, calibrated_size
    if poses is None and any(one is not None for one in (*optics, fps, start, config, assignments or None)):
        raise InputError("Footage needs its camera's trajectory, as --poses FILE. HDF5 files need none of its options.")
    if poses and long:
        raise InputError("--long is for HDF5 files. For longer clips of footage, use --set camera.frames=N.")
    with resumable(), progress() as report:
        if poses is None:
            made = simgen.import_corpus(source, out, long=long, report=report, **options)
        else:
            from simgen.config.overrides import parse_assignments

            prepare_analysis()
            options |= parse_assignments(assignments or [])
            timing = {"fps": fps, "start": start}
            made = simgen.import_footage(
                source, out, poses, lens=lens.parse(*optics), config=config, overrides=options, report=report, **timing
            )
    print(f"{made.clips:,} clips in {len(made.shards):,} shards at {out}")
