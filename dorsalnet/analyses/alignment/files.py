"""Reading recordings from files, by our names for the arrays or by a lab's own."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dorsalnet.analyses.alignment.axes import in_order
from dorsalnet.analyses.alignment.layout import Layout, Role
from dorsalnet.analyses.alignment.nwb import read_nwb
from dorsalnet.analyses.alignment.paper_data import read_derived, read_mt2
from dorsalnet.analyses.alignment.recordings import Recordings
from dorsalnet.analyses.arrays import PICKLED, SUFFIXES, Arrays, Transposed, numbers, open_arrays, scalar
from trajectories.errors import InputError, require_file, suggest

log = logging.getLogger(__name__)

ROLES = get_args(Role)
STIMULI = ("movie", "trials", "images")
TIMING = ("fps", "delay", "interval", "lags")


@contextmanager
def open_recordings(path: str | os.PathLike[str], **options: Any) -> Iterator[list[Recordings]]:
    """The recordings of a file, or of each file in a folder. Files that share a stimulus are joined.

    Use it in a `with` block. The options are those of `simgen align`, such as `arrays={"responses": "spikes"}` and
    `fps=60`.
    """
    path, layout = Path(path).expanduser(), Layout(**options)
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in (*SUFFIXES, ".nwb"))
        if not files:
            raise InputError(f"{path} holds no .h5, .npz, .mat or .nwb file.")
    with ExitStack() as stack:
        sessions: dict[object, Recordings] = {}
        for file in files:
            require_file(file)
            arrays = None if file.suffix.lower() == ".nwb" else stack.enter_context(open_arrays(file))
            try:
                found = read_nwb(file, layout, stack) if arrays is None else _read(file, arrays, layout)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            if path.is_dir():
                found = replace(
                    found, names=[file.stem if len(found.names) == 1 else f"{file.stem}/{name}" for name in found.names]
                )
            key = _stimulus_key(found) if len(files) > 1 else None
            sessions[key] = _join(sessions[key], found) if key in sessions else found
        for session in sessions.values():
            log.info("Read repeats: %d, samples: %d, neurons: %d.", *session.responses.shape)
        yield list(sessions.values())


def _read(file: Path, stored: Arrays, layout: Layout) -> Recordings:
    if not layout.arrays and ("rawstims" in stored or "x_traintune" in stored):
        layout.refuse_all_but(set(), "A file of the paper's data")
        return read_mt2(stored) if "rawstims" in stored else read_derived(stored)
    layout.refuse_all_but({"arrays", "axes", "pixel_range", *TIMING}, "A file that is not NWB")
    arrays = _by_role(file, stored, layout)
    arrays |= {name: np.array(value) for name, value in layout.given().items() if name in TIMING}
    (kind,) = (name for name in STIMULI if name in arrays)
    if unused := layout.axes.keys() - {kind, "responses"}:
        raise InputError(f"Axes are given for `{min(unused)}`, but the stimulus is `{kind}`.")
    frames = _stimulus(arrays[kind], kind, layout)
    if kind == "trials" and (len(frames.shape) == 3 or frames.shape[3:] in ((1,), (3,))):
        kind = "images"
    for name in {"movie": (), "trials": TIMING[1:], "images": TIMING}[kind]:
        if name in arrays:
            raise InputError(
                f"`{name}` would be ignored, as there is one response for each of the {kind}. Leave it out."
            )

    responses = numbers(arrays, "responses")
    options: dict[str, Any] = {
        "test": numbers(arrays, "test") if "test" in arrays else None,
        "names": _texts(arrays["names"]) if "names" in arrays else None,
        "axes": layout.axes.get("responses"),
        "pixel_range": layout.pixel_range,
    }
    if kind == "images":
        return Recordings.from_images(frames, responses, **options)
    if kind == "trials":
        return Recordings.from_trials(frames, responses, scalar(arrays, "fps") if "fps" in arrays else None, **options)
    options |= {name: scalar(arrays, name) for name in ("delay", "interval") if name in arrays}
    options |= {"lags": numbers(arrays, "lags").ravel().tolist()} if "lags" in arrays else {}
    if "fps" not in arrays:
        raise InputError("`fps` is missing. Give the movie's frame rate with --fps.")
    return Recordings.from_movie(frames, responses, scalar(arrays, "fps"), **options)


def _by_role(file: Path, stored: Arrays, layout: Layout) -> dict[str, Any]:
    """The arrays under our names. Another is refused, unless the user has said which arrays matter."""
    named: dict[str, str] = {role: name.strip().lower().lstrip("/") for role, name in layout.arrays.items()}
    for role, name in named.items():
        named[role] = name = name if name in stored else name.replace(".", "/")  # MATLAB's way to name a field
        if name not in stored:
            raise InputError(f"It has no array {name!r}. {suggest(name, stored)}")
    free = [role for role in ROLES if not (role in STIMULI and named.keys() & STIMULI)]
    named = {role: role for role in free if role in stored and role not in named.values()} | named
    listing = ", ".join(f"{name} {tuple(array.shape)}" for name, array in stored.items()) or "nothing"
    if len(named.keys() & STIMULI) != 1 or "responses" not in named:
        raise InputError(
            f"It must hold `responses`, and either `movie` or `trials` or `images`. It holds: {listing:.600}. "
            "Say which is which, such as --array movie=NAME --array responses=NAME."
        )
    others = [name for name, array in stored.items() if name not in named.values() and not _is_remark(array)]
    if others and not layout.arrays:
        raise InputError(
            f"`{others[0]}` is not a name that is read. {suggest(others[0], ROLES)} Give it a role with --array "
            f"ROLE={others[0]}. Once any array is named, as by --array responses=responses, the rest are passed over."
        )
    if others:
        log.info("Not used from %s: %.300s.", file, ", ".join(others))
    for role, name in named.items():
        if stored[name] is PICKLED:
            raise InputError(
                f"`{name}` is stored as Python objects, which are never loaded. "
                f"Save plain arrays, such as np.array({name}, {'str' if role == 'names' else 'float'})."
            )
    return {role: stored[name] for role, name in named.items()}


def _is_remark(array: Any) -> bool:
    """One piece of text, such as a description."""
    return array is not PICKLED and array.dtype.kind in "SUO" and np.prod(array.shape) == 1


def _stimulus(frames: Any, kind: Any, layout: Layout) -> Any:
    if kind in layout.axes:
        return in_order(frames, kind, layout.axes[kind])
    sides = [side for side in frames.shape if side > 3]
    if len(sides) > 2 and sides[0] == sides[1] != sides[-1] and kind != "trials" and sides[-1] > 2 * sides[0]:
        raise InputError(
            f"`{kind}` has the shape {tuple(frames.shape)}, in which the pictures seem to come last. "
            f"Name its axes in order, such as --axes {kind}=height,width,{'frames' if kind == 'movie' else kind}."
        )
    return frames


def _texts(array: Any) -> list[str]:
    if isinstance(array, Transposed) and array.dtype.kind == "O":
        array = np.array(["".join(map(chr, array.stored.file[cell][:].ravel())) for cell in array[:].ravel()])
    items = [
        np.squeeze(item).item() if np.size(item) == 1 else "" for item in np.ravel(array[:] if array.shape else array)
    ]
    return [(item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip() for item in items]


def _stimulus_key(recordings: Recordings) -> object:
    digest = hashlib.sha256(recordings.windows.tobytes() + recordings.tests.tobytes())
    if recordings.lagged is not None:
        digest.update(recordings.lagged.tobytes())
    shown = np.unique(recordings.windows)
    for start in range(0, len(shown), 64):
        digest.update(recordings.frames[shown[start : start + 64]].tobytes())
    return digest.digest(), recordings.levels, recordings.still, recordings.fps, len(recordings.responses)


def _join(first: Recordings, second: Recordings) -> Recordings:
    responses = np.concatenate([first.responses, second.responses], axis=2)
    return replace(first, responses=responses, names=first.names + second.names)
