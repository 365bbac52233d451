"""What the tests of AirSim share: stand-in instances, in this process or as packaged maps, and a clip to record."""

import json
import os
import shlex
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from simgen.serve.server import Server
from simgen.serve.settings import ServedSettings
from tests.unreal_envs import fake
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.paths.straight import Glide
from trajectories.trajectory import Trajectory
from unreal_envs import AirSimEnvironment, airsim_settings

CAMERA = Camera(width=24, height=16, frames=4)
MOTION = Glide(heading_yaw=0.3, heading_pitch=0.1, yaw_rate=2, pitch_rate=-0.4, speed=3, height=1.6, gaze_pitch=-0.2)
YARD = {"simulator": "airsim", "map": "Yard", "length": 6, "width": 6, "settle_weather_s": 0}


def official_python():
    """The Python that has the official AirSim client and PyTables."""
    if not os.environ.get("SIMGEN_AIRSIM_PYTHON"):
        pytest.skip("needs the official AirSim client and PyTables: set SIMGEN_AIRSIM_PYTHON (see .ci/airsim-client)")
    return os.environ["SIMGEN_AIRSIM_PYTHON"]


@contextmanager
def running(dialect="airsim-1.8", camera=CAMERA, settings=None, render=fake.yard, **faults):
    """An instance in this process. Its `port`, `address` and `server` are added to it."""
    api = fake.FakeApi(ServedSettings.model_validate(settings or airsim_settings(camera)), render, dialect, faults)
    with Server("127.0.0.1", 0, api.methods()) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        api.server, api.port = server, server.server_address[1]
        api.address = f"127.0.0.1:{api.port}"
        try:
            yield api
        finally:
            api.release.set()
            server.shutdown()


def attached(*apis, instance=None, **keys):
    options = {"attach": [api.address for api in apis]} | (instance or {})
    return AirSimEnvironment.parse(YARD | keys | {"instance": options})


class PackagedMap:
    """A folder like one of AirSim's releases: a script that runs a binary as its child."""

    def __init__(self, folder, *launches, dialect="airsim-1.8", world=None, binary=None):
        self.folder = folder
        self.script = folder / "LinuxNoEditor" / "Yard.sh"
        self.script.parent.mkdir(parents=True)
        plan = folder / "plan.json"
        plan.write_text(json.dumps({"dialect": dialect, "world": world, "launches": launches or [{}]}))
        binary = binary or [sys.executable, fake.__file__, plan]
        self.script.write_text(f'#!/bin/sh\n{shlex.join(map(str, binary))} "$@"\nexit $?\n')
        self.script.chmod(0o755)

    def table(self, instance=None, **keys):
        options = {"script": str(self.folder), "logs": str(self.folder / "logs")} | (instance or {})
        return YARD | keys | {"instance": options}

    def environment(self, instance=None, **keys):
        return AirSimEnvironment.parse(self.table(instance, **keys))

    @property
    def launches(self):
        file = self.folder / "launches"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def processes(self):
        """Everything alive that was started from this map."""
        return [
            process
            for process in psutil.process_iter(["cwd", "status"])
            if Path(process.info["cwd"] or "/").is_relative_to(self.folder) and process.info["status"] != "zombie"
        ]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def record(simulator, poses, conditions):
    """The footage of a path, or None on a collision."""
    shot = simulator.plan(Trajectory(np.arange(len(poses)) / simulator.camera.fps, poses), conditions)
    return shot and simulator.film([shot])[0]


def record_and_compare(simulator, environment, clips=2):
    """Record clips as a worker does, and hold every pixel against the scene itself."""
    camera = simulator.camera
    for index in range(clips):
        spot = simulator.enter(environment, 0).draw_spot(stream(index))
        assert spot[2] == pytest.approx(fake.GROUND, abs=2e-3)
        poses, conditions = MOTION.poses(spot, index, camera.times), environment.conditions.draw(index)
        footage = record(simulator, poses, conditions)
        truth = [fake.yard(camera, pose, conditions) for pose in poses]
        assert np.abs(footage.rgb.astype(int) - np.concatenate([one.rgb for one in truth])).max() <= 1
        np.testing.assert_allclose(footage.depth, np.concatenate([one.depth for one in truth]), rtol=1e-3)
