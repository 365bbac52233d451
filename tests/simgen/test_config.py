import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgen
from shards.manifest import SPLITS
from simgen.config.corpus import Splits
from simgen.config.overrides import parse_assignments
from simgen.run.plan import environment_numbers, world_seed

CLEAN = 'clips = 7\noutputs = ["depth"]\n[motion]\nspeed = { uniform = [1, 2] }\n[[environments]]\nworld = "forest"\n'


def load(*assignments, **options):
    return simgen.load_config(overrides=parse_assignments(assignments), **options)


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("camera.fov=90", "camera: unknown key 'fov'. Did you mean 'fov_deg'"),
        ("motoin.speed=1", "Did you mean 'motion'"),
        ("speed=1", "motion.speed"),
        ("fog=1", "environments.conditions.fog"),
        ("camera.fov_deg=180", "camera: a pinhole.s fov_deg is at most 170"),
        ("camera.fps=nan", "camera.fps: should be a finite number"),
        ("motion.speed=nan", "motion.speed: expected a finite number"),
        ("motion.height=-1", "motion.height: must lie between"),
        ("camera.width=1000000", "camera.width"),
        ("camera={width=4000,height=4000}", "too large"),
        ("clips=0", "clips: should be greater"),
        ("clips=true", "clips: expected a number"),
        ("clips=99999999", "Raise shard_size"),
        ("splits.val=0.95", "add up to 1.05"),
        ("outputs=[depth]", "not valid TOML"),
        ("outputs=normals", "Choose from: depth, flow, segmentation"),
        ("environments.9.weight=1", "no entry 9"),
        ("environments.0.world=forrest", "Did you mean 'forest'"),
        ("environments.name=x", "have the name 'x'"),
        ("conditions.season=fall", "summer, autumn, winter"),
        ("parameters.densty=2", "Did you mean 'density'"),
        ("camera=3", "should be a table"),
        ("clips", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(assignment, cause):
    with pytest.raises(simgen.InputError, match=cause):
        load(assignment)


@pytest.mark.parametrize("options", [["--set", "camera.fov_deg=180"], ["--config", "absent.toml"], ["--world", "mars"]])
def test_a_mistake_exits_with_2_and_one_line_and_makes_nothing(cli, tmp_path, options):
    result = cli("generate", tmp_path / "out", *options)
    assert (result.returncode, len(result.stderr.splitlines()), result.stdout) == (2, 1, "")
    assert not any(tmp_path.iterdir())


def test_no_free_place_ends_with_a_message_and_leaves_the_folder_free(tmp_path):
    with pytest.raises(simgen.InputError, match="No free location in 'forest'"):
        simgen.generate(tmp_path / "out", load("collision={near=9,attempts=30}", world="forest", clips=2), workers=1)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace('"forest"', '" Forest "').replace('["depth"]', '"depth "').replace("7", "7.0"),
    ],
    ids=["windows", "capitals", "stray spaces"],
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, text):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "typed.toml").write_bytes(text.encode())
    assert simgen.load_config(tmp_path / "typed.toml") == simgen.load_config(tmp_path / "clean.toml")


def test_overrides_reach_one_environment_or_all():
    config = load("conditions.fog=0.5", "environments.3.parameters.density=2")
    assert [one.conditions.draw(0)["fog"] for one in config.environments] == [0.5] * 4
    assert [one.parameters["density"] for one in config.environments] == [1, 1, 1, 2]
    assert [one.conditions.draw(0)["season"] for one in config.environments] == ["summer", "autumn", "winter", "summer"]


def test_options_win_over_the_file_and_overrides_over_both():
    config = simgen.load_config({"clips": 5, "seed": 5, "codec": "npy"}, clips=6, seed=6, overrides={"seed": 7})
    assert (config.clips, config.seed, config.codec) == (6, 7, "npy")


def test_two_environments_in_one_world_get_names_of_their_own():
    config = simgen.load_config({"environments": [{"world": "forest"}, {"world": "forest", "weight": 2}]})
    assert [one.name for one in config.environments] == ["forest", "forest-2"]
    assert simgen.load_config(config) == config


def test_init_writes_the_defaults_and_never_overwrites(cli, tmp_path):
    file = tmp_path / "corpus.toml"
    assert cli("init", file).returncode == 0
    assert simgen.load_config(file) == simgen.Config()
    file.write_text("mine")
    assert cli("init", file).returncode == 2
    assert file.read_text() == "mine"


def test_the_default_splits_are_80_10_10():
    assert Splits().counts(2000) == {"train": 1600, "val": 200, "test": 200}


@given(st.integers(1, 10**6), st.integers(0, 50), st.integers(0, 50))
def test_no_split_shrinks_when_a_corpus_grows(clips, val, test):
    splits = Splits(val=val / 100, test=test / 100)
    before, after = splits.counts(clips), splits.counts(clips + 1)
    assert sorted(after[split] - before[split] for split in SPLITS) == [0, 0, 1]
    assert abs(before["val"] - clips * val / 100) <= 1


@given(st.integers(0, 10**7), st.integers(10, 300))
def test_any_run_of_clips_has_the_mix(start, count):
    found = Counter(environment_numbers(simgen.Config(), range(start, start + count)))
    assert all(found[k] > 0 and abs(found[k] - count * weight / 14) < 3.5 for k, weight in enumerate((3, 3, 3, 5)))


def test_even_a_small_split_has_several_worlds_and_none_is_shared():
    assert len({world_seed(0, "val", index) for index in range(10)}) >= 3
    worlds = [{world_seed(seed, split, index) for index in range(5000)} for seed in (0, 1) for split in SPLITS]
    assert len(set().union(*worlds)) == sum(map(len, worlds))


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "simgen", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "ray", "numba", "scipy", "cv2", "matplotlib"}
