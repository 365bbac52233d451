"""A folder that is given for a file is called a folder, or is said to lack what was looked for in it."""

from pathlib import Path

import pytest
import typer

from simgen.cli import app
from trajectories.errors import InputError

CORPUS = Path(__file__).parents[2] / "released/0.1.0/corpus"


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.toml", "generate out --config a.toml"),
        ("a.toml", "train CORPUS run --config a.toml"),
        ("a.glb", "generate out --world a.glb"),
        ("a.py", "preview out.png --world a.py"),
        ("a.glb", "generate out --set movers.count=1 --set movers.model=a.glb"),
        ("a", "generate out --set movers.count=1 --set movers.model=a"),
        ("a.csv", "render a.csv out.mp4"),
        ("a.json", "serve --settings a.json"),
        ("a.py", "probe a.py:build out"),
        ("a.py", "train CORPUS run --set backbone=a.py:build"),
        ("a.safetensors", "evaluate a.safetensors CORPUS"),
        ("a.mp4", "features untrained a.mp4 out.h5"),
        ("a.mp4", "predict dorsalnet a.mp4 out.csv --fov 90"),
        ("a.h5", "align untrained a.h5 out"),
        ("a.csv", "import a.csv out --poses a.csv --fov 90"),
    ],
)
def test_a_folder_is_not_called_missing(tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("simgen.cli.allocator.platform.libc_ver", lambda: ("", ""))
    Path(name).mkdir()
    arguments = [str(CORPUS) if word == "CORPUS" else word for word in command.split()]
    with pytest.raises(InputError, match=r"is a folder|holds no|has no recordings|no weights at \S+best"):
        typer.main.get_command(app).main(arguments, standalone_mode=False)
