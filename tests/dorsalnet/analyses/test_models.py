import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import dorsalnet
from dorsalnet.analyses import Tapped, open_model
from dorsalnet.analyses.baselines import motionnet
from dorsalnet.analyses.physiology import indices, stimuli
from dorsalnet.analyses.physiology.electrode import record
from dorsalnet.analyses.subject import Subject
from trajectories.errors import InputError

CLIPS = 255 * torch.rand(2, 4, 8, 8, 3, generator=torch.Generator().manual_seed(0))


def test_a_tap_is_not_overwritten_by_an_activation_in_place():
    network = nn.Sequential(nn.Conv3d(3, 4, 1), nn.ReLU(inplace=True))
    found = Tapped(network, ["0", "1"], mean=[1, 2, 3], std=50)(CLIPS)
    expected = network[0](((CLIPS - torch.tensor([1, 2, 3])) / 50).permute(0, 4, 1, 2, 3))
    torch.testing.assert_close(found, {"0": expected, "1": expected.relu()})
    assert not network[0]._forward_hooks


def test_an_image_network_is_shown_each_frame():
    network = nn.Sequential(nn.Conv2d(3, 4, 3))
    found = Tapped(network, ["0"], mean=0, std=255, per_frame=True)(CLIPS)["0"]
    torch.testing.assert_close(found[1, :, 2], network(CLIPS[1, 2].permute(2, 0, 1) / 255))


class Giving(nn.Module):
    def __init__(self, give):
        super().__init__()
        self.forward = give


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Identity(), "Wrap it in dorsalnet.analyses.Tapped"),
        (Giving(lambda clips: {"flat": clips.flatten(1)}), "'flat' has the shape"),
        (Giving(lambda clips: {"wild": clips / 0}), "NaN or infinity"),
        ("gabor", "open_model"),
    ],
)
def test_an_unusable_model_is_explained(model, message):
    with pytest.raises(InputError, match=message):
        Subject(model).read(CLIPS, lambda layer: layer)


def test_models_open_by_name(tmp_path, monkeypatch):
    script = tmp_path / "mine.py"
    script.write_text("import torch\ndef build():\n    return torch.nn.Identity()\ndef nothing():\n    pass")
    assert isinstance(open_model(f"{script}:build"), nn.Identity)
    torch.testing.assert_close(open_model(" Untrained").state_dict(), open_model("untrained").state_dict())
    monkeypatch.setitem(sys.modules, "torchvision", None)
    for name, message in [
        (f"{script}:absent", "no function"),
        (f"{script}:nothing", "not a torch module"),
        ("gabbor", "baselines are: untrained, gabor"),
        ("r3d_18", "needs torchvision"),
    ]:
        with pytest.raises(InputError, match=message):
            open_model(name)


def test_the_gabor_pyramid_is_blind_to_phase_and_without_motion_to_direction():
    gratings = stimuli.gratings((24, 24), np.pi * np.arange(8) / 4, 2 * np.pi / 0.8, 7, 14, radius=99)
    moving, still = (record(Subject(open_model(name)), gratings)["energy"] for name in ("gabor", "gabor-no-motion"))
    assert (moving.shape[1], still.shape[1]) == (48, 32)
    finest = moving[:, :12, 3:-3]
    assert finest.mean(2).argmax(1).tolist() == [0, 11, 8, 5, 2, 9, 6, 3]  # each direction has a channel of its own
    assert np.ptp(finest[0, 0]) < 0.05 * finest[0, 0].mean()
    assert (indices.direction_selectivity(finest.mean(2).T[::3], centred=False) > 0.9).all()
    assert (indices.direction_selectivity(still[:, :8, 3:-3].mean(2).T, centred=False) < 0.05).all()


def test_motionnet_learns_direction_and_is_trained_only_once(tmp_path, monkeypatch):
    waiting = [motionnet.train_motionnet(120)]
    monkeypatch.setattr(motionnet, "train_motionnet", waiting.pop)
    monkeypatch.setattr(motionnet.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    open_model("motionnet")
    network, rng = open_model("motionnet"), np.random.default_rng(1)
    patches, labels = motionnet.sliding_patches([motionnet.dead_leaves(rng)], 100, rng)
    assert (network.patch_logits(patches).argmax(1) % 8 == labels % 8).float().mean() > 0.35  # chance is 1 in 8
    layers = network.layers(CLIPS)
    assert (layers["v1"].shape[1:3], layers["mt"].shape[1:3]) == ((128, 4), (64, 4))


@pytest.mark.parametrize("name", ["dorsalnet", "untrained"])
def test_a_run_with_a_built_in_models_name_is_never_taken_for_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    assert open_model(name).fps == 30  # a folder without weights, such as the package's own, is no run
    for file in "config.toml", "best.safetensors":  # a run in its first epoch, and then its weights alone
        (tmp_path / name / "config.toml").unlink(missing_ok=True)
        dorsalnet.save(dorsalnet.Model(dorsalnet.Spec(fps=7)), tmp_path / name / file)
        with pytest.raises(InputError, match=f"Write ./{name} for yours"):
            open_model(name)
    assert open_model(f"./{name}").fps == open_model(Path(name)).fps == 7


@pytest.mark.parametrize(("tap", "message"), [("0", "returns a tuple"), ("0.spare", "never calls")])
def test_a_tap_that_gives_no_layer_is_named(tap, message):
    network = nn.Sequential(nn.MaxPool3d(1, return_indices=True))
    network[0].spare = nn.ReLU()
    with pytest.raises(InputError, match=message):
        Tapped(network, [tap], mean=0, std=1)(CLIPS)
