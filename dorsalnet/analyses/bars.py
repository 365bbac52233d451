"""Black bars beside a video's picture, whose still edges a model would take for a still world."""

import numpy as np

BLACK = 20  # the brightest level in a bar, which is 16 in some files, and noisy
LIT = 60  # a frame with nothing brighter is dark, and has no bars
MIN_BAR = 0.02  # of the frame's height or width
RINGING = 2  # pixels of the picture beside a bar, which compression has disturbed

Bars = list[tuple[int, int]]
"""Their thickness in pixels above and below, and to the left and right."""


def find_bars(frame: np.ndarray) -> Bars | None:
    """Bars come in pairs, on opposite sides."""
    if min(max(frame[0].max(), frame[-1].max()), max(frame[:, 0].max(), frame[:, -1].max())) > BLACK:
        return None
    rows, columns = (frame.max(axis).reshape(side, -1).max(1) for axis, side in ((1, len(frame)), (0, frame.shape[1])))
    if rows.max() < LIT:
        return None
    bars = [_pair(rows > BLACK), _pair(columns > BLACK)]
    return bars if any(map(any, bars)) else None


def hide_bars(frame: np.ndarray, bars: Bars, fill: float | None) -> np.ndarray:
    """With a grey level in their place or, for None, the picture's edges drawn outward."""
    (top, bottom), (left, right) = bars
    picture = frame[top : len(frame) - bottom, left : frame.shape[1] - right]
    widths = [*bars, (0, 0)][: frame.ndim]
    if fill is None:
        return np.pad(picture, widths, "edge")
    return np.pad(picture.astype(np.float32), widths, constant_values=fill)


def _pair(lit: np.ndarray) -> tuple[int, int]:
    first, last = int(lit.argmax()) + RINGING, int(lit[::-1].argmax()) + RINGING
    return (first, last) if min(first, last) - RINGING >= MIN_BAR * len(lit) and first + last < len(lit) else (0, 0)
