import os
import re
import subprocess
import sys

import typer

from shards.manifest import VERSION
from simgen.cli import app


def test_help_gives_every_command_one_whole_line(cli):
    lines = re.findall(r"^  (\w+)  +(.*)", cli("--help").stdout, re.MULTILINE)
    assert lines[0][0] == "generate"
    assert dict(lines) == {name: one.help.split("\n")[0] for name, one in typer.main.get_command(app).commands.items()}
    assert all(summary.endswith(".") for _, summary in lines)


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "simgen", "--help"], capture_output=True, text=True
    )
    loaded = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "torch", "ray", "numba", "scipy", "cv2", "matplotlib"}


def test_version(cli):
    assert cli("--version").stdout == f"simgen {VERSION}\n"


def test_reading_a_configuration_makes_no_texture_and_loads_no_solver(cli, tmp_path):
    done = cli("init", tmp_path / "a.toml", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "simgen.worlds.materials" in done.stderr
    assert not re.search(r"scipy\.(fft|spatial|ndimage|sparse|stats)| numba\b", done.stderr)


def test_a_file_that_a_users_world_leaves_open_is_flushed_at_exit(cli, tmp_path):
    (tmp_path / "mine.py").write_text("log = open('log', 'w')\nlog.write('run')\ndef world(rng): ...")
    cli("preview", "a.png", "--world", "mine.py", cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "run"
