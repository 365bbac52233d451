"""Augmentation, labels and optimiser, each against something independent."""

import math

import cv2
import numpy as np
import pytest
import torch

from dorsalnet import TARGETS, Bins
from shards.dataset import ClipDataset
from shards.stream import ClipStream
from tests.train.synthetic import make_corpus
from train.hardware import Ranks
from train.objectives import self_motion
from train.objectives.base import Task
from train.objectives.parts import augment
from train.objectives.self_motion import SelfMotion
from train.run.optimiser import Muon, learning_rate, orthogonalise
from train.run.step import Stepper
from train.targets import SIDED
from trajectories.paths.straight import Glide


def test_blur_is_opencvs():
    x = torch.randn(2, 3, 2, 9, 12)
    sd = augment.draw_blur(x.device)
    expected = cv2.GaussianBlur(x[1, 2, 1].numpy(), (5, 5), sd.item())
    np.testing.assert_allclose(augment.blur(x, sd)[1, 2, 1], expected, atol=1e-5)


def test_jitter_shifts_and_then_scales_each_clip():
    x = torch.tensor([0.0, 1]).expand(2000, 1, 1, 1, 2)
    dark, light = augment.jitter(x, augment.draw_jitter(len(x), 0.3, x.device)).flatten(1).T
    gain = light - dark
    assert [*gain.aminmax(), *(dark / gain).aminmax()] == pytest.approx([0.7, 1.3, -0.3, 0.3], abs=0.01)


def test_a_mirror_changes_the_sign_of_just_the_sided_labels():
    values = dict(zip(TARGETS, (0.2, 0.5, 0.3, 0.7, 2.0), strict=True))
    mirrored = {target: -value if target in SIDED else value for target, value in values.items()}
    one, other = (
        Glide(**labels, height=2, gaze_pitch=0.1).poses(np.zeros(3), 0, np.linspace(-1, 1, 5))
        for labels in (values, mirrored)
    )
    np.testing.assert_allclose(np.diag([1, -1, 1, 1]) @ one @ np.diag([-1, 1, 1, 1]), other, atol=1e-12)


def test_clips_and_labels_are_mirrored_together(corpus, monkeypatch):
    dataset = ClipDataset(corpus)
    objective, batch = (
        SelfMotion(Task(SelfMotion.Settings(jitter=0, blur=False), dataset, None, Ranks(torch.device("cpu")), 1)),
        next(iter(ClipStream(dataset, 32))),
    )
    seen, spread = [], Bins.soft
    monkeypatch.setattr(self_motion, "centre", lambda _, x, *a, **k: seen.append(x) or torch.zeros(32, 32, 1, 1))
    monkeypatch.setattr(Bins, "soft", lambda bins, labels, sd: seen.append(labels) or spread(bins, labels, sd))
    torch.manual_seed(0)
    objective.loss(batch)
    flipped = (seen[0] == objective.model.normalise(batch["rgb"].flip(3))).flatten(1).all(1)
    assert 8 < flipped.sum() < 24
    for target, labels in zip(TARGETS, seen[1:], strict=True):
        assert torch.equal(labels, torch.where(flipped & (target in SIDED), -batch[target], batch[target]))


def test_an_asymmetric_corpus_is_not_mirrored(tmp_path):
    corpus = make_corpus(tmp_path, 100, 0, 0, motion={"heading_yaw_deg": {"normal": [30, 20]}})
    assert not SelfMotion(Task(SelfMotion.Settings(), ClipDataset(corpus), None, Ranks(torch.device("cpu")), 1)).mirror


@pytest.mark.parametrize(("target", "label"), [("heading_yaw", 3.13), ("yaw_rate", -0.01), ("speed", 1.234)])
def test_soft_bins_are_centred_on_the_label(target, label):
    bins, labels = Bins.paper(target), torch.tensor([label])
    assert bins.mean(bins.soft(labels, 1)).item() == pytest.approx(label, abs=1e-4)
    assert bins.soft(labels, 0).nonzero()[:, 1] == bins.index(labels)


