"""The mean flow on the retina in some corpora, side by side. Each needs the output "flow".

python examples/retinal_flow.py FIGURE.png CORPUS...
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shards.dataset import ClipDataset

ARROWS = 11  # along each side


def directions(pixels, intrinsics):
    """Unit vectors through pixels (..., 2)."""
    rays = np.insert((pixels - intrinsics[:2, 2]) / intrinsics[0, 0], 2, 1, axis=-1)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def mean_flow(corpus):
    """At each pixel: its direction, the mean speed in degrees a second, and the mean flow in pixels a second."""
    clips = ClipDataset(corpus, outputs=["flow", "intrinsics", "fps"])
    speed = vector = 0
    for clip in clips:
        flow, intrinsics, fps = clip["flow"].numpy(), np.asarray(clip["intrinsics"]), float(clip["fps"])
        pixels = np.dstack(np.meshgrid(np.arange(flow.shape[2]), np.arange(flow.shape[1])))
        rays = directions(pixels, intrinsics)
        chords = np.linalg.norm(directions(pixels + flow, intrinsics) - rays, axis=-1)
        speed += np.nanmean(np.degrees(2 * np.arcsin(chords / 2)), axis=0) * fps / len(clips)
        vector += np.nanmean(flow, axis=0) * fps / len(clips)
    return rays, speed, vector


def draw(means):
    figure = Figure((4 * len(means) + 4.5, 4), layout="constrained")
    *panels, profile = figure.subplots(1, len(means) + 1)
    fastest = max(speed.max() for _, speed, _ in means.values())
    longest = max(np.linalg.norm(vector, axis=-1).max() for *_, vector in means.values())
    for axes, (name, (rays, speed, vector)) in zip(panels, means.items(), strict=True):
        height, width = speed.shape
        image = axes.imshow(speed, vmin=0, vmax=fastest)
        rows, columns = (((np.arange(ARROWS) + 0.5) * side / ARROWS).astype(int) for side in (height, width))
        arrows = vector[np.ix_(rows, columns)] * 1.5 * width / ARROWS / longest
        axes.quiver(columns, rows, *arrows.transpose(2, 0, 1), angles="xy", scale_units="xy", scale=1, color="white")
        axes.set(title=name, xticks=[], yticks=[])
        profile.plot(speed[:, width // 2], -np.degrees(np.arcsin(rays[:, width // 2, 1])), label=name)
    figure.colorbar(image, ax=panels, label="Mean speed, degrees a second")
    profile.set(title="Down the middle", xlabel="Mean speed, degrees a second", ylabel="Degrees above gaze", xlim=0)
    profile.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path)
    parser.add_argument("corpora", nargs="+", type=Path)
    options = parser.parse_args()
    means = {str(corpus): mean_flow(corpus) for corpus in options.corpora}
    draw(means).savefig(options.figure, dpi=90)
    for name, (_, speed, _) in means.items():
        height, width = speed.shape
        upper, lower = speed[: height // 2].mean(), speed[(height + 1) // 2 :].mean()
        centre = speed[height // 2, width // 2]
        print(f"{name}: centre {centre:.1f}, upper field {upper:.1f}, lower field {lower:.1f} degrees a second")


if __name__ == "__main__":
    main()
