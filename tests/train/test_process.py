"""Training among other processes, in too little memory, and within a caller's program."""

import json
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from tests.train.objectives.scenes import make_scenes
from tests.train.synthetic import make_corpus
from tests.train.test_loop import QUICK, launch, launch_by_hand, metrics, weights
from train.evaluation import evaluate
from train.hardware import ISA_LIMITS, has_bfloat16
from train.loop import train
from train.objectives import OBJECTIVES
from train.objectives.self_motion import SelfMotion
from trajectories.errors import InputError, RunError

GROUP_SCRIPT = """
import json, sys
import pytest, torch, torch.distributed as dist
from train.loop import train

corpus, settings, hook = sys.argv[1], json.loads(sys.argv[2]), sys.excepthook
for run in ("first", "second"):
    train(corpus, run, settings)
    assert not dist.is_initialized() and sys.excepthook is hook

dist.init_process_group("gloo")
train(corpus, "within", settings)
with pytest.raises(ValueError, match="same corpus, run and settings"):
    train(corpus, f"own{dist.get_rank()}", settings)
train(corpus, "curriculum", {"batch_size": 4, "device": "cpu", "stages": json.loads(sys.argv[3])})
dist.all_reduce(total := torch.ones(()))
assert total == 4
dist.barrier()
"""


def test_four_ranks_share_five_validation_clips_in_their_own_group_or_the_callers(tmp_path):
    corpus = make_scenes(tmp_path / "corpus", {"train": 8, "val": 5})
    settings = {"epochs": 1, "batch_size": 4, "device": "cpu", "precision": "float32"}
    stages = [
        {"objective": name, "epochs": 1} | ({"labelled": 1} if "labelled" in kind.Settings.model_fields else {})
        for name, kind in OBJECTIVES.items()
    ]
    done = launch_by_hand(["-c", GROUP_SCRIPT, corpus, json.dumps(settings), json.dumps(stages)], tmp_path, 4)
    assert not any(process.returncode for process in done), [process.stderr for process in done]
    assert weights(tmp_path / "first") == weights(tmp_path / "second") == weights(tmp_path / "within")
    scores = evaluate(tmp_path / "within", corpus, "val").summary()["targets"].values()
    loss = sum(score["cross_entropy"] for score in scores) / 5
    assert metrics(tmp_path / "within")[-1]["val_loss"] == pytest.approx(loss, abs=1e-4)
    assert len(metrics(tmp_path / "curriculum")) == len(OBJECTIVES)


CALLER_SCRIPT = """
import os, random, signal, sys
import numpy as np, torch
from train.evaluation import evaluate
from train.linear_probe import linear_probe
from train.loop import train

def state():
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    flags = torch.is_grad_enabled(), torch.get_num_threads(), torch.backends.cudnn.benchmark, torch.initial_seed()
    return generators, flags, dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

torch.manual_seed(5)
torch.set_grad_enabled(False)
before, corpus = state(), sys.argv[1]
stages = [{"objective": name, "epochs": 1} for name in ("deep_cluster", "self_motion")]
for call in (
    lambda: train(corpus, "run", {"batch_size": 50, "stages": stages}),
    lambda: evaluate("run", corpus),
    lambda: linear_probe("untrained", corpus, layers=["layer1"]),
):
    call()
    assert state() == before
"""


def test_the_callers_process_is_left_as_it_was(corpus, tmp_path, monkeypatch):
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    done = launch([sys.executable, "-c", CALLER_SCRIPT, corpus], tmp_path, {})
    assert not done.returncode, done.stderr


@pytest.mark.parametrize("variable", ISA_LIMITS)
def test_bfloat16_is_not_chosen_where_it_would_be_emulated(monkeypatch, variable):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    for name in ISA_LIMITS:
        monkeypatch.delenv(name, raising=False)
    for limit, chosen in {"AVX2": False, "avx2_vnni": False, "AVX512_CORE": False, "AVX512_CORE_BF16": True}.items():
        monkeypatch.setenv(variable, limit)
        assert has_bfloat16(torch.device("cpu")) == chosen
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert not has_bfloat16(torch.device("cpu"))


@pytest.mark.parametrize("allocate", [torch.empty, bytearray])
def test_a_failed_allocation_names_batch_size(corpus, tmp_path, monkeypatch, allocate):
    monkeypatch.setattr(SelfMotion, "loss", lambda *_: allocate(2**58))
    with pytest.raises(RunError, match="smaller batch_size"):
        train(corpus, tmp_path, QUICK)


def test_a_step_that_cannot_fit_is_refused_and_one_that_can_is_undisturbed(corpus, tmp_path, monkeypatch):
    settings = QUICK | {"epochs": 1, "cache": False}
    train(corpus, tmp_path / "roomy", settings)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=4e6))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    train(corpus, tmp_path / "tight", settings)
    assert weights(tmp_path / "tight") == weights(tmp_path / "roomy")
    with pytest.raises(InputError, match=r"100 clips needs .* smaller batch_size"):
        train(corpus, tmp_path / "large", settings | {"batch_size": 100})
    assert not (tmp_path / "large").exists()


def test_a_lone_clip_too_small_for_batch_norm_names_batch_size(tmp_path):
    corpus = make_corpus(tmp_path / "corpus", 3, 0, 0, camera={"width": 4, "height": 4})
    with pytest.raises(InputError, match="larger batch_size"):
        train(corpus, tmp_path / "run", QUICK | {"batch_size": 2})
