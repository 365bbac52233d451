"""Giving a finished file its name."""

import logging
import sys
import time
from pathlib import Path

from trajectories.errors import RunError

log = logging.getLogger(__name__)

PAUSES = (0.01, 0.03, 0.1, 0.3, *[1.0] * 60)  # seconds between tries
QUIET_TRIES = 6


def rename(source: Path, target: Path) -> None:
    """Rename a file or folder, in one step, over any file of that name.

    Windows refuses while another program has either open. A virus scanner soon lets go; a player has to be closed.
    """
    for tries, pause in enumerate(PAUSES):
        try:
            source.replace(target)
            return
        except PermissionError:
            if sys.platform != "win32":
                raise
        if tries == QUIET_TRIES:
            log.warning("Waiting a minute to write %s. Close any program that has it open.", target)
        time.sleep(pause)
    raise RunError(f"Cannot write {target}: another program has it open, or it is read-only. Close that, then rerun.")
