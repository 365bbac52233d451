"""The frame that every report shares: one HTML file with its style, charts and animations inside it.

A report's template lies in this folder, extends `base.html` and may use the macros of `parts.html`. Pictures reach it
as data URIs, from `chart`, `still` and `animation`. All other values are escaped.
"""

import base64
import functools
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from PIL import Image

from shards.manifest import VERSION

P = ParamSpec("P")

COLOURS = ("#2563a8", "#d9731a", "#2f9167", "#b8456b", "#7a5bb5", "#8a6d3b", "#2aa1b8", "#66707c")
MUTED = "#66707c"
WIDTH = 10.2  # inches, of a chart that fills the page

_STYLE = {
    "axes.edgecolor": "#b9c0c9",
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "simgen",  # the same data gives the same bytes
    "text.parse_math": False,  # a dollar sign in a user's name stays one
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


def chart(draw: Callable[P, Figure]) -> Callable[P, str]:
    """Decorates a function that returns a matplotlib `Figure`: it draws in the reports' style and gives a data URI."""

    @functools.wraps(draw)
    def embedded(*arguments: P.args, **options: P.kwargs) -> str:
        buffer = io.BytesIO()
        with matplotlib.style.context(_STYLE, after_reset=True):
            figure = draw(*arguments, **options)
            figure.set_dpi(160)
            # `savefig` would draw it twice
            FigureCanvasSVG(figure).print_svg(buffer, metadata={"Date": None, "Creator": None})
        return _uri("svg+xml", buffer)

    return embedded


def shortened(name: str) -> str:
    """A name that fits beside a chart."""
    return name if len(name) < 40 else f"...{name[-36:]}"


def still(pixels: np.ndarray) -> str:
    """A lossless data URI of a uint8 image, (H, W), (H, W, 3) or (H, W, 4)."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return _uri("png", buffer)


def animation(frames: np.ndarray, fps: float, lossless: bool = True) -> str:
    """A data URI that loops over uint8 frames (T, H, W, 3)."""
    first, *rest = (Image.fromarray(frame) for frame in frames)
    buffer = io.BytesIO()
    first.save(
        buffer, "webp", save_all=True, append_images=rest, duration=round(1000 / fps), lossless=lossless, quality=85
    )
    return _uri("webp", buffer)


def write_page(path: Path, template: str, title: str, **values: Any) -> None:
    """Fill a template of this folder and write it to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simgen.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    page = environment.get_template(template).render(title=title, version=VERSION, **values)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _number(value: float | None, digits: int = 2) -> str:
    """The templates' `number` filter. A missing value is a dash."""
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:z,.{digits}f}"


def _uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
