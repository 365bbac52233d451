"""Headings that lie across 180 degrees behave as the same headings would straight ahead."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dorsalnet
from dorsalnet import TARGETS, Bins
from tests.train.synthetic import make_corpus
from train import linear_probe
from train.evaluation.scores import Evaluation
from train.loop import train

QUICK = {"epochs": 1, "device": "cpu", "precision": "float32"}


def radians(degrees):
    """As a corpus stores them."""
    return torch.tensor([math.remainder(math.radians(one), math.tau) for one in degrees])


def apart(first, second):
    return torch.polar(torch.ones_like(first), first - second).angle().abs()


def scores(truth, estimate):
    truth, estimate = (dict.fromkeys(TARGETS, radians(degrees)) for degrees in (truth, estimate))
    bins, names = {target: Bins.paper(target) for target in TARGETS}, np.array(["a"] * len(truth["speed"]))
    return Evaluation(truth, estimate, truth, bins, names, "test", []).summary()["targets"]["heading_yaw"]


@given(st.floats(-360, 360) | st.sampled_from([180, 178, -183]), st.floats(3, 29))
def test_a_narrow_range_of_headings_gets_its_bins_wherever_it_lies(middle, span):
    labels = radians(np.linspace(middle - span / 2, middle + span / 2, 300))
    bins = Bins.fit("heading_yaw", labels)
    assert bins.holds(labels).all() and len(bins.index(labels).unique()) >= 60
    assert not bins.holds(labels + math.pi).any()
    for sd, tolerance in [(0, 0.51), (1, 0.01)]:
        estimates = bins.mean(bins.soft(labels, sd))
        assert apart(estimates, labels).max() < tolerance * bins.width and estimates.abs().max() <= math.pi + 1e-6


def test_a_wide_range_across_the_wrap_keeps_the_papers_bins():
    assert Bins.fit("heading_yaw", radians(range(160, 200))) == Bins.paper("heading_yaw")


@pytest.mark.parametrize("ranges", [[(176, 184)], [(-40, 200)], [(-5, 5), (175, 185)], [(-200, -60)]])
def test_r_is_that_of_the_unwrapped_headings(ranges):
    rng = np.random.default_rng(0)
    truth = np.concatenate([rng.uniform(*one, 200) for one in ranges])
    estimate = truth + rng.uniform(-4, 4, len(truth))
    found = scores(truth, estimate)
    assert found["r"] == pytest.approx(np.corrcoef(truth, estimate)[0, 1], abs=1e-4)
    assert found["mae"] == pytest.approx(np.radians(np.abs(truth - estimate)).mean(), abs=1e-5)
    assert found["guess"]["mae"] <= np.radians(np.abs(truth - np.median(truth))).mean() + 1e-5


def test_headings_all_round_the_circle_get_the_circular_correlation():
    rng = np.random.default_rng(0)
    truth = rng.uniform(-180, 180, 400)
    estimate = truth + rng.normal(0, 10, 400)
    a, b = (np.sin(np.radians(one[:, None] - one)) for one in (truth, estimate))
    assert scores(truth, estimate)["r"] == pytest.approx((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))
    assert abs(scores(truth, rng.permutation(estimate))["r"]) < 0.05


def test_straight_back_is_one_label_whichever_its_sign():
    assert scores([180, -180, 180], [179, 181, 178])["r"] is None


@pytest.mark.parametrize("spread", [0, 4])
def test_training_backward_has_the_loss_of_training_forward(tmp_path, caplog, spread):
    caplog.set_level("INFO")
    losses = []
    for middle in (0, 180):
        heading = {"uniform": [middle - spread, middle + spread]} if spread else middle
        corpus = make_corpus(tmp_path / f"corpus{middle}", 64, 16, 0, motion={"heading_yaw_deg": heading})
        losses.append(train(corpus, tmp_path / f"run{middle}", QUICK | {"learning_rate": 1e-6}).best_loss)
    assert losses[1] == pytest.approx(losses[0], abs=0.03) and "not mirrored" not in caplog.text


def test_the_linear_probe_reads_headings_across_the_wrap():
    degrees = np.random.default_rng(0).uniform(176, 184, 600)
    features, labels = torch.tensor(degrees[:, None] - 180).float(), dict.fromkeys(TARGETS, radians(degrees))
    bins = {target: Bins.fit(target, labels[target]) for target in TARGETS}
    decoder, _ = linear_probe._fit(features, labels, features, labels, bins)
    estimates = bins["heading_yaw"].mean(decoder(features)[..., 1].softmax(1))
    assert apart(estimates, labels["heading_yaw"]).mean().rad2deg() < 0.6, "guessing gives 2"


def test_a_resumed_run_keeps_the_bins_that_its_head_learnt(tmp_path, monkeypatch):
    corpus = make_corpus(tmp_path / "corpus", 16, 0, 0, motion={"heading_yaw_deg": {"uniform": [176, 184]}})
    with monkeypatch.context() as release_0_1_0:
        release_0_1_0.setattr("dorsalnet.bins.unwrap", lambda _, labels: labels)
        train(corpus, tmp_path / "run", QUICK)
    train(corpus, tmp_path / "run", {"epochs": 2})
    assert dorsalnet.load(tmp_path / "run").spec.bins["heading_yaw"] == Bins.paper("heading_yaw")
