"""What holds for every objective and backbone, through the one loop."""

import json
import shutil
import signal
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dorsalnet
from dorsalnet.analyses import ProbeSettings, Recordings, align, probe, save_features
from shards.images import ImageDataset
from shards.stream import ClipStream
from tests.train.objectives.scenes import make_images, make_scenes, settings_for
from tests.train.test_loop import launch_by_hand, metrics
from train import loop
from train.evaluation import evaluate
from train.linear_probe import linear_probe
from train.loop import train
from train.objectives import OBJECTIVES
from train.objectives.base import Epoch
from train.run.plan import Plan
from train.run.step import Stepper
from trajectories.errors import InputError

QUICK = {"batch_size": 8, "device": "cpu"}  # 3 steps an epoch, of 8, 8 and 7 clips
HALF = {"labelled": 0.5}
BACKBONES = ["dorsalnet", "resnet18"]
CURRICULUM = ["instance_recognition", "local_aggregation", "label_propagation", "mean_teacher"]
PAIRS = [(name, one) for name in OBJECTIVES for one in BACKBONES if name != "camera_motion" or one == "dorsalnet"]


def stages(*names, epochs=1):
    return {"stages": [{"objective": name, "epochs": epochs} for name in names]}


def state(run):
    return safetensors.torch.load_file(run / "checkpoint.safetensors")


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def stop_at(clips, done, *_):
    if done == clips:
        signal.raise_signal(signal.SIGTERM)


def whole_split(objective):
    return next(iter(ClipStream(objective.task.training, 1000, shuffle=False)))


