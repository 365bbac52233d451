"""Launching stand-ins that are packaged like AirSim's maps."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.unreal_envs.rigging import CAMERA, PackagedMap, eventually, record_and_compare
from trajectories.errors import InputError, RunError
from unreal_envs.launcher import free_port
from unreal_envs.simulator import AirSimSimulator


def test_an_instance_is_private_offscreen_and_on_its_workers_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    packaged = PackagedMap(tmp_path / "a map", {"slow_start": 0.5}, dialect="airsim-1.4")
    summer = packaged.environment({"gpus": [3, 1], "arguments": "-vulkan"}, weather=True)
    winter = packaged.environment(
        {"gpus": [3, 1], "arguments": "-vulkan"}, weather=True, conditions={"season": "winter"}
    )
    with closing(AirSimSimulator(CAMERA, worker=3)) as simulator:
        record_and_compare(simulator, summer)
        record_and_compare(simulator, winter)
        assert len(packaged.processes()) == 3  # the script, its binary and the guard
    assert not packaged.processes()

    (launch,) = packaged.launches
    home = Path(launch["variables"].pop("HOME"))
    assert launch["variables"] == {"TZ": "PST8", "SDL_VIDEODRIVER": None}
    assert {"-RenderOffscreen", "-GraphicsAdapter=1", "-vulkan"} <= set(launch["arguments"])
    assert home.parent == packaged.folder / "logs" and (home / "airsim.log").exists()
    settings = json.loads((home / "Documents/AirSim/settings.json").read_text())
    assert (settings["LocalHostIp"], settings["ViewMode"]) == ("127.0.0.1", "NoDisplay")
    assert settings["ApiServerPort"] != 41451


@pytest.mark.parametrize(
    ("dialect", "first", "cause"),
    [
        ("airsim-1.8", {"hang": [5]}, "hung"),
        ("cosys", {"crash": [9]}, "crashed"),
        ("colosseum", {"empty": list(range(4, 99))}, "empty 0x0 image"),
        ("airsim-1.8", {"busy_port": True}, "another program took its port"),
        ("airsim-1.4", {"busy_port": True}, "another program took its port"),
    ],
)
def test_a_failed_instance_is_replaced_and_the_clip_redone(
    tmp_path, simulator, impatient, caplog, dialect, first, cause
):
    packaged = PackagedMap(tmp_path, first, {}, dialect=dialect)
    record_and_compare(simulator, packaged.environment({"timeout_s": 3 if "hang" in first else 30}))
    failed, _ = packaged.launches
    assert cause in caplog.text and cause in Path(failed["variables"]["HOME"], "failure.txt").read_text()
    assert failed["pid"] not in [process.pid for process in packaged.processes()]
    simulator.close()
    assert eventually(lambda: not packaged.processes())


def test_restarts_are_bounded_and_the_error_shows_the_log(tmp_path, simulator):
    packaged = PackagedMap(tmp_path, {"crash": [4]})
    with pytest.raises(RunError, match=r"(?s)crashed.*after 1 restarts.*airsim\.log.*Signal 11 caught"):
        record_and_compare(simulator, packaged.environment({"restarts": 1}))
    assert len(packaged.launches) == 2 and not packaged.processes()


def test_restart_every_starts_afresh_between_clips(tmp_path, simulator):
    packaged = PackagedMap(tmp_path)
    record_and_compare(simulator, packaged.environment({"restart_every": 2}), clips=4)
    assert len(packaged.launches) == 2


@pytest.mark.parametrize(
    ("shell", "error", "cause"),
    [
        ("echo Refusing to run with the root privileges.; exit 1", InputError, "refuses to run as root.*--user"),
        ("echo No Vulkan device >&2; exit 3", RunError, "(?s)exited with code 3.*No Vulkan device"),
        ("sleep 600 & sleep 600", RunError, r"did not open its port within 0.5 s \(instance.start_timeout_s\)"),
    ],
)
def test_a_map_that_does_not_start_says_why(tmp_path, simulator, shell, error, cause):
    packaged = PackagedMap(tmp_path, binary=["sh", "-c", shell])
    with pytest.raises(error, match=cause):
        simulator.enter(packaged.environment({"restarts": 0, "start_timeout_s": 0.5 if "sleep" in shell else 60}), 0)
    assert not packaged.processes()


def test_an_instance_with_other_settings_is_refused(tmp_path, simulator):
    packaged = PackagedMap(tmp_path, {"other_settings": True})
    with pytest.raises(InputError, match=r"loaded other settings.*settings\.json beside"):
        simulator.enter(packaged.environment({"restarts": 0}), 0)


def test_an_instance_that_falls_back_on_the_default_port_is_ended_at_once(tmp_path, simulator, monkeypatch):
    port = free_port()
    monkeypatch.setattr("unreal_envs.launcher.DEFAULT_PORT", port)
    listen = f"import socket, time; server = socket.create_server(('127.0.0.1', {port})); time.sleep(600)"
    packaged = PackagedMap(tmp_path, binary=[sys.executable, "-c", listen])
    with pytest.raises(InputError, match=f"ignored its settings, and took port {port}"):
        simulator.enter(packaged.environment(), 0)
    assert not packaged.processes()


def test_killing_the_owner_ends_the_instance(tmp_path):
    packaged = PackagedMap(tmp_path, binary=["sh", "-c", "trap '' TERM HUP INT; sleep 600 & sleep 600"])
    owner = subprocess.Popen([sys.executable, "-c", OWNER, json.dumps(packaged.table())])
    try:
        assert eventually(lambda: len(packaged.processes()) >= 4)
    finally:
        psutil.Process(owner.pid).kill()
        owner.wait()
    assert eventually(lambda: not packaged.processes())


OWNER = """
import json, sys
from trajectories.camera import Camera
from unreal_envs import AirSimEnvironment
environment = AirSimEnvironment.parse(json.loads(sys.argv[1]))
environment.open_simulator(Camera(), (), 0).enter(environment, 0)
"""
