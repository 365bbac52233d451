"""Reading from a server, and through a webdataset pipeline."""

import pickle
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

from shards.dataset import ClipDataset
from shards.index import write_index
from shards.manifest import Manifest
from shards.pipeline import clip_pipeline
from shards.splits import open_split
from shards.store import Store, bucket
from shards.stream import ClipStream
from shards.tar import DamagedShard
from tests.shards.web import web_server
from tests.train.synthetic import make_corpus
from trajectories.errors import InputError, RunError


@pytest.fixture
def corpus(tmp_path):
    store = Store(make_corpus(tmp_path / "corpus", 40, 4, 0, shard=8, depth=True))
    write_index(store, Manifest.read(store))
    return store.folder


def assert_same_batches(location, corpus):
    there, here = (list(ClipStream(open_split(one, "train"), 8, cache=False)) for one in (location, corpus))
    torch.testing.assert_close(there, here, rtol=0, atol=0)


def test_each_clip_takes_one_request_and_opening_reads_no_shard(corpus):
    with web_server(corpus) as server:
        assert_same_batches(server.url, corpus)
    assert sum(path.endswith(".tar") for path in server.asked) == 40


def test_dropped_connections_are_retried(corpus, monkeypatch):
    monkeypatch.setattr(bucket, "RETRY_SECONDS", [0] * 12)
    with web_server(corpus, drop_every=5) as server:
        assert_same_batches(server.url, corpus)
    assert sum(path.endswith(".tar") for path in server.asked) > 40


def test_a_server_that_is_gone_is_not_taken_for_a_missing_corpus(corpus, monkeypatch):
    monkeypatch.setattr(bucket, "RETRY_SECONDS", [0])
    with web_server(corpus) as server, pytest.raises(InputError, match="is not a corpus"):
        ClipDataset(f"{server.url}/other")
    with web_server(corpus) as server:
        pass
    with pytest.raises(RunError, match="Cannot reach"):
        ClipDataset(server.url)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_server_that_sends_only_whole_files(corpus, indexed):
    if not indexed:
        (corpus / "index.parquet").unlink()
    with web_server(corpus, ranges=False) as server:
        assert_same_batches(server.url, corpus)
        dataset = pickle.loads(pickle.dumps(ClipDataset(server.url)))
        server.asked.clear()
        assert len(list(dataset)) == 40 and len(server.asked) == 5


def test_a_bucket_streams(corpus, s3):
    shutil.copytree(corpus, s3.behind("s3://bucket/corpus"))
    assert_same_batches("s3://bucket/corpus", corpus)


@pytest.fixture
def in_s3(corpus, s3):
    """A dataset in S3, and the ranges of shards that the S3 client itself is then asked for."""
    shutil.copytree(corpus, s3.behind("s3://bucket/corpus"))
    dataset = ClipDataset("s3://bucket/corpus")
    fs = dataset.store._files._fs
    with mock.patch.object(fs, "cat_file", wraps=fs.cat_file) as asked:
        yield dataset, asked


def test_clips_come_by_signed_urls_and_one_that_is_refused_is_signed_again(corpus, in_s3):
    (dataset, asked), expected = in_s3, ClipDataset(corpus)[0]["rgb"]
    assert dataset[0]["rgb"].equal(expected) and asked.call_count == 0
    urls = dataset.store._files._presigned._urls
    urls |= {path: url._replace(query=url.query.replace("Expires=3600", "Expires=0")) for path, url in urls.items()}
    assert all(dataset[0]["rgb"].equal(expected) for _ in range(3)) and asked.call_count == 1


def test_a_bucket_that_takes_no_signed_urls_is_read_by_the_client(corpus, in_s3):
    dataset, asked = in_s3
    fs = dataset.store._files._fs
    with mock.patch.object(fs, "url", return_value=fs.url("bucket/corpus/train-000000.tar").partition("?")[0]) as sign:
        assert all(dataset[at]["rgb"].equal(ClipDataset(corpus)[at]["rgb"]) for at in range(3))
    assert (sign.call_count, asked.call_count) == (1, 3)


def test_signed_urls_do_not_go_round_a_proxy(in_s3, s3, monkeypatch):
    dataset, asked = in_s3
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{s3.port}")
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    assert len(dataset[0]["rgb"]) and asked.call_count == 1


def test_a_pipeline_gives_each_clip_once_and_takes_more_stages(corpus):
    dataset = ClipDataset(corpus, outputs=["depth"])
    for sample, item, key in zip(clip_pipeline(corpus, outputs=["depth"]), dataset, dataset.keys, strict=True):
        assert sample["__key__"] == key.decode() and sample["json"]["speed"] == pytest.approx(item["speed"].item())
        assert np.array_equal(sample["rgb"], item["rgb"]) and np.array_equal(sample["depth"], item["depth"])
    pipeline = clip_pipeline(corpus, shardshuffle=True).to_tuple("__key__", "rgb").batched(4)
    batches = list(torch.utils.data.DataLoader(pipeline, batch_size=None, num_workers=2))
    assert sorted(key.encode() for keys, _ in batches for key in keys) == dataset.keys.tolist()
    assert len({tuple(keys[0] for keys, _ in pipeline) for _ in range(6)}) > 1


def test_a_pipeline_notices_a_torn_shard(corpus):
    pipeline, shard = clip_pipeline(corpus), corpus / "train-000003.tar"
    shard.write_bytes(shard.read_bytes()[:10240])
    with pytest.raises(DamagedShard, match="train-000003"):
        list(pipeline)


def test_training_takes_a_server_and_several_corpora(corpus, tmp_path, cli):
    other = make_corpus(tmp_path / "other", 8, 0, 0, seed=1)
    with web_server(corpus) as server:
        assert "48 clips" in cli("train", server.url, other, tmp_path / "run", "--set", "epochs=1").stdout