@pytest.fixture
def thin(monkeypatch):
    """A ResNet with an eighth of the channels, since a checkpoint of the real one is 134 MB."""
    channels = [width // 8 for width in dorsalnet.resnet.CHANNELS]
    monkeypatch.setattr(dorsalnet.resnet, "CHANNELS", channels)
    monkeypatch.setattr(dorsalnet.ResNet18, "widths", dict(zip(dorsalnet.ResNet18.widths, channels, strict=True)))


@pytest.mark.parametrize(("name", "backbone"), PAIRS)
def test_the_loss_falls_on_a_fixed_batch(build, name, backbone):
    objective = build(name, backbone=backbone).train()
    everything = whole_split(objective)
    (index,) = objective.arrange([np.arange(8)], np.random.default_rng(0))
    batch, settings = {key: value[index] for key, value in everything.items()}, objective.task.settings
    stepper = Stepper(objective)
    with torch.no_grad():
        objective.on_epoch_start(Epoch(0, lambda function: function(everything), stepper.forget))
    losses = []
    for _ in range(5):
        torch.manual_seed(0)
        losses.append(stepper(batch, settings.learning_rate / 10).item())
    assert losses[-1] < losses[0], losses
    assert getattr(objective, "student", objective.model).backbone.conv.weight.grad.any()


class Recordable(TorchDispatchMode):
    """Refuses a tensor made on the host, which a CUDA graph cannot record. Meta tensors refuse to be read."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        assert not isinstance(result, torch.Tensor) or result.is_meta or not result.ndim, function
        assert function is not torch.ops.aten.lift_fresh.default
        return result


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_loss_could_be_replayed_as_a_graph(build, monkeypatch, name):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    objective = build(name).train()
    batch = {key: value[:8].to("meta") for key, value in whole_split(objective).items()}
    objective.to("meta")

    def attributes():
        return [id(value) for module in objective.modules() for value in [*vars(module).values(), *module.buffers()]]

    before = attributes()
    with Recordable():
        objective.loss(batch)
    assert attributes() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("name", "backbone"), PAIRS)
def test_cuda_graphs_take_the_same_steps_as_plain_calls(scenes, tmp_path, monkeypatch, name, backbone):
    settings = settings_for(name, warm_up=1) | {"backbone": backbone, "device": "cuda", "epochs": 5}
    train(scenes, tmp_path / "usual", settings)
    settings |= {"precision": "float32", "learning_rate": 1e-6}  # so that rounding does not grow
    train(scenes, tmp_path / "graphed", settings)
    monkeypatch.setattr("train.run.step.Graphed", lambda function: function)
    train(scenes, tmp_path / "plain", settings)
    graphed, plain = (metrics(tmp_path / run)[-1]["train_loss"] for run in ("graphed", "plain"))
    assert graphed == pytest.approx(plain, rel=0.05)
    if "objective.bank" in (plain := state(tmp_path / "plain")):
        assert (state(tmp_path / "graphed")["objective.bank"] - plain["objective.bank"]).norm(dim=1).max() < 0.05


@pytest.mark.parametrize(("name", "backbone"), PAIRS)
def test_resuming_is_exact(scenes, tmp_path, monkeypatch, thin, name, backbone):
    monkeypatch.setattr(loop, "POLL_STEPS", 1)
    settings = settings_for(name, warm_up=0, recluster_every=1) | {"backbone": backbone, "epochs": 2}
    train(scenes, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(scenes, tmp_path / "cut", settings, partial(stop_at, 8))
    train(scenes, tmp_path / "cut")
    assert same(state(tmp_path / "cut"), state(tmp_path / "whole"))
    assert dorsalnet.load(tmp_path / "cut").spec.backbone == backbone


def test_a_curriculum_resumes_at_and_between_its_boundaries(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "POLL_STEPS", 1)
    train(scenes, tmp_path / "whole", QUICK | HALF | stages(*CURRICULUM))
    train(scenes, tmp_path / "cut", QUICK | stages(*CURRICULUM[:2]))
    for clips in (46 + 8, 69 + 8):  # within the third stage and the fourth
        with pytest.raises(KeyboardInterrupt):
            train(scenes, tmp_path / "cut", HALF | stages(*CURRICULUM), partial(stop_at, clips))
    train(scenes, tmp_path / "cut")
    assert same(state(tmp_path / "cut"), state(tmp_path / "whole"))
    for change, message in [(stages(*CURRICULUM[:3]), "stages"), ({"epochs": 9}, "beside stages")]:
        with pytest.raises(InputError, match=message):
            train(scenes, tmp_path / "cut", change)


def test_a_stage_takes_over_from_the_one_before(build):
    before, propagation, teacher = build("local_aggregation", seed=1), *map(build, CURRICULUM[2:])
    before.bank.normal_()
    propagation.inherit(before)
    teacher.inherit(before)
    assert torch.equal(propagation.bank, before.bank) and propagation.filled
    assert same(propagation.projection.state_dict(), before.projection.state_dict())
    for model in (propagation.model, teacher.model, teacher.student):
        assert same(model.backbone.state_dict(), before.model.backbone.state_dict())


def test_the_warm_up_stays_when_a_run_is_extended():
    settings = Plan({"objective": "local_aggregation", "epochs": 4})
    for epochs, one in [([2, 2], settings), ([2, 98], Plan(settings.table() | {"epochs": 100}))]:
        assert [(stage.objective, stage.epochs) for stage in one.stages] == [*zip(CURRICULUM, epochs, strict=False)]


@pytest.mark.parametrize("make", [make_images, make_scenes])
def test_scrambling_the_hidden_labels_changes_nothing(tmp_path, make):
    settings = {"batch_size": 50, "device": "cpu", "labelled": 0.03, "seed": 1}
    settings |= stages("label_propagation", "mean_teacher", "classification")
    counts = {"train": 100, "val": 6}
    train(make(tmp_path / "true", counts), tmp_path / "run", settings)
    keys = (tmp_path / "run/labelled.txt").read_text().split()
    shown = {int(key[5:]) if make is make_images else 99 - int(key[6:]) for key in keys}
    assert len(shown) == 3

    def trained(name, changed):
        corpus = make(tmp_path / name, counts, lambda split, i, kind: (kind + 1 + i % 2) % 3 if changed(i) else kind)
        train(corpus, tmp_path / f"{name}-run", settings)
        return (tmp_path / f"{name}-run/best.safetensors").read_bytes()

    assert trained("hidden", lambda i: i not in shown) == (tmp_path / "run/best.safetensors").read_bytes()
    assert trained("shown", lambda i: i == min(shown)) != (tmp_path / "run/best.safetensors").read_bytes()


RANK_SCRIPT = """
import json, os, sys
import torch
from train import loop

record = loop.Trainer._record

def keep(self, *arguments, **options):
    state = {name: value for name, value in self.objective.state_dict().items() if ".running_" not in name}
    torch.save(state, f"{self.objective.task.settings.objective}{self.ranks.rank}.pt")  # before any broadcast
    record(self, *arguments, **options)

loop.Trainer._record = keep
loop.train(sys.argv[1], "run", json.loads(sys.argv[2]))
"""


def test_all_ranks_hold_the_same_state(scenes, tmp_path):
    done = launch_by_hand(["-c", RANK_SCRIPT, scenes, json.dumps(QUICK | HALF | stages(*OBJECTIVES))], tmp_path)
    assert not any(process.returncode for process in done), [process.stderr for process in done]
    for name in OBJECTIVES:
        assert same(*(torch.load(tmp_path / f"{name}{rank}.pt") for rank in "01")), name
    bank = torch.load(tmp_path / "local_aggregation0.pt")["bank"]
    assert (bank != torch.load(tmp_path / "instance_recognition0.pt")["bank"]).any(1).all(), "every row was updated"


def test_a_sweep_gives_rows_by_index(scenes, tmp_path, monkeypatch):
    swept = []
    monkeypatch.setattr(
        OBJECTIVES["cpc"], "on_epoch_start", lambda _, epoch: swept.append(epoch.sweep(lambda batch: batch["index"]))
    )
    train(scenes, tmp_path, QUICK | {"objective": "cpc", "epochs": 1, "cache": False})
    assert swept[0].tolist() == [*range(23)]


def test_images_train_a_classifier_that_sees_each_frame_alone(images, tmp_path):
    train(images, tmp_path, {"objective": "classification", "epochs": 6, "device": "cpu", "mirror": False})
    model, test = dorsalnet.load(tmp_path), ImageDataset(images, "test")
    stills = next(iter(ClipStream(test, 30, shuffle=False)))["rgb"]
    assert (model.classify(stills).argmax(1) == test.classes).float().mean() > 0.9
    assert metrics(tmp_path)[-1]["val_accuracy"] > 0.9
    video = model.layers(stills.transpose(0, 1), "layer5")["layer5"].transpose(0, 2)
    torch.testing.assert_close(video, model.layers(stills, "layer5")["layer5"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "backbone"), [("colorization", "resnet18"), ("deep_cluster", "dorsalnet")])
def test_the_analyses_take_any_result(scenes, tmp_path, thin, name, backbone):
    train(scenes, tmp_path, QUICK | {"objective": name, "backbone": backbone, "epochs": 1})
    model = dorsalnet.load(tmp_path)
    assert model.spec.colour != "rgb" and linear_probe(tmp_path, scenes, layers=["layer3"]).best_layer == "layer3"
    stimuli = ProbeSettings(wavelengths=(4, 6, 8), periods=(4, 6, 8), directions=8, frames=8, flow_draws=1)
    assert np.isfinite(probe(model, stimuli, ["layer3"]).summary()["layer3"]["circular_variance"])
    np.save(tmp_path / "movie.npy", movie := np.random.default_rng(0).integers(256, size=(150, 16, 16, 3), dtype="u1"))
    shapes = save_features(model, tmp_path / "movie.npy", tmp_path / "features.npz", layers=["layer3"], fps=30)
    assert shapes["layer3"] == (150, model.backbone.widths["layer3"])
    responses = np.random.default_rng(0).poisson(3, (2, 150, 3))
    assert np.isfinite(align(model, Recordings.from_movie(movie, responses, 30), layers=["layer3"]).r).all()


def test_what_cannot_be_trained_is_refused_at_once(corpus, images, tmp_path):
    unlabelled = make_images(tmp_path / "unlabelled", {"train": 4}, lambda *_: -1)
    for source, settings, message in [
        (corpus, {"objective": "depth"}, r"""no depth. Generate a corpus with --set 'outputs=\["depth"\]'"""),
        (corpus, stages("self_motion", "mean_teacher"), r"""'outputs=\["segmentation"\]'"""),
        (corpus, {"objective": "cpc"}, "6 frames or more"),
        (corpus, {"objective": "mean_teachers"}, "'mean_teacher'"),
        (corpus, {"objective": "local_aggregation", "warm_up": 20}, "must be less"),
        (corpus, stages("cpc") | {"objective": "cpc"}, "beside stages"),
        (images, {}, "no motion"),
        (images, {"objective": "depth"}, "images, which have no depth"),
        (images, {"objective": "relative_position", "image_size": 8}, "14 pixels"),
        (images, {"objective": "mean_teacher", "labelled": 0.001}, "of one class"),
        (images, {"objective": "deep_cluster", "clusters": 101}, "more than the 100"),
        (unlabelled, {"objective": "classification"}, "No training image has a class"),
    ]:
        with pytest.raises(InputError, match=message):
            train(source, tmp_path / "run", settings)
        assert not (tmp_path / "run").exists()


def test_images_have_no_motion_to_score(images):
    for score in (linear_probe, evaluate):
        with pytest.raises(InputError, match="use --classes"):
            score("untrained", images)


def test_a_run_refuses_other_images(images, tmp_path):
    settings = {"objective": "classification", "epochs": 1, "device": "cpu"}
    train(images, tmp_path / "run", settings)
    train(shutil.copytree(images, tmp_path / "moved"), tmp_path / "run")
    with pytest.raises(InputError, match="other clips"):
        train(make_images(tmp_path / "other", {"train": 100}, lambda *_: 0), tmp_path / "run")
