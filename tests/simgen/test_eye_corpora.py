"""Corpora with eyes and projections, from generating them to reading them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import webdataset
from PIL import Image

import simgen
from shards.dataset import ClipDataset
from shards.pipeline import clip_pipeline
from shards.stream import ClipStream
from trajectories.flow import flow_from_depth

EYES = [{"name": "left", "position": [-0.03, 0, 0]}, {"name": "right", "position": [0.03, 0, 0]}]
SMALL = {"width": 24, "height": 20, "frames": 3}
TABLE = {
    "clips": 10,
    "outputs": ["depth", "flow", "segmentation"],
    "camera": SMALL | {"projection": "fisheye", "eyes": EYES},
    "motion": {"gaze": "fixate", "fixation_distance": 3},
    "environments": [{"world": "blocks"}],
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    simgen.generate(folder := tmp_path_factory.mktemp("eyes") / "corpus", TABLE, workers=1, progress=False)
    return folder


@pytest.mark.parametrize(
    ("camera", "number", "depth"),
    [({}, 1, "planar"), ({"eyes": EYES[:1]}, 2, "planar"), ({"projection": "equirectangular"}, 2, "range")],
)
def test_only_a_corpus_that_needs_format_2_has_it(tmp_path, camera, number, depth):
    simgen.generate(tmp_path, {"camera": SMALL | camera}, clips=1, world="dots", workers=1, progress=False)
    manifest, info = json.loads((tmp_path / "manifest.json").read_text()), ClipDataset(tmp_path).info(0)
    assert (manifest["format"], manifest["depth"]) == (number, depth)
    assert manifest["config"]["camera"].keys() == {*SMALL, "fov_deg", "fps", *camera}
    assert ("intrinsics" in info) == (depth == "planar") and ("eyes" in info) == ("eyes" in camera)


def test_a_clip_has_each_eyes_arrays_and_poses_and_the_eyes_converge(corpus):
    lens = ClipDataset(corpus).camera.lens
    for clip in simgen.clips(TABLE, "test"):
        assert clip.eye_names == ("left", "right") and clip.side_by_side().shape == (3, 20, 48, 3)
        for eye in map(clip.eye, clip.eye_names):
            poses = np.array(eye.info["poses"])
            assert np.allclose(flow_from_depth(eye.depth, poses, lens), eye.flow, atol=1e-4, equal_nan=True)
            assert np.allclose(np.cross(poses[:, :3, 2], clip.info["fixation_points"] - poses[:, :3, 3]), 0, atol=1e-6)
        with pytest.raises(AttributeError, match=r"clip.eye\('left'\)"):
            _ = clip.rgb


def test_streaming_gives_every_eye_or_one_or_all_as_channels(corpus):
    every = next(iter(ClipStream(ClipDataset(corpus, outputs=["depth", "eyes"]), 8, shuffle=False)))
    assert {name for name in every if "." in name} == {
        name for eye in ("left", "right") for name in (f"{eye}.rgb", f"{eye}.depth", f"eyes.{eye}.poses")
    }
    right = next(iter(ClipStream(ClipDataset(corpus, outputs=["depth"], eye=" Right"), 8, shuffle=False)))
    assert right["rgb"].equal(every["right.rgb"]) and right["depth"].allclose(every["right.depth"], equal_nan=True)
    both = ClipDataset(corpus, outputs=["poses"], eye="all")[5]["rgb"]
    assert both[..., :3].equal(every["left.rgb"][5]) and both[..., 3:].equal(every["right.rgb"][5])
    assert not every["left.rgb"].equal(every["right.rgb"])
    assert np.array_equal(next(iter(clip_pipeline(corpus)))["left.rgb"], every["left.rgb"][0])
    with pytest.raises(simgen.InputError, match="Did you mean 'right'"):
        ClipDataset(corpus, eye="rigth")


def test_flow_that_is_computed_on_reading_is_each_eyes_own(corpus, tmp_path):
    simgen.generate(tmp_path, TABLE | {"outputs": ["depth"]}, workers=1, progress=False)
    computed, stored = (ClipDataset(one, outputs=["flow"], eye="right")[0]["flow"] for one in (tmp_path, corpus))
    assert computed.allclose(stored, atol=1e-4, equal_nan=True)


def test_stock_loaders_read_the_eyes(corpus):
    expected = ClipDataset(corpus, "test")[0]["right.rgb"].numpy()
    (clip,) = webdataset.WebDataset([str(corpus / "test-000000.tar")], shardshuffle=False).decode("rgb8")
    assert np.array_equal(clip["right.rgb.png"].reshape(expected.shape), expected)
    assert clip["left.depth.npy"].shape == (3, 20, 24)
    code = (
        "import datasets, numpy; clip = datasets.load_dataset('corpus', cache_dir='cache')['test'][0];"
        "print(numpy.sum(clip['right.rgb.png']), numpy.shape(clip['json']['eyes']['left']['poses'])[0])"
    )
    found = subprocess.check_output([sys.executable, "-c", code], cwd=corpus.parent)
    assert [*map(int, found.split())] == [expected.sum(), 3]


def test_the_corpus_is_verified_continued_and_shown_but_not_exported_as_hdf5(corpus, tmp_path):
    before = (corpus / "manifest.json").read_bytes()
    simgen.generate(corpus, TABLE, workers=1, progress=False)
    assert (corpus / "manifest.json").read_bytes() == before and simgen.verify(corpus)
    with pytest.raises(simgen.InputError, match=r"camera\.eyes"):
        simgen.generate(corpus, TABLE, overrides={"camera.eyes.0.yaw_deg": 5}, workers=1, progress=False)
    assert "fisheye; eyes left, right" in simgen.inspect(corpus, tmp_path / "page.html").page.read_text()
    assert Image.open(simgen.preview(tmp_path / "look.png", TABLE, clips=1)).width >= 48
    assert "`KEY.left.depth.npy`" in (card := (corpus / "README.md").read_text()) and "along the ray" in card
    with pytest.raises(simgen.InputError, match="one pinhole camera"):
        simgen.export_corpus(corpus, tmp_path / "out")


def test_a_film_has_the_eyes_in_a_row(tmp_path):
    simgen.render_video("straight", tmp_path / "film", TABLE, duration=0.1, progress=False)
    assert [Image.open(frame).size for frame in (tmp_path / "film").glob("*.png")] == [(48, 20)] * 3


@pytest.mark.parametrize("preset", ["human", "macaque", "mouse", "fly"])
def test_a_preset_makes_clips(tmp_path, preset):
    config = simgen.load_config(simgen.init(tmp_path / "it.toml", preset), overrides={"camera.frames": 2})
    clip = next(simgen.clips(config))
    assert clip.eye_names == ("left", "right") and config.camera.mirrored_eyes() == [1, 0]
    assert clip.eye("left").rgb.std() > 15
    if preset == "fly":
        facets = simgen.ommatidia(clip.eye("left").rgb, config.camera)
        assert facets.shape == (2, 1, 721) and 0 < facets.min() < facets.max() <= 1
