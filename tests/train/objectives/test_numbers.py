"""Each loss against numbers worked by hand, and the mistakes that are easy to make in it."""

import math
from collections import Counter

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from torch import nn, tensor

from dorsalnet.colour import lab, lightness, sobel
from shards.stream import ClipStream
from train.objectives import colorization, cpc, deep_cluster, depth, label_propagation, mean_teacher
from train.objectives.base import Epoch
from train.objectives.local_aggregation import neighbourhood
from train.objectives.parts import views
from train.objectives.parts.kmeans import kmeans
from train.objectives.parts.labels import cycle, hide
from train.objectives.parts.memory_bank import aggregation_loss, blend
from train.objectives.relative_position import OFFSETS, PAIRS

SIMILARITIES = tensor([[1, 0.6, 0, -1]])


def near(value):
    return pytest.approx(value, abs=1e-4)


def first_batch(objective, size=8):
    return next(iter(ClipStream(objective.task.training, size)))


def start(objective, number=0, forget=lambda _: None):
    def sweep(function):
        return function(next(iter(ClipStream(objective.task.training, 1000, shuffle=False)))).detach()

    objective.on_epoch_start(Epoch(number, sweep, forget))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_swapping_two_patches_turns_the_label_round():
    labels = {(first, second): label for first, second, label in PAIRS}
    assert len(labels) == 12 and all(labels[b, a] == 7 - label for (a, b), label in labels.items())
    assert OFFSETS[:4] == ((-1, -1), (-1, 0), (-1, 1), (0, -1))
    shares = tensor([count / 12 for _, count in sorted(Counter(labels.values()).items())])
    assert (12 * shares).tolist() == near([1, 2, 1, 2, 2, 1, 2, 1])
    assert shares.max().item() == near(1 / 6) and torch.special.entr(shares).sum().item() == near(2.0228)


def test_zero_logits_cost_ln_8(build):
    objective = build("relative_position")
    for parameter in objective.head[-1].parameters():
        nn.init.zeros_(parameter)
    assert objective.loss(first_batch(objective)).item() == near(2.0794)


def test_patches_lie_where_their_labels_say_with_a_gap_and_jitter(build):
    objective = build("relative_position")
    objective.patch = 32
    places = torch.stack(torch.meshgrid(*map(torch.arange, (2, 112, 130)), indexing="ij"), 3).expand(
        200, -1, -1, -1, -1
    )
    patches = objective.patches(places).unflatten(0, (200, 4))
    corners = patches[:, :, 0, 0, 0]
    assert (patches - corners[:, :, None, None, None] == places[0, :, :32, :32]).all(), "one window in all frames"
    for first, second, label in PAIRS:
        jitter = (corners[:, second] - corners[:, first])[:, 1:] - 48 * tensor(OFFSETS[label])
        assert (jitter.min(), jitter.max()) == (-3, 3)
    assert corners[:, 0, 1].unique().numel() > 20


def test_lab_and_sobel_match_opencv():
    assert lab(tensor([255.0, 0, 0])).tolist() == pytest.approx([53.24, 80.09, 67.20], abs=0.01)
    assert lab(torch.arange(256.0)[:, None].expand(-1, 3))[:, 1:].abs().max() < 1e-3
    image = 255 * torch.rand(20, 30, 3)
    np.testing.assert_allclose(lab(image), cv2.cvtColor(image.numpy() / 255, cv2.COLOR_RGB2Lab), atol=0.5)
    assert torch.equal(lightness(image), lab(image)[..., 0])
    for channel, order in enumerate([(1, 0), (0, 1)]):
        expected = cv2.Sobel(image.mean(2).numpy(), -1, *order, borderType=cv2.BORDER_REPLICATE)
        np.testing.assert_allclose(sobel(image)[..., channel], expected, atol=1e-3)


def test_a_colour_is_spread_over_its_five_nearest_bins():
    bins = colorization.colour_bins()
    weights, nearest = colorization.soft_bins(tensor([10.0, 20]), bins)
    assert len(bins) == 261 and bins[nearest[0]].tolist() == [10, 20]
    assert weights.tolist() == near([0.6488] + 4 * [0.0878]) and torch.special.entr(weights).sum().item() == near(
        1.1351
    )


