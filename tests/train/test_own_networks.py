"""Users' own backbones, fine-tuning, frozen layers, chosen targets and lesions, through training."""

import shutil
import signal
import tomllib

import numpy as np
import pytest
import torch
from PIL import Image

import dorsalnet
from dorsalnet import Model, Spec, custom
from dorsalnet.analyses import open_model
from shards.dataset import ClipDataset
from tests.released.cases import HERE
from tests.train.test_loop import metrics, weights
from train.evaluation import evaluate, plots, report
from train.linear_probe import linear_probe
from train.loop import train
from train.objectives import OBJECTIVES
from train.targets import SIDED
from trajectories.errors import InputError
from trajectories.labels import measure_labels
from trajectories.rotations import turned
from trajectories.trajectory import Trajectory

CORPUS = HERE / "corpus"
QUICK = {"epochs": 1, "batch_size": 8, "device": "cpu", "precision": "float32"}
NETWORK = """
from pathlib import Path
from torch import nn

Path(__file__).with_name("ran").touch()

class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.v1 = nn.Sequential(nn.Conv3d(3, 6, 3, (1, 2, 2), 1), nn.BatchNorm3d(6), nn.ReLU())
        self.mt = nn.Conv3d(6, 8, 3, 2, 1)
        self.tied = self.mt

    def forward(self, clips):
        v1 = self.v1(clips.movedim(4, 1) / 128 - 1)
        return {"v1": v1, "mt": self.mt(v1).relu()}

def small():
    return Small()
"""


@pytest.fixture
def backbone(tmp_path, monkeypatch):
    monkeypatch.setattr(custom.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NETWORK)
    return "net.py:small"


@pytest.fixture(scope="module")
def clips():
    return torch.stack([clip["rgb"] for clip in ClipDataset(CORPUS, "test")])


def changed(before, after):
    return {name for name, tensor in before.state_dict().items() if not torch.equal(tensor, after.state_dict()[name])}


def test_a_users_network_trains_on_every_objective_and_sees_pixels(backbone, tmp_path, clips):
    stages = [{"objective": name, "epochs": 1} for name in reversed(OBJECTIVES) if name != "camera_motion"]
    train(CORPUS, "run", {"backbone": backbone, "stages": stages, "labelled": 0.75, "batch_size": 8, "device": "cpu"})
    assert len(metrics(tmp_path / "run")) == len(stages)
    train(CORPUS, "motion", QUICK | {"backbone": backbone, "head": "spatial"})
    model, plain = dorsalnet.load("motion"), custom.build(backbone).eval()
    plain.load_state_dict(model.backbone.network.state_dict())
    torch.testing.assert_close(model.layers(clips), plain(clips.float()))
    assert evaluate("motion", CORPUS).summary()["clips"] == len(clips)
    assert list(linear_probe("motion", CORPUS).layers) == ["v1", "mt"]


