"""Whole corpora from AirSim's protocol, through `simgen generate`."""

import subprocess
import sys

import numpy as np
import pytest
import tomli_w

from shards.clip import decode
from shards.store import Store
from shards.tar import read_shard
from shards.verify import verify
from simgen import Scene
from simgen.config.corpus import load_config
from simgen.config.template import init
from simgen.run.generation import generate
from tests.unreal_envs.fake import DIALECTS, GROUND, yard
from tests.unreal_envs.rigging import CAMERA, YARD, PackagedMap, eventually, running
from trajectories.errors import RunError
from trajectories.flow import flow_from_depth


def configuration(*environments, **keys):
    table = {"camera": CAMERA.model_dump(), "splits": {"val": 0, "test": 0}, "outputs": ["depth", "flow"]}
    return table | keys | {"environments": list(environments)}


def clips_of(corpus):
    return [decode(*clip) for shard in verify(corpus).shards for clip in read_shard(Store(corpus), shard)]


def test_two_actors_record_the_embedded_simulators_frames_in_every_dialect(tmp_path, cli):
    maps = {dialect: PackagedMap(tmp_path / dialect, dialect=dialect, world="neighborhood") for dialect in DIALECTS}
    maps["serve"] = PackagedMap(tmp_path / "serve", binary=[sys.executable, "-m", "simgen", "serve"])
    keys = {"length": 60, "width": 60, "weather": True, "time_of_day": True, "conditions": {"season": "winter"}}
    tables = [one.table({"gpus": [0, 1], "restarts": 0}, name=name, **keys) for name, one in maps.items()]
    (tmp_path / "config.toml").write_text(tomli_w.dumps(configuration(*tables, clips=8, shard_size=4)))
    embedded = Scene("neighborhood")

    result = cli("generate", tmp_path / "corpus", "--config", tmp_path / "config.toml", "--workers", 2)
    assert result.returncode == 0, result.stderr
    assert not [process for one in maps.values() for process in one.processes()]
    adapters = {
        word for one in maps.values() for launch in one.launches for word in launch["arguments"] if "Adapter" in word
    }
    assert adapters == {"-GraphicsAdapter=0", "-GraphicsAdapter=1"}

    clips = clips_of(tmp_path / "corpus")
    assert {clip.info["environment"] for clip in clips} == set(maps)
    for clip in clips:
        hour = round(clip.info["conditions"]["hour"] * 3600) / 3600
        poses, shown = np.array(clip.info["poses"]), clip.info["conditions"] | {"hour": hour, "snow": 1, "cloud": 0.3}
        truth = [embedded.render(pose[None], CAMERA, shown, ["depth"]) for pose in poses]
        depth = np.concatenate([one.depth for one in truth])
        assert np.abs(clip.rgb.astype(int) - np.concatenate([one.rgb for one in truth])).max() <= 1
        np.testing.assert_allclose(clip.depth, np.where(depth > 1000, np.inf, depth), rtol=1e-3)
        np.testing.assert_allclose(clip.flow, flow_from_depth(depth, poses, CAMERA.intrinsics), atol=0.01)


def test_faults_leave_no_trace_in_a_corpus_and_instances_may_change_on_resuming(tmp_path, impatient):
    faults = [{"crash": [13], "empty": [4], "frozen": [7]}, {"busy_port": True}, {"hang": [9], "stale_pose": [5]}, {}]
    packaged = PackagedMap(tmp_path / "map", *faults)
    troubled = generate(tmp_path / "troubled", configuration(packaged.table({"timeout_s": 3}), clips=6))
    assert len(packaged.launches) == 4 and eventually(lambda: not packaged.processes())
    assert str(tmp_path) not in troubled.model_dump_json()

    for clips in (3, 6):
        with running() as api:
            calm = generate(tmp_path / "calm", configuration(YARD | {"instance": {"attach": api.address}}, clips=clips))
    assert troubled.shards == calm.shards
    for clip in clips_of(tmp_path / "troubled"):
        poses = np.array(clip.info["poses"])
        assert np.abs(clip.rgb.astype(int) - [yard(CAMERA, pose, {}).rgb[0] for pose in poses]).max() <= 1
        assert clip.info["height"] == pytest.approx(GROUND - poses[:, 2, 3].mean(), abs=2e-3)


def test_one_corpus_mixes_simulators_with_the_same_labels_on_no_more_workers_than_instances(tmp_path):
    with running() as api:
        mixed = configuration(
            YARD | {"instance": {"attach": api.address}}, {"world": "neighborhood"}, clips=4, shard_size=2
        )
        generate(tmp_path / "mixed", mixed, workers=8)
    generate(tmp_path / "embedded", mixed, world="neighborhood", workers=1)
    assert {clip.info["environment"] for clip in clips_of(tmp_path / "mixed")} == {"Yard", "neighborhood"}
    first, second = (
        {clip.key: clip.info["speed"] for clip in clips_of(tmp_path / name)} for name in ("mixed", "embedded")
    )
    assert first == second


def test_an_instance_that_fails_under_a_python_path_is_not_blamed_on_the_file(tmp_path, impatient):
    (tmp_path / "motion.py").write_text("def path(rng, times, scene):\n    scene.raycast((0, 0, -77), (1, 0, 0))\n")

    def failing_up_high(camera, pose, conditions):
        assert pose[2, 3] != -77, "out of memory"
        return yard(camera, pose, conditions)

    with running(render=failing_up_high) as api, pytest.raises(RunError, match="The AirSim of Yard failed"):
        environment = YARD | {"instance": {"attach": api.address, "restarts": 0}}
        generate(tmp_path / "out", configuration(environment, clips=1, motion={"path": str(tmp_path / "motion.py")}))


def test_killing_the_driver_ends_every_instance(tmp_path):
    packaged = PackagedMap(tmp_path / "map", {"hang": [5]})
    config = tmp_path / "config.toml"
    config.write_text(tomli_w.dumps(configuration(packaged.table({"timeout_s": 600}), clips=4, shard_size=2)))
    command = [sys.executable, "-m", "simgen", "generate", tmp_path / "corpus", "--config", config, "--workers", "2"]
    with subprocess.Popen(command) as driver:
        try:
            assert eventually(lambda: len(packaged.launches) == 2)
        finally:
            driver.kill()
    assert eventually(lambda: not packaged.processes())


def test_the_papers_preset_is_the_papers_mix(tmp_path):
    config = load_config(init(tmp_path / "paper.toml", "paper-airsim"))
    mix = [(one.map, one.weight, one.conditions.draw(0).get("season")) for one in config.environments]
    assert mix == [*(("AirSimNH", 3, season) for season in ("summer", "autumn", "winter")), ("TrapCamera", 5, None)]
    assert (config.clips, config.camera) == (39_645, load_config().camera)
