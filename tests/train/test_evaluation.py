import json
import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

import dorsalnet
from dorsalnet import TARGETS, Bins, Model, Spec
from shards.dataset import ClipDataset
from tests.train.synthetic import make_corpus
from train.evaluation import Evaluation, evaluate
from trajectories.errors import InputError

SMALL = Spec(width=16, height=16, frames=5)


def test_scores_match_a_plain_calculation(corpus):
    torch.manual_seed(0)
    model, dataset = Model(SMALL), ClipDataset(corpus, "test")
    model.head.weight.data *= 30
    summary = evaluate(model, corpus, device="cpu").summary()
    clips = torch.stack([clip["rgb"] for clip in dataset])
    truth, guess = dataset.labels["yaw_rate"].numpy(), model.predict(clips)["yaw_rate"].numpy()
    index = (72 * (truth % math.tau) / math.tau).astype(int)
    scores = summary["targets"]["yaw_rate"]
    assert summary["clips"] == 30 and not summary["notes"]
    assert scores["mae"] == pytest.approx(np.abs(truth - guess).mean(), abs=1e-4)
    assert scores["r"] == pytest.approx(stats.pearsonr(truth, guess)[0], abs=1e-3)
    loss = torch.nn.functional.cross_entropy(model(clips)[:, :, 3], torch.tensor(index))
    assert scores["cross_entropy"] == pytest.approx(loss.item(), abs=1e-4)
    assert scores["guess"]["mae"] == pytest.approx(np.abs(truth - np.median(truth)).mean(), abs=1e-5)
    assert scores["guess"]["cross_entropy"] == pytest.approx(stats.entropy(np.bincount(index)), abs=1e-5)
    wood = summary["by_environment"]["wood"]["targets"]["yaw_rate"]
    assert wood["mae"] == pytest.approx(np.abs(truth - guess)[np.arange(30) // 4 % 2 == 1].mean(), abs=1e-4)
    speed = dataset.labels["speed"].numpy()
    assert sum(group["clips"] for group in summary["by_speed"]) == 30
    slow = summary["by_speed"][0]
    assert slow["targets"]["yaw_rate"]["mae"] == pytest.approx(
        np.abs(truth - guess)[speed < slow["high"]].mean(), abs=1e-4
    )


def test_travelling_backward_is_scored_on_the_circle():
    truth = dict.fromkeys(TARGETS, torch.tensor([3.0, 3.1, -3.1, -3.0]))
    guess = dict.fromkeys(TARGETS, (truth["speed"] + 0.1 + math.pi) % math.tau - math.pi)
    bins = {target: Bins.paper(target) for target in TARGETS}
    scores = Evaluation(truth, guess, truth, bins, np.array(["a"] * 4), "test", []).summary()["targets"]["heading_yaw"]
    assert (scores["mae"], scores["r"]) == pytest.approx((0.1, 1), abs=1e-4)
    assert scores["guess"]["mae"] == pytest.approx(math.pi - 3.05, abs=1e-4)


def test_what_makes_scores_misleading_is_said(tmp_path):
    corpus = make_corpus(tmp_path, 0, 0, 5, camera={"fps": 60, "fov_deg": 90}, motion={"speed": 8})
    summary = evaluate(Model(SMALL.model_copy(update={"flipped_pitch": True})), corpus).summary()
    for words, note in zip(["90 degrees at 60", "fills 39%", "5 clips have a speed"], summary["notes"], strict=True):
        assert words in note
    speed = summary["targets"]["speed"]
    assert speed["mae"] > 2  # its bins end at 3 m/s, which at twice its frame rate is 6
    assert (speed["r"], speed["cross_entropy"], speed["outside_bins"]) == (None, None, 5)
    json.dumps(summary, allow_nan=False)


def test_a_heading_that_cannot_be_seen_is_said_to_be(tmp_path):
    (note,) = evaluate(Model(SMALL), make_corpus(tmp_path, 0, 0, 3, motion={"speed": 0})).notes
    assert "3 clips are at rest" in note


def test_the_command_prints_json_or_tables_and_draws(cli, corpus, tmp_path):
    dorsalnet.save(Model(SMALL), tmp_path / "best.safetensors")
    printed = json.loads(cli("evaluate", tmp_path / "best.safetensors", corpus, "--json", "--split", "val").stdout)
    assert printed["clips"] == 12 and set(printed["targets"]) == set(TARGETS)
    done = cli("evaluate", tmp_path, corpus)
    assert all(word in done.stdout for word in ("30 test clips", "rad/s", "wood", "by speed"))
    assert Image.open(tmp_path / "test.png").width > 1000


def test_a_model_without_a_head_is_scored_by_a_linear_probe(cli, corpus):
    with pytest.raises(InputError, match="--linear-probe"):
        evaluate("gabor", corpus)
    printed = json.loads(cli("evaluate", "untrained", corpus, "--linear-probe", "--layer", "layer2", "--json").stdout)
    assert (printed["clips"], printed["best_layer"], set(printed["targets"])) == (30, "layer2", set(TARGETS))


def test_a_mirrored_head_with_the_authors_sign_scores_the_same(corpus):
    torch.manual_seed(0)
    ours, theirs = Model(SMALL), Model(SMALL.model_copy(update={"flipped_pitch": True}))
    ours.head.weight.data *= 30
    theirs.load_state_dict(dict(ours.state_dict()))
    theirs.head.register_forward_hook(lambda _, __, y: torch.cat([y[..., :1].flip(1), y[..., 1:]], 2))
    expected, found = (evaluate(model, corpus, device="cpu") for model in (ours, theirs))
    torch.testing.assert_close(found.estimates, expected.estimates)
    torch.testing.assert_close(found.cross_entropy, expected.cross_entropy)
