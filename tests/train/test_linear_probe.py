import json

import pytest
import torch
from torch import nn

from dorsalnet.analyses import open_model
from tests.train.synthetic import make_corpus
from train.linear_probe import linear_probe


class FlowMeter(nn.Module):
    """`flow` is the least-squares image velocity, and `brightness` knows nothing of motion."""

    def forward(self, clips):
        dt, dy, dx = torch.gradient(clips.mean(-1), dim=(1, 2, 3))
        slopes = torch.stack([dx, dy], -1)[:, 1:-1, 1:-1, 1:-1].flatten(1, 3)
        change = dt[:, 1:-1, 1:-1, 1:-1].flatten(1)[..., None]
        flow = torch.linalg.solve(slopes.mT @ slopes + torch.eye(2), slopes.mT @ change)
        return {"brightness": clips.movedim(-1, 1), "flow": flow[..., None, None]}


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("drifting"), 500, 60, 60, shard=100, codec="npy")


@pytest.fixture(scope="module")
def probed(drifting):
    return linear_probe(FlowMeter(), drifting, device="cpu")


def test_it_reads_what_a_layer_holds_and_no_more(probed):
    summary = json.loads(json.dumps(probed.summary(), allow_nan=False))
    assert (summary["best_layer"], summary["clips"], summary["split"]) == ("flow", 60, "test")
    flow, brightness = (summary["layers"][name]["targets"] for name in ("flow", "brightness"))
    assert summary["targets"] == flow
    for rate in ("yaw_rate", "pitch_rate"):
        assert flow[rate]["r"] > 0.9
        assert brightness[rate]["mae"] > 0.9 * brightness[rate]["guess"]["mae"]
    assert flow["speed"]["mae"] > 0.9 * flow["speed"]["guess"]["mae"]  # these clips do not show it
    assert [line.split()[0] for line in probed.as_text().splitlines()[4:7]] == ["brightness", "flow", "guessing"]


def test_the_scored_split_does_not_reach_the_fit(probed, drifting):
    on_val = linear_probe(FlowMeter(), drifting, "val", layers=["flow"], device="cpu")
    assert on_val.validation_loss == {"flow": probed.validation_loss["flow"]}
    assert "flatter" in on_val.summary()["notes"][0]


def test_a_baseline_opens_by_name(tmp_path):
    corpus = make_corpus(tmp_path)
    by_name, by_object = (linear_probe(model, corpus, device="cpu") for model in ("gabor", open_model("gabor")))
    assert list(by_name.layers) == ["energy"]
    assert by_name.summary() == by_object.summary()
