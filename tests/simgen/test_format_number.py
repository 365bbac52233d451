"""0.1.0 exports any corpus of format 1 as straight glides without roll, so nothing else may have that number."""

import json

import pytest

import simgen

TINY = {"camera.width": 16, "camera.height": 16}


@pytest.mark.parametrize(
    ("keys", "number"),
    [
        ({}, 1),
        ({"motion.roll_deg": 0.0, "outputs": ["depth", "flow", "segmentation"]}, 1),
        ({"factors": {"motion.speed": [1, 2]}}, 1),
        ({"motion.roll_deg": 10}, 2),
        ({"motion.roll_rate_deg": {"normal": [0, 5]}}, 2),
        ({"motion.curvature": [0, 0.1]}, 2),
        ({"factors": {"motion.curvature": [0, 0.1]}}, 2),
        ({"outputs": ["occlusion"]}, 2),
        ({"movers.count": 2}, 2),
        ({"motion.path": "walk"}, 2),
        ({"motion.gaze": "fixate", "motion.gaze_pitch_deg": -20}, 2),
    ],
)
def test_format_1_is_kept_for_what_the_first_release_reads_rightly(tmp_path, keys, number):
    simgen.generate(tmp_path, clips=2, world="blocks", overrides=TINY | keys, workers=1, progress=False)
    assert json.loads((tmp_path / "manifest.json").read_text())["format"] == number
