"""How much of the difference between frames is left once frame k+1 is warped back by the stored flow.

python benchmarks/ground_truth.py
"""

import cv2
import numpy as np

import simgen
from simgen.run.clip_maker import ClipMaker
from simgen.worlds.catalog import BUILT_IN
from trajectories.flow import occlusion_mask

CAMERAS = (112, 112, 120), (97, 61, 75), (45, 131, 40), (201, 77, 150), (224, 224, 120)
CLIPS = 24


def differences(clip):
    """Summed absolute differences over the pixels that are not occluded: after warping, and before."""
    frames = clip.rgb.astype(np.float32)
    places = clip.flow + np.dstack(np.meshgrid(*map(np.arange, frames.shape[2:0:-1]))).astype(np.float32)
    warped = [
        cv2.remap(frame, place, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for frame, place in zip(frames[1:], places, strict=True)
    ]
    seen = ~occlusion_mask(clip.depth, clip.info["poses"], clip.info["intrinsics"])
    return [np.abs(later - frames[:-1])[seen].sum() for later in (warped, frames[1:])]


def main():
    print(f"| World | {' | '.join('{}x{}, {}°'.format(*camera) for camera in CAMERAS)} |")
    print("|---" * (len(CAMERAS) + 1) + "|")
    for world in BUILT_IN:
        cells = []
        for width, height, fov in CAMERAS:
            table = {"camera": {"width": width, "height": height, "fov_deg": fov}, "outputs": ["depth", "flow"]}
            clips = ClipMaker(simgen.load_config(table, world=world)).clips("test", range(32, 32 + CLIPS))
            warped, plain = np.sum([differences(clip) for clip in clips], axis=0)
            cells.append(f"{warped / plain:.2f}")
        print(f"| `{world}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
