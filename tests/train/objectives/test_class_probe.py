import json

import numpy as np
import pytest
import torch
from torch import nn

from shards.classes import class_labels
from shards.dataset import ClipDataset
from tests.train.objectives.scenes import KINDS, write_tar
from train.class_probe import class_probe, consistency
from trajectories.errors import InputError


class Pixels(nn.Module):
    height = width = 16

    def forward(self, clips):
        x = clips.movedim(4, 1)
        return {"blank": torch.ones_like(x), "colour": x}


def test_classes_are_read_from_the_layer_that_holds_them(scenes, images):
    assert class_labels(ClipDataset(scenes, "val")).tolist() == [*KINDS] * 2
    for corpus, counts in [(scenes, {"ground": 3, "building": 3, "foliage": 3}), (images, dict.fromkeys("012", 10))]:
        summary = class_probe(Pixels(), corpus).summary()
        assert (summary["best_layer"], summary["accuracy"], summary["classes"]) == ("colour", 1, counts)
        assert summary["layers"]["blank"]["balanced_accuracy"] == pytest.approx(summary["guess"]["balanced_accuracy"])


def test_a_model_agrees_with_an_observer_who_uses_the_same_evidence(tmp_path, cli):
    """Classes 2, 5 and 7 are reddish, greenish and bluish squares, some of them barely so."""
    rng, classes = np.random.default_rng(0), [2, 5, 7]
    for split, count in {"train": 150, "test": 45}.items():
        colours = 100 + 25 * np.eye(3)[np.arange(count) % 3] + rng.normal(0, 12, (count, 3))
        members = {f"{i}.png": np.full((16, 16, 3), colour).astype(np.uint8) for i, colour in enumerate(colours)}
        write_tar(tmp_path / f"{split}.tar", members | {f"{i}.cls": b"%d" % classes[i % 3] for i in range(count)})

    def observe(evidence):
        rows = ["subject,Choice, IMAGE ,distractor"]
        for image, other in np.ndindex(45, 2):
            right, wrong = image % 3, (image + 1 + other) % 3
            for noise in rng.normal(0, 25, 60):
                choice = right if evidence[image, right] + noise > evidence[image, wrong] else wrong
                rows.append(f"m1, {classes[choice]},{image} ,{classes[wrong]}")
        (tmp_path / "trials.csv").write_text("\r\n".join(rows) + "\r\n,,,\r\n", encoding="utf-8-sig")
        return consistency(Pixels(), tmp_path, tmp_path / "trials.csv")

    assert observe(colours).score > 0.85
    unrelated = observe(np.roll(colours, 3, 0))
    assert abs(unrelated.score) < 0.3 and unrelated.ceiling > 0.5
    done = cli("consistency", "untrained", tmp_path, tmp_path / "trials.csv", "--json", "--layer", "layer0")
    assert json.loads(done.stdout)["ceiling"] == pytest.approx(unrelated.ceiling), done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,choice\n", "line 1: expected the columns"),
        ("image,distractor,choice\n", "no trials"),
        ("image,distractor,choice\ntrain-000000008,foliage,ground", "line 2: the split has no labelled image"),
        ("image,distractor,choice\ntest-000000008,ground,ground", "own class"),
        ("image,distractor,choice\ntest-000000008,Foliage,building", "neither"),
        ("image,distractor,choice\ntest-000000008,cat,ground", "'cat' is not a class"),
        ("image,distractor,choice\ntest-000000008,foliage", "'' is not a class"),
        ("image,distractor,choice\ntest-000000008,FOLIAGE,1", "too few"),
    ],
)
def test_bad_trials_are_explained(scenes, tmp_path, text, message):
    (tmp_path / "trials.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        consistency(Pixels(), scenes, tmp_path / "trials.csv")
