"""A run on one machine."""

import json
import os
import pty
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import simgen
from simgen.run import machine
from simgen.run.generation import count_workers
from simgen.run.plan import plan_jobs
from tests.simgen.run.rig import digests, isolated, shards_in, until

SMALL = {"shard_size": 4, "camera": {"width": 16, "height": 16, "frames": 2}, "environments": [{"world": "forest"}]}


def test_the_default_worlds_give_the_same_bytes_with_one_worker_or_two(tmp_path, cli):
    options = (
        "--clips=6",
        "--set=shard_size=2",
        "--set=camera={width=24,height=16}",
        "--set=outputs=depth,flow,segmentation",
    )
    one = cli("generate", tmp_path / "1", "--workers=1", *options, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    two = cli("generate", tmp_path / "2", "--workers=2", *options)
    assert (one.returncode, two.returncode) == (0, 0), two.stderr
    assert digests(tmp_path / "1") == digests(tmp_path / "2")
    imported = {line.rpartition("|")[2].strip() for line in one.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"ray", "torch"}

    assert two.stdout.startswith(f"{tmp_path / '2'}: 6 clips in 4 shards")
    assert "\x1b" not in two.stderr
    assert two.stderr.splitlines()[-1].startswith("6/6 clips")
    assert cli("verify", tmp_path / "2").returncode == 0
    (tmp_path / "2" / "val-000000.tar").unlink()
    failed = cli("verify", tmp_path / "2")
    assert failed.returncode == 1
    assert "val-000000.tar: it is missing" in failed.stderr


def test_stock_webdataset_reads_a_corpus(tmp_path):
    pytest.importorskip("torch")
    import webdataset

    simgen.generate(tmp_path, SMALL | {"splits": {"val": 0, "test": 0}}, clips=2, workers=1)
    samples = list(webdataset.WebDataset([str(tmp_path / "train-000000.tar")], shardshuffle=False).decode("rgb8"))
    assert [sample["__key__"] for sample in samples] == ["train-000000000", "train-000000001"]
    assert samples[1]["rgb.png"].shape == (32, 16, 3)
    assert samples[1]["json"]["speed"] == simgen.load_config(SMALL).motion.sample(0, "train", 1).speed


def test_a_larger_corpus_extends_a_smaller_one(stage, calm):
    stage.run("out", "--workers=1", clips=13).ends()
    first = (stage.folder / "out" / "train-000000.tar").stat().st_mtime_ns
    stage.run("out", "--workers=1").ends()
    assert digests(stage.folder / "out") == calm
    assert (stage.folder / "out" / "train-000000.tar").stat().st_mtime_ns == first

    assert "seed is 0 there and 1 here" in stage.run("out", "--seed=1").ends(2)
    assert "draw differently" in stage.run_another_version("out", clips=41).ends(2)
    assert digests(stage.folder / "out") == calm


def test_kill_9_loses_nothing_and_leaves_no_process(stage, calm):
    out, rng = stage.folder / "out", random.Random(0)
    stage.cue("dawdle")
    for workers, shards in (1, 0), (1, 1), (2, 3):
        run = stage.run(out, f"--workers={workers}")
        run.until(lambda shards=shards: (out / "manifest.json").exists() and shards_in(out) >= shards)
        time.sleep(rng.uniform(0, 0.2))
        assert len(run.processes()) > 4 or workers == 1
        run.kill()
        until(lambda run=run: not run.processes())
        with pytest.raises(simgen.RunError, match="unfinished"):
            simgen.verify(out)
    stage.uncue("dawdle")
    stage.run(out, "--workers=1").ends()
    assert digests(out) == calm


@pytest.mark.parametrize(("workers", "stop"), [(1, signal.SIGTERM), (2, signal.SIGINT)])
def test_ctrl_c_closes_simulators_and_leaves_no_process(stage, workers, stop):
    out = stage.folder / "out"
    stage.cue("dawdle")
    run = stage.run(out, f"--workers={workers}", clips=4000)
    run.until(lambda: len(stage.workers()) == workers and shards_in(out) > workers)
    if workers == 1:
        assert "Another run is writing" in stage.run(out, clips=4000).ends(2)
    os.killpg(run.process.pid, stop)
    assert "run the same command again" in run.ends(130)
    assert not run.processes()
    assert stage.closed() == stage.workers().keys()
    listed = [shard["name"] for shard in json.loads((out / "manifest.json").read_text())["shards"]]
    assert listed
    assert {name for name in digests(out) if not name.endswith(".tar")} == {"manifest.json"}


def test_a_terminal_gets_a_bar(stage):
    ours, theirs = pty.openpty()
    run = stage.run("out", "--workers=1", stderr=theirs, variables={"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    run.ends()
    for part in "━", "40/40 clips", "clips/s", "left", "locations rejected":
        assert part in shown.decode()


def test_an_unwritable_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for out in tmp_path / "file", tmp_path / "file" / "out", "/dev/null/out":
        with pytest.raises(simgen.InputError, match="as a folder"):
            simgen.generate(out, SMALL, clips=1)


def test_a_small_or_read_only_disk_is_refused_and_a_full_one_resumes(stage, calm):
    """On a real file system of 1 MB, which exists only inside the namespace."""
    (stage.folder / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=1m,ro tmpfs disk
        "$@"; echo "read-only: $?"
        mount -o remount,rw disk
        "$@" --clips=4000; echo "small: $? [$(ls -A disk)]"
        touch hang; "$@" &
        until ls working-* >/dev/null 2>&1; do sleep 0.05; done
        head -c 900k /dev/zero > disk/filler; rm hang
        wait $!; echo "full: $? [$(ls -A disk/out | grep -v tar$)]"
        rm disk/filler; "$@" && cp -r disk/out out
    """
    output = stage.run("disk/out", "--workers=1", prefix=isolated("--mount", script)).ends()
    for part in "Read-only file system", "read-only: 2", "Too little disk space", "small: 2 []", "Make room":
        assert part in output
    assert "full: 1 [manifest.json]" in output
    assert digests(stage.folder / "out") == calm


@pytest.mark.parametrize(
    ("clips", "asked", "local", "count"),
    [(10_000, None, True, 6), (100, None, True, 1), (600, None, True, 3), (100, 8, True, 3), (2560, None, False, 10)],
)
def test_how_many_workers_a_run_uses(monkeypatch, clips, asked, local, count):
    monkeypatch.setattr(machine, "cores", lambda: 6)
    config = simgen.load_config(clips=clips)
    assert count_workers(config, plan_jobs(config), asked, local=local) == count


def test_a_gpu_machine_gets_one_worker_for_each_gpu(monkeypatch):
    monkeypatch.setattr(machine, "gpus", lambda: 1)
    config = simgen.load_config(device="cuda")
    assert count_workers(config, plan_jobs(config), None, local=True) == 1


def test_cores_keep_to_a_container_s_quota():
    script = 'mount -t tmpfs tmpfs /sys/fs/cgroup && echo "100000 100000" > /sys/fs/cgroup/cpu.max && exec "$@"'
    command = *isolated("--mount", script), sys.executable, "-c", "from simgen.run.machine import cores; print(cores())"
    assert subprocess.run(command, capture_output=True, text=True).stdout == "1\n"
