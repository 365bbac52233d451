"""`--set instance...`, and the settings.json of `simgen init`."""

import json

import pytest

import simgen
from simgen.config.overrides import parse_assignments
from tests.unreal_envs.rigging import YARD, attached, record_and_compare, running


def test_a_key_of_instance_is_set_in_airsims_environments_alone():
    table = {"environments": [YARD, {"world": "forest"}, {"Simulator": " AirSim", "map": "Blocks"}]}
    first, _, last = simgen.load_config(table, overrides=parse_assignments(["instance.gpus=[0]"])).environments
    assert first.instance.gpus == last.instance.gpus == (0,)
    with pytest.raises(simgen.InputError, match=r"instance\.gpus would have no effect"):
        simgen.load_config(overrides={"instance.gpus": [0]})


def test_an_instance_records_under_the_settings_that_init_writes(tmp_path, cli, simulator):
    config = simgen.init(tmp_path / "attach.toml", "airsim")
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert (settings["ApiServerPort"], settings["CameraDefaults"]["CaptureSettings"][1]["Width"]) == (41451, 112)

    changes = ["camera.width=24", "camera.height=16", "environments.gamma=2", "instance.attach=localhost:5000"]
    result = cli("init", tmp_path / "small.json", "--config", config, *(f"--set={one}" for one in changes))
    assert result.returncode == 0, result.stderr
    settings = json.loads((tmp_path / "small.json").read_text())
    scene = settings["CameraDefaults"]["CaptureSettings"][1]
    assert (settings["ApiServerPort"], scene["TargetGamma"]) == (5000, 2)
    assert scene["AutoExposureSpeed"] == scene["AutoExposureSpeedUp"] == scene["AutoExposureSpeedDown"] == 100
    with running(settings=settings) as api:
        record_and_compare(simulator, attached(api))


def test_init_writes_over_no_settings_and_ignores_no_option(tmp_path):
    (tmp_path / "settings.json").write_text("mine")
    with pytest.raises(simgen.InputError, match=r"settings\.json: File exists"):
        simgen.init(tmp_path / "attach.toml", "airsim")
    with pytest.raises(simgen.InputError, match=r"no \.json file"):
        simgen.init(tmp_path / "attach.toml", overrides={"clips": 3})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
