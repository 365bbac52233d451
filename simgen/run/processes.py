"""Looking at a worker's processes from outside. Tasks on a busy node import this, so it imports little."""

import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

import psutil


class Activity(NamedTuple):
    """Of a process and all that it started."""

    cpu_seconds: float
    state: Literal["running", "sleeping", "stopped"]


def activity(pid: int) -> Activity:
    """A process that waits for its turn on a processor, or for a disk, counts as running."""
    seconds, states = 0.0, []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
                states.append(process.status())
    if not states or states[0] in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
        return Activity(seconds, "stopped")
    if pid == os.getpid():  # looking is no work
        seconds -= time.thread_time()
        del states[0]
    # macOS and Windows call a sleeping process running, so there only its CPU time shows that it works.
    running = psutil.LINUX and {psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP} & {*states}
    return Activity(seconds, "running" if running else "sleeping")


def activities(pids: list[int]) -> list[Activity]:
    return list(map(activity, pids))


def kill_tree(pid: int, started: float) -> None:
    """Kill a worker and all that it started, unless its id has passed to another process."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root] if abs(root.create_time() - started) < 2 else []:
            with suppress(psutil.Error):
                process.kill()
