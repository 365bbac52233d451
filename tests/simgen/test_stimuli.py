import csv
import math

import cv2
import numpy as np
import pytest
from PIL import Image

import simgen
from shards.dataset import ClipDataset
from simgen import stimuli
from tests.simgen.reports.test_inspection import sampled, synthetic
from trajectories.camera import Camera

FACTORS = {"motion.heading_yaw_deg": [-20, 20], "conditions.fog": [0, 0.5]}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("stimuli") / "corpus"
    config = {"camera": {"width": 48, "height": 32, "frames": 4, "fps": 60}, "factors": FACTORS}
    config["splits"] = {"val": 0, "test": 0.5}
    simgen.generate(path, config, world="blocks", clips=8, workers=1, progress=False)
    return path


def rows(folder):
    with (folder / "clips.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def frames_of(path):
    if path.is_dir():
        return np.stack([Image.open(file) for file in sorted(path.iterdir())])
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return np.stack(frames)


@pytest.mark.parametrize(("format", "error"), [("mp4", 6), ("MKV", 0), ("avi", 0), ("png", 0)])
def test_each_row_names_the_video_of_its_clip(corpus, tmp_path, format, error):
    files = simgen.export_videos(corpus, tmp_path / "out", split="test", format=format)
    clips = ClipDataset(corpus, "test")
    assert sorted((tmp_path / "out").iterdir()) == sorted([*files, tmp_path / "out/clips.csv"])
    for index, (row, file) in enumerate(zip(rows(tmp_path / "out"), files, strict=True)):
        info = clips.info(index)
        assert (row["file"], row["split"], row["environment"]) == (file.name, "test", "blocks")
        assert np.abs(frames_of(file) - clips[index]["rgb"].numpy().astype(int)).mean() <= error
        assert float(row["yaw_rate"]) == pytest.approx(info["yaw_rate"], abs=1e-10)
        assert float(row["yaw_rate_deg"]) == pytest.approx(math.degrees(info["yaw_rate"]))
        assert row["heading_yaw_deg"] == row["factors.motion.heading_yaw_deg"] in ("-20", "20")
        assert float(row["conditions.fog"]) == info["factors"]["conditions.fog"]
    assert len(files) == len(clips) == 4
    assert format == "png" or cv2.VideoCapture(str(files[0])).get(cv2.CAP_PROP_FPS) == pytest.approx(60, abs=0.01)


def test_the_command_writes_every_split_and_refuses_what_it_would_ignore(cli, corpus, tmp_path):
    assert "Videos in" in cli("export", corpus, tmp_path / "out", "--as", "Video").stdout
    assert [row["split"] for row in rows(tmp_path / "out")] == ["train"] * 4 + ["test"] * 4
    for options, message in (["--split", "test"], "Add --as video"), (["--as", "videos"], "Did you mean 'video'"):
        done = cli("export", corpus, tmp_path / "other", *options)
        assert done.returncode == 2 and message in done.stderr


def test_text_stays_text_and_an_odd_size_is_mentioned_once(tmp_path, caplog):
    name, camera = '=1+1,"é"\nx', Camera(width=9, height=7, frames=2)
    corpus = synthetic(tmp_path / "a", sampled(3), camera, name=name, height=None, conditions={"a": "@b", "c": -1.5})
    files = simgen.export_videos(corpus, tmp_path / "out")
    assert {(row["environment"], row["conditions.a"], row["conditions.c"]) for row in rows(tmp_path / "out")} == {
        (f"'{name}", "'@b", "-1.5")
    }
    assert frames_of(files[0]).shape == (2, 8, 10, 3) and caplog.text.count("odd sizes") == 1


def test_a_failed_export_leaves_nothing_and_a_taken_folder_is_kept(corpus, tmp_path, monkeypatch):
    for options, message in [({"format": "mov"}, "no video format"), ({"split": "val"}, "no val clips")]:
        with pytest.raises(simgen.InputError, match=message):
            simgen.export_videos(corpus, tmp_path / "out", **options)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(stimuli, "write_csv", full)
    with pytest.raises(simgen.RunError, match="No space left"):
        simgen.export_videos(corpus, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(simgen.InputError, match="not an empty folder"):
        simgen.export_videos(corpus, tmp_path)


def test_eyes_lie_side_by_side(tmp_path):
    eyes = [{"name": "right", "yaw_deg": 50}, {"name": "left", "yaw_deg": -50}]
    camera = {"width": 16, "height": 12, "frames": 2, "projection": "fisheye", "eyes": eyes}
    simgen.generate(tmp_path / "a", {"camera": camera}, world="blocks", clips=1, workers=1, progress=False)
    (file,) = simgen.export_videos(tmp_path / "a", tmp_path / "out", format="mkv")
    clip = ClipDataset(tmp_path / "a")[0]
    assert (frames_of(file) == np.concatenate([clip["right.rgb"], clip["left.rgb"]], axis=2)).all()
