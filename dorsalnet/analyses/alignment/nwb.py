"""Reading an NWB file's sorted units, and the images or the movie that they were shown."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from dorsalnet.analyses.alignment.axes import in_order
from dorsalnet.analyses.alignment.layout import Layout
from dorsalnet.analyses.alignment.recordings import Recordings
from trajectories.errors import InputError, require_extra, suggest

log = logging.getLogger(__name__)

SLOWEST_MOVIE = 12.0  # frames a second; pictures that follow one another more slowly are stills
AXES = "repeats,samples,neurons"


def read_nwb(path: Path, layout: Layout, stack: ExitStack) -> Recordings:
    """Each unit's spikes a second during each showing of each picture. The file stays open as long as `stack`."""
    require_extra("nwb", "Reading NWB", "pynwb")
    import pynwb

    try:
        file = stack.enter_context(pynwb.NWBHDF5IO(path, "r")).read()
    except Exception as error:  # HDF5, hdmf and pynwb each raise their own kinds
        raise InputError(f"It is not a whole NWB file: {error!s:.200}") from None
    if unusable := {*layout.arrays, *layout.axes} - {"images"}:
        raise InputError(f"Of an NWB file only `images` can be named, not `{min(unusable)}`.")
    if file.units is None or "spike_times" not in file.units.colnames:
        raise InputError("It has no units with spike times.")

    pictures, shown, onsets = _showings(file, layout.arrays.get("images"))
    if "images" in layout.axes:
        pictures = in_order(pictures, "images", layout.axes["images"])
    if len(shown) != len(onsets) or len(shown) < 2 or not np.isin(shown, np.arange(len(pictures))).all():
        raise InputError(f"Its stimulus must give a time and one of the {len(pictures)} images for each showing.")
    order = np.argsort(onsets, kind="stable")
    shown, onsets = shown[order].astype(int), onsets[order]
    gap, names = float(np.median(np.diff(onsets))), [str(number) for number in file.units.id[:]]
    common: dict[str, Any] = {"names": names, "axes": AXES, "pixel_range": layout.pixel_range}

    if 0 < gap < 1 / SLOWEST_MOVIE and np.median(np.diff(shown)) == 1:
        layout.refuse_all_but({"arrays", "axes", "pixel_range", "delay"}, "A movie in NWB")
        rates = _by_picture(_rates(file.units, onsets, onsets + gap), shown, len(pictures))
        return Recordings.from_movie(pictures, rates, 1 / gap, delay=layout.delay or 0, **common)
    layout.refuse_all_but({"arrays", "axes", "pixel_range", "window"}, "A set of images in NWB")
    starts, stops = _counting_times(file.trials, onsets, gap, layout.window)
    log.info("%s: spikes are counted for %.3g s of each showing.", path, np.nanmedian(stops - starts))
    return Recordings.from_images(
        pictures, _by_picture(_rates(file.units, starts, stops), shown, len(pictures)), **common
    )


def _showings(file: Any, name: str | None) -> tuple[Any, np.ndarray, np.ndarray]:
    """The pictures, and for each showing which one it was and when it began."""
    from pynwb.image import ImageSeries, IndexSeries

    series = {key: one for key, one in file.stimulus.items() if isinstance(one, ImageSeries | IndexSeries)}
    columns = file.trials.colnames if file.trials is not None and len(file.stimulus_template) == 1 else ()
    choices = [*series, *(column for column in columns if column not in ("start_time", "stop_time"))]
    if not choices:
        raise InputError("It has no series of images under `stimulus`, nor trials that pick from one template.")
    if name is None and len(series) != 1:
        raise InputError(f"Say which of {', '.join(choices)} tells the image that was shown, with --array images=NAME.")
    if (name := name or choices[0]) not in choices:
        raise InputError(f"It has no stimulus or column of trials {name!r}. {suggest(name, choices)}")

    if name not in series:
        (template,) = file.stimulus_template.values()
        values = np.asarray(file.trials[name][:])
        if values.dtype.kind in "OU" and hasattr(template, "images"):
            keys, values = np.unique(values, return_inverse=True)
            if missing := set(keys) - set(template.images):
                raise InputError(f"Its trials show {min(missing)!r}, which is not among the images of {template.name}.")
            pictures = _stacked([template[key] for key in keys])
        else:
            pictures = _pictures(template)
        return pictures, values, np.asarray(file.trials["start_time"][:])
    one = series[name]
    onsets = np.asarray(one.get_timestamps()[:])
    if isinstance(one, IndexSeries):
        template = one.indexed_timeseries if one.indexed_images is None else one.indexed_images
        return _pictures(template), np.asarray(one.data[:]), onsets
    return _pictures(one), np.arange(len(one.data)), onsets


