import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dorsalnet
from shards.dataset import ClipDataset
from shards.store import Store
from tests.train.synthetic import make_corpus
from train import loop
from train.evaluation import evaluate
from train.loop import train
from trajectories.errors import InputError, RunError

QUICK = {"epochs": 2, "batch_size": 8, "device": "cpu"}  # 13 steps an epoch


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def weights(run):
    return [(run / name).read_bytes() for name in ("last.safetensors", "best.safetensors")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    train(corpus, run, QUICK)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_the_folder_records_the_run(corpus, finished):
    assert tomllib.loads((finished / "config.toml").read_text()).items() >= (QUICK | {"head": "mean"}).items()
    assert json.loads((finished / "corpus.json").read_text())["clips"] == 142
    lines = metrics(finished)
    assert [(line["epoch"], line["clips"]) for line in lines] == [(1, 100), (2, 200)]
    board = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("val_loss")] == pytest.approx([line["val_loss"] for line in lines])
    scores = evaluate(finished, corpus, "val").summary()["targets"].values()
    best = min(line["val_loss"] for line in lines)
    assert sum(score["cross_entropy"] for score in scores) / 5 == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("extra", [{}, {"recipe": "paper", "head": "spatial", "weight_decay": 0.1, "cache": False}])
def test_an_interrupted_run_ends_with_the_same_weights(corpus, tmp_path, extra):
    train(corpus, tmp_path / "whole", QUICK | extra)
    with pytest.raises(KeyboardInterrupt):
        train(
            corpus,
            tmp_path / "cut",
            QUICK | extra,
            lambda clips, *_: clips == 100 and signal.raise_signal(signal.SIGTERM),
        )
    seen = []
    train(corpus, tmp_path / "cut", watch=lambda clips, *_: seen.append(clips))
    assert seen == [200], "it had stopped in the middle of the second epoch"
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")


def test_a_crash_repeats_no_metrics(corpus, finished, tmp_path, monkeypatch):
    def crash(clips, *_):
        if clips > 100:
            raise OSError

    monkeypatch.setattr(loop, "RECORD_STEPS", 5)
    with pytest.raises(OSError):
        train(corpus, tmp_path, QUICK, crash)
    assert metrics(tmp_path)[-1]["step"] == 20
    train(corpus, tmp_path, QUICK)
    assert [line["step"] for line in metrics(tmp_path)] == [5, 10, 13, 15, 20, 25, 26]
    assert weights(tmp_path) == weights(finished)


def test_a_finished_run_stays_and_more_epochs_extend_it(corpus, run, tmp_path):
    before = weights(run)
    assert train(corpus, run).clips == 200 and weights(run) == before
    assert train(shutil.copytree(corpus, tmp_path / "moved"), run, {"Epochs": 3}).clips == 300
    assert weights(run)[0] != before[0]


def test_what_would_spoil_a_run_is_refused_and_changes_nothing(corpus, run, tmp_path):
    other, before = make_corpus(tmp_path / "other", 8, 0, 0), contents(tmp_path)
    for source, folder, settings, message in [
        (corpus, run, {"head": "spatial"}, 'head = "mean", not "spatial"'),
        (corpus, run, {"recipe": "paper"}, "recipe"),
        (corpus, run, {"epochs": 1}, "reached epoch 2"),
        (corpus, run, {"epoch": 3}, "Did you mean 'epochs'"),
        (other, run, {}, "other clips"),
        (corpus, other, {}, "not a run"),
        (corpus, tmp_path / "new", {"learning_rate": float("nan")}, "learning_rate"),
        (run, tmp_path / "new", {}, "not a corpus"),
    ]:
        with pytest.raises(InputError, match=message):
            train(source, folder, settings)
    with Store(run).locked(), pytest.raises(InputError, match="Another run"):
        train(corpus, run)
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_weights_without_their_checkpoint_are_not_trained_over(corpus, run):
    (run / "checkpoint.safetensors").unlink()
    with pytest.raises(InputError, match="no checkpoint"):
        train(corpus, run, QUICK)


def test_divergence_ends_the_run_and_keeps_the_checkpoint(corpus, run, monkeypatch):
    before = weights(run)
    monkeypatch.setattr(loop, "learning_rate", lambda *_: float("inf"))
    with pytest.raises(RunError, match="diverged"):
        train(corpus, run, {"epochs": 3})
    assert weights(run) == before


