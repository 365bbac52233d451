"""Accepted clips a second from one instance: simgen's recorder beside a plain loop on the official client.

    python benchmarks/airsim.py "$(.ci/airsim-client /tmp/airsim-client)" [--cpu-time]

Both use the same `simgen serve`, and must end up with the same frames. For the same job, the loop repeats every move
and capture that simgen made, and turns each image into an array. It is spared all the geometry and the checks. For
filming alone, it looks for the ground once at each place and films the paths that simgen kept, so it judges no place.
`--cpu-time` adds up the CPU seconds of client and server, which take turns, for a machine that is busy with other work.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from scipy.spatial.transform import Rotation

from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.motion import MotionSettings
from unreal_envs import AirSimEnvironment, airsim_settings
from unreal_envs.capture import FILM
from unreal_envs.client import Client
from unreal_envs.protocol import DOWNWARD, OPTICAL, ImageType


def with_simgen(port, camera, clips, clock):
    """The seconds taken, a digest of each clip, and the steps of the plain loop's two jobs."""
    table = {"map": "Blocks", "instance": {"attach": f"127.0.0.1:{port}"}}
    environment, motions = AirSimEnvironment.parse(table), [MotionSettings().sample(index) for index in range(clips)]
    kept, paths, calls = [], [], []

    def noting(name):
        method = getattr(Client, name)
        return mock.patch.object(Client, name, lambda client, what: calls.append(what) or method(client, what))

    with closing(environment.open_simulator(camera, ("depth",), 0)) as simulator:
        scene = simulator.enter(environment, 0)
        scene.ground(0, 0)  # connects
        with noting("set_pose"), noting("capture"):
            start = clock()
            while len(kept) < clips:
                placed = motions[len(kept)].place(scene, stream(len(paths)), camera.times)
                shot = placed and simulator.plan(placed.trajectory, {})
                if shot:
                    kept.append(hashlib.sha256(simulator.film([shot])[0].rgb.tobytes()).hexdigest())
                    calls.append(("keep", camera.frames))
                paths.append(placed.trajectory.poses if shot else [])
            seconds = clock() - start
    filming = []
    for number, path in enumerate(paths):
        above = np.eye(4)
        above[:3, 3] = *environment.draw_location(stream(number)), -environment.probe_height
        filming += [above, [(DOWNWARD, ImageType.DEPTH_PLANAR)]]
        filming += [call for pose in path for call in (pose @ OPTICAL.T, FILM)]
        filming += [("keep", len(path))] if len(path) else []
    return seconds, kept, len(paths), [[*map(plain_step, job)] for job in (calls, filming)]


def plain_step(call):
    if isinstance(call, np.ndarray):
        return "move", [call[:3, 3].tolist(), Rotation.from_matrix(call[:3, :3]).as_quat().tolist()]
    return call if call[0] == "keep" else ("capture", call)


def with_official(python, port, steps, kept, server_clock):
    """The seconds that the plain loop takes."""
    loop = [python, "-I", Path(__file__).with_name("airsim_plain_loop.py")]  # -I: not this airsim.py
    start = server_clock and server_clock()
    plain = json.loads(subprocess.check_output(loop, input=json.dumps({"port": port, "steps": steps}), text=True))
    assert plain["kept"] == kept, "the two recorded different frames"
    return plain["cpu_seconds"] + server_clock() - start if server_clock else plain["seconds"]


def compare(options, camera, clips):
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "settings.json")
        settings.write_text(json.dumps(airsim_settings(camera, port=0)))
        command = [sys.executable, "-m", "simgen", "serve", "--settings", settings]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                port, rounds = int(server.stdout.readline().rpartition(":")[2]), []
                served = (lambda: sum(psutil.Process(server.pid).cpu_times()[:2])) if options.cpu_time else None
                clock = (lambda: time.process_time() + served()) if served else time.perf_counter
                with_simgen(port, camera, 1, clock)  # the server builds its world
                for _ in range(options.rounds):
                    seconds, kept, tries, jobs = with_simgen(port, camera, clips, clock)
                    rounds.append([seconds, *(with_official(options.python, port, job, kept, served) for job in jobs)])
            finally:
                server.terminate()
    ours, *theirs = clips / np.median(rounds, axis=0)
    counts = [sum(name == "capture" for name, _ in job) / clips for job in jobs]
    cells = [
        f"{rate:.2f} ({ours / rate:.1f}x), {count:.0f} captures" for rate, count in zip(theirs, counts, strict=True)
    ]
    print(f"| {camera.width}x{camera.height} | {clips} of {tries} | {ours:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="of the official client's environment")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true")
    options = parser.parse_args()
    print("| Frames | Paths accepted | simgen, clips/s | Official client, same job | Filming alone |")
    print("|---|---|---|---|---|")
    compare(options, Camera(), 30)
    compare(options, Camera(width=320, height=240), 5)
