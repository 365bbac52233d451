"""Runs that join a cluster of several nodes on loopback. The tests are few, as starting a cluster takes a while."""

import os
import random
import signal
import socket
from contextlib import suppress

import pytest

import simgen
from benchmarks.soak import soak
from tests.shards.s3 import serving
from tests.simgen.run.rig import cluster, digests, isolated, shards_in, until


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def nodes(request, calm):
    """It waits for `calm`, which compiles the renderer if that is still to do: otherwise every actor would."""
    with suppress(pytest.skip.Exception):
        request.getfixturevalue("s3")  # first, so that the nodes inherit its credentials
    with cluster(2) as made:
        yield made


def test_a_node_that_joins_later_is_used_and_ctrl_c_waits_for_no_stuck_worker(stage, nodes):
    stage.cue("hang")
    count = len(nodes.nodes) + 1
    run = stage.run("out", "--address", nodes.address)
    run.until(lambda: len(set(stage.workers().values())) == count)
    nodes.add_node()
    run.until(lambda: len(set(stage.workers().values())) == count + 1)
    os.killpg(run.process.pid, signal.SIGINT)
    run.ends(130)
    until(lambda: not nodes.actors())


def test_a_short_soak(stage, nodes):
    out, victims = stage.folder / "out", ["actor", "driver", "node"]
    assert soak(stage, nodes, out, victims, random.Random(0), clips=240, longest_pause=0.3) == []


def test_a_shard_that_fails_or_kills_its_worker_is_redone_in_a_bucket(stage, nodes, s3, calm):
    for cue in "die-once", "fail-once", "warn-once":
        stage.cue(cue)
    output = stage.run("s3://bucket/out", "--address", nodes.address, "--workers=1").ends()
    for part in "worker 0 died", "tried again: ZeroDivisionError: the real cause", "a worker's warning":
        assert part in output
    assert output.count("40/40 clips") == 1
    assert digests("s3://bucket/out") == calm


def test_a_shard_that_keeps_failing_stops_the_run_with_its_error(stage, nodes):
    stage.cue("fail")
    last = stage.run("out", "--address", nodes.address, "--workers=1").ends(1).splitlines()[-1]
    assert "Making train-000000.tar failed 4 times" in last
    assert "ZeroDivisionError: the real cause" in last
    assert not (stage.folder / "out").exists()


def test_a_folder_that_the_nodes_cannot_see_is_found_at_the_start(stage, nodes):
    (stage.folder / "disk").mkdir()
    private = isolated("--mount", 'mount -t tmpfs tmpfs disk && exec "$@"')
    assert "does not see disk/out" in stage.run("disk/out", "--address", nodes.address, prefix=private).ends(2)
    assert not stage.workers()


def test_a_node_with_another_version_is_refused_only_if_it_draws_differently(stage, nodes, calm):
    stage.run_another_version("alike", "--address", nodes.address, edit="# a comment").ends()
    assert digests(stage.folder / "alike") == calm
    assert "Install the same on every node" in stage.run_another_version("out", "--address", nodes.address).ends(2)


def test_a_wrong_address_is_refused_and_nothing_is_made(stage):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "Cannot join" in stage.run("out", f"--address=127.0.0.1:{silent.getsockname()[1]}").ends(2)
    for address in "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999":
        with pytest.raises(simgen.InputError, match="HOST:PORT"):
            simgen.generate(stage.folder / "out", address=address)
    assert shards_in(stage.folder / "out") == 0
