"""Which GPU a map is launched on. None is needed: Ray only counts them, and stand-in maps note their arguments."""

import subprocess
import sys

import pytest
import tomli_w

import simgen
from simgen.run.gpu_share import gpu_share, on_given_gpu
from tests.simgen.run.rig import cluster
from tests.unreal_envs.rigging import CAMERA, YARD, PackagedMap, eventually
from unreal_envs.settings import InstanceSettings


@pytest.fixture
def four_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr("unreal_envs.gpus._installed", lambda: 4)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-aa11; echo GPU-bb22; echo GPU-cc33; echo GPU-dd44\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "adapters"),
    [(None, (0, 1, 2, 3)), ("2", (2,)), ("3, 1", (3, 1)), ("1,-1,2", (1,)), ("GPU-cc33,GPU-a", (2, 0))],
)
def test_maps_keep_to_the_visible_gpus(four_gpus, monkeypatch, visible, adapters):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert (InstanceSettings().adapters(), InstanceSettings().max_instances()) == (adapters, 2 * len(adapters))
    assert InstanceSettings(gpus=[5]).adapters() == (5,)


@pytest.mark.parametrize(("visible", "cause"), [("", "no GPU"), ("-1", "no GPU"), ("MIG-1", "lists no GPU 'MIG-1'")])
def test_a_hidden_gpu_is_not_taken(four_gpus, monkeypatch, visible, cause):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(simgen.InputError, match=cause):
        InstanceSettings().adapters()


def config_with(**instance):
    return simgen.load_config({"environments": [{"world": "forest"}, YARD | {"instance": instance}]})


@pytest.mark.parametrize(
    ("instance", "counted", "share"),
    [
        ({}, 8, 0.5),
        ({}, 0, 0.5),  # it waits for a node that has one
        ({"per_gpu": 3, "gpus": [1]}, 8, 0.3333),
        ({"gpus": [0]}, 0, 0),
        ({"attach": "localhost"}, 8, 0),
        ({}, None, 0),
    ],
)
def test_a_worker_asks_a_cluster_for_its_share_of_a_gpu(instance, counted, share):
    assert gpu_share(config_with(**instance), counted) == share


def test_on_a_cluster_gpus_gives_the_adapter_of_the_gpu_that_ray_chose(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert on_given_gpu(config_with(gpus=[3, 2])).environments[1].instance.adapters() == (2,)
    with pytest.raises(simgen.InputError, match="Ray gave a worker GPU 1"):
        on_given_gpu(config_with(gpus=[0]))


def test_a_head_with_no_gpu_fills_the_gpus_of_its_cluster(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    packaged, config = PackagedMap(tmp_path / "map", {"hang": True}), tmp_path / "config.toml"
    table = {"camera": CAMERA.model_dump(), "clips": 8, "shard_size": 1}
    config.write_text(tomli_w.dumps(table | {"environments": [packaged.table({"timeout_s": 600})]}))
    with cluster(1) as nodes:
        nodes.add_node(num_cpus=8, num_gpus=2)
        command = [sys.executable, "-m", "simgen", "generate", tmp_path / "corpus", "--config", config]
        with subprocess.Popen([*command, "--address", nodes.address]) as driver:
            try:
                assert eventually(lambda: len(packaged.launches) >= 4)
            finally:
                driver.kill()
    given = [(one["gpu"], word) for one in packaged.launches for word in one["arguments"] if "Adapter" in word]
    assert sorted(given) == [(gpu, f"-GraphicsAdapter={gpu}") for gpu in "0011"]
    assert eventually(lambda: not packaged.processes())