def test_it_learns_rates_beyond_the_papers_bins(tmp_path):
    motion = {"yaw_rate_deg": {"uniform": [100, 700]}, "pitch_rate_deg": 0, "speed": {"uniform": [5, 40]}}
    corpus = make_corpus(tmp_path / "corpus", 200, 0, 40, camera={"fps": 400, "width": 24, "frames": 4}, motion=motion)
    train(corpus, tmp_path / "run", {"epochs": 12, "batch_size": 16, "device": "cpu"})
    model, labels = dorsalnet.load(tmp_path / "run"), ClipDataset(corpus).labels
    assert (model.fps, model.width, model.frames) == (400, 24, 4)
    assert all(bins.holds(labels[target]).all() for target, bins in model.spec.bins.items())
    scores = evaluate(model, corpus).summary()["targets"]
    assert scores["yaw_rate"]["r"] > 0.8 and scores["yaw_rate"]["mae"] < 0.6 * scores["yaw_rate"]["guess"]["mae"]
    assert scores["pitch_rate"]["r"] is None and scores["pitch_rate"]["mae"] < 0.001


def launch_by_hand(command, folder, ranks=2):
    """Ranks with the variables that torchrun gives them, meeting at a store that listens on loopback alone."""
    server = socket.create_server(("127.0.0.1", 0))
    port = server.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=server.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared |= {"WORLD_SIZE": str(ranks), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    with ThreadPoolExecutor(ranks) as pool:
        return list(
            pool.map(
                lambda rank: launch([sys.executable, *command], folder, shared | {"RANK": str(rank)}), range(ranks)
            )
        )


def launch_with_torchrun(command, folder):
    """torchrun listens on every interface, so it gets a network of its own that has only loopback."""
    private = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or launch([*private, "true"], folder, {}).returncode:
        pytest.skip("needs a private network namespace")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    return [launch([*private, *torchrun, "--master-port=29500", *command], folder, {"GLOO_SOCKET_IFNAME": "lo"})]


def launch(command, folder, variables):
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("launcher", [launch_by_hand, launch_with_torchrun])
def test_two_ranks_train_as_one_from_a_folder_with_a_train_py(corpus, finished, tmp_path, launcher):
    (tmp_path / "train.py").write_text("raise SystemExit('the wrong train')")
    options = [f"--set={key}={value}" for key, value in QUICK.items()]
    done = launcher(["-m", "simgen", "train", corpus, "run", *options], tmp_path)
    assert not any(process.returncode for process in done), [process.stderr for process in done]
    assert "cpu x 2" in done[0].stderr and "".join(process.stdout for process in done).count("200 clips") == 1
    lines = metrics(tmp_path / "run")
    assert [line["step"] for line in lines] == [13, 26]
    assert lines[0]["train_loss"] == pytest.approx(metrics(finished)[0]["train_loss"], abs=0.1)
    scores = evaluate(tmp_path / "run/last.safetensors", corpus, "val").summary()["targets"].values()
    assert sum(score["cross_entropy"] for score in scores) / 5 == pytest.approx(lines[-1]["val_loss"], abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("extra", [{}, {"recipe": "paper"}, {"head": "spatial", "weight_decay": 0.1}])
def test_cuda_graphs_take_the_same_steps_as_plain_calls(corpus, tmp_path, monkeypatch, extra):
    settings = QUICK | extra | {"device": "cuda", "precision": "float32", "learning_rate": 1e-3}
    with pytest.raises(KeyboardInterrupt):
        train(corpus, tmp_path / "graphed", settings, lambda *_: signal.raise_signal(signal.SIGTERM))
    train(corpus, tmp_path / "graphed")
    monkeypatch.setattr("train.run.step.Graphed", lambda function: function)
    train(corpus, tmp_path / "plain", settings)
    graphed, plain = (safetensors.torch.load(weights(tmp_path / name)[0]) for name in ("graphed", "plain"))
    head = "head.read.3.weight" if "head" in extra else "head.weight"
    assert (graphed[head] - plain[head]).abs().mean() < 2e-4
    assert metrics(tmp_path / "graphed")[-1]["val_loss"] == pytest.approx(
        metrics(tmp_path / "plain")[-1]["val_loss"], abs=0.01
    )
