"""Whatever is wrong with the cache of compiled code, kernels still run. Each try is a new process."""

import os
import subprocess
import sys

import pytest

from tests.simgen.run.rig import isolated

PROGRAM = """
import numba
from simgen.render.jit import kernel

@kernel
def double(number):
    return 2 * number

assert double(21) == 42 and not numba.config.CACHE_DIR
print("loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for name in "cache", "tmp":
        (tmp_path / name).mkdir()
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "tmp"), "NUMBA_CACHE_DIR": ""}

    def run(script=None):
        command = *(isolated("--mount", script) if script else ()), sys.executable, "program.py"
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split(), done.stderr

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="finds the cache by XDG_CACHE_HOME")
def test_a_damaged_file_is_compiled_again_and_replaced(run, tmp_path):
    assert run() == (["compiled"], "")
    (file,) = (tmp_path / "cache").rglob("*.nb*")
    data = file.read_bytes()
    for damaged in b"", data[: len(data) // 2], data[:2000] + bytes(512) + data[2512:]:
        file.write_bytes(damaged)
        assert run() == (["compiled"], "")
    assert run() == (["loaded"], "")


def test_a_read_only_home_gives_way_to_a_private_temporary_folder(run, tmp_path):
    script = 'mount -t tmpfs -o ro tmpfs cache && "$@" && "$@" && chmod 777 tmp/simgen-* && "$@"'
    outcomes, said = run(script)
    assert outcomes == ["compiled", "loaded", "compiled"]
    assert said.count("NUMBA_CACHE_DIR") == 1


def test_a_full_disk_is_named_and_stops_nothing(run):
    outcomes, said = run('mount -t tmpfs -o size=4k tmpfs cache && head -c 4k /dev/zero > cache/filler && "$@"')
    assert outcomes == ["compiled"]
    assert "cache/simgen" in said and "No space left" in said
