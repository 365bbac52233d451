"""What `inspect` says of a corpus, as plain values and as text.

A manifest's configuration is never validated as a whole, since that would run any Python world or path that it names.
"""

import math
from collections import Counter
from statistics import NormalDist
from typing import Any

import numpy as np

from shards.manifest import SPLITS, Manifest
from simgen.movers.quantiles import quantiles as values_at
from simgen.reports import captions
from simgen.reports.sample import Entry
from trajectories.distributions import Distribution, von_mises_density
from trajectories.motion import MotionSettings
from trajectories.tables import table
from trajectories.trajectory import distances_along

UNITS = {
    "heading_yaw": "deg",
    "heading_pitch": "deg",
    "yaw_rate": "deg/s",
    "pitch_rate": "deg/s",
    "speed": "m/s",
    "height": "m",
    "gaze_pitch": "deg",
    "roll": "deg",
    "omega_x": "deg/s",
    "omega_y": "deg/s",
    "omega_z": "deg/s",
    "step_rate": "Hz",
    "bob": "cm",
    "sway": "cm",
    "fixation_range": "m",
    "in_saccade": "% of frames",
}
SCALES = {"deg": math.degrees(1), "deg/s": math.degrees(1), "cm": 100, "% of frames": 100}  # from SI units
DRAWN = (
    "heading_yaw_deg", "heading_pitch_deg", "yaw_rate_deg", "pitch_rate_deg", "speed", "height", "gaze_pitch_deg",
    "roll_deg",
)  # fmt: skip
MEASURED = (
    "The labels were not drawn. They follow from the path, the gaze and the scene, and this is what they came to."
)
MIN_TRAVEL = 1e-6  # metres, below which a path has no slope
HARD_TO_PLACE = 0.9  # the share of locations rejected past which clips come from few of them
MAX_LISTED = 24

Summary = dict[str, Any]


def label_values(sample: list[Entry]) -> dict[str, np.ndarray]:
    """Each part of the motion that the corpus has, in `UNITS`."""
    found = {name: np.array([entry.motion.values.get(name, math.nan) for entry in sample]) for name in UNITS}
    found = {name: values * SCALES.get(UNITS[name], 1) for name, values in found.items()}
    return {name: values[np.isfinite(values)] for name, values in found.items() if np.isfinite(values).any()}


def configured(manifest: Manifest) -> dict[str, Distribution]:
    """The distributions that labels were drawn from. Only a straight path with a turning gaze has any."""
    motion = manifest.config.get("motion")
    if motion is None or manifest.labels_are_measured:
        return {}
    factors = manifest.config.get("factors") or {}
    given = {key: value for key in DRAWN if (value := factors.get(f"motion.{key}", motion.get(key))) is not None}
    settings = MotionSettings.parse(given)
    return {key.removesuffix("_deg"): getattr(settings, key) for key in DRAWN}


def slopes(sample: list[Entry]) -> np.ndarray:
    """In degrees upward, from the first frame to the last, of each clip that goes anywhere."""
    ends = np.array([[entry.motion.path[-1, 2], distances_along(entry.motion.path[:, :2])[-1]] for entry in sample])
    rise, run = ends.reshape(-1, 2).T
    return np.degrees(np.arctan2(rise, run))[np.hypot(rise, run) > MIN_TRAVEL]


def quantiles(name: str, distribution: Distribution) -> np.ndarray:
    """Values that stand for a distribution evenly, as they would be labelled."""
    values, shares = np.array(distribution.values), (np.arange(20_000) + 0.5) / 20_000
    if distribution.family == "von_mises":
        spread = min(180, 8 * math.degrees(values[1] ** -0.5))
        turns = np.linspace(-spread, spread, 2001)
        density = von_mises_density(turns, values[1])
        values = np.interp(shares * density.sum(), np.cumsum(density) - density / 2, values[0] + turns)
    elif distribution.family == "normal":  # without scipy.stats, which takes half a second to import
        values = np.array([*map(NormalDist(*distribution.values).inv_cdf, shares.tolist())])
    elif distribution.family != "choice":
        values = values_at(distribution, shares)
    return values - 360 * np.round(values / 360) if name == "heading_yaw" else values


