"""Draws the README's animation: python docs/animation.py docs/images/simgen.webp"""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import simgen
from simgen.config.template import PRESETS

WIDTH, HEIGHT, FRAMES, FPS, GAP = 220, 150, 30, 20, 4
CAMERA = {"width": WIDTH, "height": HEIGHT, "fov_deg": 90, "frames": FRAMES, "fps": FPS}
AHEAD = {"heading_yaw_deg": 0, "yaw_rate_deg": 0, "pitch_rate_deg": 0, "gaze_pitch_deg": -4}
WALK = AHEAD | {"path": "walk", "speed": 1.5}
FIXATE = {"path": "walk", "gaze": "fixate", "speed": 1.4, "heading_yaw_deg": 20, "fixation_distance": 5}
FAIR = {"hour": 15, "cloud": 0.3}


def clip(seed, world, motion, conditions=FAIR, camera=CAMERA, outputs=(), **environment):
    environments = [{"world": world, "conditions": conditions, **environment}]
    config = {"camera": camera, "motion": motion, "environments": environments, "outputs": outputs}
    return next(simgen.clips(config, seed=seed))


def flow_colours(flow):
    """Hue is the direction, and saturation the speed."""
    angle, speed = np.arctan2(flow[..., 1], flow[..., 0]), np.linalg.norm(flow, axis=-1)
    hsv = np.stack([angle / (2 * np.pi) % 1, np.clip(speed / 4, 0, 1) ** 0.6, np.ones_like(speed)], axis=-1)
    frames = [Image.frombytes("HSV", (WIDTH, HEIGHT), (255 * one).astype(np.uint8).tobytes()) for one in hsv]
    return np.stack([frame.convert("RGB") for frame in [*frames, frames[-1]]])


def tiles():
    """Each caption with its frames (T, H, W, 3)."""
    movers = {"count": 5, "distance": {"uniform": [3, 7]}}
    busy = clip(1, "neighborhood", WALK | {"gait": 0}, outputs=["flow"], movers=movers)
    yield "Movers", busy.rgb
    yield "Their exact flow", flow_colours(busy.flow)
    yield "Walking and fixating", clip(3, "forest", FIXATE, FAIR | {"season": "autumn"}).rgb
    bend = WALK | {"gait": 0, "speed": 6, "curvature": 0.06, "roll_deg": 8, "height": 2.5}
    yield "A bend, in snow", clip(4, "mountains", bend, FAIR | {"season": "winter", "snow": 0.4}).rgb
    eyes = {"camera.width": HEIGHT, "camera.height": HEIGHT, "camera.frames": FRAMES, "camera.fps": FPS}
    yield "A mouse's two eyes", next(simgen.clips(PRESETS / "mouse.toml", seed=1, overrides=eyes)).side_by_side()
    panorama = CAMERA | {"projection": "equirectangular", "fov_deg": 360, "width": 2 * HEIGHT}
    yield "A panorama", clip(5, "neighborhood", WALK | {"speed": 2.5}, camera=panorama).rgb
    yield "Indoors", clip(5, "indoor", WALK | {"speed": 1}, camera=CAMERA | {"width": 284}).rgb


def captioned(text, frames):
    font = ImageFont.load_default(13)
    for frame in frames:
        image = Image.fromarray(frame)
        ImageDraw.Draw(image).text((5, HEIGHT - 19), text, "white", font, stroke_width=2, stroke_fill="black")
        yield np.pad(image, [(GAP // 2, GAP // 2), (GAP // 2, GAP // 2), (0, 0)], constant_values=255)


if __name__ == "__main__":
    shown = [np.stack([*captioned(*tile)]) for tile in tiles()]
    sheet = np.concatenate([np.concatenate(shown[:4], axis=2), np.concatenate(shown[4:], axis=2)], axis=1)
    first, *rest = map(Image.fromarray, sheet)
    first.save(sys.argv[1], save_all=True, append_images=rest, duration=1000 // FPS, loop=0, quality=60, method=4)
