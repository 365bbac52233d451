"""Drawing a row of estimates on its frame."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from dorsalnet import Lens
from dorsalnet.analyses.video import Frame
from trajectories.paths.straight import heading_vector

GREEN, RED, YELLOW, BLACK = (60, 255, 90), (255, 80, 80), (255, 220, 40), (0, 0, 0)
AHEAD = 0.25  # seconds: the turn that is drawn is that of so long a time
MIN_CAPTIONED = 200  # pixels across
SHIFT = 4  # OpenCV draws at positions with this many binary digits after the point
CIRCLE = np.exp(1j * np.linspace(0, math.tau, 181))
Colour = tuple[int, int, int]


def draw_motion(frame: Frame, lens: Lens, row: Mapping[str, float]) -> np.ndarray:
    """A copy of a frame, in uint8 RGB with square pixels, that shows the heading, the rotation and their figures."""
    pixels = np.asarray(frame.pixels).reshape(*frame.pixels.shape[:2], -1).astype(np.uint8)
    canvas = _Canvas(np.repeat(pixels, 3 // pixels.shape[2], 2), lens, frame.aspect)
    if "heading_yaw" in row:
        _draw_heading(canvas, row)
    up, right = row.get("omega_x", row.get("pitch_rate")), row.get("omega_y", row.get("yaw_rate"))
    roll = row.get("omega_z")
    if up is not None or right is not None:
        _draw_turn(canvas, up or 0, right or 0)
    if roll is not None:
        canvas.arrow(canvas.centre + canvas.radius * 0.6 * np.exp(1j * np.linspace(0, roll * AHEAD)) / 1j, YELLOW)

    image = canvas.image
    if frame.aspect != 1:
        image = cv2.resize(image, (round(image.shape[1] * frame.aspect), image.shape[0]))
    captions = [
        (GREEN, "heading", {"right": row.get("heading_yaw"), "up": row.get("heading_pitch")}, "deg"),
        (YELLOW, "turning", {"right": right, "up": up, "roll": roll}, "deg/s"),
    ]
    bottom = len(image)
    for colour, title, angles, unit in captions[::-1] if image.shape[1] >= MIN_CAPTIONED else ():
        if words := [f"{name} {math.degrees(angle):+z.0f}" for name, angle in angles.items() if angle is not None]:
            bottom = _caption(image, f"{title} ({unit}): {', '.join(words)}", colour, bottom)
    return image


def _caption(image: np.ndarray, text: str, colour: Colour, bottom: int) -> int:
    """Write a line on a dark band that ends at a row, and give the row at which the band begins."""
    scale = max(0.3, min(image.shape[1] / 850, image.shape[0] / 600))
    top = max(0, bottom - round(36 * scale))
    image[top:bottom] //= 3
    position, weight = (round(10 * scale), round(bottom - 10 * scale)), max(1, round(scale))
    cv2.putText(image, text, position, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, weight, cv2.LINE_AA)
    return top


class _Canvas:
    """Positions are complex numbers: the column, plus i times the row."""

    def __init__(self, image: np.ndarray, lens: Lens, aspect: float) -> None:
        self.image, self._lens, self._aspect = image, lens, aspect
        self.radius = min(image.shape[:2]) / 2
        self.centre = self.positions(heading_vector(0, 0)).item()

    def positions(self, rays: np.ndarray) -> np.ndarray:
        """Where directions (..., 3) are seen, or NaN."""
        return self._lens.project(rays, self.image.shape[:2], self._aspect) @ [1, 1j]

    def line(self, positions: np.ndarray, colour: Colour, weight: float = 1) -> None:
        """Through some positions, broken at NaN, and edged with black so that it shows on anything."""
        parts = [part[np.isfinite(part)] for part in np.split(positions, np.flatnonzero(np.isnan(positions)))]
        lines = [np.round(np.c_[part.real, part.imag] * 2**SHIFT).astype(np.int32) for part in parts if len(part)]
        width = max(1, round(weight * self.radius / 80))
        for ink, extra in (BLACK, 2), (colour, 0):
            cv2.polylines(self.image, lines, False, ink, width + extra, cv2.LINE_AA, SHIFT)

    def arrow(self, positions: np.ndarray, colour: Colour) -> None:
        if length := np.abs(np.diff(positions)).sum():
            back = np.exp(1j * np.angle(positions[-2] - positions[-1])) * min(length / 2, self.radius / 12)
            barbs = positions[-1] + back * np.array([np.exp(0.5j), 0, np.exp(-0.5j)])
            self.line(np.concatenate([positions, [np.nan], barbs]), colour)


def _draw_heading(canvas: _Canvas, row: Mapping[str, float]) -> None:
    """A ring where the camera is going, a cross where it is backing away from, or else an arrow toward the first."""
    yaw, pitch = row["heading_yaw"], row.get("heading_pitch", 0)
    ray, size = heading_vector(yaw, pitch), canvas.radius / 14
    if np.isfinite(position := canvas.positions(ray).item()):
        canvas.line(position + size * CIRCLE, GREEN)
    elif np.isfinite(position := canvas.positions(-ray).item()):
        canvas.line(position + size * np.array([1 + 1j, -1 - 1j, np.nan, 1 - 1j, -1 + 1j]), RED)
    else:
        toward = np.exp(1j * math.atan2(ray[1], ray[0]))
        canvas.arrow(canvas.centre + canvas.radius * toward * np.array([0.7, 0.92]), GREEN)
    across, up = (
        np.where(side > 0, row.get(f"{name}_high", 0) - middle, middle - row.get(f"{name}_low", 0)) * side + middle
        for name, middle, side in (("heading_yaw", yaw, CIRCLE.real), ("heading_pitch", pitch, CIRCLE.imag))
    )
    outline = canvas.positions(np.array([*map(heading_vector, across, up)]))
    outline[np.abs(np.diff(outline, prepend=outline[0])) > canvas.image.shape[1] / 2] = np.nan  # a panorama's seam
    canvas.line(outline, GREEN, 0.4)


def _draw_turn(canvas: _Canvas, up: float, right: float) -> None:
    """An arrow to what will soon be in the middle of the frame, or as far that way as the frame goes."""
    path = canvas.positions(np.array([heading_vector(right * time, up * time) for time in np.linspace(0, AHEAD, 20)]))
    canvas.arrow(path[: np.append(np.isnan(path), True).argmax()], YELLOW)
