"""Many clips as one."""

import math

import numpy as np


def mosaic(clips: np.ndarray, columns: int, gap: int = 1) -> np.ndarray:
    """Lays uint8 clips (N, T, H, W, 3) side by side on white, as the frames of one clip."""
    count, frames, height, width, _ = clips.shape
    rows = math.ceil(count / columns)
    padding = [(0, rows * columns - count), (0, 0), (0, gap), (0, gap), (0, 0)]
    cells = np.pad(clips, padding, constant_values=255).reshape(rows, columns, frames, height + gap, width + gap, 3)
    sheet = cells.transpose(2, 0, 3, 1, 4, 5).reshape(frames, rows * (height + gap), columns * (width + gap), 3)
    return sheet[:, : sheet.shape[1] - gap, : sheet.shape[2] - gap]
