"""Speed and peak memory of `simgen export` and `simgen import`, beside hashing the HDF5 files once.

python benchmarks/airsim_hdf5.py CORPUS...
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shards.manifest import Manifest
from shards.store import Store


def run(*arguments):
    """The seconds and peak megabytes of a command, start-up included."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "simgen", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - start, usage.ru_maxrss / 1024


print("| Clips | Export | Import | SHA-256 of the files |\n|---|---|---|---|")
for corpus in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as folder:
        theirs = Path(folder, "theirs")
        measures = [run("export", corpus, theirs), run("import", theirs, Path(folder, "again"))]
        start = time.perf_counter()
        for path in theirs.rglob("*.h5"):
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")
        hashing = time.perf_counter() - start
    cells = " | ".join(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in measures)
    print(f"| {Manifest.read(Store(corpus)).clips:,} | {cells} | {hashing:.1f} s |")
