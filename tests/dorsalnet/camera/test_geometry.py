"""The stages of the head "camera" that learn nothing, against scenes whose motion is known."""

import math

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from dorsalnet.camera import tracking
from dorsalnet.camera.cells import Cells
from dorsalnet.camera.contrast import HEIGHT, UNSEEN, WIDTH, contrast
from dorsalnet.camera.egomotion import FlowField, cap, search
from dorsalnet.camera.motion import CAPS


def flow_of(cells, omega, velocity, depths):
    """Of still points, from the rays of a camera that has moved a little."""
    rays, step = cells.rays[0].T.numpy(), 1e-4
    later = Rotation.from_rotvec(step * omega).inv().apply(rays * depths[:, None] - step * velocity)
    return torch.tensor((later / np.linalg.norm(later, axis=1, keepdims=True) - rays).T[None] / step)


@pytest.mark.parametrize("seed", range(8))
def test_motion_is_found_from_the_flow_of_any_depths_in_spite_of_outliers(seed):
    rng = np.random.default_rng(seed)
    cells = Cells(torch.tensor([rng.uniform(50, 120)], dtype=torch.float64))
    omega, heading = rng.normal(0, 0.02, 3), Rotation.random(rng=rng).apply([0, 0, 1])
    flow = flow_of(cells, omega, 0.03 * heading, rng.uniform(1, 6, 192))
    flow[..., ::25] += 0.003 * torch.tensor(rng.normal(size=(3, 8)))
    field = FlowField(cells.rays, flow, cells.gauges() / 0.02)
    found = search(field, CAPS, torch.zeros(1, 3).double(), torch.full((1, len(CAPS)), 20.0).double())
    assert F.normalize(found.heading[:, -1])[0].numpy() @ heading > math.cos(math.radians(1.5))
    np.testing.assert_allclose(found.omega[0, -1], omega, atol=4e-4)


def test_a_rotation_is_recovered_from_its_flow():
    cells, omega = Cells(torch.tensor([80.0]).double()), np.array([0.02, -0.03, 0.01])
    flow = flow_of(cells, omega, np.zeros(3), np.ones(192))
    np.testing.assert_allclose(FlowField(cells.rays, flow, cells.gauges()).rotation()[0], omega, atol=1e-5)
    np.testing.assert_allclose(cells.turned(torch.tensor(omega[None])), flow, atol=1e-6)
    np.testing.assert_allclose(cells.from_pixels(cells.to_pixels(flow)), flow, atol=1e-6)


@pytest.mark.parametrize("axis", [(0, 0, 1.0), (0, 0, -1.0), (0.6, -0.8, 0), (0.48, 0.6, -0.64)])
def test_a_cap_lies_evenly_around_its_axis(axis):
    cosines = (cap(torch.tensor([axis]), 30, 100)[0] @ torch.tensor(axis)).abs()
    np.testing.assert_allclose(cosines, np.linspace(1, math.cos(math.radians(30)), 201)[1::2], atol=1e-5)


def sliding(velocity):
    """Nine frames of a picture that moves by some pixels a frame, drawn by OpenCV."""
    picture = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (200, 200)).astype("f4"), None, 1.5) * 3 - 255
    shifts = [np.c_[np.eye(2), np.multiply(velocity, time) - 40] for time in range(-4, 5)]
    return torch.tensor(
        np.stack([cv2.warpAffine(picture, one, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC) for one in shifts])
    )


@pytest.mark.parametrize("velocity", [(0.1, -0.05), (-2.3, 1.4)])
def test_tracking_corrects_a_guess_to_a_small_part_of_a_pixel(velocity):
    clips, truth = sliding(velocity)[None], torch.tensor(velocity)[:, None]
    found = tracking.track(contrast(clips, 2), contrast(clips), (truth + 0.7).expand(1, 2, 192))
    for tracks in found.short, found.long:
        flow = (tracks.shifts[0, 1] - tracks.shifts[0, 0]) / (2 * tracks.span)
        assert (flow - truth).norm(dim=0).median() < 0.04


def test_clips_are_tracked_alike_in_pieces(monkeypatch):
    clips = torch.stack([sliding((speed, 0.5)) for speed in (-1, 0, 1)])
    given = contrast(clips, 2), contrast(clips), torch.zeros(3, 2, 192)
    whole = tracking.track(*given)
    monkeypatch.setattr(tracking, "CACHED_CLIPS", 2)
    torch.testing.assert_close(tracking.track(*given), whole, atol=1e-3, rtol=1e-3)


def test_contrast_ignores_exposure_and_what_is_unseen():
    clips = sliding((1, 0))[None]
    assert (contrast(1.5 * clips + 20) - contrast(clips)).abs().mean() < 0.01
    clips[..., :30, :] = UNSEEN
    found = contrast(clips)
    assert not found[..., :30, :].any() and found[..., 33:36, :].abs().mean() < 1.2 * found[..., 50:, :].abs().mean()


@pytest.mark.parametrize("level", [123.0, 124.0])
def test_a_dot_on_any_whole_grey_is_seen(level):
    clips = torch.full((1, 1, HEIGHT, WIDTH), level)
    clips[..., 40, 60] = 255
    assert contrast(clips)[0, 0, 40, 60] > 1
