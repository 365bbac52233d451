"""Labels against the stored poses, the configured distributions and the pixels."""

import json
import math

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import simgen
from shards.clip import decode
from shards.store import Store
from shards.tar import read_shard
from simgen.run.clip_maker import ClipMaker


def clips(count, world="neighborhood", **overrides):
    config = simgen.load_config(world=world, overrides={key.replace("__", "."): one for key, one in overrides.items()})
    return list(ClipMaker(config).clips("train", range(256, 256 + count)))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """The JSON of a corpus in which most places are rejected, and fast and downward paths most of all."""
    folder = tmp_path_factory.mktemp("crowded")
    settings = {
        "camera": {"width": 16, "height": 16, "frames": 5, "fps": 8},
        "collision.near": 0.8,
        "parameters.density": 2,
        "splits": {"val": 0, "test": 0},
    }
    manifest = simgen.generate(folder, clips=1000, world="forest", overrides=settings, workers=1)
    assert sum(manifest.rejections.values()) > 1000
    return [json.loads(members["json"]) for shard in manifest.shards for _, members in read_shard(Store(folder), shard)]


def test_labels_are_what_the_stored_poses_do(crowded):
    for info in crowded:
        poses = np.array(info["poses"])
        gaze, middle = poses[:, :3, 2], poses[2, :3, :3]
        right, down, forward = middle.T @ (poses[-1, :3, 3] - poses[0, :3, 3]) * info["fps"] / 4
        yaw, pitch = np.unwrap(np.arctan2(gaze[:, 1], gaze[:, 0])), -np.arcsin(gaze[:, 2])
        assert math.atan2(right, forward) == pytest.approx(info["heading_yaw"], abs=1e-6)
        assert math.atan2(-down, math.hypot(right, forward)) == pytest.approx(info["heading_pitch"], abs=1e-6)
        assert math.hypot(right, down, forward) == pytest.approx(info["speed"], abs=1e-6)
        assert np.abs(np.diff(yaw) * info["fps"] - info["yaw_rate"]).max() < 1e-6
        assert np.abs(np.diff(pitch) * info["fps"] - info["pitch_rate"]).max() < 1e-6


@pytest.mark.parametrize(
    ("label", "law"),
    [
        ("heading_yaw", stats.vonmises(2.5)),
        ("heading_pitch", stats.vonmises(16)),
        ("yaw_rate", stats.norm(0, math.pi / 6)),
        ("pitch_rate", stats.norm(0, math.pi / 18)),
        ("speed", stats.uniform(0, 3)),
        ("height", stats.uniform(1.4, 0.6)),
    ],
)
def test_rejection_leaves_the_papers_distributions(crowded, label, law):
    assert stats.kstest([info[label] for info in crowded], law.cdf).pvalue > 0.01


def test_labels_are_independent_of_each_other(crowded):
    values = [
        [info[name] for info in crowded] for name in ("heading_yaw", "heading_pitch", "yaw_rate", "pitch_rate", "speed")
    ]
    assert np.abs(np.corrcoef(values) - np.eye(5)).max() < 0.11


@pytest.mark.parametrize(("yaw", "pitch"), [(25, 0), (-25, 0), (0, 20), (0, -20), (15, 15)])
def test_the_image_expands_from_the_labelled_heading(yaw, pitch):
    """By OpenCV's tracker, which knows nothing of poses or depth."""
    motion = {"heading_yaw_deg": yaw, "heading_pitch_deg": pitch, "yaw_rate_deg": 0, "pitch_rate_deg": 0, "speed": 2}
    lines = []
    for clip in clips(4, "forest", motion=motion, camera={"width": 200, "height": 160, "fov_deg": 90, "frames": 2}):
        first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip.rgb)
        points = cv2.goodFeaturesToTrack(first, 600, 0.01, 4)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, None, winSize=(9, 9))
        lines += [(*p, *(q - p)) for p, q, ok in zip(points[:, 0], moved[:, 0], found, strict=True) if ok]
    points, flow = np.hsplit(np.array([line for line in lines if 0.7 < math.hypot(*line[2:]) < 8]), 2)
    across = flow[:, ::-1] * [1, -1] / np.linalg.norm(flow, axis=1, keepdims=True)
    weights = np.ones((len(points), 1))
    for _ in range(20):  # the point nearest to all the flow's lines, with outliers weighed down
        focus = np.linalg.lstsq(across * weights, (across * points * weights).sum(axis=1))[0]
        weights = (1 + ((points - focus) * across).sum(axis=1, keepdims=True) ** 2) ** -0.25
    y, p = clip.info["heading_yaw"], clip.info["heading_pitch"]
    labelled = np.array(clip.info["intrinsics"]) @ [math.cos(p) * math.sin(y), -math.sin(p), math.cos(p) * math.cos(y)]
    assert np.linalg.norm(focus - labelled[:2] / labelled[2]) < 3
    assert np.mean(((points - focus) * flow).sum(axis=1) > 0) > 0.97


def test_a_still_camera_gives_identical_frames():
    for clip in clips(6, None, motion={"speed": 0, "yaw_rate_deg": 0, "pitch_rate_deg": 0}):
        assert (clip.rgb == clip.rgb[0]).all()
        assert clip.rgb.std() > 10


def test_no_stored_depth_breaks_the_collision_rule():
    made = clips(60, "forest", outputs=["depth"], parameters__density=2.5)
    least = [clip.depth[:, 28:84, 28:84].min() for clip in made]
    assert 0.5 <= min(least) < 0.65


def test_a_clip_does_not_depend_on_its_neighbours_or_its_outputs():
    alone, *_ = ClipMaker(simgen.load_config(overrides={"outputs": ["flow"]})).clips("train", range(261, 262))
    (among,) = (clip for clip in clips(8, None) if clip.key == alone.key)
    assert alone.info == among.info
    assert (alone.rgb == among.rgb).all()


@pytest.mark.parametrize(("codec", "error"), [("png", 0), ("npy", 0), ("jpg", 4)])
def test_each_codec_stores_the_frames_as_rgb(tmp_path, codec, error):
    config = simgen.load_config(clips=1, overrides={"codec": codec, "camera": {"width": 37, "height": 21, "frames": 3}})
    (drawn,) = ClipMaker(config).clips("train", range(1))
    (shard,) = simgen.generate(tmp_path, config).shards
    ((key, members),) = read_shard(Store(tmp_path), shard)
    (file := tmp_path / f"frames.{codec}").write_bytes(members[f"rgb.{codec}"])
    stored = np.load(file) if codec == "npy" else np.asarray(Image.open(file)).reshape(3, 21, 37, 3)
    assert np.abs(stored - drawn.rgb.astype(int)).mean() <= error
    assert np.abs(decode(key, members).rgb - drawn.rgb.astype(int)).mean() <= error


@pytest.mark.parametrize(("name", "frames"), [("sheet.png", 1), ("sheet.GIF", 10)])
def test_preview_tiles_clips(tmp_path, name, frames):
    image = Image.open(simgen.preview(tmp_path / name, clips=3, world="forest", overrides={"device": "cuda"}))
    assert (image.size, image.n_frames) == ((3 * 224 + 8, 224 + 6 * 15 + 7), frames)
    assert np.asarray(image.convert("RGB"))[:224].std() > 10
