import pytest

import simgen
from shards.manifest import Manifest
from shards.store import Store
from simgen import generation, machine


@pytest.mark.parametrize(
    ("gpu", "clips", "local", "device"),
    [
        (True, 10_000, True, "cuda"),
        (False, 10_000, True, "cpu"),
        (True, 100, True, "cpu"),
        (True, 10_000, False, "cpu"),
    ],
)
def test_a_large_local_run_takes_the_gpu(tmp_path, monkeypatch, gpu, clips, local, device):
    monkeypatch.setattr(machine, "has_gpu", lambda: gpu)
    assert generation._pick_device(simgen.load_config(clips=clips), Store(tmp_path), local=local) == device


@pytest.mark.parametrize("begun", ["cpu", "cuda"])
def test_a_corpus_keeps_the_device_that_it_was_begun_on(tmp_path, monkeypatch, begun):
    monkeypatch.setattr(machine, "has_gpu", lambda: begun == "cpu")
    Manifest(config={"device": begun}).write(Store(tmp_path))
    assert generation._pick_device(simgen.Config(), Store(tmp_path), local=True) == begun


def test_the_manifest_names_the_device_that_was_used(tmp_path):
    assert simgen.generate(tmp_path, clips=1, world="blocks").config["device"] == "cpu"
