"""Following corners through short spans of a video, to learn how its camera really moved."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from dorsalnet import Lens
from dorsalnet.analyses.video import Frame
from dorsalnet.reprojection import View, reproject, widest_view

WIDTH, MAX_FOV_DEG = 320, 110
CORNERS, MIN_CORNERS = 40, 8
SPAN = 0.09  # seconds, or one step if frames are farther apart
MAX_SPANS = 240
MAX_DRIFT = 0.7  # pixels between a corner and where it lands when it is followed there and back


class Tracks(NamedTuple):
    times: np.ndarray
    """Of each span's first and last frame (spans, 2)."""
    points: np.ndarray
    """Each corner at those times (2, spans, CORNERS, 3), as a ray with a depth of 1. NaN where there are fewer."""
    view: View


def track(frames: Iterable[Frame], lens: Lens) -> Tracks:
    """Spans spread evenly over a video. Whenever there are too many, every other one is dropped."""
    spans: list[tuple[tuple[float, float], np.ndarray]] = []
    view, before, corners, began, due, spacing = None, np.empty((0, 0), np.uint8), None, 0.0, 0.0, SPAN
    for seconds, pixels, aspect in frames:
        view = view or _view(lens, pixels.shape[:2], aspect)
        if corners is None and seconds < due:
            continue
        grey = cv2.cvtColor(reproject(pixels, lens, view, aspect), cv2.COLOR_RGB2GRAY).astype(np.uint8)
        if corners is not None:
            corners = _follow(before, grey, corners)
        if corners is not None and seconds - began >= SPAN:
            spans.append(((began, seconds), corners[:, :CORNERS]))
            corners = None
            if len(spans) > MAX_SPANS:
                spans, spacing = spans[::2], 2 * seconds / MAX_SPANS
        if corners is None and seconds >= due:
            found = cv2.goodFeaturesToTrack(grey, 2 * CORNERS, 0.01, view.width / 30)
            corners = None if found is None else np.stack([found.reshape(-1, 2)] * 2)
            began, due = seconds, seconds + spacing
        before = grey
    assert view
    positions = np.full((2, len(spans), CORNERS, 2), np.nan)
    for index, (_, corners) in enumerate(spans):
        positions[:, index, : corners.shape[1]] = corners
    times = np.reshape([times for times, _ in spans], (-1, 2))
    return Tracks(times, view.rays(positions[..., 0], positions[..., 1]), view)


def _view(lens: Lens, size: tuple[int, int], aspect: float) -> View:
    width, height = size[1] * aspect, size[0]
    shrink = min(1, WIDTH / max(width, height))
    return widest_view(lens, size, aspect, (round(height * shrink), round(width * shrink)), MAX_FOV_DEG)


def _follow(before: np.ndarray, after: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    """Corners (2, N, 2), where they began and where they are, one frame on. None if too few can be followed."""
    here = np.ascontiguousarray(corners[1])
    there, found, _ = cv2.calcOpticalFlowPyrLK(before, after, here, None, winSize=(15, 15))
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, there, None, winSize=(15, 15))
    kept = np.logical_and(found, returned).ravel() & (np.linalg.norm(back - here, axis=1) < MAX_DRIFT)
    return np.stack([corners[0], there])[:, kept] if kept.sum() >= MIN_CORNERS else None
