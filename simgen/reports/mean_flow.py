"""The mean optic flow over the image, from a corpus's stored flow or from its depth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shards.manifest import Manifest
from simgen.reports.sample import Entry

MAX_PIXELS = 2**24  # of all the frames that are read: 133 clips of the default size


@dataclass(frozen=True)
class MeanFlow:
    """In pixels a frame, for each eye in turn. A pixel that never has a flow is NaN."""

    vector: np.ndarray
    """(eyes, H, W, 2): the mean of (dx, dy)."""
    speed: np.ndarray
    """(eyes, H, W): the mean of its length."""
    clips: int
    source: str
    """The output that it comes from: flow or depth."""


def mean_flow(manifest: Manifest, sample: list[Entry]) -> MeanFlow | None:
    """Over some of a sample's clips, without saccades. None for a corpus whose flow is neither stored nor implied."""
    camera, source = manifest.camera, "depth" if manifest.computed_arrays else "flow"
    names = [name for name, array in (manifest.arrays | manifest.computed_arrays).items() if array.kind == "flow"]
    if not (names and sample) or (source == "depth" and sample[0].reader.has_movers):
        return None
    shape = len(camera.eyes) or 1, camera.height, camera.width
    chosen = np.random.default_rng(0).permutation(len(sample))[: max(MAX_PIXELS // (np.prod(shape) * camera.frames), 1)]
    vector, speed, count = np.zeros((*shape, 2)), np.zeros(shape), np.zeros(shape)
    for number in chosen:
        for eye, flow in enumerate(_flows(manifest, sample[number], names)):
            known = np.isfinite(lengths := np.hypot(flow[..., 0], flow[..., 1]))
            vector[eye] += np.where(known[..., None], flow, 0).sum(axis=0)
            speed[eye] += np.where(known, lengths, 0).sum(axis=0)
            count[eye] += known.sum(axis=0)
    if not count.any():
        return None
    count[count == 0] = np.nan
    return MeanFlow(vector / count[..., None], speed / count, len(chosen), source)


def _flows(manifest: Manifest, entry: Entry, names: list[str]) -> Iterator[np.ndarray]:
    """Each eye's flow (T, H, W, 2), less the steps that a saccade falls in."""
    clip = entry.reader.clip(entry.number, names)
    camera = manifest.camera
    marked = np.array(clip.info.get("in_saccade", [False] * camera.frames), bool)
    for eye in [*map(clip.eye, clip.eye_names)] or [clip]:
        yield eye.flow[~(marked[:-1] | marked[1:])]
