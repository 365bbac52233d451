"""A world that is quick to draw, and whose simulator misbehaves on cue. Cues are files in the run's folder.

It changes the simulator's class, so it is only ever used in other processes than the tests' own.
"""

import logging
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from simgen.simulator import EmbeddedSimulator
from simgen.worlds.mesh import Material, Model
from simgen.worlds.shapes import box, quads
from simgen.worlds.world import World

HERE = Path()
PLAN = EmbeddedSimulator.plan


def cued(name):
    """Whether the file `name` exists, or `name-once`, which this uses up."""
    with suppress(FileNotFoundError):
        (HERE / f"{name}-once").unlink()
        return True
    return (HERE / name).exists()


def plan(simulator, *arguments):
    if cued("die"):
        os.kill(os.getpid(), signal.SIGKILL)
    if cued("fail"):
        raise ZeroDivisionError("the real cause")
    if cued("warn"):
        logging.getLogger("simgen.world").warning("a worker's warning")
    (HERE / f"working-{os.getpid()}-{os.getppid()}").touch()
    if cued("freeze"):
        os.kill(os.getpid(), signal.SIGSTOP)
    if cued("deadlock"):
        threading.Event().wait()
    if cued("toil"):
        deadline = time.monotonic() + float(os.environ["SIMGEN_HANG_SECONDS"]) * 3
        while time.monotonic() < deadline:
            pass
    while cued("hang"):
        time.sleep(0.05)
    with suppress(FileNotFoundError):
        time.sleep(float((HERE / "dawdle").read_text() or 0.05))
    return PLAN(simulator, *arguments)


def world(rng):
    EmbeddedSimulator.plan = plan
    EmbeddedSimulator.close = lambda _: (HERE / f"closed-{os.getpid()}").touch()
    made = World("void")
    floor = quads([[-9, -9, 0], [9, -9, 0], [9, 9, 0], [-9, 9, 0]], Material("ground", tuple(rng.random(3))))
    made.add(floor)
    made.place(Model(box(1, 1, 2, Material())), rng.uniform(-9, 9, (9, 3)) * [1, 1, 0], tint=rng.random((9, 3)))
    made.stand_on(floor)
    return made
