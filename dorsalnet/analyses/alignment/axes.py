"""Putting the axes of a lab's arrays in our order, and refusing to guess where the order is in doubt."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dorsalnet.analyses.alignment.scores import repeat_mean
from dorsalnet.analyses.arrays import transposed
from trajectories.errors import InputError, suggest

Axes = str | Sequence[str]
"""The names of an array's axes, as a list or separated by commas."""

ORDERS = {
    "movie": ("frames", "height", "width", "colour"),
    "trials": ("trials", "frames", "height", "width", "colour"),
    "images": ("images", "height", "width", "colour"),
    "responses": ("repeats", "samples", "neurons"),
}
OPTIONAL = ("colour", "repeats", "neurons")
PICTURE_SYNONYMS = {"time": "frames", "rows": "height", "columns": "width", "color": "colour", "channels": "colour"}
RESPONSE_SYNONYMS = dict.fromkeys(("time", "frames", "images"), "samples") | dict.fromkeys(
    ("units", "cells", "voxels"), "neurons"
)
CLEAR = 3.0  # standard errors


def in_order(array: Any, role: str, axes: Axes) -> Any:
    """A view of an array with its axes in the role's order. Responses gain any axis that they lack."""
    order = ORDERS[role]
    given = [name.strip().lower() for name in (axes.split(",") if isinstance(axes, str) else axes)]
    names = [(RESPONSE_SYNONYMS if role == "responses" else PICTURE_SYNONYMS).get(name, name) for name in given]
    if role == "responses":  # beside another axis of samples, trials are repeats
        names = [name if name != "trials" else "repeats" if "samples" in names else "samples" for name in names]
    for name in names:
        if name not in order:
            raise InputError(f"`{role}` has no axis {name!r}. {suggest(name, order)}")
    needed = [name for name in order if name not in OPTIONAL]
    if not len(set(names)) == len(names) == len(array.shape) or not set(needed) <= set(names):
        raise InputError(
            f"`{role}` has the shape {tuple(array.shape)}, which the axes {','.join(given)} do not describe. "
            f"Name each axis once, with {', '.join(needed)} among them."
        )
    array = transposed(array, [names.index(name) for name in order if name in names])
    if role == "responses":
        return np.expand_dims(array, [index for index, name in enumerate(order) if name not in names])
    return array


def by_repeat(responses: Any, lengths: range, unit: str, axes: Axes | None, names: Sequence[str] | None) -> np.ndarray:
    """Responses as (repeats, samples, neurons), where the number of samples is one of `lengths`."""
    responses = np.asarray(responses, np.float64)
    if axes:
        shaped = in_order(responses, "responses", axes)
    elif responses.size in lengths and responses.size in responses.shape:
        shaped = responses.reshape(1, -1, 1)
    else:
        shaped = np.array(responses, ndmin=3)
    shape = f"`responses` has the shape {responses.shape}"
    advice = "Name an array's axes in order, such as --axes responses=neurons,samples,repeats."
    if shaped.ndim != 3 or shaped.shape[1] not in lengths:
        count = lengths[0] if len(lengths) == 1 else f"{lengths[0]} to {lengths[-1]}"
        raise InputError(
            f"{shape}, but there are {count} {unit} along the stimulus's first axis. "
            f"Responses are read as (samples, neurons) or (repeats, samples, neurons). {advice}"
        )
    if np.isnan(shaped).all():
        raise InputError("`responses` holds no response.")
    if np.isinf(shaped).any():
        raise InputError("The responses hold infinity. Mark a missing response with NaN.")
    if not axes and (doubt := _doubt(shaped, lengths, unit, len(names or ()))):
        raise InputError(f"{shape}, and {doubt}. {advice}")
    return shaped


def _doubt(responses: np.ndarray, lengths: range, unit: str, named: int) -> str | None:
    """Why an array may not be (repeats, samples, neurons). Repeats resemble one another more than neurons do."""
    repeats, samples, neurons = responses.shape
    if samples > 1 and (repeats in lengths or neurons in lengths):
        return f"more than one axis is as long as the {unit}"
    if repeats == 1 or named == neurons != repeats:
        return None
    centred = responses - repeat_mean(responses.swapaxes(0, 1))[:, None]
    spread = np.sqrt(repeat_mean((centred**2).swapaxes(0, 1)))[:, None]
    scores = centred / np.where(spread > 0, spread, np.nan)
    lead = _likeness(scores) - _likeness(scores.T)  # for each sample
    error = lead.std() / math.sqrt(samples)
    if lead.mean() < -CLEAR * error:
        return "its last axis looks more like repeats than its first does"
    if lead.mean() <= CLEAR * error and repeats >= neurons:
        return "nothing shows whether its first axis is repeats or neurons"
    return None


def _likeness(scores: np.ndarray) -> np.ndarray:
    """For each sample, the mean product of two z-scores from different positions along the first axis."""
    counts = np.isfinite(scores).sum(0)
    products = np.nansum(scores, 0) ** 2 - np.nansum(scores**2, 0)
    return products.sum(1) / (counts * (counts - 1)).sum(1).clip(1)