def test_a_colorization_network_is_blind_to_colour(build):
    model = build("colorization").model
    red = torch.full((1, 1, 8, 8, 3), 0.0) + tensor([255.0, 0, 0])
    grey = torch.full_like(red, 127.1)  # as light as red
    assert (model.normalise(red) - model.normalise(grey)).abs().max() < 1e-3
    assert model.normalise(red)[0, :, 0, 0, 0].tolist() == pytest.approx(3 * [3.24 * 2.55 / 75], abs=1e-3)


def test_depth_is_standardised_over_each_maps_valid_pixels():
    maps, valid = tensor([[[1.0, 2, 3, 4, math.inf]]]), tensor([[[True] * 4 + [False]]])
    targets = depth.standardise(torch.cat([maps, 7 * maps + 100, maps.clamp(max=1)]), valid.expand(3, -1, -1))
    assert targets[:2].flatten().tolist() == near(2 * [-1.3416, -0.4472, 0.4472, 1.3416, 0])
    assert not targets[2].any() and not depth.standardise(maps, valid & False).any()
    assert depth.squared_error(9.0 * ~valid, targets[:1], valid).item() == near(0.5)


def test_depths_baseline_is_the_mean_map(build):
    objective = build("depth")
    start(objective)
    maps = next(iter(ClipStream(objective.task.training, 23)))["depth"][:, 4, 6::4, 2::4]  # below the sky
    maps = (maps - maps.mean((1, 2), keepdim=True)) / maps.std((1, 2), correction=0, keepdim=True)
    torch.testing.assert_close(objective.mean_map, F.pad(maps.mean(0), (0, 0, 1, 0)))


def test_depth_is_cropped_and_mirrored_with_its_image(build, monkeypatch):
    objective, seen = build("depth", colour_jitter=0, least_area=0.2), []
    batch = first_batch(objective)
    batch["rgb"] = (10 + 15 * torch.arange(16))[:, None].expand_as(batch["rgb"]).to(torch.uint8)
    batch["depth"] = batch["rgb"][..., 0].float()
    batch["depth"][:, :, :4] = math.inf
    monkeypatch.setattr(objective, "_predict", lambda clips: seen.append(clips[:, 4, ..., 0]) or torch.zeros(4, 4))
    monkeypatch.setattr(objective, "_targets", lambda maps: seen.append(maps[:, 0]) or (torch.ones(8, 4, 4),) * 2)
    objective.loss(batch)
    image, maps = seen
    assert (image - maps)[maps > 0].abs().max() <= 7.51 and (maps == 0).any()
    assert set(maps.unique().tolist()) <= {0, *range(10, 250, 15)}, "no depth is blended"


def test_every_cluster_weighs_the_same():
    assert deep_cluster.balancing_weights(tensor([0, 0, 5, 0])).tolist() == near([2 / 3, 2 / 3, 2, 2 / 3])


def test_reclustering_resets_the_head(build):
    objective, forgotten = build("deep_cluster"), []
    nn.init.normal_(objective.head.weight, std=9)
    start(objective, 1, forgotten.extend)
    assert not forgotten
    start(objective, 2, forgotten.extend)
    assert forgotten == [*objective.head.parameters()] and objective.weights.sum().item() == near(23)
    loss = objective.loss(first_batch(objective, 23)).item()
    assert loss == pytest.approx(math.log(objective.head.out_features), abs=0.05)
    assert objective.gauges()["largest_cluster"] == objective.clusters.bincount().max() / 23


def test_whitening_drops_dead_directions():
    white = deep_cluster.whiten(torch.randn(2000, 3) * tensor([9, 1, 0.1]) @ torch.randn(3, 8) + 5)
    np.testing.assert_allclose(white.T.cov(), np.eye(3) / 3, atol=0.02)


def test_kmeans_matches_scikit_learn_from_the_same_start():
    points = torch.randn(500, 6)
    torch.manual_seed(1)
    first = points[torch.randperm(500)[:7]]
    torch.manual_seed(1)
    expected = KMeans(7, init=first.numpy(), max_iter=19, tol=0).fit(points.numpy()).labels_
    assert kmeans(points, 7).tolist() == expected.tolist()


