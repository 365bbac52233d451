"""Flow that is computed on reading, and depth and flow that are gzipped."""

import json
import subprocess
import sys

import numpy as np
import pytest
import webdataset

import simgen
from shards.clip import decode, encode
from shards.dataset import ClipDataset
from shards.fields import split_member
from shards.manifest import Manifest
from shards.pipeline import clip_pipeline
from shards.store import Store
from shards.stream import ClipStream
from shards.tar import read_shard
from tests.released.cases import HERE

EYES = [{"name": "left", "position": [-0.1, 0, 0], "yaw_deg": -20}, {"name": "right", "position": [0.1, 0, 0]}]
CAMERAS = {
    "pinhole": {},
    "fisheye": {"projection": "fisheye", "fov_deg": 200},
    "panorama": {"projection": "equirectangular"},
    "eyes": {"eyes": EYES},
}
DATASETS = """
import datasets, json
print(json.dumps([clip["depth.npy.gz"] for clip in datasets.load_dataset("corpus", cache_dir="cache")["train"]]))
"""


def make(folder, camera=None, **keys):
    camera = {"width": 24, "height": 12, "frames": 3} | (camera or {})
    config = {"clips": 3, "splits": {"val": 0, "test": 0}, "environments": [{"world": "blocks"}], "camera": camera}
    simgen.generate(folder, config | keys, workers=1, progress=False)
    return folder


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_every_reader_gives_the_arrays_that_would_have_been_stored(camera, tmp_path):
    raw = make(tmp_path / "raw", camera, outputs=["depth", "flow"])
    small = make(tmp_path / "small", camera, outputs=["depth"], compress=True)
    stored = list(webdataset.WebDataset([str(raw / "train-000000.tar")], shardshuffle=False).decode())
    dataset = ClipDataset(small, outputs=["flow"])
    (batch,) = ClipStream(dataset, 3, shuffle=False)
    for number, (clip, sample) in enumerate(zip(stored, clip_pipeline(small, outputs=["depth", "flow"]), strict=True)):
        for eye in ["left.", "right."] if "eyes" in camera else [""]:
            np.testing.assert_array_equal(sample[f"{eye}depth"], clip[f"{eye}depth.npy"])
            for flow in sample[f"{eye}flow"], dataset[number][f"{eye}flow"], batch[f"{eye}flow"][number]:
                np.testing.assert_array_equal(flow, clip[f"{eye}flow.npy"])
    assert not any(name.endswith("depth") for name in batch)
    if "eyes" in camera:
        one = ClipDataset(small, outputs=["flow"], eye="right")[0]
        np.testing.assert_array_equal(one["flow"], stored[0]["right.flow.npy"])


def test_a_corpus_with_stored_flow_is_read_beside_one_without(tmp_path):
    corpora = [make(tmp_path / name, outputs=[name]) for name in ("flow", "depth")]
    dataset = ClipDataset(corpora, outputs=["flow"])
    np.testing.assert_array_equal(dataset[1]["flow"], dataset[4]["flow"])


def test_the_report_shows_computed_flow(tmp_path):
    page = simgen.inspect(make(tmp_path / "corpus", outputs=["depth"]), tmp_path / "page.html", clips=1).page
    assert "Beside each clip: depth, flow." in page.read_text()


def test_flow_is_refused_where_depth_does_not_determine_it(tmp_path):
    with pytest.raises(simgen.InputError, match="has no flow"):
        ClipDataset(make(tmp_path / "still", {"frames": 1}, outputs=["depth"]), outputs=["flow"])
    corpus = make(tmp_path / "corpus", outputs=["depth"], environments=[{"world": "blocks", "movers": {"count": 1}}])
    for reader in ClipDataset, clip_pipeline:
        with pytest.raises(simgen.InputError, match="has movers"):
            reader(corpus, outputs=["flow"])
    found = simgen.inspect(corpus, tmp_path / "page.html", clips=1)
    assert found.flow is None
    assert all(words in found.page.read_text() for words in ("Beside each clip: depth.", "The corpus has movers"))


def test_stock_readers_open_gzipped_arrays(tmp_path):
    corpus = make(tmp_path / "corpus", outputs=["depth", "flow"], compress=True)
    ours = list(ClipDataset(corpus, outputs=["depth", "flow"]))
    stock = webdataset.WebDataset([str(corpus / "train-000000.tar")], shardshuffle=False).decode("rgb8")
    hub = json.loads(subprocess.check_output([sys.executable, "-c", DATASETS], cwd=tmp_path).splitlines()[-1])
    for clip, sample, depth in zip(ours, stock, hub, strict=True):
        np.testing.assert_array_equal(sample["flow.npy.gz"], clip["flow"])
        np.testing.assert_array_equal(np.float32(depth), clip["depth"])
    assert Manifest.read(Store(corpus)).format == 2
    assert "`KEY.depth.npy.gz` | 3 x 12 x 24 float32 |" in (corpus / "README.md").read_text()


def test_a_compressed_corpus_extends_to_the_bytes_of_a_new_one(tmp_path):
    keys = {"outputs": ["depth"], "compress": True}
    extended = make(make(tmp_path / "extended", **keys), clips=5, **keys)
    new = make(tmp_path / "new", clips=5, **keys)
    assert (extended / "train-000000.tar").read_bytes() == (new / "train-000000.tar").read_bytes()
    with pytest.raises(simgen.InputError, match="compress is true there and false here"):
        make(extended, clips=6, outputs=["depth"])


def test_compress_needs_something_to_compress(tmp_path):
    with pytest.raises(simgen.InputError, match="compress is for depth and flow"):
        make(tmp_path, compress=True, outputs=["segmentation"])


def test_gzip_keeps_every_bit_and_a_broken_one_is_a_value_error():
    store = Store(HERE / "corpus")
    clip = decode(*next(read_shard(store, Manifest.read(store).shards[0])))
    clip.arrays["flow"] = np.random.default_rng(0).integers(2**32, size=clip.flow.shape, dtype="u4").view("f4")
    members = encode(clip, "png", compress=True)
    assert decode(clip.key, members).flow.tobytes() == clip.flow.tobytes()
    for broken in b"not a gzip file", members["depth.npy.gz"][:10] + b"\xff" * 99:
        with pytest.raises(ValueError, match="gzip"):
            decode(clip.key, members | {"depth.npy.gz": broken})


@pytest.mark.parametrize("parts", [("rgb", "png"), ("gz.depth", "npy.gz"), ("npy.flow", "npy")])
def test_a_member_splits_into_its_name_and_codec(parts):
    assert split_member(".".join(parts)) == parts
