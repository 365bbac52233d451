"""Every key that is accepted has an effect, and the tables that 0.1.0 wrote are still accepted."""

import shutil
import signal
import tomllib

import pytest
import torch

from tests.released.cases import HERE
from tests.train.synthetic import make_corpus
from tests.train.test_loop import weights
from train import loop
from train.hardware import Ranks
from train.loop import train
from train.objectives import OBJECTIVES
from train.run.curriculum import make_stages, open_splits
from train.run.plan import Plan
from train.settings import TrainSettings
from trajectories.errors import InputError

OLD = HERE / "configs"  # written by 0.1.0, each with labelled = 0.75 whatever its objective


def read(file):
    return tomllib.loads(file.read_text())


def stages(*entries):
    return {"stages": [{"objective": name, "epochs": 1} | own for name, own in entries]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"labelled": 0.03}, "labelled would be ignored.* mean_teacher, label_propagation and classification"),
        ({"objective": "instance_recognition", " Head": "mean"}, "of self_motion, and not of instance_recognition"),
        ({"objective": "relative_position", "mirror": False}, "not of relative_position"),
        ({"objective": "colorization", "colour_jitter": 0}, "not of colorization"),
        ({"objective": "local_aggregation", "recluster_every": 1}, "of deep_cluster, and not"),
        ({"warm_up": 0}, "local_aggregation and label_propagation"),
        ({"backbone": "resnet18", "branch_dropout": 0.1}, "backbone dorsalnet"),
        ({"objective": "classification", "balance_labels": True}, "labelled below 1"),
        (stages(("cpc", {}), ("depth", {})) | {"temperature": 1}, "not of cpc or depth"),
        (stages(("cpc", {"labelled": 0.1}), ("mean_teacher", {})), "stages.0.labelled would be ignored.* not of cpc"),
        (stages(("cpc", {"learning_rate": 0.1})) | {"learning_rate": 1}, "a value of its own"),
        (stages(("cpc", {}), ("mean_teacher", {"labelled": 0.1})) | {"labelled": 1}, "a value of its own"),
        (stages(("cpc", {"batch_size": 4})), "stages.0: batch_size.* whole run"),
        (stages(("cpc", {}), ("mean_teacher", {"labelled": 2})), "stages.1: labelled"),
        ({"stages": [{"objective": "cpc"}]}, "epochs: this key is required"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
    ],
)
def test_a_key_without_a_use_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        Plan(table)


def test_a_key_that_the_corpus_leaves_without_a_use_is_refused_and_not_recorded(tmp_path):
    corpus = make_corpus(tmp_path / "corpus", 40, 0, 0, motion={"heading_yaw_deg": 30})
    for table, message in [({"image_size": 8}, "image tars"), ({"mirror": True}, "left and right")]:
        with pytest.raises(InputError, match=message):
            train(corpus, tmp_path / "run", table)
        assert not (tmp_path / "run").exists()
    train(corpus, tmp_path / "run", {"epochs": 1})
    assert not {"mirror", "temperature", "warm_up", "stages"} & read(tmp_path / "run/config.toml").keys()


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_objective_reads_each_of_its_keys(name, monkeypatch):
    kind = OBJECTIVES[name].Settings
    own = kind.model_fields.keys() - TrainSettings.model_fields.keys()
    plan, seen = Plan(stages((name, {"labelled": 0.75} if "labelled" in own else {}))), set()
    monkeypatch.setattr(kind, "__getattribute__", lambda one, key: seen.add(key) or object.__getattribute__(one, key))
    training, validation = open_splits(HERE / "corpus", plan)
    (stage,) = make_stages(plan, training, validation, Ranks(torch.device("cpu")), 1)
    clips = getattr(stage.objective, "known", torch.arange(2)).tolist()
    stage.objective.loss(torch.utils.data.default_collate([training[clip] for clip in clips]))
    assert own - seen <= {"recluster_every"}, "which is read between epochs"


def test_each_stage_takes_the_keys_that_it_has():
    table = stages(("instance_recognition", {}), ("self_motion", {"mirror": True}), ("mean_teacher", {}))
    plan = Plan(table | {"labelled": 0.1, "mirror": False, "recipe": "paper", "backbone": "resnet18"})
    assert [stage.mirror for stage in plan.stages] == [False, True, False] and plan.stages[2].labelled == 0.1
    assert plan.stages[1].blur and not {"branch_dropout", "clusters", "epochs"} & plan.table().keys()
    assert Plan(plan.table(), ()).stages == plan.stages


@pytest.mark.parametrize("name", [*(name for name in OBJECTIVES if name != "camera_motion"), "curriculum"])
def test_a_config_that_0_1_0_wrote_starts_a_run_and_resumes_one(name, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "POLL_STEPS", 1)
    old = OLD / f"{name}.toml"
    train(HERE / "corpus", tmp_path / "whole", read(old))
    with pytest.raises(KeyboardInterrupt):
        train(HERE / "corpus", tmp_path / "cut", read(old), lambda *_: signal.raise_signal(signal.SIGTERM))
    shutil.copy(old, tmp_path / "cut/config.toml")
    train(HERE / "corpus", tmp_path / "cut", {"labelled": 0.75})  # as in the command that began it
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    table = read(tmp_path / "cut/config.toml")
    assert Plan(table, ()).table() == table, "every key that is recorded now has a use"
    assert all(read(old)[key] == value for key, value in table.items() if key not in ("stages", "targets"))


def test_a_runs_config_is_a_start_for_another_objective_but_excuses_no_new_key(cli, tmp_path):
    done = cli("train", HERE / "corpus", tmp_path / "a", "--config", OLD / "self_motion.toml", "--set=epochs=1")
    assert "labelled is left out" in done.stderr and "temperature" not in done.stderr
    cli("train", HERE / "corpus", tmp_path / "b", "--config", tmp_path / "a/config.toml", "--set=objective=depth")
    assert "head" not in read(tmp_path / "b/config.toml")
    with pytest.raises(InputError, match="labelled would be ignored"):
        Plan(read(tmp_path / "a/config.toml") | {"labelled": 0.5})
    done = cli("train", HERE / "corpus", tmp_path / "c", "--config", OLD / "cpc.toml", "--set=head=spatial")
    assert "head would be ignored" in done.stderr