def condition_values(sample: list[Entry]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for entry in sample:
        for name, value in entry.conditions.items():
            values.setdefault(name, []).append(value)
    return values


def summarise(manifest: Manifest, sample: list[Entry]) -> Summary:
    laws, slope = configured(manifest), slopes(sample)
    summary = {
        "complete": manifest.finished,
        "clips": manifest.clips,
        "shards": len(manifest.shards),
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "splits": {split: sum(one.clips for one in manifest.shards if one.split == split) for split in SPLITS},
        "camera": manifest.camera.model_dump(),
        "codec": manifest.config.get("codec", "png"),
        "outputs": list(manifest.config.get("outputs", ())),
        "sampled": len(sample),
        "labels": {
            name: {"unit": UNITS[name], **_spread(values)}
            | {"configured": _spread(quantiles(name, laws[name])) if name in laws else None}
            for name, values in label_values(sample).items()
        },
        "labels_are_measured": manifest.labels_are_measured,
        "slope": _spread(slope) | {"median_size": np.median(np.abs(slope)).item()} if len(slope) else None,
        "factors": {str(key): list(values) for key, values in (manifest.config.get("factors") or {}).items()},
        "environments": _environments(manifest),
        "conditions": {name: _mix(values) for name, values in condition_values(sample).items()},
    }
    return summary | {"warnings": _warnings(manifest, sample, summary)}


def _spread(values: Any) -> dict[str, float]:
    values = np.asarray(values, float)
    return {
        "mean": values.mean().item(),
        "sd": values.std().item(),
        "min": values.min().item(),
        "max": values.max().item(),
    }


def _mix(values: list[Any]) -> dict[str, Any]:
    """The spread of a number that takes many values, or else each value's share."""
    if all(isinstance(value, int | float) for value in values) and len(set(values)) > 6:
        return _spread(values)
    counts = Counter(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)
    return {"shares": {value: count / len(values) for value, count in counts.most_common(MAX_LISTED)}}


def _environments(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Counted over the whole corpus. Where nothing was placed, as in an imported one, nothing was rejected."""
    entries = {str(entry.get("name")): entry for entry in manifest.config.get("environments", ())}
    clips = Counter(dict.fromkeys(entries, 0))
    for shard in manifest.shards:
        clips.update(shard.environments)
    weights, rejections = sum(entry.get("weight", 1) for entry in entries.values()), manifest.rejections
    manifest_drops = manifest.drops
    return {
        name: {
            "clips": count,
            "share": count / max(manifest.clips, 1),
            "configured_share": entries[name].get("weight", 1) / weights if name in entries else None,
            "rejections": rejections.get(name),
            "rejection_rate": rejections[name] / max(rejections[name] + count, 1) if name in rejections else None,
            "drops": manifest_drops.get(name, 0),
            "sha256": entries.get(name, {}).get("sha256") or {},
        }
        for name, count in clips.items()
    }


def _warnings(manifest: Manifest, sample: list[Entry], summary: Summary) -> list[str]:
    warnings = []
    if not manifest.finished:
        warnings.append(
            f"This corpus is unfinished, with {manifest.clips:,} of {manifest.wanted:,} clips so far. "
            "Rerun the command that began it."
        )
    if wrong := [entry.key for entry in sample if not entry.motion.agrees]:
        warnings.append(f"In {len(wrong):,} sampled clips, such as {wrong[0]}, the labels disagree with the poses.")
    for name, environment in summary["environments"].items():
        if (rate := environment["rejection_rate"] or 0) > HARD_TO_PLACE:
            warnings.append(
                f"In {name}, {rate:.0%} of locations were rejected, so its clips come from its most open parts."
            )
    return warnings + manifest.mover_warnings


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def describe_mix(mix: dict[str, Any]) -> str:
    if "shares" not in mix:
        return f"{mix['min']:.3g} to {mix['max']:.3g}, mean {mix['mean']:.3g}"
    return ", ".join(value if share == 1 else f"{value} ({share:.0%})" for value, share in mix["shares"].items())


def describe_clips(summary: Summary) -> str:
    camera, truth = summary["camera"], "".join(f", {output}" for output in summary["outputs"])
    eyes = ", ".join(eye["name"] for eye in camera.get("eyes", ()))
    optics = (f", {camera['projection']}" if "projection" in camera else "") + (f"; eyes {eyes}" if eyes else "")
    return (
        f"{camera['frames']} frames of {camera['width']}x{camera['height']} at {camera['fps']:g} a second, "
        f"{camera['fov_deg']:g} degrees wide{optics}; {summary['codec']}{truth}"
    )


def describe_design(summary: Summary) -> str:
    cells = math.prod(map(len, summary["factors"].values()))
    return f"{summary['clips'] // max(cells, 1):,} blocks, each with {cells:,} cells at one location"


def describe_slope(slope: dict[str, float]) -> str:
    return (
        f"{slope['min']:z.1f} to {slope['max']:z.1f} degrees, and half are within {slope['median_size']:.1f} of level"
    )


def as_text(name: str, summary: Summary) -> str:
    splits = ", ".join(f"{count:,} {split}" for split, count in summary["splits"].items())
    size = f"{summary['shards']:,} shards, {summary['bytes'] / 1e6:,.1f} MB"
    lines = [
        f"{name}: {summary['clips']:,} clips ({splits}) in {size}",
        describe_clips(summary),
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
    rows = [["environment", "clips", "share", "configured", "locations rejected", "motions dropped"]]
    for environment, one in summary["environments"].items():
        shares = (percent(one[key]) for key in ("share", "configured_share", "rejection_rate"))
        rows.append([environment, f"{one['clips']:,}", *shares, f"{one['drops']:,}"])
    lines += ["", *table(rows).splitlines()]
    if summary["factors"]:
        lines += ["", f"Factors: {describe_design(summary)}"]
        lines += [f"  {key}: {', '.join(map(captions.level, values))}" for key, values in summary["factors"].items()]
    if summary["sampled"]:
        rows = [[f"in {summary['sampled']:,} clips", "mean", "SD", "min", "max", "configured mean", "SD"]]
        for label, one in summary["labels"].items():
            law = [f"{one['configured'][key]:z.2f}" if one["configured"] else "-" for key in ("mean", "sd")]
            rows.append(
                [f"{label}, {one['unit']}", *(f"{one[key]:z.2f}" for key in ("mean", "sd", "min", "max")), *law]
            )
        if not any(one["configured"] for one in summary["labels"].values()):
            rows = [row[:-2] for row in rows]
        lines += ["", *[MEASURED] * summary["labels_are_measured"], *table(rows).splitlines(), ""]
        if summary["slope"]:
            lines.append(f"slopes of paths: {describe_slope(summary['slope'])}")
        lines += [f"{condition}: {describe_mix(mix)}" for condition, mix in summary["conditions"].items()]
    # A stranger's names must not reach the terminal as escape codes
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines).rstrip()
