"""The weights that come with the package, and the authors', on worlds that none of them saw.

The authors' network, trained on Unreal footage alone, is an outside witness to our renderer and labels.
"""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import dorsalnet
import simgen
from dorsalnet.analyses import ProbeSettings, probe
from dorsalnet.weights import TRAINED
from train.evaluation import evaluate
from trajectories.labels import LABELS

CARD = Path(__file__).parents[2] / "docs" / "model-card.md"
DIGESTS = {
    "dorsalnet": "d65bb45703216905",
    "dorsalnet-paper": "18029f66a09efc08",
    "dorsalnet-spatial": "2c108560012ceecd",
    "dorsalnet-camera": "cc2659901a899404",
}


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    simgen.generate(folder, clips=400, overrides={"splits.val": 0, "splits.test": 1}, workers=1, progress=False)
    return folder


def errors(model, corpus):
    return np.array([scores["mae"] for scores in evaluate(model, corpus).summary()["targets"].values()])


def test_the_published_checkpoint_reads_our_labels_and_ours_reads_them_better(test_data, unseen):
    result = evaluate(test_data / "reference/dorsalnet-published.pt", unseen)
    summary = result.summary()
    r = {name: scores["r"] for name, scores in summary["targets"].items()}
    assert summary["clips"] == 400
    assert r["yaw_rate"] >= 0.95 and r["pitch_rate"] >= 0.90 and r["heading_yaw"] >= 0.75 and r["speed"] >= 0.80, r
    assert 0.9 <= np.polyfit(result.truth["yaw_rate"], result.estimates["yaw_rate"], 1)[0] <= 1.1
    assert r["heading_pitch"] > 0.3 and not summary["notes"]
    assert (errors("dorsalnet", unseen) < [summary["targets"][name]["mae"] for name in LABELS]).all()


def test_the_errors_are_about_those_of_the_model_card(unseen):
    for name in "dorsalnet", "dorsalnet-paper", "dorsalnet-spatial":
        row = re.search(rf"^\| `{name}` \|(( [\d.]+ \|){{5}})$", CARD.read_text(encoding="utf-8"), re.MULTILINE)[1]
        assert errors(name, unseen) == pytest.approx(np.array(row.replace("|", "").split(), float), rel=0.2)


def test_dorsalnet_has_the_papers_signatures():
    found = probe(dorsalnet.load("dorsalnet"), ProbeSettings(flow_draws=1), ["layer1", "layer2", "layer3"]).summary()
    first, second, third = (found[f"layer{number}"] for number in (1, 2, 3))
    assert found["separability"] == pytest.approx(0.72, abs=0.1)
    assert first["circular_variance"] > second["circular_variance"] > third["circular_variance"]
    assert second["speed_index"] > first["speed_index"] + 0.3


def test_a_shipped_name_keeps_its_weights():
    files = Path(dorsalnet.__file__).parent.glob("trained/*")
    assert {file.stem: hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files} == DIGESTS


def test_they_open_by_name_and_are_small():
    assert [dorsalnet.load(f" {name.upper()} ").spec.head for name in TRAINED] == ["mean", "mean", "spatial", "camera"]
    assert max(file.stat().st_size for file in Path(dorsalnet.__file__).parent.glob("trained/*")) < 2_000_000
