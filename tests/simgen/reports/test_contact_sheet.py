import numpy as np
from PIL import Image

import simgen
from simgen.reports import captions
from simgen.reports.contact_sheet import FIRST_BLOCK, GAP
from simgen.run.clip_maker import ClipMaker


def test_a_tile_is_its_clip_enlarged_above_its_own_caption_and_columns_follow_the_last_factor(tmp_path):
    config = {"camera": {"width": 56, "height": 28, "frames": 3}}
    config["factors"] = {"conditions.fog": [0, 0.5], "motion.yaw_rate_deg": [-30, -10, 10, 30]}
    sheet = np.asarray(Image.open(simgen.preview(tmp_path / "a.png", config, world="blocks", clips=8)))
    clips = ClipMaker(simgen.load_config(config, world="blocks")).clips("train", range(8 * FIRST_BLOCK, 10**6)[:8])
    texts = set()
    for number, clip in enumerate(clips):
        tile = sheet[number // 4 * (len(sheet) + GAP) // 2 :, number % 4 * (224 + GAP) :][: len(sheet) // 2, :224]
        assert (tile[:112:4, ::4] == clip.rgb[1]).all()
        texts.add(tile[112:].tobytes())
    assert len(texts) == 8


def test_captions_are_in_degrees_and_give_no_heading_at_rest():
    info = {"heading_yaw": np.pi / 6, "heading_pitch": -0.001, "yaw_rate": -np.pi / 4, "pitch_rate": 0, "speed": 1.5}
    assert list(captions.motion(info).values()) == ["30°, 0°", "-45, 0°/s", "1.5 m/s"]
    assert list(captions.motion(info | {"speed": 0}).values()) == ["none", "-45, 0°/s", "0 m/s"]
