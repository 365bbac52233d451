import io
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from shards.store import CLAIM, Store, bucket
from shards.store.folder import LOCK, partial_name
from tests.shards.s3 import SECRET
from trajectories.errors import InputError, RunError


def put(store, name, data):
    with store.create(name) as file:
        file.write(data)


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(bucket, "BEAT_SECONDS", 0.1)


def test_a_file_is_whole_or_absent(store):
    with store.locked():
        put(store, "a", b"first")
        for name in "ab":
            with pytest.raises(KeyboardInterrupt), store.create(name) as file:
                file.write(b"half")
                assert store.sizes() == {"a": 5}
                raise KeyboardInterrupt
    assert store.read("a", 0, 5) == b"first"
    assert store._files.sizes() == {"a": 5}
    with pytest.raises(FileNotFoundError):
        store.open("b")


def test_reads_agree_with_a_file_in_memory(store, monkeypatch):
    monkeypatch.setattr(bucket, "BLOCK_BYTES", 1000)
    rng = np.random.default_rng(0)
    data = rng.bytes(5000)
    with store.locked():
        put(store, "a", data)
    with store.open("a") as file, io.BytesIO(data) as model:
        for offset, size in rng.integers(0, 5200, (20, 2)).tolist():
            assert (file.seek(offset), file.read(size), file.tell()) == (
                model.seek(offset),
                model.read(size),
                model.tell(),
            )
        assert (file.seek(-10, io.SEEK_END), file.read()) == (4990, data[-10:])
    assert store.read("a", 123, 456) == data[123:579]


def test_threads_share_a_store(store):
    with store.locked(), ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda size: put(store, f"file{size}", bytes(size)), range(1, 19)))
    assert store.sizes() == {f"file{size}": size for size in range(1, 19)}


def test_a_second_writer_is_turned_away(store):
    with store.locked():
        with pytest.raises(InputError, match="Another run is writing"), Store(store.location).locked():
            pass
        put(store, "a", b"still mine")
    with Store(store.location).locked():
        assert store.sizes() == {"a": 10}


def test_a_worker_of_an_earlier_run_cannot_write(store):
    with store.locked():
        orphan = pickle.loads(pickle.dumps(store))
        put(orphan, "a", b"old")
    with store.locked():
        put(store, "a", b"new")
        with pytest.raises(RunError, match="another run took it over"):
            put(orphan, "a", b"late")
    assert store.read("a", 0, 3) == b"new"


def test_a_run_that_was_taken_over_stops_and_leaves_the_new_claim(store):
    with pytest.raises(RunError, match="took it over"), store.locked():
        put(Store(store.location), CLAIM, b"another run")
        put(store, "a", b"late")
    assert store.sizes() == {}
    assert store.read(CLAIM, 0, 11) == b"another run"


def test_the_lock_of_a_dead_run_in_a_bucket_is_taken(s3, monkeypatch):
    store = Store("s3://bucket/corpus")
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    for holder, patience in (f"{socket.gethostname()} {dead.pid} 7", 1e6), (f"elsewhere {os.getpid()} 7", 0.2):
        monkeypatch.setattr(bucket, "SILENT_SECONDS", patience)
        put(store, LOCK, holder.encode())
        with store.locked():
            assert store.claimed()


def test_what_killed_workers_leave_is_swept_up(store):
    with store.locked():
        put(store, partial_name("a"), b"half")
    assert store._files.sizes() == {}


def test_new_folders_that_stay_empty_go_again(tmp_path):
    with Store(tmp_path / "a" / "b").locked():
        assert (tmp_path / "a" / "b").is_dir()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url", ["s3://KEY:hunter2@bucket/a", "s3://KEY:a/hunter2@bucket", "memory://host/a?sig=hunter2"]
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="password or a query") as caught:
        Store(url)
    assert "hunter2" not in str(caught.value)


def test_credentials_do_not_travel_to_workers(s3):
    store = Store("s3://bucket/corpus")
    with store.locked():
        assert SECRET.encode() not in pickle.dumps(store)


@pytest.mark.parametrize(
    ("location", "message"), [(Path("s3://bucket/a"), "as a str"), ("s4://bucket", "s4"), (" ", "empty")]
)
def test_a_mistyped_location_is_refused(location, message):
    with pytest.raises(InputError, match=message):
        Store(location)


def test_urls_as_people_type_them(s3, tmp_path):
    put(Store("s3://bucket/corpus"), "a", b"x")
    assert Store(" S3://bucket/corpus/ ").sizes() == {"a": 1}
    assert Store(f"file://{tmp_path}").folder == tmp_path
    with pytest.raises(InputError, match="Use a folder"):
        Store("s3://bucket/run").folder  # noqa: B018


def test_wrong_credentials_are_named_and_not_repeated(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(InputError, match="credentials") as caught:
        Store("s3://bucket/corpus").sizes()
    assert "hunter2" not in str(caught.value)


def test_an_outage_is_not_taken_for_a_missing_file(s3):
    store = Store("s3://bucket/corpus")
    put(store, "a", b"x")
    s3.stop()
    for attempt in store.sizes, lambda: store.open("a"), lambda: put(store, "b", b"x"):
        with pytest.raises(RunError, match="Cannot reach s3://bucket/corpus"):
            attempt()
