"""Real runs of `simgen generate` to disturb, and a Ray cluster on loopback for them to join."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

from shards.store import Store
from simgen.run import plan
from simgen.run.cluster import OBJECT_STORE_BYTES, private_settings

TINY = ("--set=camera.width=16", "--set=camera.height=16", "--set=camera.frames=2", "--set=shard_size=4")
WORLD = Path(__file__).with_name("rigged_world.py")
PATIENCE = 300  # seconds: the first run compiles the renderer


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def isolated(namespace, script):
    """What goes before a command for a shell script to run it, as "$@", with its own mounts or network."""
    start = "unshare", "--map-root-user", namespace
    if not shutil.which("unshare") or subprocess.run([*start, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, and user namespaces")
    return *start, "sh", "-c", script, "sh"


def digests(location):
    """Of every file at a location, scratch files included."""
    store = Store(location)
    return {name: hashlib.sha256(store.read(name, 0, size)).hexdigest() for name, size in store._files.sizes().items()}


def shards_in(location):
    return sum(name.endswith(".tar") for name in Store(location).sizes())


class Run:
    """`simgen generate` in a session of its own, as a shell would start it."""

    def __init__(self, *arguments, prefix=(), stderr=None, cwd=None, variables=()):
        self.mark, self._log = uuid.uuid4().hex, tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "simgen", "generate", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=stderr or self._log,
            cwd=cwd,
            env=os.environ | {"SIMGEN_TEST_RUN": self.mark, "SPT_NOENV": "1", "RAY_ADDRESS": "local"} | dict(variables),
            start_new_session=True,
        )

    @property
    def output(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode()

    def until(self, condition):
        """Wait for something to happen while the run goes on."""
        until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output

    def ends(self, code=0):
        assert self.process.wait(PATIENCE) == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def processes(self):
        """All that it started and that still run, wherever they are in the tree by now."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SIMGEN_TEST_RUN") == self.mark:
                    found.append(process)
        return found

    def kill(self):
        self.process.kill()
        self.process.wait()


class Stage:
    """A folder for cues to the rigged world, and the runs made there."""

    def __init__(self, folder):
        self.folder, self.runs = folder, []

    def run(self, out, *arguments, clips=40, **options):
        arguments = out, f"--world={WORLD}", f"--clips={clips}", *TINY, *arguments
        self.runs.append(Run(*arguments, cwd=self.folder, **options))
        return self.runs[-1]

    def run_another_version(self, *arguments, edit="world_seed = lambda seed, split, index: index", **options):
        """A run whose own process sees other source than is installed."""
        (self.folder / "edited.py").write_text(Path(plan.__file__).read_text() + edit)
        prefix = isolated("--mount", f'mount --bind edited.py {shlex.quote(plan.__file__)} && exec "$@"')
        return self.run(*arguments, prefix=prefix, variables={"PYTHONDONTWRITEBYTECODE": "1"}, **options)

    def cue(self, name, text=""):
        (self.folder / name).write_text(str(text))

    def uncue(self, name):
        (self.folder / name).unlink()

    def workers(self):
        """The parent of each process that has recorded a clip, by process id."""
        return dict(map(int, path.name.split("-")[1:]) for path in self.folder.glob("working-*"))

    def closed(self):
        return {int(path.name.split("-")[1]) for path in self.folder.glob("closed-*")}

    def close(self):
        for run in self.runs:
            run.kill()


class Cluster:
    """Nodes of one CPU each, which notice a dead node in a second or two."""

    def __init__(self, ray_cluster, folder):
        self._cluster, self.nodes = ray_cluster, []
        checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
        self._add(temp_dir=folder, include_dashboard=False, _system_config=checks)
        self.address = ray_cluster.address

    def _add(self, **options):
        return self._cluster.add_node(object_store_memory=OBJECT_STORE_BYTES, **options)

    def add_node(self, **options):
        self.nodes.append(self._add(**options))

    def kill_node(self, index=-1):
        """Any but the head."""
        self._cluster.remove_node(self.nodes.pop(index), allow_graceful=False)

    def actors(self):
        found = []
        for node in self._cluster.list_all_nodes():
            for process in psutil.Process(node.all_processes["raylet"][0].process.pid).children():
                with suppress(psutil.Error):
                    if "ray::Actor" in " ".join(process.cmdline()):
                        found.append(process)
        return found


@contextmanager
def cluster(nodes):
    """Runs that start inside the block inherit the cluster's token."""
    with (
        private_settings(),
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        # The file that these keep names the machine's own cluster, if it has one.
        mock.patch("ray._private.utils.write_ray_address"),
        mock.patch("ray._common.utils.reset_ray_address"),
    ):
        from ray import cluster_utils

        ray_cluster = cluster_utils.Cluster()
        try:
            made = Cluster(ray_cluster, folder)
            for _ in range(nodes - 1):
                made.add_node()
            yield made
        finally:
            ray_cluster.shutdown()
