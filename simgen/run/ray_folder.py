"""Leaving nothing of a private Ray behind, however the run ends.

Ray's own shutdown takes a second and returns before its workers are gone. After `kill -9` its two agents live on for
a minute, and its folder for good.
"""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

LONGEST_ROOT = 18  # Ray's sockets lie about 85 bytes below it, and their paths may have 103
ENDING_SECONDS = 10.0

# Reads process ids until its input closes, which the kernel sees to however we end.
GUARD = 'kill -s KILL $(cat); sleep 1; rm -rf "$1"'


class RayFolder:
    """The temporary folder of a Ray instance. Its processes are those of our children that were given the path."""

    def __init__(self) -> None:
        root, self._guard = tempfile.gettempdir(), None
        if os.name == "posix" and len(os.fsencode(root)) > LONGEST_ROOT:
            root = "/tmp"
        self.path = tempfile.mkdtemp(prefix="simgen", dir=root)
        if os.name == "posix":
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", GUARD, "sh", self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,
            )

    def guard_agents(self) -> None:
        """Name them to the guard. They last as long as the instance, so their ids cannot pass to another process."""
        for process in self._family():
            with suppress(psutil.Error):
                title = " ".join(process.cmdline()[:1])
                if self._guard and title.startswith(("ray::DashboardAgent", "ray::RuntimeEnvAgent")):
                    print(process.pid, file=self._guard.stdin, flush=True)

    def close(self) -> None:
        family = self._family(freeze=True)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
        deadline = time.monotonic() + ENDING_SECONDS
        while any(map(_running, family)) and time.monotonic() < deadline:
            time.sleep(0.01)
        psutil.wait_procs(family, timeout=0)
        shutil.rmtree(self.path, ignore_errors=True)

    def _family(self, *, freeze: bool = False) -> list[psutil.Process]:
        """The instance's processes and all that they started. `freeze` keeps them from starting more."""
        family = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if any(self.path in word or word.endswith("ray_process_reaper.py") for word in child.cmdline()):
                    if freeze:
                        child.suspend()
                    family += [child, *child.children(recursive=True)]
        return family


def _running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
