"""A corpus goes on whenever today's code still draws its clips."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import simgen
from shards.clip import Clip
from simgen.run import redraw
from tests.released.cases import CORPUS, HERE, RECIPES, losses, members
from tests.simgen.run.rig import digests
from tests.unreal_envs.rigging import CAMERA, YARD, running
from trajectories.motion import MotionSettings
from unreal_envs import AirSimEnvironment

TINY = {"shard_size": 4, "camera": {"width": 16, "height": 16, "frames": 2}}
WORLD = """
from simgen.worlds.mesh import Material
from simgen.worlds.shapes import quads
from simgen.worlds.world import World

def world(rng):
    made = World("void")
    floor = quads([[-9, -9, 0], [9, -9, 0], [9, 9, 0], [-9, 9, 0]], Material("ground", (0.5, 0.4, 0.3)))
    made.add(floor)
    made.stand_on(floor)
    return made
"""


def generate(out, config=CORPUS, **options):
    return simgen.generate(out, config, workers=1, progress=False, **options)


def edit_manifest(corpus, change):
    table = json.loads((corpus / "manifest.json").read_text())
    change(table)
    (corpus / "manifest.json").write_text(json.dumps(table))


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(HERE / "corpus", tmp_path / "corpus"))


def resume_the_released_run(corpus, tmp_path):
    from train.loop import train

    run = shutil.copytree(HERE / "run", tmp_path / "run")
    train(corpus, run)
    expected = json.loads((HERE / "results.json").read_text())["losses"]["default"]
    assert len(expected) == RECIPES["default"]["epochs"]
    np.testing.assert_allclose(losses(run), expected, rtol=0.01)


def test_a_released_corpus_is_left_alone_repaired_and_extended(released, tmp_path):
    before = digests(released)
    generate(released)
    assert before.items() <= digests(released).items()  # it gains an index
    (released / "train-000001.tar").write_bytes(b"torn")
    generate(released)
    assert simgen.verify(released).clips == 20
    resume_the_released_run(released, tmp_path)
    generate(released, clips=30)
    assert simgen.verify(released).clips == 30
    assert members(HERE / "corpus").keys() < members(released).keys()
    assert digests(released)["train-000000.tar"] == before["train-000000.tar"]
    with pytest.raises(simgen.InputError, match="other clips"):
        resume_the_released_run(released, tmp_path / "again")


def test_a_corpus_that_the_release_left_in_an_extension_is_brought_back_to_rest(released, tmp_path):
    """0.1.0 marked it as unfinished, dropped the short shards from the manifest, and wrote over them."""

    def strand(table):
        table["config"]["clips"], table["complete"] = 39_645, False
        del table["shards"][2:]

    edit_manifest(released, strand)
    for name in "train-000002.tar", "train-000003.tar":
        shutil.copy(released / "train-000000.tar", released / name)
    with pytest.raises(simgen.InputError, match="cannot shrink"):
        generate(released, clips=19)
    generate(released)
    assert simgen.verify(released).clips == 20
    assert members(released).keys() == members(HERE / "corpus").keys()
    resume_the_released_run(released, tmp_path)


def test_a_change_in_one_environment_s_pixels_is_refused(released, monkeypatch):
    def brighter(worker, job, index):
        clip = plain(worker, job, index)
        rgb = np.minimum(clip.rgb, 254) + (clip.info["environment"] == "neighborhood-winter")
        return Clip(clip.key, clip.info, clip.arrays | {"rgb": rgb})

    before, plain = digests(released), redraw.redraw
    monkeypatch.setattr(redraw, "redraw", brighter)
    with pytest.raises(simgen.InputError, match=r"draw differently.*differs in its pixels"):
        generate(released, clips=30)
    assert digests(released) == before


@pytest.mark.parametrize("codec", ["png", "jpg"])
def test_a_python_world_may_be_edited_as_long_as_it_draws_the_same(tmp_path, codec):
    world, out, config = tmp_path / "world.py", tmp_path / "out", TINY | {"codec": codec}
    world.write_text(WORLD)
    generate(out, config, world=world, clips=5)
    world.write_text(WORLD.replace("(rng)", "(rng, size: float = 9)") + "# a comment")
    generate(out, config, world=world, clips=10)
    generate(tmp_path / "in one go", config, world=world, clips=10)
    assert digests(out) == digests(tmp_path / "in one go")
    for old, new, part in ("0.4", "0.45", "pixels"), ("9", "8", "poses"):
        world.write_text(WORLD.replace("(rng)", "(rng, size: float = 9)").replace(f"{old}, ", f"{new}, "))
        with pytest.raises(simgen.InputError, match=f"differs in its {part}"):
            generate(out, config, world=world, clips=20)


def test_a_new_key_is_no_other_setting_while_it_has_its_default(released):
    def forget(table):
        config = table["config"]
        del config["device"], config["motion"]["height"], config["environments"][3]["parameters"]["relief"]
        del config["environments"][0]["conditions"]["fog"], config["environments"][1]["collision"]

    edit_manifest(released, forget)
    with pytest.raises(simgen.InputError, match=r"other settings: environments.0.conditions.fog is 0.0 there and 0.5"):
        generate(released, overrides={"conditions.fog": 0.5})
    with pytest.raises(simgen.InputError, match=r'motion.speed is \{"uniform.*and \{"normal'):
        generate(released, overrides={"motion.speed": {"normal": [1, 0.1]}})
    assert generate(released, clips=21).clips == 21


def test_rounding_is_no_difference_but_a_label_is():
    rgb = np.random.default_rng(0).integers(0, 200, (2, 32, 32, 3), np.uint8)
    stored, other = Clip("k", {"speed": 1.0, "conditions": {"fog": 0}}, {"rgb": rgb}), rgb.copy()
    other[0, 0, :4] += 50
    other[1, :2] += 1
    alike = Clip("k", {"speed": 1 + 1e-12, "conditions": {"fog": 0, "new": 1}, "new": 2}, {"rgb": other})
    assert redraw.compare(stored, alike) is None
    assert "speed" in redraw.compare(stored, Clip("k", stored.info | {"speed": 1.001}, stored.arrays))
    assert "conditions" in redraw.compare(stored, Clip("k", stored.info | {"conditions": {"fog": 1}}, stored.arrays))


def test_an_airsim_corpus_goes_on_only_with_the_same_labels_and_maps(tmp_path, monkeypatch):
    with running() as api:
        config = {"camera": CAMERA.model_dump(), "environments": [YARD | {"instance": {"attach": api.address}}]}
        generate(tmp_path, config, clips=2)
        generate(tmp_path, config, clips=3)
        with monkeypatch.context() as patch:
            plain = MotionSettings.sample
            patch.setattr(MotionSettings, "sample", lambda self, seed, *rest: plain(self, seed + 1, *rest))
            with pytest.raises(simgen.InputError, match="differs in its heading"):
                generate(tmp_path, config, clips=4)
        monkeypatch.setattr(AirSimEnvironment, "check", lambda *_: "one build")
        generate(tmp_path, config, clips=4)
        monkeypatch.setattr(AirSimEnvironment, "check", lambda *_: "another build")
        with pytest.raises(simgen.InputError, match="other builds of its AirSim maps"):
            generate(tmp_path, config, clips=5)


def test_a_live_run_trains_on_through_an_extension(released, tmp_path):
    from train.loop import train

    sizes = iter([30, 40])

    def extend(*_):
        generate(released, clips=next(sizes, 40))

    train(released, tmp_path / "run", RECIPES["default"], extend)
    expected = json.loads((HERE / "results.json").read_text())["losses"]["default"]
    np.testing.assert_allclose(losses(tmp_path / "run"), expected, rtol=0.01)
    assert simgen.verify(released).clips == 40
