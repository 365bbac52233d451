"""A motion that fits nowhere is dropped and counted, unless so many are that the labels would be skewed."""

import pytest

import simgen

QUICK = {"camera": {"width": 8, "height": 8, "frames": 2}, "collision.attempts": 20}


def generate(out, heights, clips):
    return simgen.generate(
        out, clips=clips, world="dots", overrides=QUICK | {"motion.height": heights}, workers=1, progress=False
    )


def test_a_rare_misfit_is_dropped_and_every_other_clip_keeps_its_motion(tmp_path):
    heights = [1.6] * 99 + [100]
    manifest = generate(tmp_path / "out", heights, 400)
    config, dropped = simgen.load_config(manifest.config), 0
    for split in "train", "val", "test":
        for clip in simgen.clips(config, split):
            first = config.motion.sample(0, split, int(clip.key[-9:]))
            dropped += first.height == 100
            assert (clip.info["height"], clip.info["speed"] == first.speed) == (1.6, first.height == 1.6)
    assert manifest.drops == {"dots": dropped}
    assert simgen.inspect(tmp_path / "out", tmp_path / "a.html", clips=0).summary["environments"]["dots"]["drops"] > 0


@pytest.mark.parametrize("heights", [[100], [1.6] * 7 + [100]], ids=["all", "an eighth"])
def test_many_misfits_are_refused_and_nothing_is_left(tmp_path, heights):
    with pytest.raises(simgen.InputError, match=r"No free location in 'dots'.*skew the labels.*motion\.height"):
        generate(tmp_path / "out", heights, 300)
    assert not any(tmp_path.iterdir())
