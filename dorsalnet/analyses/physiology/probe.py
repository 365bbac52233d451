"""`probe`: show a model every stimulus, and measure every index of every layer."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator
from torch import nn

from dorsalnet.analyses.frames import fit_frame
from dorsalnet.analyses.physiology import indices, preferences, stimuli
from dorsalnet.analyses.physiology.electrode import centre, receptive_windows, record
from dorsalnet.analyses.pooling import coarse_grid
from dorsalnet.analyses.progress import steps
from dorsalnet.analyses.subject import Subject
from dorsalnet.settings import Checked
from trajectories.errors import InputError

Grid = Annotated[tuple[Annotated[float, Field(gt=2, le=10_000)], ...], Field(min_length=3, max_length=32)]
Units = dict[str, np.ndarray]  # measurements by name, each with a layer's units first

SETTLING = 5  # frames at each end of a flow stimulus, while the dots reach their steady density
MEANS = ("circular_variance", "preferred_speed", "preferred_speed_deg")
MEDIANS = (
    "direction_selectivity",
    "direction_selectivity_centred",
    "speed_index",
    "pattern_correlation",
    "component_correlation",
    "radial_index",
    "rotation_index",
    "deformation_index",
)


class ProbeSettings(Checked, frozen=True):
    """The stimuli, in pixels and frames. The gratings and plaids default to the paper's."""

    wavelengths: Grid = Field((4, 8, 16, 32, 64), description="Of the gratings, in pixels: 3 to 32 values above 2")
    periods: Grid = Field((4, 8, 16, 32), description="Of the gratings, in frames: 3 to 32 values above 2")
    directions: int = Field(
        16,
        ge=8,
        le=72,
        multiple_of=2,
        description="An even number. A plaid's gratings are 135 degrees apart, or the nearest smaller angle on "
        "this grid",
    )
    frames: int = Field(32, ge=8, le=256, description="The length of a grating")
    radius: float = Field(32, ge=1, description="Of the disc that holds a grating, in pixels")
    dot_sd: float = Field(0.5, ge=0.25, le=10, description="Of a Gaussian dot, in pixels")
    flow_speed: float = Field(1.0, gt=0, le=50, description="Of translations, in pixels a frame")
    flow_gradient: float = Field(
        0.1, gt=0, le=1, description="The speed of spirals and deformations, for each pixel from the centre"
    )
    flow_draws: int = Field(8, ge=1, le=1000, description="Draws of the dots that are averaged")
    reverse_correlation_clips: int = Field(
        0, ge=0, le=10**7, description="Random flow fields. The option gives 20,000, and the paper used 460,800"
    )
    optimal_steps: int = Field(
        0, ge=0, le=10**5, description="Steps of the search for optimal stimuli. The option gives 512"
    )
    optimal_units: int = Field(8, ge=1, le=256, description="Units of each layer whose optimal stimuli are found")
    seed: int = Field(0, ge=0, lt=2**63, description="Of the dots")

    @field_validator("wavelengths", "periods")
    @classmethod
    def _sort(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) < len(values):
            raise ValueError("a value is given twice")
        return tuple(sorted(values))

    @property
    def plaid_steps(self) -> int:
        """Directions between a plaid and each of its gratings: as near to 67.5 degrees as the grid has, from below."""
        return 3 * self.directions // 16


@dataclass(frozen=True)
class Physiology:
    """What `probe` measured. A unit is one channel at the centre of its layer."""

    settings: ProbeSettings
    layers: dict[str, Units]
    windows: dict[str, stimuli.Size]
    filters: np.ndarray | None  # (units, colours, T, h, w), if the model starts with a convolution over time
    cka: np.ndarray  # (layers, layers)
    cka_clips: int  # 0 if CKA was measured on the probe's own stimuli
    fps: float
    pixel_deg: float | None  # the visual angle of the central pixel, if the model states its field of view

    def summary(self) -> dict[str, Any]:
        """The population's figures, with each layer's under its name. One that no unit has is NaN."""
        separability = np.array([]) if self.filters is None else indices.separability(self.filters)
        return {
            "separability": _over(np.mean, separability),
            "separability_sd": _over(np.std, separability),
            **{name: _summarise(units) for name, units in self.layers.items()},
            "cka": {"layers": list(self.layers), "matrix": self.cka.tolist(), "clips": self.cka_clips},
            "settings": self.settings.model_dump(),
            "screen": {"fps": self.fps, "pixel_deg": self.pixel_deg},
        }


