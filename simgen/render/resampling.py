"""From a frame's pinhole views to the image of each eye."""

from functools import lru_cache

import numpy as np

from simgen.render.jit import kernel
from simgen.render.samples import soften
from trajectories.camera import Camera
from trajectories.faces import Faces, faces_of

BITS, FIELD = 12, 21  # of a weight, and of each of the three colours that are added up in one word
u64 = np.uint64


def resample(views: np.ndarray, camera: Camera, images: np.ndarray) -> np.ndarray:
    """Fill in `images` (eyes, H, W, 3) from the views, which are stacked top to bottom, eye by eye."""
    faces = faces_of(camera)
    for own, image in zip(views.reshape(len(images), -1, *views.shape[1:]), images, strict=True):
        if faces:
            _filter(own.reshape(-1), *_table(faces), np.empty(own.size // 3, u64), image.reshape(-1))
        else:
            soften(own, image)
    return images


@lru_cache(4)
def _table(faces: Faces) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Faces.weights` in whole numbers. Rounding their running total keeps each pixel's sum."""
    totals = np.rint(np.cumsum(faces.weights.data, dtype=float) * 2**BITS)
    weights = np.diff(totals, prepend=0).astype(np.uint16)
    return faces.weights.indptr.astype(np.uint32), faces.weights.indices.astype(np.uint32), weights


@kernel
def _filter(
    faces: np.ndarray, starts: np.ndarray, samples: np.ndarray, weights: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None:
    """`Faces.colours`, several times as fast."""
    for sample in range(u64(len(words))):
        at = u64(3) * sample
        words[sample] = u64(faces[at]) | u64(faces[at + u64(1)]) << FIELD | u64(faces[at + u64(2)]) << 2 * FIELD
    for pixel in range(u64(len(starts) - 1)):
        total = u64((1 + (1 << FIELD) + (1 << 2 * FIELD)) << BITS - 1)  # a half in each field, to round
        tap = u64(starts[pixel])
        while tap < starts[pixel + u64(1)]:
            total += words[samples[tap]] * u64(weights[tap])
            tap += u64(1)
        for channel in range(3):
            out[u64(3) * pixel + u64(channel)] = (total >> u64(BITS + channel * FIELD)) & u64(255)
