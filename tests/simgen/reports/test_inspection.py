import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageSequence
from scipy import stats

import simgen
from shards.clip import Clip, describe
from shards.corpus import writing_corpus
from shards.manifest import Manifest, shard_name
from shards.store import Store
from shards.tar import write_shard
from simgen.reports import footage
from simgen.reports.sample import read_sample
from simgen.reports.summary import configured, quantiles
from trajectories.camera import Camera
from trajectories.flow import flow_from_depth
from trajectories.motion import MotionSettings
from trajectories.paths.straight import Glide

TINY = Camera(width=8, height=6, frames=3)
NASTY = "<script>alert(1)</script> $x^{$ \x1b[31m"


def synthetic(path, motions, camera=TINY, codec="png", shard_size=1000, config=None, name="plain", **changed):
    """A grey corpus with no more in it than an imported one has."""
    clips = []
    for index, motion in enumerate(motions):
        info = describe(motion.labels, camera, motion.poses(np.zeros(3), index + 2.0, camera.times), name, {}) | changed
        rgb = np.full((camera.frames, camera.height, camera.width, 3), 128, np.uint8)
        clips.append(Clip(f"train-{index:09d}", info, {"rgb": rgb}))
    groups = [clips[start : start + shard_size] for start in range(0, len(clips), shard_size)]
    table = {"clips": len(clips), "camera": camera.model_dump(), "outputs": [], "codec": codec} | (config or {})
    store = Store(path)
    plan = {shard_name("train", number): len(group) for number, group in enumerate(groups)}
    with writing_corpus(store, table, plan, 1) as corpus:
        for number, group in enumerate(groups):
            corpus.add(write_shard(store, "train", number, group, codec))
    return path


def sampled(count):
    return [MotionSettings().sample(index) for index in range(count)]


def animations(page):
    found = re.findall(r"data:image/webp;base64,([^\"]+)", page.read_text())
    images = (Image.open(io.BytesIO(base64.b64decode(data))) for data in found)
    return [np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(image)]) for image in images]


def mark_in(frame, width):
    """The middle of the pink pixels, in the pixels of a clip of some width."""
    pink = (frame[..., 0].astype(float) - frame[..., 1] - 40).clip(0)
    rows, columns = np.indices(pink.shape)
    return (np.array([(columns * pink).sum(), (rows * pink).sum()]) / pink.sum() + 0.5) * width / frame.shape[1] - 0.5


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    overrides = {
        "outputs": ["depth", "flow", "segmentation"],
        "camera": {"width": 96, "height": 64, "frames": 4},
        "motion": {"heading_yaw_deg": [-25, 20], "speed": 3, "yaw_rate_deg": 0, "pitch_rate_deg": 0},
        "splits": {"val": 0, "test": 0},
    }
    simgen.generate(folder / "woods", world="forest", clips=6, overrides=overrides, workers=1, progress=False)
    return folder / "woods", simgen.inspect(folder / "woods", folder / "page.html", clips=3)


@pytest.mark.parametrize("yaw", [0.5, 2.8])
def test_the_mark_is_at_the_focus_of_the_flow_in_every_frame(tmp_path, yaw):
    """Less the flow of a far scene, which is that of turning, every flow vector lies on a line through the focus."""
    camera = Camera(width=75, height=51, fov_deg=100, frames=6)
    motion = Glide(yaw, -0.2, yaw_rate=1.5, pitch_rate=-0.6, speed=2, height=1, gaze_pitch=0.4)
    (frames,) = animations(simgen.inspect(synthetic(tmp_path / "a", [motion], camera), tmp_path / "a.html").page)
    poses, depth = motion.poses(np.zeros(3), 2.0, camera.times), np.full((6, 51, 75), 4.0)
    near, far = (flow_from_depth(one, poses, camera.intrinsics) for one in (depth, depth * np.inf))
    for frame, total, turning in zip(frames[1:], near, far, strict=True):
        points = (np.dstack(np.meshgrid(range(75), range(51))) + turning).reshape(-1, 2)
        across = (total - turning).reshape(-1, 2)[:, ::-1] * [1, -1]
        focus = np.linalg.lstsq(across, (across * points).sum(axis=1))[0]
        assert mark_in(frame, 75) == pytest.approx(focus, abs=0.25)


