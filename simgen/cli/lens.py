"""The options that describe a lens."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from trajectories.errors import InputError

if TYPE_CHECKING:
    from dorsalnet import Lens

Fov = Annotated[float | None, typer.Option(metavar="DEG", help="The field of view, from the left edge to the right.")]
Intrinsics = Annotated[str | None, typer.Option(metavar="FX,FY,CX,CY", help="In pixels, in place of --fov.")]
Distortion = Annotated[
    str | None, typer.Option(metavar="K1,K2,...", help="OpenCV's terms: k1,k2,p1,p2[,k3...], or a fisheye's k1 to k4.")
]
Projection = Annotated[
    str | None, typer.Option(metavar="NAME", help="pinhole, fisheye or equirectangular. [default: pinhole]")
]
CalibratedSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="The size that --intrinsics are for. [default: the frames']")
]


def parse(
    fov: float | None, intrinsics: str | None, distortion: str | None, projection: str | None, size: str | None
) -> "Lens | None":
    """The lens that the options describe, if any is given."""
    from dorsalnet import Lens
    from trajectories.settings import tidy

    given = {
        "fov_deg": fov,
        "intrinsics": _numbers("--intrinsics", intrinsics),
        "distortion": _numbers("--distortion", distortion),
        "projection": tidy(projection),
        "calibrated_size": _numbers("--calibrated-size", size),
    }
    given = {key: value for key, value in given.items() if value is not None}
    return Lens(**given) if given else None


def _numbers(option: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in re.findall(r"[^\s,x()\[\]]+", text.lower())]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, not {text!r}.") from None
