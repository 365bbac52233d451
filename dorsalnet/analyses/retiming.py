"""Bringing frames near to a model's rate, without blending those that can be used as they are."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from dorsalnet.analyses.frames import Fitter
from dorsalnet.analyses.video import Frame, Timed

SLACK = math.sqrt(2)  # the most by which a step may be longer or shorter than the model's
MAX_STEPS = 8  # between two frames
MIN_SIDE = 16  # pixels. OpenCV finds no optic flow in smaller frames


def retime(frames: Iterable[Frame], fit: Fitter, fps: float) -> Timed:
    """Fitted frames about 1 / `fps` apart: a fast video's are thinned out, and a slow one's are interpolated."""
    earlier, before = 0.0, None
    for seconds, pixels, aspect in frames:
        if before is not None and (seconds - earlier) * fps < 1 / SLACK:
            continue
        frame, steps = fit(pixels, aspect), (seconds - earlier) * fps
        if before is not None and steps > SLACK:
            shares = np.linspace(0, 1, min(max(2, round(steps)), MAX_STEPS) + 1)[1:-1].tolist()
            times = [earlier + share * (seconds - earlier) for share in shares]
            yield from zip(times, between(before, frame, shares), strict=True)
        yield seconds, frame
        earlier, before = seconds, frame


def between(before: np.ndarray, after: np.ndarray, shares: Iterable[float]) -> Iterator[np.ndarray]:
    """Frames at shares of the way from one to the next. Both are moved along their optic flow, and then blended."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.uint8) for frame in (before, after)]
    flow = np.zeros((*before.shape[:2], 2), np.float32)
    if min(before.shape[:2]) >= MIN_SIDE:
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        finder.setFinestScale(0)
        flow = finder.calc(*greys, None)  # type: ignore[call-overload]
    positions = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in before.shape[1::-1])))
    for share in map(float, shares):
        here = _sample(flow, positions - share * flow)
        earlier, later = _sample(before, positions - share * here), _sample(after, positions + (1 - share) * here)
        yield (1 - share) * earlier + share * later


def _sample(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return cv2.remap(image, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
