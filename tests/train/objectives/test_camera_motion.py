import math

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import dorsalnet
import simgen
from dorsalnet import pyramid
from dorsalnet.camera_head import Reading
from simgen.config.template import PRESETS
from train.evaluation import evaluate
from train.loop import train
from train.objectives.camera_motion import flow_loss
from train.objectives.parts import refilm
from train.objectives.parts.refilm import Shots

OMEGA = np.array([0.008, -0.012, 0.015])  # rad a frame


def matrix(fov_deg, width, height):
    focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def turning(clips):
    """Clips of a camera that turns before a distant picture, drawn by OpenCV."""
    picture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (300, 300)).astype("f4"), None, 2) * 4 - 382
    lens, back = matrix(80, 140, 100), np.linalg.inv(matrix(122, 300, 300))
    turns = Rotation.from_rotvec(np.outer(np.arange(-4, 5), OMEGA)).as_matrix()
    frames = np.stack([cv2.warpPerspective(picture, lens @ turn.T @ back, (140, 100)) for turn in turns])
    one = frames, 80.0, OMEGA, [0.6, 0.0, 0.8]
    return Shots(*(torch.tensor(np.stack([part] * clips), dtype=torch.float32) for part in one))


def tracked_omega(frames, fov_deg):
    before, after = frames[[2, 6]].clamp(0, 255).byte().numpy()
    start = np.mgrid[30:83:6, 25:56:6].reshape(2, -1).T.astype("f4")
    end = cv2.calcOpticalFlowPyrLK(before, after, start, None, winSize=(11, 11))[0]
    back = np.linalg.inv(matrix(fov_deg, pyramid.WIDTH, pyramid.HEIGHT))
    rays = [np.column_stack([points, np.ones(len(points))]) @ back.T for points in (start, end)]
    return (
        Rotation.align_vectors(*(one / np.linalg.norm(one, axis=1, keepdims=True) for one in rays))[0].as_rotvec() / 4
    )


@pytest.mark.parametrize("effects", [(), ("shake", "blur")])
def test_refilmed_clips_turn_as_their_labels_say(effects):
    torch.manual_seed(0)
    shots = refilm.refilm(refilm.flip(turning(12)), effects)
    assert shots.omega.norm(dim=1).std() > 0.004
    for frames, fov_deg, omega, _ in zip(*shots, strict=True):
        np.testing.assert_allclose(tracked_omega(frames, fov_deg), omega, atol=6e-4)


def test_a_flip_changes_heading_as_it_changes_rotation():
    torch.manual_seed(0)
    shots = refilm.flip(turning(16))
    time = shots.omega[:, 0].sign()
    mirror = shots.omega[:, 2].sign() * time
    torch.testing.assert_close(shots.heading, torch.stack([0.6 * mirror * time, 0 * time, 0.8 * time], 1))


def test_the_true_flow_of_any_depths_costs_least():
    torch.manual_seed(0)
    truth, points = turning(1), torch.randn(1, 40, 3) + torch.tensor([0, 0, 5.0])
    later = (points - 0.02 * truth.heading) @ torch.tensor(Rotation.from_rotvec(OMEGA).as_matrix()).float()
    rays, moved = (torch.nn.functional.normalize(one, dim=2) for one in (points, later))
    reading = Reading(rays, moved - rays, torch.full((1, 40), 0.001), *[None] * 3)
    assert flow_loss(reading, truth) < 0.3
    assert flow_loss(reading, truth._replace(heading=-truth.heading)) > 1.5


def test_the_preset_trains_a_model_for_its_lenses(tmp_path):
    corpus, run = tmp_path / "corpus", tmp_path / "run"
    overrides = {"splits.val": 0.25, "splits.test": 0.25}
    simgen.generate(corpus, PRESETS / "camera.toml", clips=8, world="dots", overrides=overrides, workers=1)
    with pytest.raises(simgen.InputError, match="objective=camera_motion"):
        train(corpus, tmp_path / "one-lens")
    train(corpus, run, {"objective": "camera_motion", "epochs": 1, "batch_size": 2})
    model = dorsalnet.load(run)
    assert model.spec.fov_range_deg == (50, 120)
    assert evaluate(model, corpus).summary()["targets"]["omega_z"]["cross_entropy"] > 0
    train(corpus, tmp_path / "tuned", {"init": run, "epochs": 1, "learning_rate": 1e-9})
    torch.testing.assert_close(dorsalnet.load(tmp_path / "tuned").head.flow.weight, model.head.flow.weight)