def probe(
    model: nn.Module,
    settings: ProbeSettings | None = None,
    layers: Iterable[str] | None = None,
    clips: Iterable[np.ndarray] | None = None,
) -> Physiology:
    """Measure the tuning of a model's layers. CKA compares them on `clips` (T, H, W, 3), or else on the stimuli."""
    if not isinstance(settings, ProbeSettings | None):
        raise InputError(f"The settings must be a ProbeSettings, not a {type(settings).__name__}.")
    settings, subject = settings or ProbeSettings(), Subject(model, layers)
    for name in {"separability", "separability_sd", "cka", "settings", "screen", "analysis", "model"} & {
        *subject.names
    }:
        raise InputError(f"The summary has a key {name!r} of its own. Give that layer another name.")
    on_clips = None if clips is None else _clip_responses(subject, clips)
    window, windows = receptive_windows(subject)
    rng = np.random.default_rng(settings.seed)
    gratings, plaids = _grating_tuning(subject, window, settings)
    flow = _flow_tuning(subject, window, settings, rng)
    measured = {name: _measure(gratings[name], plaids[name], flow[name], settings) for name in subject.names}
    width_deg = getattr(model, "fov_deg", None)  # of the image, if all its pixels were like the central one
    if width_deg and getattr(model, "projection", "pinhole") == "pinhole":
        width_deg = math.degrees(2 * math.tan(math.radians(width_deg) / 2))
    pixel_deg = width_deg / subject.size[1] if width_deg else None
    for units in measured.values():
        units["preferred_speed_deg"] = units["preferred_speed"] * subject.fps * (pixel_deg or math.nan)

    if settings.reverse_correlation_clips:
        for name, maps in preferences.reverse_correlation(
            subject, window, settings.reverse_correlation_clips, rng
        ).items():
            measured[name]["motion_fields"] = maps
    if settings.optimal_steps:
        for name, units in measured.items():
            count = min(settings.optimal_units, len(units["gratings"]))
            units["optimal_stimuli"] = preferences.optimal_stimuli(
                subject, name, windows[name], count, settings.optimal_steps, settings.seed
            )

    responses = on_clips or [
        np.hstack([tuning[name].reshape(len(tuning[name]), -1) for tuning in (gratings, plaids, flow)]).T
        for name in subject.names
    ]
    cka = np.array([[indices.cka(x, y) for y in responses] for x in responses])
    cka_clips = len(on_clips[0]) if on_clips else 0
    return Physiology(settings, measured, windows, _first_filters(model), cka, cka_clips, subject.fps, pixel_deg)


def _grating_tuning(subject: Subject, window: stimuli.Size, settings: ProbeSettings) -> tuple[Units, Units]:
    """Each layer's mean responses by (unit, wavelength, period, direction), to gratings and to plaids."""
    directions = 2 * np.pi * np.arange(settings.directions) / settings.directions
    to_gratings, to_plaids = [], []
    for wavelength, period in steps(list(itertools.product(settings.wavelengths, settings.periods)), "Gratings"):
        gratings = stimuli.gratings(window, directions, wavelength, period, settings.frames, settings.radius)
        to_gratings.append(_mean_responses(subject, gratings))
        to_plaids.append(_mean_responses(subject, stimuli.plaids(gratings, settings.plaid_steps)))
    grid = len(settings.wavelengths), len(settings.periods), settings.directions
    return _arrange(to_gratings, grid), _arrange(to_plaids, grid)


def _flow_tuning(subject: Subject, window: stimuli.Size, settings: ProbeSettings, rng: np.random.Generator) -> Units:
    """Each layer's mean responses by (unit, kind of flow, step), over several draws of the dots."""
    responses = []
    for _, kind in steps(list(itertools.product(range(settings.flow_draws), stimuli.FLOWS)), "Optic flow"):
        field = stimuli.flow_field(kind, settings.flow_speed, settings.flow_gradient)
        paths = stimuli.dot_paths(field, stimuli.FLOW_STEPS, subject.size, 30 + SETTLING, 6, rng)
        responses.append(_mean_responses(subject, stimuli.draw_dots(paths[:, SETTLING:], window, settings.dot_sd)))
    grid = settings.flow_draws, len(stimuli.FLOWS), stimuli.FLOW_STEPS
    return {name: draws.mean(1) for name, draws in _arrange(responses, grid).items()}