def test_instance_recognition_finds_its_own_row(build, monkeypatch):
    objective = build("instance_recognition", temperature=1)
    objective.bank = F.pad(tensor([[0.0, 1], [1, 0], [-1, 0]]), (0, 126))
    monkeypatch.setattr(objective, "project", lambda _: objective.bank[1:2].clone())
    batch, before = first_batch(objective, 1) | {"index": tensor([1])}, objective.bank.clone()
    assert objective.loss(batch).item() == near(0.4076) and torch.equal(objective.bank, before)


def test_a_bank_update_touches_one_row():
    bank = tensor([[1.0, 0], [0.6, 0.8]])
    blend(bank, tensor([0]), tensor([[0.0, 1]]))
    assert bank[0].tolist() == near([0.7071, 0.7071]) and torch.equal(bank[1], tensor([0.6, 0.8]))


@pytest.mark.parametrize(
    ("clusters", "count", "expected"),
    [
        ([[0, 0, 1, 2], [0, 1, 2, 0]], 3, 0.1991),  # close in any clustering, and the 4th is not a neighbour
        ([[0, 1, 2, 3]], 3, 0.7121),
        ([[0, 1, 2, 3]], 4, F.cross_entropy(SIMILARITIES, tensor([0])).item()),  # instance recognition
        ([[0, 0, 0, 0]], 3, 0),
    ],
)
def test_local_aggregation(clusters, count, expected):
    assert aggregation_loss(*neighbourhood(SIMILARITIES, tensor(clusters), tensor([0]), count)).item() == near(expected)


def test_no_close_neighbour_costs_a_constant():
    similarities = SIMILARITIES.clone().requires_grad_()
    loss = aggregation_loss(*neighbourhood(similarities, tensor([[0, 1, 2, 3]]), tensor([3]), 3)).sum()
    assert loss.item() == pytest.approx(16.118, abs=1e-3) and not torch.autograd.grad(loss, similarities)[0].any()


def test_the_clusterings_differ(build):
    objective = build("local_aggregation")
    start(objective)
    assert len({tuple(row) for row in objective.clusters.tolist()}) == 3


def test_mean_teachers_numbers():
    student, teacher = tensor([[0.5, 0.5]]).log(), tensor([[0.75, 0.25]]).log()
    assert mean_teacher.disagreement(student, teacher, "squared").item() == near(0.0625)
    assert mean_teacher.disagreement(student, teacher, "kl").item() == near(0.1308)
    assert [mean_teacher.ramp(t) for t in (0, 0.5, 1, 3)] == near([0.00674, 0.2865, 1, 1])
    teacher, student = (nn.ParameterList([tensor(value)]) for value in (0.0, 1.0))
    for step, expected in [(1, 0.5), (2, 2 / 3), (500, 0.67)]:
        mean_teacher.average(teacher, student, step, 0.99)
        assert teacher[0].item() == near(expected)


def test_mean_teacher_divides_by_the_whole_batch_and_shows_two_views(build):
    objective, seen = build("mean_teacher", consistency=0).train(), []
    for network in (objective.model, objective.student):
        network.classify = lambda clips: seen.append(clips) or torch.zeros(len(clips), 6)
    assert objective.loss(first_batch(objective, 23)).item() == near(12 / 23 * math.log(6))
    assert not torch.equal(*seen)
    (batch,) = objective.arrange([np.arange(12)], np.random.default_rng(0))
    assert batch[:12].tolist() == [*range(12)] and len(batch) == 16 and (objective.labels[batch[12:]] >= 0).all()


def test_the_teacher_gathers_its_own_statistics(build):
    objective = build("mean_teacher").train()
    objective.loss(first_batch(objective))
    teacher, student = (network.backbone.bn.running_mean for network in (objective.model, objective.student))
    assert teacher.any() and not torch.equal(teacher, student)


def test_a_label_in_a_crowd_counts_for_less():
    similarities, voters = tensor([[0.8, 0.6]]), tensor([0, 1])
    assert [*map(float, label_propagation.vote(similarities - tensor([4, 2]).log(), voters, 2))] == near([0.6208, 1])
    assert [*map(float, label_propagation.vote(similarities, voters, 2))] == near([0.5498, 0])
    assert label_propagation.log_density(SIMILARITIES, 2).exp().item() == near(math.e + math.exp(0.6))
    assert aggregation_loss(SIMILARITIES, tensor([[True, True, False, False]])).item() == near(0.2633)


