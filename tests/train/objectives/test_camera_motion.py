import itertools
import math

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import dorsalnet
import simgen
from dorsalnet.camera.cells import Cells
from dorsalnet.camera.contrast import HEIGHT, WIDTH
from dorsalnet.camera.head import Guess, Reading
from dorsalnet.camera.parallax import Parallax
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
    lens, back = matrix(80, 160, 120), np.linalg.inv(matrix(122, 300, 300))
    turns = Rotation.from_rotvec(np.outer(np.arange(-4, 5), OMEGA)).as_matrix()
    frames = np.stack([cv2.warpPerspective(picture, lens @ turn.T @ back, (160, 120)) for turn in turns])
    one = frames, 80.0, OMEGA, [0.6, 0.0, 0.8]
    return Shots(*(torch.tensor(np.stack([part] * clips), dtype=torch.float32) for part in one))


def tracked_omega(frames, fov_deg):
    start = end = np.mgrid[34:95:6, 30:67:6].reshape(2, -1).T.astype("f4")
    for before, after in itertools.pairwise(frames[2:7].clamp(0, 255).byte().numpy()):
        end = cv2.calcOpticalFlowPyrLK(before, after, end, None, winSize=(11, 11))[0]
    back = np.linalg.inv(matrix(fov_deg, WIDTH, HEIGHT))
    rays = [np.column_stack([points, np.ones(len(points))]) @ back.T for points in (start, end)]
    return (
        Rotation.align_vectors(*(one / np.linalg.norm(one, axis=1, keepdims=True) for one in rays))[0].as_rotvec() / 4
    )


@pytest.mark.parametrize("effects", [(), ("shake", "blur")])
def test_refilmed_clips_turn_as_their_labels_say(effects, monkeypatch):
    monkeypatch.setattr(refilm, "TRIPOD", 0.4)
    monkeypatch.setattr(refilm, "STILL", 0.1)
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
    truth = turning(1)
    cells = Cells(truth.fov_deg)
    points = cells.rays.mT * torch.empty(1, 192, 1).uniform_(1, 4)
    later = (points - 0.05 * truth.heading) @ torch.tensor(Rotation.from_rotvec(OMEGA).as_matrix()).float()
    flow, error = torch.nn.functional.normalize(later, dim=2).mT - cells.rays, torch.ones(1, 1, 192)
    parallax = Parallax(torch.zeros(1, 3), flow, torch.full((1, 2, 192), 0.01), None, None)
    reading = Reading(cells, Guess(flow, error, None, flow), parallax, None)
    assert flow_loss(reading, truth) < 0.2
    assert flow_loss(reading, truth._replace(heading=-truth.heading)) > 1.5


def test_large_frames_are_sampled_without_aliasing():
    stripes = (128 + 100 * torch.arange(640).mul(2.1).sin()).expand(1, 1, 480, 640)
    shots = turning(1)._replace(frames=refilm.softened(stripes))
    assert refilm.steady_view(shots).frames.std() < 3


def test_fine_tuning_keeps_the_lenses_and_refuses_an_eye_that_is_not_the_heads(tmp_path):
    settings = {"init": "dorsalnet-camera", "epochs": 1, "batch_size": 2}
    for name, eyes in ("plain", []), ("side", [{"name": "side", "yaw_deg": 90}]):
        overrides = {"splits.val": 0.25, "camera": {"width": 32, "height": 32, "eyes": eyes}}
        simgen.generate(tmp_path / name, clips=4, world="dots", overrides=overrides, workers=1)
    train(tmp_path / "plain", tmp_path / "run", settings)
    assert dorsalnet.load(tmp_path / "run").spec.fov_range_deg == (50, 120)
    with pytest.raises(simgen.InputError, match="labels are the head's"):
        train(tmp_path / "side", tmp_path / "other", settings)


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
    torch.testing.assert_close(dorsalnet.load(tmp_path / "tuned").head.embed.weight, model.head.embed.weight)
