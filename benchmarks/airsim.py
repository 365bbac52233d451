"""Accepted clips a second from one instance: simgen's recorder beside a plain loop on the official client.

    python benchmarks/airsim.py "$(.ci/airsim-client /tmp/airsim-client)"

Both record the same paths, with scene and depth, from the same `simgen serve`, and must end up with the same frames.
The plain loop films only the paths that simgen kept. It checks no image, and looks for the ground once at each place.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from scipy.spatial.transform import Rotation

from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.motion import MotionSettings
from trajectories.rotations import CAMERA_TO_BODY
from unreal_envs import AirSimEnvironment, airsim_settings


def with_simgen(port, camera, clips):
    """The seconds taken, a digest of each clip, and every place and path that was tried."""
    table = {"map": "Blocks", "instance": {"attach": f"127.0.0.1:{port}"}}
    environment, motions = AirSimEnvironment.parse(table), [MotionSettings().sample(index) for index in range(clips)]
    kept, tries = [], []
    with closing(environment.open_simulator(camera, ("depth",), 0)) as simulator:
        scene = simulator.enter(environment, 0)
        start = time.perf_counter()
        while len(kept) < clips:
            placed = motions[len(kept)].place(scene, stream(len(tries)), camera.times)
            shot = placed and simulator.plan(placed.trajectory, {})
            if shot:
                kept.append(hashlib.sha256(simulator.film([shot])[0].rgb.tobytes()).hexdigest())
            tries.append(placed.trajectory.poses if shot else [])
        seconds = time.perf_counter() - start
    places = [[*environment.draw_place(stream(number)), -environment.probe_height] for number in range(len(tries))]
    return seconds, kept, [(place, [*map(plain_pose, poses)]) for place, poses in zip(places, tries, strict=True)]


def plain_pose(pose):
    return pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3] @ CAMERA_TO_BODY.T).as_quat().tolist()


def compare(python, camera, clips, rounds):
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "settings.json")
        settings.write_text(json.dumps(airsim_settings(camera, port=0)))
        command = [sys.executable, "-m", "simgen", "serve", "--settings", settings]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                port, ours, theirs = int(server.stdout.readline().rpartition(":")[2]), [], []
                for _ in range(rounds):
                    seconds, kept, tries = with_simgen(port, camera, clips)
                    loop = [python, "-I", Path(__file__).with_name("airsim_plain_loop.py")]  # -I: not this airsim.py
                    job = json.dumps({"port": port, "tries": tries})
                    plain = json.loads(subprocess.check_output(loop, input=job, text=True))
                    assert plain["kept"] == kept, "the two recorded different frames"
                    ours.append(clips / seconds)
                    theirs.append(clips / plain["seconds"])
            finally:
                server.terminate()
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    size = f"{camera.width}x{camera.height}"
    print(f"| {size} | {clips} of {len(tries)} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.1f}x |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="of the official client's environment")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Frames | Paths accepted | Official client, clips/s | simgen, clips/s | Ratio |\n|---|---|---|---|---|")
    compare(options.python, Camera(), 30, options.rounds)
    compare(options.python, Camera(width=320, height=240), 5, options.rounds)
