import math

import numpy as np
import pytest
import torch
from scipy import stats

import dorsalnet
from dorsalnet import Bins, Model, Spec, camera_head, pyramid
from trajectories.errors import InputError


@pytest.fixture
def model():
    torch.manual_seed(0)
    bins = {target: Bins.paper(target) for target in camera_head.TARGETS}
    size = {"width": pyramid.WIDTH, "height": pyramid.HEIGHT, "frames": 9}
    return Model(Spec(head="camera", colour="contrast", bins=bins, fov_deg=70, fov_range_deg=(50, 120), **size))


def video(frames, height=80, width=112):
    return np.random.default_rng(0).integers(256, size=(frames, height, width, 3), dtype=np.uint8)


def test_a_rotation_is_recovered_from_its_flow():
    torch.manual_seed(0)
    rays = torch.nn.functional.normalize(torch.randn(4, 50, 3) + torch.tensor([0, 0, 2.0]), dim=2)
    omega, weights = torch.randn(4, 3), torch.randn(4, 50, 1).softmax(1)
    flow = -torch.linalg.cross(omega[:, None], rays)  # a still point turns against the camera
    torch.testing.assert_close(camera_head.fit_rotation(rays, flow, weights), omega, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["camera", "dorsalnet"])
def test_estimates_along_a_video_are_those_of_its_windows(model, name):
    model = model if name == "camera" else dorsalnet.load(name)
    frames = video(model.frames + 2)
    windows = np.stack([frames[start : start + model.frames] for start in range(3)])
    found = model.estimate_along(frames)
    torch.testing.assert_close(found, model.estimate(windows), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(model.estimate(windows)["heading_yaw"].value, model.predict(windows)["heading_yaw"])
    assert all((one.low < one.high).all() for one in found.values())


def test_a_hooked_network_answers_as_a_plain_one(model):
    plain = model.estimate_along(video(10))
    model.backbone.conv.register_forward_hook(lambda *_: None)
    torch.testing.assert_close(model.estimate_along(video(10)), plain, atol=1e-3, rtol=1e-3)


def test_a_lens_is_chosen_without_changing_the_model(model, tmp_path):
    clips = video(9)[None]
    assert [model.for_lens(fov).fov_deg for fov in (30, 90, 180)] == [50, 90, 120]
    assert model.fov_deg == 70
    torch.testing.assert_close(model.for_lens(90)(clips), model(clips, torch.tensor([90.0])))
    dorsalnet.save(model, tmp_path / "camera.safetensors")
    assert (tmp_path / "camera.safetensors").stat().st_size < 2_000_000
    torch.testing.assert_close(dorsalnet.load(tmp_path / "camera.safetensors")(clips), model(clips))
    with pytest.raises(InputError, match="112x80"):
        model(video(9, 112, 112)[None])


@pytest.mark.parametrize(("target", "mean"), [("yaw_rate", -0.3), ("heading_yaw", 3.1), ("speed", 1.5)])
def test_the_interval_of_bins_is_that_of_their_distribution(target, mean):
    bins, sd = Bins.paper(target), 0.3
    low, high = bins.interval(bins.soft(torch.tensor([mean]), sd / bins.width))
    assert (low.item(), high.item()) == pytest.approx(stats.norm(mean, sd).interval(0.9), abs=0.01)


@pytest.mark.parametrize("margin", [0.01, 0.5])
def test_logits_hold_the_mass_of_a_laplace_distribution(margin):
    bins = Bins.paper("omega_x")
    chances = camera_head.as_logits(torch.tensor([[[0.17], [margin]]]), {"omega_x": bins}).exp()[0, :, 0]
    law, centres = stats.laplace(0.17, margin / math.log(10)), bins.centres().numpy()
    np.testing.assert_allclose(
        chances, law.cdf(centres + bins.width / 2) - law.cdf(centres - bins.width / 2), atol=1e-4
    )
