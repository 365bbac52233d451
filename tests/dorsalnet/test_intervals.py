import math

import numpy as np
import pytest
import torch
from scipy import stats

import dorsalnet
from dorsalnet import Bins


def test_estimates_along_a_video_are_those_of_its_windows():
    model = dorsalnet.load("dorsalnet")
    frames = np.random.default_rng(0).integers(256, size=(12, 80, 112, 3), dtype=np.uint8)
    windows = np.stack([frames[start : start + 10] for start in range(3)])
    found = model.estimate_along(frames)
    torch.testing.assert_close(found, model.estimate(windows), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(model.estimate(windows)["heading_yaw"].value, model.predict(windows)["heading_yaw"])
    assert all((one.low < one.high).all() for one in found.values())


@pytest.mark.parametrize(("target", "mean"), [("yaw_rate", -0.3), ("heading_yaw", 3.1), ("speed", 1.5)])
def test_the_interval_of_bins_is_that_of_their_distribution(target, mean):
    bins, sd = Bins.paper(target), 0.3
    low, high = bins.interval(bins.soft(torch.tensor([mean]), sd / bins.width))
    assert (low.item(), high.item()) == pytest.approx(stats.norm(mean, sd).interval(0.9), abs=0.01)


@pytest.mark.parametrize("margin", [0.01, 0.5])
def test_logits_hold_the_mass_of_a_laplace_distribution(margin):
    bins = Bins.paper("omega_x")
    chances = bins.laplace(torch.tensor([0.17]), torch.tensor([margin])).exp()[0]
    law, centres = stats.laplace(0.17, margin / math.log(10)), bins.centres().numpy()
    np.testing.assert_allclose(
        chances, law.cdf(centres + bins.width / 2) - law.cdf(centres - bins.width / 2), atol=1e-4
    )
