"""A clip as an animation: its frames with the heading marked, and its ground truth in colour beside them."""

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, hsv_to_rgb

from shards.clip import Clip
from trajectories.camera import Camera
from trajectories.simulator import OUTSIDE

SIDE = 224  # pixels: a panel's longer side
MAX_FRAMES = 48
DEPTHS = LogNorm(0.5, 100, clip=True)  # metres
DEPTH_COLOURS = colormaps["magma_r"]
_CLASSES = (  # in the order of trajectories.simulator.CLASSES, and again for any ids past them
    "c8dcf0 b5c46a 55585f c8553d e8c547 2e7d4f 7a4e2d 2f62c9 f08a24 9aa0a6 d9b38c 8e7cc3 ece7da 1fa8a0 d86fb5 "
    "ffe600 e6194b 6b1fb1"
)
CLASS_COLOURS = np.resize(np.frombuffer(bytes.fromhex(_CLASSES), np.uint8), (256, 3))
CLASS_COLOURS[OUTSIDE] = 0
INSTANCE_COLOURS = np.vstack([np.full(3, 40, np.uint8), colormaps["Set1"](np.arange(255) % 8, bytes=True)[:, :3]])
MARK = (255, 32, 160)
RADIUS = 8
FINE = 4  # bits after the point, in the coordinates that OpenCV draws at


def panels(clip: Clip, headings: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray, float | None]:
    """The frame numbers shown; panels (P, T, H, W, 3); and the flow, in pixels a frame, that has full colour.

    `headings` (T, 3) are the directions of travel in each frame's own axes, or 0 for none. Eyes are in a row.
    """
    count, height, width, eyes = camera.frames, camera.height, camera.width, [*map(clip.eye, clip.eye_names)] or [clip]
    if camera.min_fov_deg:
        camera = camera.model_copy(update={"fov_deg": clip.info["camera"]["fov_deg"], "min_fov_deg": None})
    head = np.array(clip.info["poses"])[:, :3, :3]
    clip = Clip(clip.key, {}, {name: clip.side_by_side(name) for name in eyes[0].arrays})
    shown = np.arange(0, count, -(-count // MAX_FRAMES))
    size = max(round(width * SIDE / max(width, height)), 1), max(round(height * SIDE / max(width, height)), 1)

    def resized(frames: np.ndarray, method: int = cv2.INTER_NEAREST_EXACT) -> np.ndarray:
        return np.stack([cv2.resize(frame, (size[0] * len(eyes), size[1]), interpolation=method) for frame in frames])

    made, fastest = [resized(clip.rgb[shown], cv2.INTER_AREA)], None
    if clip.depth is not None:
        made.append(_depth_colours(resized(clip.depth[shown].astype(np.float32))))
    if clip.flow is not None:
        flow = resized(clip.flow[shown.clip(max=count - 2)].astype(np.float32))
        speeds = np.nan_to_num(np.hypot(flow[..., 0], flow[..., 1]))
        fastest = max(float(np.median(np.quantile(speeds, 0.97, axis=(1, 2)))), 0.01)  # of a frame between saccades
        made.append(flow_colours(flow / fastest))
    if clip.segmentation is not None:
        made.append(CLASS_COLOURS[resized(clip.segmentation[shown])])
    if clip.instances is not None:
        made.append(INSTANCE_COLOURS[resized(clip.instances[shown])])
    if clip.occlusion is not None:
        made.append(np.repeat(255 - 255 * resized(clip.occlusion[shown.clip(max=count - 2)])[..., None], 3, axis=-1))

    across, down = size[0] / width, size[1] / height
    zoom = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    for eye, frames in zip(eyes, np.split(made[0], len(eyes), axis=2), strict=True):
        own = np.einsum("tji,tjk,tk->ti", np.array(eye.info["poses"])[:, :3, :3], head, headings)
        for frame, heading in zip(frames, own[shown], strict=True):
            if heading.any():
                _mark(frame, zoom @ _focus(heading / np.linalg.norm(heading), camera))
    return shown, np.stack(made), fastest


def _focus(heading: np.ndarray, camera: Camera) -> np.ndarray:
    """The homogeneous pixel that a direction is seen at."""
    if camera.projection == "pinhole":
        return camera.intrinsics @ heading
    return np.array([*camera.lens.project(heading)[:2], 1])


def flow_colours(flow: np.ndarray) -> np.ndarray:
    """Hue is direction and saturation is speed, full at 1. What has no flow is black."""
    x, y = np.moveaxis(np.nan_to_num(flow), -1, 0)
    hsv = [np.arctan2(y, x) / (2 * np.pi) % 1, np.hypot(x, y).clip(0, 1), np.isfinite(flow[..., 0])]
    return (hsv_to_rgb(np.stack(hsv, axis=-1)) * 255).round().astype(np.uint8)


def _depth_colours(depth: np.ndarray) -> np.ndarray:
    shares = DEPTHS(np.nan_to_num(depth.ravel())).reshape(depth.shape)
    colours = np.where(np.isinf(depth)[..., None], CLASS_COLOURS[0], DEPTH_COLOURS(shares, bytes=True)[..., :3])
    return colours * ~np.isnan(depth)[..., None]


def _mark(frame: np.ndarray, focus: np.ndarray) -> None:
    """At a homogeneous pixel: a ring if it is ahead and a cross if it is behind. Out of view, an arrow to its side."""
    middle = (np.array(frame.shape[1::-1]) - 1) / 2
    offset = focus[:2] - middle * focus[2]
    if (np.abs(offset) < abs(focus[2]) * (middle + 0.5)).all():
        centre, turns = focus[:2] / focus[2], np.linspace(0, 2 * np.pi, 33)
        ring = np.column_stack([np.cos(turns), np.sin(turns)])
        strokes = [centre + RADIUS * one for one in ([ring] if focus[2] > 0 else [ring[[4, 20]], ring[[12, 28]]])]
    else:
        along = offset / np.hypot(*offset)
        tip = middle + along / (np.abs(along) / np.maximum(middle - 4, 1)).max()
        back, aside = tip - RADIUS * along, RADIUS * 0.7 * along[::-1] * [1, -1]
        strokes = [np.array([back + aside, tip, back - aside]), np.array([tip, tip - 2.2 * RADIUS * along])]
    points = [(stroke * 2**FINE).round().astype(np.int32) for stroke in strokes]
    for colour, thickness in (((255, 255, 255), 4), (MARK, 2)):
        cv2.polylines(frame, points, False, colour, thickness, cv2.LINE_AA, FINE)