def test_the_mark_is_where_the_rendered_pixels_expand_from(real):
    store = Store(real[0])
    misses = []
    for entry in read_sample(store, Manifest.read(store), 6):
        clip = entry.reader.clip(entry.number)
        first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip.rgb[:2])
        flow = cv2.calcOpticalFlowFarneback(first, second, None, 0.5, 2, 7, 5, 5, 1.1, 0).reshape(-1, 2)
        points, across = np.dstack(np.meshgrid(range(96), range(64))).reshape(-1, 2), flow[:, ::-1] * [1, -1]
        across /= np.hypot(*across.T)[:, None] + 0.3
        grey = Clip(clip.key, clip.info, {"rgb": np.zeros_like(clip.rgb)})
        mark = mark_in(footage.panels(grey, entry.motion.headings, Manifest.read(store).camera)[1][0, 0], 96)
        misses.append(np.hypot(*(mark - np.linalg.lstsq(across, (across * points).sum(axis=1))[0])))
    assert np.median(misses) < 3  # the headings lie 10 pixels or more from the centre


def test_a_heading_out_of_view_is_pointed_at_and_standing_still_has_none(tmp_path):
    def first_frame(name, yaw, speed):
        corpus = synthetic(tmp_path / name, [Glide(yaw, 0, 0, 0, speed, 1, 0)])
        return animations(simgen.inspect(corpus, tmp_path / "a.html").page)[0][0]

    assert mark_in(first_frame("left", -1.8, 1), 8) == pytest.approx([0, 2.5], abs=0.3)
    assert np.ptp(first_frame("still", 0, 0)) < 4


def test_ground_truth_plays_beside_the_clip(real):
    clips = animations(real[1].page)
    assert [clip.shape for clip in clips] == [(4, 149, 4 * 224 + 3 * 4, 3)] * 3
    assert footage.flow_colours(np.array([[1, 0], [-1, 0], [0, 0], [np.nan] * 2])).tolist() == [
        [255, 0, 0],
        [0, 255, 255],
        [255, 255, 255],
        [0, 0, 0],
    ]


def test_the_summary_has_the_corpus_s_figures(real):
    summary, manifest = real[1].summary, simgen.verify(real[0])
    rejected = manifest.rejections["forest"]
    assert summary["environments"]["forest"]["rejection_rate"] == rejected / (rejected + 6)
    assert summary["labels"]["speed"]["mean"] == summary["labels"]["speed"]["configured"]["mean"] == 3
    assert -14.32 < summary["labels"]["gaze_pitch"]["min"] < summary["labels"]["gaze_pitch"]["max"] < 14.32
    assert summary["conditions"]["season"] == {"shares": {"summer": 1}}
    assert not summary["warnings"]


def test_configured_densities_are_those_that_are_drawn():
    motion = {"heading_yaw_deg": {"von_mises": [170, 4]}, "speed": {"log_uniform": [0.1, 9]}}
    laws = configured(Manifest(config={"motion": motion}))
    drawn = [MotionSettings.parse(motion).sample(index) for index in range(400)]
    for name, convert in (("heading_yaw", np.degrees), ("speed", np.array), ("yaw_rate", np.degrees)):
        values = convert([getattr(one, name) for one in drawn])
        assert stats.ks_2samp(values, quantiles(name, laws[name])).pvalue > 0.01


@pytest.mark.parametrize(("codec", "frames"), [("jpg", 1), ("npy", 100)])
def test_a_corpus_from_elsewhere(tmp_path, codec, frames):
    camera = Camera(width=8, height=6, frames=frames)
    corpus = synthetic(tmp_path / "a", sampled(5), camera, codec, name=NASTY, height=None, conditions={NASTY: NASTY})
    found = simgen.inspect(corpus, tmp_path / "new/a.html", clips=1)
    assert not found.summary["warnings"]
    assert "height" not in found.summary["labels"]
    assert found.summary["environments"][NASTY]["rejection_rate"] is None
    assert "<script" not in found.page.read_text()
    assert "\x1b" not in str(found)


