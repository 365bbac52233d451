import csv
import json
import math
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dorsalnet
import simgen
from dorsalnet import TARGETS, Bins, Model, Spec
from shards.dataset import ClipDataset
from train.evaluation import Evaluation, evaluate, plots, report
from train.evaluation.groups import divide, find_column
from train.evaluation.source import Source
from trajectories.errors import InputError

SMALL = Spec(width=16, height=16, frames=5)
FACTORS = {"conditions.fog": [0, 0.5], "motion.heading_yaw_deg": [-20, 0, 20]}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by")
    config = {"camera": {"width": 16, "height": 16, "frames": 5}, "splits": {"val": 0, "test": 1}, "factors": FACTORS}
    config["environments"] = [{"name": "=$x^{$", "world": "blocks"}]
    simgen.generate(folder / "sweep", config, clips=18, workers=1, progress=False)
    torch.manual_seed(0)
    model = Model(SMALL)
    model.head.weight.data *= 30
    dorsalnet.save(model, folder / "mine.safetensors")
    return folder / "mine.safetensors", folder / "sweep"


def made_up(truth, estimate, **columns):
    truth, estimate = (dict.fromkeys(TARGETS, torch.tensor(one)) for one in (truth, estimate))
    bins, source = {name: Bins.paper(name) for name in TARGETS}, Source(columns=columns)
    return Evaluation(truth, estimate, truth, bins, np.array(["a"] * len(truth["speed"])), "test", [], source)