def _pictures(container: Any) -> Any:
    if hasattr(container, "images"):
        if container.order_of_images is None:
            raise InputError(
                f"{container.name} has no `order_of_images`, so a number does not say which image it means."
            )
        return _stacked(container.order_of_images.data[:])
    if getattr(container, "external_file", None) is not None:
        raise InputError(f"{container.name} keeps its frames in other files. Only frames within the file are read.")
    return container.data


def _stacked(images: Any) -> np.ndarray:
    """Without any alpha channel."""
    arrays = [np.asarray(image.data) for image in images]
    if len(shapes := {array.shape for array in arrays}) > 1 or arrays[0].ndim < 2:
        raise InputError(f"Its images must be stored within it and be of one shape, not {sorted(shapes)[:3]}.")
    return np.stack([array[..., :3] if array.ndim == 3 else array for array in arrays])


def _counting_times(
    trials: Any, onsets: np.ndarray, gap: float, window: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """By default from each onset to the next, or to the end of its trial. NaN for a showing outside all trials."""
    if window:
        if window[0] >= window[1]:
            raise InputError(f"The window must end after it starts, not run from {window[0]:g} to {window[1]:g} s.")
        return onsets + window[0], onsets + window[1]
    following = np.append(onsets[1:], np.inf)
    if trials is None:
        return onsets, np.minimum(following, onsets + gap)
    ends = _ends(np.column_stack([trials["start_time"][:], trials["stop_time"][:]]), onsets)
    if np.isnan(ends).all():
        raise InputError("No image is shown during a trial. Say when to count spikes, such as --window 0.05,0.25.")
    return onsets, np.minimum(following, ends)


def _ends(intervals: np.ndarray, times: np.ndarray) -> np.ndarray:
    """When the interval that holds each time ends, or NaN if none holds it."""
    starts, stops = np.vstack([[-np.inf, -np.inf], intervals[np.argsort(intervals[:, 0])]]).T
    ends = stops[np.searchsorted(starts, times + 1e-6, "right") - 1]
    return np.where(ends > times, ends, np.nan)


def _rates(units: Any, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Spikes a second (showings, units), and NaN where a unit was not observed throughout."""
    rates = np.full((len(starts), len(units)), np.nan)
    for unit in range(len(units)):
        spikes, seen = np.sort(units["spike_times"][unit]), stops > starts
        if "obs_intervals" in units.colnames:
            seen &= _ends(np.reshape(units["obs_intervals"][unit], (-1, 2)), starts) >= stops - 1e-6
        counts = np.searchsorted(spikes, stops[seen]) - np.searchsorted(spikes, starts[seen])
        rates[seen, unit] = counts / (stops - starts)[seen]
    return rates


def _by_picture(rates: np.ndarray, shown: np.ndarray, pictures: int) -> np.ndarray:
    """(repeats, pictures, units), in which each showing of a picture is its next repeat."""
    responses = np.full((np.bincount(shown).max(), pictures, rates.shape[1]), np.nan)
    repeats = np.zeros(pictures, int)
    for picture, row in zip(shown, rates, strict=True):
        responses[repeats[picture], picture] = row
        repeats[picture] += 1
    return responses