def test_a_users_network_learns_and_resumes_exactly(backbone, corpus, tmp_path):
    settings = QUICK | {"backbone": backbone, "epochs": 3, "learning_rate": 0.01}
    train(corpus, "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(corpus, "cut", settings, lambda *_: signal.raise_signal(signal.SIGTERM))
    train(corpus, "cut")
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    first, *_, last = metrics(tmp_path / "whole")
    assert last["train_loss"] < first["train_loss"]


@pytest.mark.parametrize("why", ["another user", "edited"])
def test_weights_run_no_code_that_the_user_has_not_named(backbone, tmp_path, monkeypatch, why):
    train(CORPUS, "run", QUICK | {"backbone": backbone})
    monkeypatch.setattr(custom, "_APPROVED", set())
    dorsalnet.load("run")
    if why == "edited":
        (tmp_path / "net.py").write_text(NETWORK + "# more")
    else:
        shutil.rmtree(tmp_path / "cache")
    (tmp_path / "ran").unlink()
    for call in (
        lambda: dorsalnet.load("run"),
        lambda: evaluate("run", CORPUS),
        lambda: train(CORPUS, "run", {"epochs": 2}),
        lambda: train(CORPUS, "new", {"init": "run"}),
    ):
        with pytest.raises(InputError, match="not named"):
            call()
    assert not (tmp_path / "ran").exists()
    (tmp_path / "moved").mkdir()
    shutil.move("net.py", "moved")
    assert open_model("run@moved/net.py:small").backbone.widths == {"v1": 6, "mt": 8}
    train(CORPUS, "run", {"epochs": 2, "backbone": "moved/net.py:small"})
    train(CORPUS, "new", QUICK | {"init": "run/last.safetensors", "freeze": "v1"})


@pytest.mark.parametrize("name", ["dorsalnet", "dorsalnet-spatial"])
def test_fine_tuning_starts_from_the_weights_and_keeps_a_head_that_fits(name, corpus, tmp_path, clips):
    train(corpus, tmp_path, QUICK | {"init": name, "learning_rate": 1e-9, "freeze": dorsalnet.LAYERS})
    torch.testing.assert_close(dorsalnet.load(tmp_path)(clips), dorsalnet.load(name)(clips), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("table", [{"weight_decay": 0.1}, {"objective": "mean_teacher", "labelled": 0.75}])
def test_frozen_layers_keep_their_weights_and_statistics_even_when_resumed_without_the_original(tmp_path, table):
    torch.manual_seed(0)
    dorsalnet.save(start := Model(), tmp_path / "start.safetensors")
    table = QUICK | table | {"init": tmp_path / "start.safetensors", "freeze": ["layer0", "layer1", "layer3"]}
    train(CORPUS, tmp_path / "run", table)
    (tmp_path / "start.safetensors").unlink()
    train(CORPUS, tmp_path / "run", table | {"epochs": 2})
    moved = changed(start.backbone, dorsalnet.load(tmp_path / "run/last.safetensors").backbone)
    assert moved == {name for name in start.backbone.state_dict() if name[:8] in ("blocks.0", "blocks.2", "blocks.3")}


def test_a_lesion_lasts_through_training_and_saving(tmp_path, clips):
    model = dorsalnet.lesion(dorsalnet.load("dorsalnet"), "layer2", range(16))
    assert evaluate(model, CORPUS).summary() != evaluate("dorsalnet", CORPUS).summary()
    train(CORPUS, tmp_path, QUICK | {"init": model})
    layer = dorsalnet.load(tmp_path).layers(clips)["layer2"]
    assert not layer[:, :16].any() and layer[:, 16:].any()
    assert tomllib.loads((tmp_path / "config.toml").read_text())["learning_rate"] == 0.002


def test_any_number_in_a_clip_can_be_a_target(tmp_path, clips):
    targets = ["conditions.hour", "omega_z", "speed"]
    train(CORPUS, tmp_path, QUICK | {"targets": targets})
    estimates, result = dorsalnet.load(tmp_path).predict(clips), evaluate(tmp_path, CORPUS)
    test = ClipDataset(CORPUS, "test")
    hours = [test.info(clip)["conditions"]["hour"] for clip in range(len(test))]
    scores = result.summary()["targets"]
    assert set(scores) == set(estimates) == set(targets) and "omega_z" in report.as_text(result.summary())
    assert scores["conditions.hour"]["mae"] == pytest.approx(np.abs(estimates[targets[0]].numpy() - hours).mean(), 1e-4)
    assert "mirror" not in tomllib.loads((tmp_path / "config.toml").read_text())
    plots.plot(result, tmp_path / "plot.png")
    assert Image.open(tmp_path / "plot.png").width == 3 * 360


def test_a_mirror_changes_the_sign_of_just_the_sided_labels_of_a_rolling_path():
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[0, :3, :3] = turned(np.roll(np.eye(3), 1, 0), np.array([0.2, 0.1, 0.3]))
    poses[1, :3] = np.c_[turned(poses[0, :3, :3], np.array([0.03, 0.02, 0.05])), [0.3, 0.1, 0.2]]
    mirrored = np.diag([1, -1, 1, 1]) @ poses @ np.diag([-1, 1, 1, 1])
    one, other = (measure_labels(Trajectory(np.array([-0.1, 0.1]), path)) for path in (poses, mirrored))
    assert other == pytest.approx({name: -value if name in SIDED else value for name, value in one.items()})


def test_mistakes_are_refused_before_anything_is_written(backbone, tmp_path):
    hooked = Model(Spec(head=None))
    hooked.backbone.bn.register_forward_hook(lambda *_: None)
    for table, message in [
        ({"backbone": "resnet"}, "FILE.py:FUNCTION"),
        ({"backbone": "net.py:large"}, "no function 'large'"),
        ({"backbone": backbone, "zero_mean_filters": True}, "built-in backbones"),
        ({"backbone": backbone, "freeze": ["layer0"]}, "no submodule 'layer0'. It has: v1"),
        ({"backbone": "resnet18", "init": "dorsalnet"}, "backbone of init is dorsalnet"),
        ({"init": "nowhere"}, "no weights"),
        ({"init": hooked}, "hooks"),
        ({"freeze": ["layer6"]}, "no layer 'layer6'"),
        ({"freeze": ["layer0"], "zero_mean_filters": True}, "frozen"),
        ({"targets": ["sped"]}, "Did you mean 'speed'"),
        ({"targets": ["environment"]}, "must be a number"),
        ({"targets": []}, "targets"),
    ]:
        with pytest.raises(InputError, match=message):
            train(CORPUS, "run", table)
        assert not (tmp_path / "run").exists()