def test_one_command_gives_a_table_a_plot_and_rows_that_agree_with_the_model(cli, sweep, tmp_path):
    done = cli("evaluate", *sweep, "--by", "Conditions.Fog", "--csv", "new/rows.csv", "--json", cwd=tmp_path)
    printed, clips = json.loads(done.stdout), ClipDataset(sweep[1], "test")
    assert printed.keys() == {"clips", "targets", "split", "by_environment", "by_speed", "notes", "by"}
    guess = dorsalnet.load(sweep[0]).predict(torch.stack([clip["rgb"] for clip in clips]))["yaw_rate"].numpy()
    errors = guess - clips.labels["yaw_rate"].numpy()
    fog, block = (np.array([one(clips.info(at)) for at in range(18)]) for one in (_fog, lambda info: info["block"]))
    for level, group in zip([0, 0.5], printed["by"]["groups"], strict=True):
        scores, own = group["targets"]["yaw_rate"], errors[fog == level]
        places = [own[block[fog == level] == one].mean() for one in range(3)]
        assert (group["levels"], group["clips"]) == ([{"value": level}], 9)
        expected = np.abs(own).mean(), own.mean(), stats.sem(places)
        assert (scores["mae"], scores["bias"], scores["bias_se"]) == pytest.approx(expected, abs=1e-4)
    with (tmp_path / "new/rows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["key"].encode() for row in rows] == clips.keys.tolist()
    assert [float(row["yaw_rate_estimate"]) for row in rows] == pytest.approx(guess, abs=1e-4)
    assert [float(row["yaw_rate_error_deg"]) for row in rows] == pytest.approx(np.degrees(errors), abs=1e-2)
    assert {row["environment"] for row in rows} == {"'=$x^{$"}
    assert (tmp_path / "mine.safetensors-sweep-test-by-conditions.fog.png").is_file()


def _fog(info):
    return info["conditions"]["fog"]


def test_plots_name_the_model_the_corpus_and_the_count(sweep, tmp_path):
    result = evaluate(*sweep)
    plots.plot(result, tmp_path / "0.svg")
    plots.plot_by(result, tmp_path / "1.svg", "environment", "motion.heading_yaw_deg")
    plots.plot_by(result, tmp_path / "2.svg", "heading_yaw", "environment")
    assert all("mine.safetensors on sweep: 18 test clips" in file.read_text() for file in tmp_path.iterdir())
    text = report.as_text(result.summary() | {"by": result.by("heading_yaw")})
    assert [line.split()[:2] for line in text.splitlines()[-3:]] == [["-20", "6"], ["0", "6"], ["20", "6"]]
    assert f"{math.degrees(result.summary()['targets']['yaw_rate']['mae']):.1f}," in text
    (tmp_path / "trials.csv").write_text("mine")
    with pytest.raises(InputError, match="not an evaluation's table"):
        result.write_csv(tmp_path / "trials.csv")
    for _ in range(2):
        result.write_csv(tmp_path / "rows.csv")


def test_bias_goes_the_short_way_round_and_clips_without_the_key_are_kept():
    result = made_up([3.1, -3.1, 3.0, 1.0], [-3.1, -3.0, 3.3 - math.tau, 0.5], x=np.array([1, 1, 1, np.nan]))
    first, none = result.by("x")["groups"]
    errors = [math.tau - 6.2, 0.1, 0.3]
    scores = first["targets"]["heading_yaw"]
    assert (scores["bias"], scores["bias_se"]) == pytest.approx((np.mean(errors), stats.sem(errors)), abs=1e-5)
    assert none["levels"] == [{"value": None}] and none["targets"]["speed"]["bias_se"] is None


@given(st.lists(st.sampled_from([0.0, 1.0, math.nan]) | st.floats(-5, 5), min_size=1, max_size=200))
def test_every_clip_is_in_one_group_and_groups_are_in_order(values):
    groups = divide("x", np.array(values))
    assert (sum(group.chosen for group in groups) == 1).all() and all(group.chosen.any() for group in groups)
    means = [group.level["value"] for group in groups if group.level["value"] is not None]
    assert means == sorted(set(means))


def test_many_values_are_binned_evenly_unless_they_are_a_factor():
    values = np.random.default_rng(0).normal(size=80)
    assert [group.chosen.sum() for group in divide("speed", values)] == [10] * 8
    assert len(divide("factors.motion.speed", values)) == 80
    mostly_clear = divide("conditions.fog", np.concatenate([np.zeros(500), np.abs(values[:70])]))
    assert [group.chosen.sum() for group in mostly_clear] == [500] + [10] * 7


def test_keys():
    columns = dict.fromkeys(["key", "speed", "heading_yaw_deg", "conditions.fog", "factors.motion.height", "height"])
    found = {"fog": "conditions.fog", "motion.heading_yaw_deg": "heading_yaw_deg", "height": "height"}
    found["motion.height"] = "factors.motion.height"
    assert {key: find_column(key, columns, True) for key in found} == found
    with pytest.raises(InputError, match=r"Did you mean 'conditions\.fog'\? Choose from: speed, "):
        find_column("condition.fog", columns, True)
    with pytest.raises(InputError, match="measured, not drawn"):
        find_column("motion.speed", columns, False)


def test_a_dataset_gives_what_varies_for_every_frame(tmp_path):
    config = {"camera": {"width": 8, "height": 8, "frames": 9}, "splits": {"val": 0, "test": 0}}
    config |= {
        "motion": {"path": "walk", "gaze": "saccade", "fixation_distance": 4},
        "factors": {"motion.speed": [1, 2]},
    }
    simgen.generate(tmp_path / "a", config, world="blocks", clips=2, workers=1, progress=False)
    per_frame = {"poses": (4, 4), "linear_velocity": (3,), "angular_velocity": (3,), "fixation_points": (3,)}
    clips = ClipDataset(tmp_path / "a", outputs=[*per_frame, "in_saccade", "conditions", "factors", "walk"])
    (batch,) = torch.utils.data.DataLoader(clips, 2)
    assert all(batch[name].shape == (2, 9, *shape) for name, shape in (per_frame | {"in_saccade": ()}).items())
    assert batch["factors.motion.speed"].tolist() == batch["walk.speed"].tolist() == [1, 2]
    assert batch["conditions.season"] == ["summer"] * 2
    torch.testing.assert_close(batch["linear_velocity"][:, 4].norm(dim=1), batch["speed"])


@pytest.mark.parametrize("gazes", [["turn", "fixate"], ["fixate", "turn"]])
def test_where_gaze_is_a_factor_clips_that_do_not_fixate_have_no_point(tmp_path, gazes):
    config = {"camera": {"width": 8, "height": 8}, "splits": {"val": 0, "test": 0}, "factors": {"motion.gaze": gazes}}
    simgen.generate(tmp_path / "a", config, world="blocks", clips=2, workers=1, progress=False)
    (batch,) = torch.utils.data.DataLoader(ClipDataset(tmp_path / "a", outputs=["fixation_points", "in_saccade"]), 2)
    assert batch["fixation_points"].isnan().flatten(1).all(1).tolist() == [gaze == "turn" for gaze in gazes]
    assert not batch["in_saccade"].any()


def test_the_study_of_eye_rotation_ends_in_a_figure_of_the_evaluation_s_biases(sweep, tmp_path, monkeypatch, capsys):
    examples, corpus = Path(__file__).parents[2] / "examples", tmp_path / "rotation"
    small = {"camera": {"width": 16, "height": 16, "frames": 5}}
    simgen.generate(corpus, examples / "eye_rotation.toml", clips=84, overrides=small, workers=1, progress=False)
    result = evaluate(sweep[0], corpus)
    result.write_csv(tmp_path / "mine.csv")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "figure.png"), str(tmp_path / "mine.csv")])
    rates, errors = runpy.run_path(examples / "eye_rotation.py", run_name="__main__")["read_errors"](
        tmp_path / "mine.csv"
    )["cloud"]
    groups = result.by("environment", "motion.yaw_rate_deg")["groups"][: len(rates)]
    biases = [group["targets"]["heading_yaw"]["bias"] for group in groups]
    assert errors.mean(axis=(1, 2)) == pytest.approx(np.degrees(biases), abs=1e-3)
    assert (tmp_path / "figure.png").is_file() and "mine, ground" in capsys.readouterr().out
