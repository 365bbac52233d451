"""The time of `simgen probe` and of `probe`, beside showing the same stimuli on the whole screen.

    python benchmarks/probe.py MODEL

The whole screen is timed on one set of gratings and scaled to all the stimuli, since each frame costs the same.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np

from dorsalnet.analyses import open_model, probe
from dorsalnet.analyses.physiology import stimuli
from dorsalnet.analyses.physiology.electrode import record
from dorsalnet.analyses.subject import Subject


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(name):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "simgen", "probe", name, out, "--device", "cpu"]
        taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"The command, with its report: {taken:.1f} s")
    model = open_model(name)
    print(f"The function: {seconds(lambda: probe(model)):.1f} s")
    subject = Subject(model)
    gratings = stimuli.gratings(subject.size, np.arange(16.0), 16, 8, 32, 32)
    record(subject, gratings[:1])
    frames = 2 * 320 * 32 + 8 * 24 * 30  # gratings, plaids and flow
    taken = seconds(lambda: record(subject, gratings)) * frames / (16 * 32)
    print(f"The network alone, on the whole screen: {taken:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
