"""A world that is quick to draw, and whose simulator misbehaves on cue. Cues are files beside this one.

It changes the simulator's class, so it is only ever used in other processes than the tests' own.
"""

import logging
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from simgen.render.simulator import EmbeddedSimulator
from simgen.worlds.mesh import Material
from simgen.worlds.shapes import quads
from simgen.worlds.world import World

HERE = Path(__file__).parent
RECORD = EmbeddedSimulator.record


def cued(name):
    """Whether the file `name` exists, or `name-once`, which this uses up."""
    with suppress(FileNotFoundError):
        (HERE / f"{name}-once").unlink()
        return True
    return (HERE / name).exists()


def record(simulator, *arguments):
    if cued("die"):
        os.kill(os.getpid(), signal.SIGKILL)
    if cued("fail"):
        raise ZeroDivisionError("the real cause")
    if cued("warn"):
        logging.getLogger("simgen.world").warning("a worker's warning")
    (HERE / f"working-{os.getpid()}-{os.getppid()}").touch()
    while cued("hang"):
        time.sleep(0.05)
    if cued("dawdle"):
        time.sleep(0.05)
    return RECORD(simulator, *arguments)


def world(rng):
    EmbeddedSimulator.record = record
    EmbeddedSimulator.close = lambda _: (HERE / f"closed-{os.getpid()}").touch()
    made = World("void")
    floor = quads([[-9, -9, 0], [9, -9, 0], [9, 9, 0], [-9, 9, 0]], Material("ground", tuple(rng.random(3))))
    made.add(floor)
    made.stand_on(floor)
    return made