@pytest.mark.parametrize("label", ["heading_yaw", "heading_pitch", "yaw_rate", "pitch_rate", "speed"])
def test_a_wrong_label_is_reported(tmp_path, label):
    motion = Glide(0.3, 0.3, 0.3, 0.3, 2, 1, 0)
    corpus = synthetic(tmp_path / "a", [motion], **{label: -0.3})
    assert "labels disagree with the poses" in str(simgen.inspect(corpus, tmp_path / "a.html", clips=0))


def test_only_a_sample_is_read(tmp_path, monkeypatch):
    corpus, opened = synthetic(tmp_path / "a", sampled(60), shard_size=3), set()
    monkeypatch.setattr(Store, "read", lambda self, *part, real=Store.read: opened.add(part[0]) or real(self, *part))
    summary = simgen.inspect(corpus, tmp_path / "a.html", sample=9, clips=2).summary
    assert (summary["clips"], summary["sampled"], len(opened)) == (60, 9, 3)


@pytest.mark.parametrize("kept", [0, 1])
def test_an_unfinished_corpus_is_said_to_be(tmp_path, kept):
    store = Store(synthetic(tmp_path / "a", sampled(4), shard_size=2))
    manifest = Manifest.read(store)
    manifest.model_copy(update={"complete": False, "shards": manifest.shards[:kept]}).write(store)
    found = simgen.inspect(tmp_path / "a", tmp_path / "a.html", clips=1)
    assert f"unfinished, with {2 * kept} of 4 clips" in str(found)
    assert "unfinished" in found.page.read_text()


def test_nothing_that_a_manifest_names_is_run(tmp_path):
    (tmp_path / "world.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"environments": [{"name": "plain", "world": str(tmp_path / "world.py")}]}
    simgen.inspect(synthetic(tmp_path / "a", sampled(1), config=config), tmp_path / "a.html", clips=0)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["path", "Path", " path"])
