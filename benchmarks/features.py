"""The time and peak memory of `simgen features` on videos of several lengths.

python benchmarks/features.py MODEL [--minutes 1 10] [any option of the command]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

FPS, WIDTH, HEIGHT = 30, 320, 180


def write_video(path, minutes):
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT // 10, WIDTH // 5, 3), np.uint8)
    picture = cv2.resize(noise, (2 * WIDTH, HEIGHT))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), FPS, (WIDTH, HEIGHT))
    for frame in range(round(60 * minutes * FPS)):
        writer.write(picture[:, frame % WIDTH :][:, :WIDTH])
    writer.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 10])
    options, others = parser.parse_known_args()
    for minutes in options.minutes:
        with tempfile.TemporaryDirectory() as folder:
            video, out = Path(folder, "video.mp4"), Path(folder, "features.npz")
            write_video(video, minutes)
            start = time.perf_counter()
            command = [sys.executable, "-m", "simgen", "features", options.model, video, out, *others]
            usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
            print(
                f"{minutes:g} minutes: {time.perf_counter() - start:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of "
                f"CPU, {usage.ru_maxrss / 1e3:,.0f} MB of memory, {out.stat().st_size / 1e6:,.0f} MB written"
            )


if __name__ == "__main__":
    main()
