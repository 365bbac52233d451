import json
import shutil
import subprocess
import sys
import weakref
from itertools import chain, islice

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import shards.cache
from shards.cache import DecodedCache
from shards.clip import decode
from shards.dataset import ClipDataset
from shards.stream import ClipStream
from shards.tar import DamagedShard, read_shard
from tests.train.synthetic import make_corpus
from trajectories.errors import InputError
from trajectories.labels import LABELS


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("corpus"), 101, 3, 0, depth=True)


@pytest.fixture(scope="module")
def dataset(corpus):
    return ClipDataset(corpus)


def indices(batches):
    return [batch["index"].tolist() for batch in batches]


def count_reads(dataset, monkeypatch):
    reads, read = [], dataset.read
    monkeypatch.setattr(dataset, "read", lambda index: reads.append(index) or read(index))
    return reads


@pytest.mark.parametrize("codec", ["png", "jpg", "npy"])
@pytest.mark.parametrize("cache", [True, False])
def test_batches_hold_what_the_shards_hold(tmp_path, codec, cache):
    dataset = ClipDataset(make_corpus(tmp_path, 21, 0, 0, shard=8, codec=codec, depth=True), outputs=["depth"])
    stored = [decode(*members) for shard in dataset.shards for members in read_shard(dataset.store, shard)]
    stream = ClipStream(dataset, 4, cache=cache)
    for batch in [*stream, *stream]:
        for row, index in enumerate(batch["index"]):
            clip = stored[index]
            assert np.array_equal(batch["rgb"][row], clip.rgb) and np.array_equal(batch["depth"][row], clip.depth)
            assert [batch[name][row] for name in LABELS] == pytest.approx([clip.info[name] for name in LABELS])
            assert dataset.environments[index] == clip.info["environment"]


