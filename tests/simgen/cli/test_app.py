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
