"""Crossed factors: the clips of a block differ in them alone."""

import math
from itertools import groupby, product

import numpy as np
import pytest

import simgen

CAMERA = {"width": 40, "height": 30, "frames": 5}
HEADINGS, RATES = [-20, 0, 20], [0, 30]
MOTION = {"motion.heading_yaw_deg": HEADINGS, "motion.yaw_rate_deg": RATES}


def blocks(factors, split="train", **table):
    cells = math.prod(map(len, factors.values()))
    clips = simgen.clips({"camera": CAMERA, "clips": 5 * cells, "factors": factors} | table, split)
    return [
        list(block) for _, block in groupby(sorted(clips, key=lambda clip: clip.key), lambda clip: clip.info["block"])
    ]


def test_every_block_has_every_cell_at_one_place_and_in_one_split():
    found = {split: blocks(MOTION, split, clips=60, shard_size=4) for split in ("train", "val", "test")}
    assert [len(some) for some in found.values()] == [8, 1, 1]
    for block in found["train"]:
        cells = [tuple(clip.info["factors"].values()) for clip in block]
        assert cells == list(product(HEADINGS, RATES))
        labels = [(clip.info["heading_yaw"], clip.info["yaw_rate"]) for clip in block]
        np.testing.assert_allclose(np.degrees(labels), cells, atol=1e-12)
        assert (
            len({repr([clip.info[key] for key in ("speed", "conditions")] + clip.info["poses"][2]) for clip in block})
            == 1
        )


@pytest.mark.parametrize("conditions", [{}, {"snow": 0.7}], ids=["clear", "snow"])
@pytest.mark.parametrize("fps", [30, 1], ids=["short", "long"])
def test_frames_at_time_zero_are_identical_when_only_motion_differs(conditions, fps):
    factors = {"motion.speed": [0, 3], "motion.heading_yaw_deg": [-30, 10], "motion.curvature": [0, 0.2]}
    table = {"camera": CAMERA | {"fps": fps}, "motion": {"heading_pitch_deg": 0, "gaze_pitch_deg": 0}}
    for block in blocks(factors, environments=[{"conditions": conditions}], outputs=["depth"], **table):
        assert len({clip.rgb[2].tobytes() + clip.depth[2].tobytes() for clip in block}) == 1
        assert len({clip.rgb[0].tobytes() for clip in block}) == 5


def test_a_place_must_be_free_for_every_cell():
    scene, table = (
        simgen.Scene("indoor", 0),
        {"environments": [{"world": "indoor"}], "motion": {"speed": 20, "heading_pitch_deg": 0, "gaze_pitch_deg": 0}},
    )
    for clip in blocks({"motion.heading_yaw_deg": [0, 90]}, **table)[0]:
        assert scene.is_clear(clip.info["poses"], CAMERA)


def test_conditions_and_textures_change_the_pixels_and_nothing_else():
    factors = {"conditions.fog": [0, 0.6], "parameters.texture_contrast": [1, 0]}
    for block in blocks(factors, outputs=["depth"]):
        assert [clip.info["conditions"]["fog"] for clip in block] == [0, 0, 0.6, 0.6]
        assert len({clip.rgb.tobytes() for clip in block}) == 4
        assert len({clip.depth.tobytes() for clip in block}) == 1


def test_shards_and_workers_do_not_change_the_clips():
    whole, cut = (blocks(MOTION, shard_size=size) for size in (256, 4))
    as_table = lambda found: {clip.key: (clip.info, clip.rgb.tobytes()) for block in found for clip in block}  # noqa: E731
    assert as_table(whole) == as_table(cut)


def test_clips_are_rounded_up_to_whole_blocks_and_keys_may_be_written_in_any_way():
    spellings = [
        {"factors": {" Motion.Speed": [1, 2, 3]}},
        {"factors.motion.speed": [1, 2, 3]},
        {'factors."motion.speed"': [1, 2, 3]},
    ]
    for overrides in spellings:
        config = simgen.load_config(clips=10, overrides=overrides)
        assert (config.clips, config.factors) == (12, {"motion.speed": [1, 2, 3]})
        assert simgen.load_config(config).factors == config.factors


@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        ({"motion.sped": [1]}, "Did you mean 'speed'"),
        ({"motion.speed": [1, 200]}, r"motion\.speed = 200.*between 0 and 100"),
        ({"motion.speed": 1}, "takes a list"),
        ({"motion.speed": [1, 1.0]}, "twice"),
        ({"camera.fps": [30, 60]}, "cannot be a factor"),
        ({"parameters.density": [1, 2]}, "cannot be a factor"),
        ({"motion.speed": list(range(50)), "motion.yaw_rate_deg": list(range(50))}, "2,500 cells"),
    ],
)
def test_a_wrong_factor_is_named(factors, cause):
    with pytest.raises(simgen.InputError, match=cause):
        simgen.load_config({"factors": factors})


def test_a_key_of_motion_acts_in_the_cells_that_use_it(tmp_path):
    factors, motion = {"motion.gaze": ["turn", "fixate"]}, {"fixation_distance": 4, "yaw_rate_deg": 12}
    table = {"motion": motion, "environments": [{"world": "blocks"}]}
    for turning, fixating in blocks(factors, **table):
        away = np.subtract(fixating.info["fixation_points"][2], np.array(fixating.info["poses"])[2, :3, 3])
        assert math.hypot(*away[:2]) == pytest.approx(4)
        assert turning.info["yaw_rate"] == pytest.approx(math.radians(12))

    table |= {"factors": factors, "camera": CAMERA}
    simgen.generate(tmp_path, table, clips=2, workers=1, progress=False)
    stored = simgen.generate(tmp_path, table, clips=4, workers=1, progress=False).config
    assert simgen.load_config(stored).motion.fixation_distance.values == (4,)
    with pytest.raises(simgen.InputError, match="fixation_distance"):
        simgen.generate(tmp_path, table, clips=4, overrides={"motion.fixation_distance": 5}, workers=1, progress=False)


@pytest.mark.parametrize(
    ("motion", "factors"),
    [
        ({"yaw_rate_deg": 5}, {"motion.gaze": ["fixate", "saccade"]}),
        ({"gait": 1}, {"motion.speed": [1, 2]}),
        ({}, {"motion.gaze": ["turn", "fixate"], "motion.yaw_rate_deg": [0, 5]}),
    ],
)
def test_a_key_that_no_cell_uses_and_a_factor_that_one_ignores_are_refused(motion, factors):
    with pytest.raises(simgen.InputError, match=r"does not use (yaw_rate_deg|gait)"):
        simgen.load_config({"motion": motion, "factors": factors})


def test_a_manifests_defaults_are_no_mistake_where_the_gaze_is_a_factor():
    config = simgen.load_config({"factors": {"motion.gaze": ["fixate", "saccade"]}})
    assert len(simgen.load_config(config).cells) == 2
