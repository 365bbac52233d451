"""Training and scoring on a corpus with eyes."""

import numpy as np
import pytest
import torch

import dorsalnet
import simgen
from dorsalnet.analyses.subject import Subject
from shards.dataset import ClipDataset
from simgen.worlds import Model, World, blob, sheet
from simgen.worlds.mesh import Material
from train.class_probe import class_probe
from train.evaluation import evaluate
from train.linear_probe import linear_probe
from train.loop import train
from train.objectives.parts.augment import mirror
from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

EYES = [
    {"name": "left", "position": [-0.1, 0, 0], "yaw_deg": -40},
    {"name": "right", "position": [0.1, 0, 0], "yaw_deg": 40},
]
CAMERA = {"width": 24, "height": 24, "frames": 6, "projection": "fisheye", "eyes": EYES}
QUICK = {"epochs": 1, "batch_size": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def eyed(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("eyed"), {"camera": CAMERA, "outputs": ["depth", "segmentation"]}
    simgen.generate(folder, table, clips=30, world="blocks", workers=1, progress=False)
    return folder


def test_an_eye_is_never_guessed(eyed, corpus, tmp_path):
    with pytest.raises(InputError, match=r"eyes left, right.*--set eye=left.*--set eye=all"):
        train(eyed, tmp_path / "run", QUICK)
    with pytest.raises(InputError, match="--eye left"):
        evaluate("dorsalnet", eyed)
    with pytest.raises(InputError, match="sees through one eye"):
        evaluate("dorsalnet", eyed, eye="all")
    with pytest.raises(InputError, match="no named eyes"):
        train(corpus, tmp_path / "run", QUICK | {"eye": "left"})
    notes = " ".join(evaluate("dorsalnet", eyed, eye="left").notes)
    assert "fisheye of" in notes and "look another way" in notes


@pytest.mark.parametrize(("eye", "names"), [("right", ("right",)), ("all", ("left", "right"))])
def test_a_model_remembers_its_eyes_and_projection(eyed, corpus, tmp_path, eye, names):
    train(eyed, tmp_path, QUICK | {"eye": eye, "start_from_prior": False})
    model = dorsalnet.load(tmp_path)
    assert (model.eyes, model.projection, model.fov_deg) == (names, "fisheye", 180)
    assert ("mirror = true" in (tmp_path / "config.toml").read_text()) == (eye == "all")
    clip = ClipDataset(eyed, "test")[0]
    expected = model.predict(torch.cat([clip[f"{name}.rgb"] for name in names], -1)[None])
    found = evaluate(tmp_path, eyed)
    assert found.estimates["speed"][0] == pytest.approx(expected["speed"].item(), abs=1e-5)
    assert not [note for note in found.notes if "trained" in note]
    assert linear_probe(tmp_path, eyed, layers=["layer1"]).best_layer == "layer1"
    with pytest.raises(InputError, match="eye"):
        train(eyed, tmp_path, QUICK | {"eye": "left", "start_from_prior": False, "epochs": 2})
    if eye == "all":
        picture = clip["left.rgb"][None]
        assert Subject(model).layers(picture)["layer5"].equal(model.layers(picture.tile(2))["layer5"])
        for refused in (lambda: evaluate(tmp_path, corpus), lambda: model.predict(picture)):
            with pytest.raises(InputError, match="eyes left, right"):
                refused()
    else:
        assert class_probe(tmp_path, eyed, layers=["layer1"]).summary()


@pytest.mark.parametrize("objective", ["cpc", "relative_position", "deep_cluster", "instance_recognition"])
def test_objectives_without_labels_take_all_eyes(eyed, tmp_path, objective):
    train(eyed, tmp_path, QUICK | {"eye": "all", "objective": objective})
    assert dorsalnet.load(tmp_path).backbone.conv.in_channels == 6


@pytest.mark.parametrize("objective", ["depth", "colorization", "classification"])
def test_objectives_about_one_image_take_one_eye(eyed, tmp_path, objective):
    with pytest.raises(InputError, match="one eye"):
        train(eyed, tmp_path / "all", QUICK | {"eye": "all", "objective": objective})
    assert np.isfinite(train(eyed, tmp_path / "left", QUICK | {"eye": "left", "objective": objective}).best_loss)


def test_a_mirrored_clip_is_what_the_eyes_see_in_the_mirrored_world():
    def seen(side):
        world = World("void")
        world.stand_on(sheet(2, 2, Material()))
        world.place(Model(blob(np.full(3, 0.3), Material(), detail=2)), [[side * 0.5, 1, 1], [-side, 0.3, 1.4]])
        poses = Trajectory.of(np.zeros(1), gaze_rotations([0], [0]), np.array([0, 0, -1])).poses
        depth = simgen.Scene(world).render(poses, CAMERA | {"frames": 1}, outputs=["depth"]).depth
        return torch.from_numpy(np.nan_to_num(1 / depth)).repeat_interleave(3, 0)[None]

    assert seen(1).max() > 1
    assert mirror(seen(1), torch.tensor([True]), Camera(**CAMERA).mirrored_eyes()).allclose(seen(-1), atol=1e-3)
