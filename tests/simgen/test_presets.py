import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import simgen
from shards.dataset import ClipDataset
from simgen.run.clip_maker import ClipMaker, Tally

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"camera.width": 33, "camera.height": 33}
SHOWS = {
    "walking": lambda info: 1.1 < info["walk"]["step_rate"] < 2.4 and info["heading_pitch"] > -0.2,
    "running": lambda info: info["speed"] > 2.4 and info["walk"]["bob"] > 0.03,
    "driving": lambda info: info["yaw_rate"] == pytest.approx(info["walk"]["speed"] * info["walk"]["curvature"]),
    "hand-held": lambda info: info["omega_z"] != 0 and "fixation_points" not in info,
    "insect": lambda info: info["height"] <= 1 and info["fps"] == 100,
}


@pytest.mark.parametrize("name", SHOWS)
def test_a_preset_makes_what_it_says_and_drops_nothing(name, tmp_path):
    config, tally = simgen.load_config(simgen.init(tmp_path / "c.toml", name), overrides=SMALL), Tally()
    for clip in ClipMaker(config).clips("train", range(32, 44), tally):
        assert SHOWS[name](clip.info) and clip.rgb.std() > 10
    assert tally.environments.total() == 12 and not tally.drops


def test_a_walkers_corpus_has_the_same_bytes_on_two_workers(tmp_path):
    file, options = simgen.init(tmp_path / "c.toml", "walking"), {"clips": 8, "world": "blocks", "progress": False}
    made = [
        simgen.generate(tmp_path / str(workers), file, workers=workers, overrides=SMALL | {"shard_size": 2}, **options)
        for workers in (1, 2)
    ]
    assert [shard.sha256 for shard in made[0].shards] == [shard.sha256 for shard in made[1].shards]
    clip = ClipDataset(tmp_path / "1", outputs=["fixation_points", "in_saccade", "walk.step_rate"])[0]
    assert clip["fixation_points"].shape == (10, 3) and clip["in_saccade"].shape == (10,)


def test_the_study_of_retinal_flow_ends_in_a_figure(tmp_path, monkeypatch):
    corpus, script = tmp_path / "walker", str(EXAMPLES / "retinal_flow.py")
    simgen.generate(corpus, EXAMPLES / "retinal_flow.toml", clips=4, world="blocks", overrides=SMALL, progress=False)
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / "flow.png"), str(corpus)])
    _, speed, _ = runpy.run_path(script, run_name="__main__")["mean_flow"](corpus)
    assert (tmp_path / "flow.png").stat().st_size > 10_000
    assert speed[16, 16] < 0.01 and np.mean(speed[17:]) > np.mean(speed[:16])