def test_nor_is_a_path_however_its_key_is_spelt(tmp_path, key):
    (file := tmp_path / "path.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for number, config in enumerate([{"motion": {key: str(file)}}, {"factors": {f"motion.{key}": [str(file)]}}]):
        corpus = synthetic(tmp_path / str(number), sampled(1), config={"motion": {}} | config)
        simgen.inspect(corpus, tmp_path / "a.html", clips=0)
    assert not (tmp_path / "ran").exists()


def test_paths_lie_to_the_side_of_gaze_and_at_the_slope_that_they_were_given(tmp_path):
    motions = [Glide(0.5, 0, 1, 0, 3, 1, 0), Glide(0, 0.1, 0, 0, 3, 1, 0.2), Glide(0, 0, 0, 0, 0, 1, 0.2)]
    store = Store(synthetic(tmp_path / "a", motions))
    right, climbing, _ = (entry.motion.path[-1] for entry in read_sample(store, Manifest.read(store), 3))
    assert right == pytest.approx([0.2 * np.sin(0.5), 0.2 * np.cos(0.5), 0])
    assert climbing == pytest.approx([0, 0.2 * np.cos(0.3), 0.2 * np.sin(0.3)])
    found = simgen.inspect(tmp_path / "a", tmp_path / "a.html")
    assert (found.summary["slope"]["mean"], found.summary["slope"]["max"]) == pytest.approx(np.degrees([0.15, 0.3]))
    assert found.flow is None and "--set outputs=depth" in found.page.read_text()
    assert found.page.read_text().count("<dd>none</dd>") == 1  # the heading of the one at rest


@pytest.mark.parametrize("source", ["flow", "depth"])
def test_the_mean_flow_of_turning_is_what_geometry_says_for_each_eye(tmp_path, source):
    """On a panorama a turn moves every pixel alike. Two turns in three are to the right."""
    camera = {"width": 36, "height": 18, "frames": 3, "projection": "equirectangular"}
    camera["eyes"] = [{"name": "a"}, {"name": "b", "yaw_deg": 90}]
    config = {"camera": camera, "outputs": [source], "motion": {"speed": 0, "gaze_pitch_deg": 0, "pitch_rate_deg": 0}}
    config["factors"] = {"motion.yaw_rate_deg": [-30, 30, 60]}
    simgen.generate(tmp_path / "a", config, world="blocks", clips=3, workers=1, progress=False)
    flow = simgen.inspect(tmp_path / "a", tmp_path / "a.html", clips=1).flow
    np.testing.assert_allclose(flow.vector, np.broadcast_to([-20 / 300, 0], (2, 18, 36, 2)), atol=1e-4)
    np.testing.assert_allclose(flow.speed, 40 / 300, atol=1e-4)


def test_a_walk_with_factors_shows_what_its_labels_came_to(tmp_path):
    motion = {"path": "walk", "gaze": "saccade", "fixation_distance": 4, "height": 1.6, "saccade_scatter_deg": 10}
    config = {"camera": {"width": 15, "height": 15, "frames": 20}, "outputs": ["flow"], "motion": motion}
    config |= {"factors": {"motion.speed": [0.6, 1.7]}, "splits": {"val": 0, "test": 0}}
    simgen.generate(tmp_path / "a", config, world="blocks", clips=12, workers=1, progress=False)
    found = simgen.inspect(tmp_path / "a", tmp_path / "a.html", sample=6, clips=2)
    labels = found.summary["labels"]
    assert (labels["bob"]["min"], labels["bob"]["max"]) == pytest.approx((0.5, 2.4), abs=0.1)  # both cells are sampled
    assert labels["fixation_range"]["mean"] == pytest.approx(np.hypot(4, 1.6), abs=0.1)
    assert labels["in_saccade"]["mean"] > 10 and found.flow.speed[0, 7, 7] < 0.01  # still, between the saccades
    for text in str(found), found.page.read_text():
        assert all(words in text for words in ("were not drawn", "6 blocks, each with 2 cells", "0.6, 1.7"))


def test_faults(tmp_path):
    corpus = synthetic(tmp_path / "a", sampled(1))
    (tmp_path / "mine.html").write_text("mine")
    for arguments, message in [
        ((corpus, tmp_path / "mine.html"), "not a corpus's report"),
        ((corpus, corpus / "manifest.json"), "should end in .html"),
        ((tmp_path / "b",), "not a corpus"),
    ]:
        with pytest.raises(simgen.InputError, match=message):
            simgen.inspect(*arguments)
    assert (tmp_path / "mine.html").read_text() == "mine"
    (corpus / "train-000000.tar").write_bytes(b"torn")
    with pytest.raises(simgen.RunError, match=r"train-000000\.tar .* is damaged"):
        simgen.inspect(corpus, tmp_path / "a.html")


def test_the_command_needs_no_torch_and_repeats_itself(real, cli, tmp_path):
    done = cli(
        "inspect", real[0], "--json", "--clips", 3, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert json.loads(done.stdout) == real[1].summary | {"page": "woods-report.html"}
    assert (tmp_path / "woods-report.html").read_bytes() == real[1].page.read_bytes()
    assert {"matplotlib"} == {"matplotlib", "torch", "ray", "numba"} & set(done.stderr.split())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_every_picture_within_a_phone_s_width(real, tmp_path):
    probe = """<script>onload = () => document.title = JSON.stringify([document.images.length,
        [...document.images].filter(image => image.naturalWidth).length,
        document.documentElement.scrollWidth <= innerWidth])</script>"""
    (tmp_path / "page.html").write_text(probe + real[1].page.read_text())
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom window-size=500,800" + " no-sandbox" * (
        sys.platform == "linux" and not os.geteuid()
    )
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>[9,9,true]</title>" in shown
