"""The shipped model with the head "camera", on a world that it was not trained on."""

import numpy as np
import pytest
import torch

import dorsalnet
import simgen
from dorsalnet.bins import HEADINGS
from trajectories.errors import InputError
from trajectories.labels import OMEGA
from trajectories.rotations import gaze_rotations, wrapped
from trajectories.trajectory import Trajectory


@pytest.fixture
def model():
    return dorsalnet.load("dorsalnet-camera")


def filmed(count, fov_deg=70, frames=9):
    camera = {"width": 128, "height": 96, "frames": frames, "fov_deg": fov_deg}
    motion = {"roll_rate_deg": {"normal": [0, 20]}, "speed": {"uniform": [1, 3]}}
    motion |= {"heading_yaw_deg": {"uniform": [-180, 180]}}
    overrides = {"camera": camera, "motion": motion, "splits": {"val": 0, "test": 0}, "shard_size": count}
    clips = list(simgen.clips(simgen.load_config(clips=count, world="mountains", overrides=overrides)))
    return np.stack([clip.rgb for clip in clips]), [clip.info for clip in clips]


@pytest.fixture(scope="module")
def video():
    return filmed(1, frames=11)[0][0]


@pytest.mark.parametrize("fov_deg", [50, 85, 120])
def test_it_reads_motion_through_any_lens_and_knows_its_errors(model, fov_deg):
    clips, infos = filmed(40, fov_deg)
    found, inside = model.for_lens(fov_deg).estimate(clips), []
    for targets, limit in (OMEGA, 0.015), (HEADINGS, 0.06):
        for target in targets:
            errors = np.abs(wrapped(found[target].value.numpy() - [info[target] for info in infos]))
            assert np.median(errors) < limit, target
            inside.append(errors < (found[target].high - found[target].value).numpy())
    assert 0.8 < np.mean(inside) < 1


def test_estimates_along_a_video_are_those_of_its_windows(model, video):
    windows = np.stack([video[start : start + 9] for start in range(3)])
    torch.testing.assert_close(model.estimate_along(video), model.estimate(windows), atol=1e-3, rtol=1e-3)


def test_a_hooked_network_answers_as_a_plain_one_and_a_lesioned_one_does_not(model, video):
    plain, lesioned = model.estimate_along(video), dorsalnet.lesion(model, "layer1").estimate_along(video)
    assert not torch.allclose(lesioned["omega_y"].value, plain["omega_y"].value, atol=1e-4)
    model.backbone.conv.register_forward_hook(lambda *_: None)
    torch.testing.assert_close(model.estimate_along(video), plain, atol=1e-3, rtol=1e-3)


def test_one_channel_for_three_gives_the_same_answer(model, video):
    grey = torch.tensor(video[None, ..., :1]).expand(-1, -1, -1, -1, 3)
    torch.testing.assert_close(model(grey), model(grey.contiguous()), atol=1e-3, rtol=1e-3)


def test_estimates_have_gradients(model, video):
    model, clips = model.double(), torch.tensor(video[None]).double().requires_grad_()
    (gradient,) = torch.autograd.grad(model.predict(clips)["heading_yaw"], clips)
    step = 1e-5 * gradient / gradient.norm()
    with torch.no_grad():
        rise = model.predict(clips + step)["heading_yaw"] - model.predict(clips - step)["heading_yaw"]
    assert rise.item() == pytest.approx(2e-5 * gradient.norm().item(), rel=1e-2)


def test_it_exports_with_a_free_batch_size(model, video):
    """This is the first step to ONNX. The rest takes minutes for this head."""
    clips = torch.tensor(np.stack([video[start : start + 9] for start in range(3)]))
    exported = torch.export.export(model, (clips[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.testing.assert_close(exported.module()(clips), model(clips), atol=1e-3, rtol=1e-3)


def test_a_lens_is_chosen_without_changing_the_model(model, video):
    own = model.fov_deg
    assert [model.for_lens(fov).fov_deg for fov in (50, 90, 120)] == [50, 90, 120]
    assert model.fov_deg == own
    torch.testing.assert_close(model.for_lens(90)(video[None]), model(video[None], torch.tensor([90.0])))


@pytest.mark.parametrize("fov_deg", [1.2, 30, 200, float("nan")])
def test_a_lens_that_it_does_not_know_is_refused(model, video, fov_deg):
    with pytest.raises(InputError, match="50 to 120"):
        model.for_lens(fov_deg)
    with pytest.raises(InputError, match="50 to 120"):
        model(video[None], torch.tensor([fov_deg]))


def test_clips_of_another_shape_or_too_few_frames_are_refused(model, video):
    with pytest.raises(InputError, match="128x96"):
        model(video[None, :, :, :96])
    with pytest.raises(InputError, match="9 frames"):
        model(video[None, :8])


@pytest.mark.parametrize("level", [0, 123, 255])
def test_a_blank_video_has_wide_intervals(model, level):
    found = model.estimate(np.full((1, 9, 96, 128, 3), level, np.uint8))
    assert all(found[name].low < -0.2 and found[name].high > 0.2 for name in OMEGA)
    assert found["heading_yaw"].high - found["heading_yaw"].low > 3


@pytest.mark.parametrize("rate", [0, 0.3])
def test_a_camera_on_a_tripod_has_its_rotation_but_no_heading(model, rate):
    scene, times = simgen.Scene("mountains"), np.arange(-4, 5) / 30
    position = np.tile([0, 0, float(scene.ground(0, 0)) - 2], (9, 1))
    poses = Trajectory.of(times, gaze_rotations(rate * times, 0 * times, 0 * times), position).poses
    found = model.for_lens(70).estimate(
        scene.render(poses, camera={"width": 128, "height": 96, "fov_deg": 70}).rgb[None]
    )
    assert [found[name].value.item() for name in OMEGA] == pytest.approx([0, rate, 0], abs=0.01)
    assert found["heading_yaw"].high - found["heading_yaw"].low > 2
