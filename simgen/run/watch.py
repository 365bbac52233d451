"""Telling a hung worker from a slow one.

Compiling, loading a scene, drawing a huge clip and searching for a free location all report nothing for a while, but
they keep a processor busy. So a worker that is silent and idle is soon called hung, and one that is silent but busy
only after far longer than any of those takes.
"""

import logging
import os
import sys
import threading
import time
import traceback
from contextlib import closing
from dataclasses import dataclass

from shards.store import Store
from simgen.config.corpus import Config
from simgen.run.processes import Activity, activity
from simgen.run.worker import Reports
from trajectories.errors import InputError
from unreal_envs import AirSimEnvironment

log = logging.getLogger(__name__)

ATTEMPTS = 4  # at one shard, or at starting one worker
PATIENCE_VARIABLE = "SIMGEN_HANG_SECONDS"
IDLE_SECONDS = 60.0
BUSY_FACTOR = 30  # times as long, for a busy worker
LOOKS = 6  # at a silent worker, in the time that it may be idle
IDLE_SHARE = 0.03  # of a core. Ray's own threads in an actor use about a third of this
SLOWEST_PIXELS_A_SECOND = 1e7  # in checking one location
SLOWEST_UPLOAD = 1e5  # bytes a second


@dataclass(frozen=True)
class Limits:
    """The seconds for which a worker may report nothing, by what its process is doing."""

    stopped: float
    idle: float
    busy: float

    @classmethod
    def of(cls, config: Config, store: Store) -> "Limits":
        text = os.environ.get(PATIENCE_VARIABLE, "").strip() or str(IDLE_SECONDS)
        if not (text.replace(".", "", 1).isdecimal() and (patience := float(text)) > 0):
            raise InputError(f"{PATIENCE_VARIABLE} should be a number of seconds above 0, not {text!r}.")
        camera, tries = config.camera, max(one.collision.attempts for one in config.environments)
        views = (len(camera.eyes) or 1) * (1 if camera.projection == "pinhole" else 6)
        pixels = camera.frames * camera.height * camera.width * views
        clips = config.shard_size if config.device == "cuda" else 1  # between reports
        upload = config.shard_size * config.clip_bytes() / SLOWEST_UPLOAD if "://" in str(store) else 0
        busy = BUSY_FACTOR * patience + (tries + clips) * pixels / SLOWEST_PIXELS_A_SECOND + upload
        if maps := [one for one in config.environments if isinstance(one, AirSimEnvironment)]:
            # Waiting for AirSim looks idle. Each such wait has a time limit of its own.
            busy += max(one.instance.start_timeout_s + tries * one.instance.timeout_s for one in maps)
            return cls(patience, busy, busy)
        return cls(patience, patience + upload, busy)

    @property
    def interval(self) -> float:
        """Between looks."""
        return self.stopped / LOOKS

    def doubled(self, times: int) -> "Limits":
        return Limits(self.stopped, self.idle * 2**times, self.busy * 2**times)


class Watch:
    """One worker's silence. Make a new one whenever the worker reports."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self._looked = limits, time.monotonic()
        self._last: tuple[Activity, float, float] | None = None  # with the clock and the silence at the time
        self._silent = self._idle = self._stopped = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._looked + self.limits.interval

    def look(self, now: Activity | None) -> str | None:
        """Take note of what the worker is doing, if that is known. If it is hung, say how that shows."""
        clock = time.monotonic()
        # After a longer gap the watcher was suspended too, as by Ctrl-Z.
        self._silent += min(clock - self._looked, self.limits.stopped / 2)
        self._looked = clock
        if now:
            (last, seen, silent), self._last = self._last or (now, clock, self._silent), (now, clock, self._silent)
            busy = abs(now.cpu_seconds - last.cpu_seconds) > IDLE_SHARE * (clock - seen)
            self._idle = 0 if busy or now.state == last.state == "running" else self._idle + self._silent - silent
            self._stopped = self._stopped + self._silent - silent if now.state == "stopped" else 0
        if self._stopped >= self.limits.stopped or self._idle >= self.limits.idle:
            return f"it made no progress and did no work for {max(self._stopped, self._idle):.0f} s"
        if self._silent >= self.limits.busy:
            return f"it was busy, but made no progress for {self._silent:.0f} s"
        return None


def watched(reports: Reports, limits: Limits) -> Reports:
    """The reports of a worker in this very process. If it hangs it cannot be replaced, so the user is told where."""
    thread, done = threading.get_ident(), threading.Event()
    watch: Watch | None = Watch(limits)

    def keep_watch() -> None:
        nonlocal watch
        while not done.wait(limits.interval):
            if (current := watch) and current.due and (sign := current.look(activity(os.getpid()))):
                where = traceback.extract_stack(sys._current_frames()[thread])[-1]
                log.warning(
                    "The only worker seems to hang in %s (%s, line %s): %s. Stop the command and rerun it. With "
                    "--workers 2 or more, a hung worker is replaced.", where.name, where.filename, where.lineno, sign,
                )  # fmt: skip
                watch = None

    watcher = threading.Thread(target=keep_watch, daemon=True)
    watcher.start()
    try:
        with closing(reports):
            for report in reports:
                watch = Watch(limits)
                yield report
    finally:
        done.set()
        watcher.join()
