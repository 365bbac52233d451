"""The authors' network, trained on Unreal footage alone, is an outside witness to our renderer and labels."""

import numpy as np

import simgen
from train.evaluation import evaluate


def test_the_published_checkpoint_reads_our_labels(test_data, tmp_path):
    splits = {"splits.val": 0, "splits.test": 1}
    simgen.generate(tmp_path, clips=400, overrides=splits, workers=1, progress=False)
    result = evaluate(test_data / "reference/dorsalnet-published.pt", tmp_path)
    summary = result.summary()
    r = {name: scores["r"] for name, scores in summary["targets"].items()}
    assert summary["clips"] == 400
    assert r["yaw_rate"] >= 0.95 and r["pitch_rate"] >= 0.90 and r["heading_yaw"] >= 0.75 and r["speed"] >= 0.80, r
    assert 0.9 <= np.polyfit(result.truth["yaw_rate"], result.estimates["yaw_rate"], 1)[0] <= 1.1
    assert r["heading_pitch"] < 0 and "flipped" in summary["notes"][0]