def test_propagation_matches_a_plain_loop(build):
    objective = build("label_propagation")
    objective.bank.copy_(F.normalize(torch.randn(23, 128)))
    objective.filled.fill_(True)
    objective.neighbours = 3
    start(objective)
    weights, labels = (objective.bank @ objective.bank.T / 0.1).double().exp().tolist(), objective.labels.tolist()
    for i, label in enumerate(labels):
        votes = [(weights[i][j] / sum(sorted(weights[j])[-3:]), k) for j, k in enumerate(labels) if k >= 0]
        totals = Counter()
        for weight, k in sorted(votes)[-objective.votes :]:
            totals[k] += weight
        winner, weight = totals.most_common(1)[0]
        expected = (label, 1) if label >= 0 else (winner, weight / totals.total())
        assert (objective.guesses[i].item(), objective.confidence[i].item()) == near(expected)


def test_cpc_scores():
    assert cpc.contrastive_losses(torch.eye(2)).mean().item() == near(0.3133)
    assert cpc.contrastive_losses(cpc.scores(*torch.zeros(2, 2, 3 * 49, 5))).mean().item() == near(math.log(3 * 2 * 49))
    codes = F.normalize(torch.randn(2, 12, 8), dim=2)
    assert cpc.scores(codes, codes).argmax(1).tolist() == [*range(24)]


@pytest.mark.parametrize("backbone", ["dorsalnet", "resnet18"])
def test_cpc_cannot_see_the_future(build, backbone):
    objective, clips = build("cpc", backbone=backbone).eval(), 255 * torch.rand(2, 10, 40, 40, 3)
    predicted, actual = objective.predict(clips)
    assert predicted.shape == actual.shape and len(actual) == 2 and actual.min() < 0
    for frame, same in [(9, True), (6, True), (5, False)]:
        clips[:, frame] = 0
        assert torch.equal(objective.predict(clips)[0], predicted) == same


def test_a_plain_view_is_the_clip_or_its_mirror_image():
    clips = torch.randint(256, (40, 2, 9, 12, 3), dtype=torch.uint8)
    seen = views.view(clips, views.ViewSettings(colour_jitter=0), 1)
    same, mirrored = ((seen - one).abs().flatten(1).amax(1) < 0.01 for one in (clips, clips.flip(3)))
    assert (same ^ mirrored).all() and 10 < same.sum() < 30
    assert (views.view(clips, views.ViewSettings(colour_jitter=0, mirror=False), 1) - clips).abs().max() < 0.01


def test_a_clips_frames_share_one_view():
    clips = torch.randint(256, (200, 1, 12, 12, 3), dtype=torch.uint8).expand(-1, 3, -1, -1, -1)
    seen = views.view(clips, views.ViewSettings(rotation_deg=20), 0.2)
    assert (seen - seen[:, :1]).abs().max() < 0.01 and seen.min() >= 0 and seen.max() <= 255
    assert 25 < (seen.std(4).flatten(1).amax(1) < 0.01).sum() < 55, "a fifth are grey"
    places = views.windows(clips, views.ViewSettings(), 0.2)
    areas = (places[:, -1, -1] - places[:, 0, 0]).abs().prod(1) / (2 * 11 / 12) ** 2
    assert places.abs().max() < 1 and 0.199 < areas.min() < 0.25 and 0.9 < areas.max() <= 1


@given(st.lists(st.integers(-1, 4), min_size=1, max_size=60), st.floats(0.01, 1), st.integers(0, 99), st.booleans())
def test_hiding_keeps_true_labels_in_the_right_number(values, share, seed, balanced):
    labels = tensor(values)
    visible = hide(labels, share, seed, balanced=balanced)
    kept, had = Counter(visible[visible >= 0].tolist()), Counter(labels[labels >= 0].tolist())
    assert torch.equal(visible[visible >= 0], labels[visible >= 0])
    assert kept.total() == min(had.total(), max(1, round(share * len(values)), balanced * len(had)))
    if balanced:
        assert all(kept[k] == had[k] or kept[k] >= max(kept.values()) - 1 for k in had) and kept.keys() == had.keys()


def test_cycling_uses_every_label_equally():
    batches = cycle(np.arange(5), [4, 4, 3], np.random.default_rng(0))
    assert [*map(len, batches)] == [4, 4, 3] and sorted(np.bincount(np.concatenate(batches))) == [2, 2, 2, 2, 3]
