"""Hung workers are noticed, and slow ones are not."""

import os
import re
import subprocess
import sys

import pytest

import simgen
from shards.store import Store
from simgen.run import watch
from simgen.run.processes import Activity
from simgen.run.watch import Limits, Watch
from tests.simgen.run.rig import WORLD, digests

AIRSIM = {"environments": [{"simulator": "airsim", "map": "blocks", "instance": {"attach": ["127.0.0.1:41451"]}}]}


def seconds_until_hung(monkeypatch, share, state, config=None, place="folder", step=10):
    """For a worker that stays silent and uses a share of a core, on a made-up clock."""
    clock = [0]
    monkeypatch.setattr(watch.time, "monotonic", lambda: clock[0])
    watching = Watch(Limits.of(simgen.load_config(config), Store(place)))
    while not watching.look(Activity(share * clock[0], state) if state else None):
        clock[0] += step
    return clock[0]


@pytest.mark.parametrize(
    ("share", "state", "options", "least", "most"),
    [
        (0.01, "sleeping", {}, 60, 70),
        (0, "stopped", {}, 60, 70),
        (0, "stopped", {"config": AIRSIM}, 60, 70),
        (1, "running", {}, 1800, 1900),  # an endless loop, at last
        (0.5, "sleeping", {}, 1800, 1900),  # other threads or processes do its work
        (0.001, "running", {}, 1800, 1900),  # on an overloaded machine
        (0, None, {}, 1800, 4000),  # its node does not answer
        (0, "sleeping", {"config": AIRSIM}, 1800, 40_000),
        (0, "sleeping", {"place": "memory://bucket"}, 600, 1000),  # an upload
        (1, "running", {"config": {"camera": {"width": 1920, "height": 1080, "frames": 30}}}, 7200, 10_000),
        (0, "sleeping", {"step": 9000}, 18_000, 18_000),  # one long pause of the whole run is not enough
    ],
)
def test_how_long_a_silent_worker_is_given(monkeypatch, share, state, options, least, most):
    assert least <= seconds_until_hung(monkeypatch, share, state, **options) <= most


def test_a_limit_that_is_no_number_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("SIMGEN_HANG_SECONDS", "soon")
    with pytest.raises(simgen.InputError, match="SIMGEN_HANG_SECONDS"):
        simgen.generate(tmp_path, clips=1)


def test_hung_actors_are_named_and_replaced_and_a_slow_one_is_left_alone(stage, calm):
    for cue in "freeze-once", "deadlock-once", "toil-once":
        stage.cue(cue)
    run = stage.run("out", "--workers=2", variables={"SIMGEN_HANG_SECONDS": "3"})
    assert len(re.findall(r"tried again: worker \d \(process \d+ on .+\) hung", run.ends())) == 2, run.output
    assert not run.processes()
    assert digests(stage.folder / "out") == calm


def test_a_hung_process_of_a_gpu_s_pool_is_replaced(stage, calm):
    """The pool itself needs no GPU."""
    program = f"""if True:
        from contextlib import closing
        import simgen
        from shards.store import Store
        from simgen.run.gpu_pool import GpuPool
        from simgen.run.plan import plan_jobs

        table = {{"shard_size": 4, "camera": {{"width": 16, "height": 16, "frames": 2}}}}
        config = simgen.load_config(table, clips=40, world={str(WORLD)!r})
        with closing(GpuPool(config, 2)) as pool:
            print(len(list(pool.write_all(Store("."), plan_jobs(config)))))
    """
    stage.cue("freeze-once")
    variables = os.environ | {"SIMGEN_HANG_SECONDS": "3"}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=stage.folder, env=variables, capture_output=True, text=True
    )
    assert done.stdout == "10\n", done.stderr
    assert done.stderr.count("hung") == 1
    assert {name: digest for name, digest in calm.items() if name.endswith(".tar")}.items() <= digests(
        stage.folder
    ).items()


def test_a_run_in_one_process_says_where_it_hangs(stage, calm):
    stage.cue("hang")
    run = stage.run("out", "--workers=1", variables={"SIMGEN_HANG_SECONDS": "3"})
    run.until(lambda: "seems to hang in" in run.output)
    stage.uncue("hang")
    run.ends()
    assert digests(stage.folder / "out") == calm
