import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

EXAMPLE = str(Path(__file__).parents[3] / "examples" / "stc1.py")


@pytest.mark.parametrize(("heading", "left", "right"), [(0, -1, 1), (180, 1, -1), (90, -1, -1), (-90, 1, 1)])
def test_the_stars_move_as_the_heading_says(heading, left, right):
    frames = runpy.run_path(EXAMPLE)["star_field"](heading, np.random.default_rng(0))
    flow = cv2.calcOpticalFlowFarneback(frames[0], frames[1], None, 0.5, 1, 15, 3, 5, 1.2, 0)[..., 0]
    assert np.sign([flow[:, :40].mean(), flow[:, -40:].mean()]).tolist() == [left, right]


def test_real_neurons_are_predicted_about_as_well_as_by_a_cosine(test_data, tmp_path, monkeypatch, capsys):
    inputs = test_data / "reference/stc-1/MSTd.mat", tmp_path, test_data / "reference/dorsalnet-published.pt"
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, inputs)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    cosine, model, shuffled = (float(line.split()[0]) for line in capsys.readouterr().out.splitlines()[1:])
    assert (cosine, model) == pytest.approx((0.67, 0.75), abs=0.03)
    assert shuffled < 0.05
    (summary,) = json.loads((tmp_path / "summary.json").read_text())["models"].values()
    assert (summary["neurons"], summary["test_samples"]) == (129, 10)
    assert "too few to rank" in (tmp_path / "report.html").read_text(encoding="utf-8")
