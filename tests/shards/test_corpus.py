import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shards.clip import Clip, clip_key
from shards.corpus import Maker, writing_corpus
from shards.manifest import MANIFEST, Manifest, shard_name
from shards.store import Store
from shards.tar import write_shard
from shards.verify import verify
from trajectories.errors import InputError, RunError


class Versioned(Maker):
    def __init__(self, fingerprint):
        self.fingerprint = fingerprint

    def check(self, store, earlier, kept):
        if earlier.fingerprint != self.fingerprint:
            raise InputError("they draw differently")


def make(store, clips=10, *, fingerprint="f", stop_after=None, clip_bytes=1, codec="npy", **config):
    """Write a corpus of four clips a shard, and return the numbers of the shards that had to be made."""
    jobs = {start // 4: range(start, min(start + 4, clips)) for start in range(0, clips, 4)}
    plan = {shard_name("train", number): len(indices) for number, indices in jobs.items()}
    made = []
    with writing_corpus(
        store, {"clips": clips, "seed": 0} | config, plan, clip_bytes, Versioned(fingerprint)
    ) as corpus:
        for number, indices in jobs.items():
            if len(made) == stop_after:
                raise KeyboardInterrupt
            if shard_name("train", number) not in corpus.kept:
                rgb = np.zeros((1, 2, 2, 3), np.uint8)
                some = [Clip(clip_key("train", index), {"environment": "e"}, {"rgb": rgb + index}) for index in indices]
                corpus.add(write_shard(store, "train", number, some, codec))
                made.append(number)
    return made


def contents(store):
    return {name: store.read(name, 0, size) for name, size in store._files.sizes().items()}


def put(store, name, data):
    with store.create(name) as file:
        file.write(data)


def edit_manifest(folder, change):
    table = json.loads((folder / MANIFEST).read_text())
    change(table)
    (folder / MANIFEST).write_text(json.dumps(table))


@pytest.fixture
def folder(tmp_path):
    make(Store(tmp_path / "whole"))
    return tmp_path / "whole"


def test_an_interrupted_corpus_is_unfinished_until_it_is_resumed(store, folder):
    with pytest.raises(KeyboardInterrupt):
        make(store, stop_after=2)
    with pytest.raises(InputError, match="unfinished, with 8 clips"):
        Manifest.read(store)
    with pytest.raises(RunError, match="unfinished, with 8 of 10"):
        verify(store.location)
    assert make(store) == [2]
    assert contents(store) == contents(Store(folder))
    assert verify(store.location).clips == 10


def test_extending_redoes_only_the_short_shard(store, folder):
    make(store, 6)
    assert make(store, 10) == [1, 2]
    assert contents(store) == contents(Store(folder))


def test_verify_names_what_a_rerun_repairs(store):
    make(store, 16)
    before = contents(store)
    store.remove("train-000000.tar")
    put(store, "train-000001.tar", before["train-000001.tar"][:1024])
    put(store, "train-000003.tar", before["train-000003.tar"][:-1] + b"!")
    with pytest.raises(RunError, match=r"0.tar: it is missing\n.*1.tar: it has 1,024 bytes.*\n.*3.tar: its checksum"):
        verify(store.location)
    assert make(store, 16) == [0, 1, 3]
    assert contents(store) == before


def test_any_changed_byte_is_found(folder):
    path = folder / "train-000001.tar"
    data = path.read_bytes()
    for place in np.random.default_rng(0).integers(0, len(data), 40):
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with pytest.raises(RunError, match=r"1\.tar: its checksum is wrong"):
            verify(folder)


def test_verify_counts_clips_and_notices_strays(folder):
    junk = b"not a tar" * 100
    (folder / "train-000002.tar").write_bytes(junk)
    (folder / "val-000000.tar").write_bytes(b"")

    def lie(table):
        table["shards"][0]["clips"], table["shards"][1]["clips"] = 3, 5
        table["shards"][2] |= {"bytes": len(junk), "sha256": hashlib.sha256(junk).hexdigest()}

    edit_manifest(folder, lie)
    with pytest.raises(RunError, match=r"(?s)4 clips, not 3.*4 clips, not 5.*not a tar.*val-000000.tar: it is not in"):
        verify(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"clips": 9}, "cannot shrink"),
        ({"clips": 11, "fingerprint": "g"}, "draw differently"),
        ({"clips": 11, "clip_bytes": 10**18}, "Too little disk space"),
    ],
)
def test_a_refusal_touches_nothing(folder, change, message):
    def state():
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}

    before = state()
    with pytest.raises(InputError, match=message):
        make(Store(folder), **change)
    assert state() == before


def test_other_code_may_check_a_finished_corpus_but_not_repair_it(folder):
    (folder / "README.md").write_text("My own notes")
    before = contents(Store(folder))
    assert make(Store(folder), fingerprint="g") == []
    assert contents(Store(folder)) == before
    (folder / "train-000000.tar").unlink()
    with pytest.raises(InputError, match="draw differently"):
        make(Store(folder), fingerprint="g")


def test_other_files_are_never_overwritten(store):
    with store.locked():
        put(store, "train-000000.tar", b"someone else's")
    with pytest.raises(InputError, match="not empty and is not a corpus"):
        make(store)
    assert contents(store) == {"train-000000.tar": b"someone else's"}