@given(st.integers(2, 120), st.integers(1, 5), st.integers(0, 3))
def test_ranks_take_equal_steps_and_each_clip_once(dataset, batch_size, ranks, epoch):
    assume(batch_size >= 2 * ranks)
    streams = [ClipStream(dataset, batch_size, rank=rank, ranks=ranks, cache=False) for rank in range(ranks)]
    orders = [stream.order(epoch) for stream in streams]
    assert {len(order) for order in orders} == {len(streams[0])} == {-(-101 // batch_size)}
    assert all(len(clips) for order in orders for clips in order)
    assert sorted(np.concatenate([clips for order in orders for clips in order])) == list(range(101))


def test_the_order_is_new_each_epoch_and_mixes_shards_whatever_the_workers(dataset):
    one, many = ClipStream(dataset, 16, workers=1, cache=False), ClipStream(dataset, 16, workers=5)
    first, second = indices(one), indices(one)
    assert [first, second] == [indices(many), indices(many)]
    assert first != second != indices(ClipStream(dataset, 16, seed=1))
    assert all(len({index // 16 for index in batch}) >= 4 for batch in first)


@pytest.mark.parametrize("taken", [1, 6, 7])
def test_a_saved_position_continues_exactly(dataset, taken):
    whole, first, second = (ClipStream(dataset, 16) for _ in range(3))
    seen = indices(islice(first, taken))
    second.load_state_dict(first.state_dict())
    while second.epoch < 2:
        seen += indices(second)
    assert seen == indices(whole) + indices(whole)


def test_each_pass_is_whole_and_in_a_new_order_however_the_last_ended(dataset):
    stream, fresh = ClipStream(dataset, 16), ClipStream(dataset, 16)
    first, second = indices(fresh), indices(fresh)
    next(iter(stream))
    assert indices(stream) == second
    next(iter(stream))
    stream.set_epoch(0)
    assert indices(stream) == first
    plain = ClipStream(dataset, 16, shuffle=False)
    next(iter(plain))
    assert list(chain(*indices(plain))) == list(range(101))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 101), st.integers(8, 120), st.integers(1, 4), st.booleans())
@example(1, 100, 8, 4, True)
@example(1, 98, 8, 3, True)
def test_a_position_is_exact_at_any_batch_size_and_number_of_ranks(dataset, size, taken, new_size, ranks, shuffle):
    first = ClipStream(dataset, size, shuffle=shuffle, workers=1)
    seen = list(chain(*indices(islice(first, taken))))
    state, steps = json.loads(json.dumps(first.state_dict())), set()
    for rank in range(ranks):
        stream = ClipStream(dataset, new_size, shuffle=shuffle, rank=rank, ranks=ranks, workers=1)
        stream.load_state_dict(state)
        batches = indices(stream)
        seen += chain(*batches)
        steps.add(len(batches))
        assert stream.state_dict()["clips"] == 0
    assert sorted(seen) == sorted(list(range(101)) * stream.epoch)
    assert len(steps) == 1 or not shuffle


def test_a_state_of_another_order_is_refused(corpus, dataset, tmp_path):
    state = ClipStream(dataset, 2).state_dict()
    for stream, cause in [
        (ClipStream(dataset, 2, seed=1), "seed = 0"),
        (ClipStream(dataset, 2, shuffle=False), "shuffle = True"),
        (ClipStream(ClipDataset(corpus, "val"), 2), "split = 'train'"),
        (ClipStream(ClipDataset(make_corpus(tmp_path, 101, 3, 0, seed=1)), 2), "corpus = "),
    ]:
        with pytest.raises(InputError, match=cause):
            stream.load_state_dict(state)
    for wrong in {}, {"epoch": 0, "step": 51}, state | {"clips": 101}:
        with pytest.raises(InputError, match="not a position"):
            ClipStream(dataset, 2).load_state_dict(wrong)


def test_a_state_from_the_first_release_goes_on_at_its_step(dataset, caplog):
    stream = ClipStream(dataset, 16)
    stream.load_state_dict({"epoch": 1, "step": 3})
    stream.set_epoch(1)
    assert indices(stream) == [clips.tolist() for clips in stream.order(1)[3:]]
    assert "cannot be checked" in caplog.text


def test_caches_share_one_budget_until_they_are_dropped(corpus, monkeypatch):
    dataset, size = ClipDataset(corpus), 101 * 5 * 16 * 16 * 3
    monkeypatch.setattr(DecodedCache, "_alive", weakref.WeakSet())
    monkeypatch.setattr(shards.cache, "free_memory", lambda: 3 * size)
    first = ClipStream(dataset, 16)
    assert first.cache_device and not ClipStream(dataset, 16).cache_device
    list(first)
    monkeypatch.setattr(shards.cache, "free_memory", lambda: 2 * size)
    assert DecodedCache.room(torch.device("cpu")) == pytest.approx(0.8 * size)

    first._cache.device = gpu = torch.device("cuda", 0)  # as if it were there
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2 * size, 4 * size))
    assert DecodedCache.room(gpu) == pytest.approx(0.8 * size)
    del first
    assert DecodedCache.room(gpu) == pytest.approx(1.2 * size)


def test_a_split_that_fits_is_decoded_once_by_each_rank(dataset, monkeypatch):
    reads, stream = count_reads(dataset, monkeypatch), ClipStream(dataset, 16, rank=1, ranks=2)
    batches = [batch for _ in range(4) for batch in stream]
    assert sorted(reads) == sorted({index for batch in indices(batches) for index in batch})
    assert all(torch.equal(batch["rgb"][0], dataset[batch["index"][0]]["rgb"]) for batch in batches)


def test_a_split_that_does_not_fit_is_read_only_a_little_ahead(dataset, monkeypatch):
    monkeypatch.setattr(shards.cache, "free_memory", lambda: 100_000)
    reads, stream = count_reads(dataset, monkeypatch), ClipStream(dataset, 4, workers=1)
    assert stream.cache_device is None
    for step, _ in enumerate(stream, 1):
        assert len(reads) <= 4 * (step + 2)


def test_it_works_in_torchs_own_loader(dataset):
    batches = list(torch.utils.data.DataLoader(dataset, 32, num_workers=1))
    assert torch.equal(torch.cat([batch["speed"] for batch in batches]), dataset.labels["speed"])
    assert batches[0]["rgb"].shape == (32, 5, 16, 16, 3) and batches[0]["rgb"].dtype == torch.uint8


HARMS = {
    "missing": None,
    "cut": lambda data: data[:10240],
    "blank end": lambda data: data[:20480].ljust(len(data), b"\0"),
    "bad pixels": lambda data: data[: (at := data.index(b"IDAT") + 50)] + bytes(40) + data[at + 40 :],
}


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_shard_is_named(corpus, tmp_path, harm, opened):
    shard = shutil.copytree(corpus, tmp_path / "copy") / "train-000002.tar"
    dataset = ClipDataset(shard.parent) if opened else None
    if HARMS[harm]:
        shard.write_bytes(HARMS[harm](shard.read_bytes()))
    else:
        shard.unlink()
    with pytest.raises(DamagedShard, match=r"train-000002\.tar"):
        list(ClipStream(dataset or ClipDataset(shard.parent), 16))


def test_impossible_requests_are_refused(corpus, dataset):
    for make, message in [
        (lambda: ClipDataset(corpus, "test"), "no test clips"),
        (lambda: ClipDataset(corpus, "trian"), "Did you mean 'train'"),
        (lambda: ClipDataset(corpus, outputs=["segmentation"]), "has no segmentation"),
        (lambda: ClipStream(dataset, 4, rank=0, ranks=4), "too few for 4"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_importing_shards_loads_no_torch():
    subprocess.run([sys.executable, "-c", "import shards, sys; assert 'torch' not in sys.modules"], check=True)
