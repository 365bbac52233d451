import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
# For the commands and workers that tests start
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # tests run side by side
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # or `datasets` reports each load
signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, commands would inherit deafness to it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `reference/` and `scenes/`."""
    folder = os.environ.get("SIMGEN_TEST_DATA")
    if not folder:
        pytest.skip("needs the reference data: set SIMGEN_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Runs `simgen` with some arguments in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "simgen", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)

    return run
