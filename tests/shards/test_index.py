"""The index, and the checks on whatever is read."""

import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import platformdirs
import pytest
import torch
from xxhash import xxh3_64_intdigest

import shards.index
import simgen
from shards.clip import Clip, decode
from shards.dataset import ClipDataset
from shards.fields import OUTPUTS
from shards.index import INDEX, write_index
from shards.manifest import Manifest
from shards.store import Store
from shards.tar import DamagedShard, read_shard, write_shard
from tests.released.cases import CORPUS, HERE, members
from tests.train.synthetic import make_corpus
from trajectories.labels import LABELS


def index(folder):
    write_index(Store(folder), Manifest.read(Store(folder)))
    return folder


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(HERE / "corpus", tmp_path / "old")


def flip(shard, member, at):
    with tarfile.open(shard) as tar:
        found = next(one for one in tar if one.name.endswith(member))
    data = bytearray(shard.read_bytes())
    data[found.offset_data + at % found.size] ^= 4
    shard.write_bytes(data)


def forbid_scans(monkeypatch):
    monkeypatch.setattr(shards.index, "shard_rows", lambda *_: pytest.fail("a shard was read through"))


def test_pandas_opens_it_and_its_rows_are_true(old):
    table, stored = pd.read_parquet(index(old) / INDEX), members(old)
    assert len(table) == 20 and set(table["split"]) == {"train", "val", "test"}
    for _, row in table.iterrows():
        info = json.loads(stored[f"{row['key']}.json"])
        assert [row[name] for name in (*LABELS, "environment")] == [info[name] for name in (*LABELS, "environment")]
        assert row["conditions.hour"] == info["conditions"]["hour"]
        data = (old / row["shard"]).read_bytes()[row["depth.npy.offset"] :][: row["depth.npy.size"]]
        assert data == stored[f"{row['key']}.depth.npy"] and xxh3_64_intdigest(data) == row["depth.npy.xxh3"]


def test_its_bytes_are_the_same_from_the_writers_as_from_the_shards(tmp_path, monkeypatch):
    config = {"clips": 12, "shard_size": 4, "camera": {"width": 8, "height": 8}, "outputs": OUTPUTS}
    simgen.generate(tmp_path, config, world="dots", workers=1, progress=False)
    written = (tmp_path / INDEX).read_bytes()
    (tmp_path / INDEX).unlink()
    simgen.generate(tmp_path, config, world="dots", workers=1, progress=False)
    assert (tmp_path / INDEX).read_bytes() == written
    forbid_scans(monkeypatch)
    assert len(list(ClipDataset(tmp_path, outputs=OUTPUTS))) == 10


@pytest.mark.parametrize("state", ["no index", "indexed", "open"])
@pytest.mark.parametrize("member", ["json", "rgb.png", "depth.npy", "flow.npy", "segmentation.png"])
def test_a_flipped_bit_in_any_member_is_noticed(old, member, state):
    dataset = ClipDataset(old, outputs=CORPUS["outputs"]) if state == "open" else None
    flip((index(old) if state == "indexed" else old) / "train-000001.tar", member, -30)
    with pytest.raises(DamagedShard, match=r"train-000001\.tar"):
        list(dataset or ClipDataset(old, outputs=CORPUS["outputs"]))


@pytest.mark.parametrize("codec", ["png", "jpg", "npy"])
def test_any_flipped_bit_gives_an_error_or_the_true_clips(tmp_path, codec):
    corpus = make_corpus(tmp_path, 3, 0, 0, codec=codec)
    true, rng = list(ClipDataset(corpus)), np.random.default_rng(0)
    for name in "train-000000.tar", INDEX, "train-000000.tar":  # first with no index
        data = (corpus / name).read_bytes()
        for at in rng.integers(0, len(data), 25):
            (corpus / name).write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
            try:
                torch.testing.assert_close(list(ClipDataset(corpus)), true, rtol=0, atol=0)
            except DamagedShard:
                assert name != INDEX
        (corpus / name).write_bytes(data)
        index(corpus)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("member", ["json", "depth.npy"])
def test_inspect_and_export_notice_it_too(old, tmp_path, member, indexed):
    flip((index(old) if indexed else old) / "val-000000.tar", member, -30)
    with pytest.raises(DamagedShard, match="val-000000"):
        simgen.inspect(old, tmp_path / "report.html", clips=20)
    with pytest.raises(DamagedShard, match="val-000000"):
        simgen.export_corpus(old, tmp_path / "exported")


def rewrite(folder, change):
    """Replace the first shard with one that has other bytes, and leave the index as it is."""
    store = Store(folder)
    manifest = Manifest.read(store)
    clips = change([decode(*stored) for stored in read_shard(store, manifest.shards[0])])
    manifest.shards[0] = write_shard(store, "train", 0, clips, "png")
    manifest.write(store)


def test_rows_of_a_shard_that_has_changed_are_not_used(old):
    rewrite(index(old), lambda clips: [Clip(one.key, one.info | {"speed": 7}, one.arrays) for one in clips])
    assert (ClipDataset(old).labels["speed"] == 7).tolist() == [True] * 6 + [False] * 10


def test_an_open_dataset_follows_its_clips_into_a_new_shard_but_takes_no_others(old):
    dataset = ClipDataset(index(old), outputs=["depth", "poses"])
    before = list(dataset)
    rewrite(old, lambda clips: clips[::-1])
    torch.testing.assert_close(list(dataset), before)
    rewrite(old, lambda clips: [Clip(one.key, one.info | {"speed": 7}, one.arrays) for one in clips])
    with pytest.raises(DamagedShard):
        list(dataset)


def test_a_large_corpus_without_an_index_is_read_through_only_once(old, tmp_path, monkeypatch):
    monkeypatch.setattr(shards.index, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: old / "manifest.json")  # cannot be written
    before = list(ClipDataset(old))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    ClipDataset(old)
    forbid_scans(monkeypatch)
    torch.testing.assert_close(list(ClipDataset(old)), before)
    flip(old / "train-000001.tar", "json", 20)
    with pytest.raises(DamagedShard):
        list(ClipDataset(old))


def test_shards_may_be_links(old, tmp_path):
    (linked := tmp_path / "linked").mkdir()
    for file in index(old).iterdir():
        (linked / file.name).symlink_to(file)
    assert len(list(ClipDataset(linked))) == 16