def test_a_run_that_made_nothing_leaves_things_as_they_were(store):
    with pytest.raises(KeyboardInterrupt):
        make(store, seed=1, stop_after=0)
    assert contents(store) == {}
    make(store)
    before = contents(store)
    with pytest.raises(KeyboardInterrupt):
        make(store, 1000, stop_after=0)
    assert contents(store) == before


def test_an_interrupted_extension_leaves_the_corpus_usable_and_either_command_ends_it(store, tmp_path):
    make(store)
    before = contents(store)
    for clips, made in (10, []), (16, []), (24, [4, 5]):
        for name in contents(store).keys() - before.keys():
            store.remove(name)
        for name, data in before.items():
            put(store, name, data)
        with pytest.raises(KeyboardInterrupt):
            make(store, 24, stop_after=2)
        assert before.items() <= contents(store).items()
        assert verify(store.location).clips == 10
        with pytest.raises(InputError, match="cannot shrink to 9"):
            make(store, 9)
        assert make(store, clips) == made
        make(Store(tmp_path / f"in one go {clips}"), clips)
        assert contents(store) == contents(Store(tmp_path / f"in one go {clips}"))


@pytest.mark.parametrize("first", [10, 12])
def test_an_extension_may_be_killed_after_any_change_to_the_folder(tmp_path, monkeypatch, first):
    """A copy of the folder after each write and removal stands for a kill at that moment."""
    folder, copies = tmp_path / "corpus", []
    make(Store(folder), first)
    make(Store(tmp_path / "large"), 18)
    small, large = contents(Store(folder)), contents(Store(tmp_path / "large"))

    def copying(method):
        def change(*arguments, **options):
            method(*arguments, **options)
            copies.append(shutil.copytree(folder, tmp_path / f"killed {len(copies)}"))

        return change

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying(Path.replace))
        patch.setattr(Path, "unlink", copying(Path.unlink))
        make(Store(folder), 18)
    sizes = [verify(copy).clips for copy in copies]
    assert sizes == sorted(sizes) and set(sizes) == {first, 18}
    for copy, size in zip(copies, sizes, strict=True):
        if size == first:
            back = Store(shutil.copytree(copy, f"{copy} back"))
            assert make(back, first) == []
            assert contents(back) == small
        make(Store(copy), 18)
        assert contents(Store(copy)) == large


def test_a_corpus_stays_finished_during_a_repair_and_keeps_its_identity_in_other_bytes(folder):
    store = Store(folder)
    before = Manifest.read(store)
    for codec in "png", "jpg":
        for name in "train-000000.tar", "train-000002.tar":
            store.remove(name)
        with pytest.raises(KeyboardInterrupt):
            make(store, stop_after=1, codec=codec)
        assert Manifest.read(store).shards[0].sha256 != before.shards[0].sha256
        assert make(store, codec=codec) == [2]
        assert verify(folder).identity() == before.identity()


def test_a_corpus_that_was_never_finished_does_not_shrink(store):
    with pytest.raises(KeyboardInterrupt):
        make(store, 24, stop_after=3)
    with pytest.raises(InputError, match="cannot shrink"):
        make(store, 4)


def test_a_shard_that_vanishes_during_the_run_keeps_the_corpus_unfinished(tmp_path):
    store, clip = Store(tmp_path), Clip("k", {"environment": "e"}, {"rgb": np.zeros((1, 2, 2, 3), np.uint8)})
    with pytest.raises(RunError, match="was removed"), writing_corpus(store, {}, {"val-000000.tar": 1}, 1) as corpus:
        corpus.add(write_shard(store, "val", 0, [clip], "npy"))
        store.remove("val-000000.tar")
    assert store.sizes() == {}


@pytest.mark.parametrize(
    "name", ["../train-000000.tar", "/etc/passwd", "pipe:touch x", "s3://b/train-000000.tar", "train-000000.tar\n"]
)
def test_a_manifest_can_name_nothing_outside_its_corpus(folder, name):
    edit_manifest(folder, lambda table: table["shards"][0].update(name=name))
    for use in verify, lambda folder: make(Store(folder)):
        with pytest.raises(InputError, match=r"shards\.0\.name"):
            use(folder)


def test_repairing_replaces_a_link_and_not_what_it_points_to(folder, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("precious")
    for name in "train-000000.tar", "README.md":
        (folder / name).unlink()
        (folder / name).symlink_to(outside)
    assert make(Store(folder), 11) == [0, 2]
    assert outside.read_text() == "precious"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.update(format=3, shards="other"), "has format 3"),
        (lambda table: table["shards"].pop(), "unfinished, with 8 clips"),
        (lambda table: table["shards"].append(table["shards"][0]), "listed 2 times"),
        (lambda table: table["shards"][0].update(split="test"), "listed in the split test"),
        (lambda table: table["config"].update(clips="ten"), "whole number"),
        (lambda table: table["config"].update(outputs=3), "outputs should be"),
        (lambda table: table["config"].update(motion="fast"), "should be tables"),
        (lambda table: table["config"].update(camera={"width": 10**9}), "width"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(InputError, match=message):
        Manifest.read(Store(folder))


def test_a_manifest_survives_an_editor_but_not_being_torn(folder):
    text = (folder / MANIFEST).read_text()
    for encoding in "utf-8-sig", "utf-16":
        (folder / MANIFEST).write_text(text, encoding, newline="\r\n")
        assert verify(folder).clips == 10
    for broken in text[:100], "[" * 100_000:
        (folder / MANIFEST).write_text(broken)
        with pytest.raises(InputError, match="not JSON"):
            verify(folder)