@pytest.mark.parametrize("shape", [(8, 72), (32, 8)])
def test_orthogonalising_keeps_the_singular_vectors(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * 1e-3
    u, _, v = torch.linalg.svd(matrices, full_matrices=False)
    core = u.mT @ orthogonalise(matrices) @ v.mT
    torch.testing.assert_close(core, torch.eye(8).expand(3, 8, 8), atol=0.35, rtol=0)


def test_the_papers_recipe_is_the_published_one_and_given_keys_win():
    paper = SelfMotion.Settings.parse({"Recipe": " Paper", "EPOCHS": 3})
    assert (paper.epochs, paper.batch_size, paper.optimiser, paper.mirror, paper.blur) == (3, 64, "adam", False, True)
    assert {learning_rate(paper, step, 1000) for step in (0, 500, 999)} == {0.003}
    rates = [learning_rate(SelfMotion.Settings(learning_rate=1), step, 1000) for step in range(1000)]
    assert min(rates) > 0 and math.isclose(max(rates), 1, abs_tol=0.05) and rates[-1] < 0.01


@pytest.mark.parametrize("head", ["mean", "spatial"])
def test_adam_and_weight_decay_are_torchs_adamw_and_only_the_brain_model_keeps_muon_off_its_filters(corpus, head):
    settings = SelfMotion.Settings(head=head, weight_decay=0.5, start_from_prior=False)
    dataset, ranks = ClipDataset(corpus), Ranks(torch.device("cpu"))
    objective = SelfMotion(Task(settings, dataset, None, ranks, 1))
    ours = objective.model.backbone.conv.weight, objective.model.backbone.bn.weight
    theirs = [parameter.detach().clone() for parameter in ours]
    Stepper(objective)(next(iter(ClipStream(dataset, 16))), 0.1)
    for mine, other, decay in zip(ours, theirs, (0.5, 0), strict=True):
        other.grad = mine.grad
        torch.optim.AdamW([other], 0.1, weight_decay=decay).step()
    same = [torch.allclose(mine, other, atol=1e-6) for mine, other in zip(ours, theirs, strict=True)]
    assert same == [head == "mean", True]


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_muon_takes_the_steps_of_torchs_own():
    """Torch's takes only matrices, so it gets a convolution's filters as rows. It orthogonalises in bfloat16."""
    generator, shapes = torch.Generator().manual_seed(0), [(8, 24), (8, 24), (32, 8), (8, 3, 2, 3, 3)]
    ours = [torch.zeros(shape) for shape in shapes]
    theirs = [weight.flatten(1).clone() for weight in ours]
    optimisers = Muon(ours, torch.tensor(0.02)), torch.optim.Muon(theirs, 0.02, weight_decay=0, momentum=0.9)
    for _ in range(6):
        for mine, other in zip(ours, theirs, strict=True):
            other.grad = torch.randn(other.shape, generator=generator)
            mine.grad = other.grad.view_as(mine).clone()
        for optimiser in optimisers:
            optimiser.step()
    for mine, other in zip(ours, theirs, strict=True):
        assert (mine.flatten(1) - other).norm() < 0.02 * other.norm()


@pytest.mark.parametrize("values", [1, 2 * 3 * 2 * 9 * 12])
def test_augmenting_a_few_clips_at_a_time_changes_nothing(values, monkeypatch):
    monkeypatch.setattr(augment, "VALUES_PER_THREAD", values // torch.get_num_threads())
    x, chosen = torch.randn(5, 3, 2, 9, 12), torch.tensor([True, True, False, True, False])
    drawn = augment.draw_jitter(5, 0.3, x.device)
    found = augment.piecewise(lambda some: augment.jitter(augment.mirror(x[some], chosen[some]), drawn[:, some]), x)
    for clip, flip, offset, gain, made in zip(x, chosen, *drawn, found, strict=True):
        torch.testing.assert_close(made, ((clip.flip(3) if flip else clip) + offset) * (1 + gain))