def _mean_responses(subject: Subject, clips: np.ndarray) -> Units:
    return {name: courses.mean(2, dtype=np.float64).T for name, courses in record(subject, clips).items()}


def _arrange(responses: list[Units], grid: tuple[int, ...]) -> Units:
    return {name: np.hstack([part[name] for part in responses]).reshape(-1, *grid) for name in responses[0]}


def _clip_responses(subject: Subject, clips: Iterable[np.ndarray]) -> list[np.ndarray]:
    """For each layer (clips, channels): the middle of the pooling that alignment uses."""
    rows = []
    for clip in steps(clips, "Clips for CKA"):
        fitted = np.stack([fit_frame(frame, subject.size) for frame in clip])
        rows.append(subject.read(fitted[None], lambda layer: centre(coarse_grid(layer))))
    if len(rows) < 3:
        raise InputError(f"CKA needs at least 3 clips, not {len(rows)}.")
    return [np.stack([row[name][0, :, row[name].shape[2] // 2] for row in rows]) for name in subject.names]


def _measure(gratings: np.ndarray, plaids: np.ndarray, flow: np.ndarray, settings: ProbeSettings) -> Units:
    wavelengths, periods = np.array(settings.wavelengths), np.array(settings.periods)
    wavelength, period, direction = indices.peak(gratings)
    tuned = np.where(np.ptp(gratings, axis=(1, 2, 3)) > 0, 1, np.nan)
    curves = indices.direction_curves(gratings)
    pattern, component = indices.plaid_correlations(gratings, plaids, settings.plaid_steps)
    is_pattern, is_component = indices.plaid_classes(pattern, component, settings.directions)
    translation, spiral, deformation = flow.swapaxes(0, 1)
    return {
        "gratings": gratings,
        "plaids": plaids,
        "flow": flow,
        "preferred_direction_deg": tuned * 360 * direction / settings.directions,
        "preferred_speed": tuned * wavelengths[wavelength] / periods[period],
        "circular_variance": indices.circular_variance(curves),
        "direction_selectivity": indices.direction_selectivity(curves, centred=False),
        "direction_selectivity_centred": indices.direction_selectivity(curves, centred=True),
        "speed_index": indices.speed_index(gratings, wavelengths, periods),
        "pattern_correlation": pattern,
        "component_correlation": component,
        "is_pattern": is_pattern,
        "is_component": is_component,
        "radial_index": indices.preference(spiral[:, 0::4].max(1), translation.max(1)),
        "rotation_index": indices.preference(spiral[:, 2::4].max(1), translation.max(1)),
        "deformation_index": indices.preference(deformation.max(1), translation.max(1)),
    }


def _summarise(units: Units) -> dict[str, Any]:
    population = indices.flow_population(units["flow"])
    spirals = population[stimuli.FLOWS.index("spiral")]
    return {
        "units": len(units["gratings"]),
        **{index: _over(np.mean, units[index]) for index in MEANS},
        **{index: _over(np.median, units[index]) for index in MEDIANS},
        "speed_index_mean": _over(np.mean, units["speed_index"]),
        "pattern_units": int(units["is_pattern"].sum()),
        "component_units": int(units["is_component"].sum()),
        "expansion_bias": float(indices.preference(spirals[[-1, 0, 1]].mean(), spirals[[3, 4, 5]].mean())),
        "flow_population": dict(zip(stimuli.FLOWS, population.tolist(), strict=True)),
        "counted": {index: int(np.isfinite(units[index]).sum()) for index in MEANS + MEDIANS},
    }


def _over(statistic: Any, values: np.ndarray) -> float:
    """A statistic of the units that have a value."""
    return float(statistic(values[np.isfinite(values)])) if np.isfinite(values).any() else math.nan


def _first_filters(model: nn.Module) -> np.ndarray | None:
    first = next((module for module in model.modules() if isinstance(module, nn.Conv2d | nn.Conv3d)), None)
    if isinstance(first, nn.Conv3d) and first.in_channels in (1, 3) and first.kernel_size[0] > 1:
        return first.weight.detach().cpu().double().numpy()
    return None
