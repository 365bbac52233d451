"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import time
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

LINE_SECONDS = 5.0, 60.0  # between plain lines: at first, and once a run is long


class Progress:
    """Shows how many of `total` units are done, their rate, the time left and a note."""

    def __init__(self, total: int, unit: str, done: int = 0, *, shown: bool = True) -> None:
        self.total, self.unit, self.done = total, unit, done
        self._console = Console(stderr=True, quiet=not shown)
        self._bar = Bar(
            BarColumn(24),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            disable=not (shown and self._console.is_interactive),
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=total, completed=done)
        self._start: tuple[float, int] | None = None  # of the first report, so that start-up is left out of the rate
        self._next_line = 0.0

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: int, note: str = "") -> None:
        now, finished = time.monotonic(), done == self.total != self.done
        self.done = done
        self._start = self._start or (now, done)
        parts = [f"{done:,}/{self.total:,} {self.unit}"]
        if done > self._start[1] and now > self._start[0]:
            rate = (done - self._start[1]) / (now - self._start[0])
            parts += [f"{rate:,.1f} {self.unit}/s", f"{timedelta(seconds=round((self.total - done) / rate))} left"]
        text = ", ".join(filter(None, [*parts, note]))
        self._bar.update(self._task, completed=done, description=text)
        if self._bar.disable and (now >= self._next_line or finished):
            self._console.print(text, markup=False, highlight=False, soft_wrap=True)
            self._next_line = now + min(LINE_SECONDS[0] + (now - self._start[0]) / 20, LINE_SECONDS[1])
