"""What Windows and macOS do differently, acted out with mocks."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dorsalnet
from dorsalnet.analyses.subject import Subject
from shards.exporting import new_folder
from shards.hdf5.exporting import lay_out
from shards.store import Store
from simgen.config.overrides import read_toml
from simgen.run.child import in_child
from simgen.run.processes import activity
from simgen.video import write_video
from train.hardware import pick_device
from trajectories import errors, files
from trajectories.errors import InputError, RunError


@pytest.fixture
def held(monkeypatch):
    """A Windows on which another program holds every file open for `held.seconds` of waiting."""
    held, replace = SimpleNamespace(seconds=0), Path.replace

    def refuse(source, target):
        if held.seconds > 0:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(
        files, "time", SimpleNamespace(sleep=lambda pause: setattr(held, "seconds", held.seconds - pause))
    )
    return held


def write_to_store(path):
    with Store(path.parent).create(path.name) as file:
        file.write(b"new")


WRITERS = {
    "manifest.json": write_to_store,
    "best.safetensors": lambda path: dorsalnet.save(dorsalnet.Model(), path),
    "film.mkv": lambda path: write_video(path, np.zeros((2, 16, 16, 3), np.uint8), 30, overwrite=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_held_open_is_waited_for_and_never_lost(tmp_path, held, caplog, name):
    (path := tmp_path / name).write_bytes(b"old")
    held.seconds = 3600
    with pytest.raises(RunError, match=f"{name}: another program has it open"):
        WRITERS[name](path)
    assert path.read_bytes() == b"old" and caplog.text.count("Close any program") == 1
    held.seconds = 1
    WRITERS[name](path)
    assert path.read_bytes() != b"old" and caplog.text.count("Close any program") == 1
    assert list(tmp_path.iterdir()) == [path]


def test_elsewhere_a_refused_rename_is_not_tried_again(tmp_path, held):
    files.sys.platform, held.seconds = "linux", 1
    with pytest.raises(PermissionError):
        write_to_store(tmp_path / "a")
    assert held.seconds == 1


def stdin_of_a_grandchild():
    program = "import sys; print(repr(sys.stdin.read()))"  # on a pipe that stays open, this would never end
    yield subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout.strip()


def test_the_child_does_not_pass_on_the_pipe_that_it_waits_on():
    assert list(in_child(stdin_of_a_grandchild)) == ["''"]


def test_a_sleeping_worker_is_not_taken_for_a_running_one(monkeypatch):
    monkeypatch.setattr(psutil, "LINUX", False)
    monkeypatch.setattr(psutil.Process, "status", lambda _: psutil.STATUS_RUNNING)
    assert activity(os.getppid()).state == "sleeping"


def test_no_exported_folder_has_the_name_of_a_windows_device():
    counts = {(split, name): 8 for split in ("train", "val", "test") for name in ("Aux", "com1", "a:b")}
    assert {name.split("/")[0] for name in lay_out(counts).rows if "/" in name} == {"Aux_", "com1_", "a_b"}


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "desktop.ini"])
def test_a_folder_that_a_file_browser_has_opened_is_still_empty(tmp_path, name):
    (tmp_path / name).touch()
    assert not Store(tmp_path).sizes() and new_folder(tmp_path) == tmp_path


@pytest.mark.parametrize("path", [r"C:\Users\me\town.glb", r"D:\scenes\town.glb"])
def test_a_windows_path_in_double_quotes_is_explained(tmp_path, path):
    (tmp_path / "a.toml").write_text(f'world = "{path}"')
    with pytest.raises(InputError, match="Windows path in single quotes"):
        read_toml(tmp_path / "a.toml")


def test_the_command_for_an_extra_is_quoted_for_windows(monkeypatch):
    monkeypatch.setattr(errors, "sys", SimpleNamespace(platform="win32", executable=r"C:\My Python\python.exe"))
    with pytest.raises(InputError, match=r'Run: "C:\\My Python\\python.exe" -m pip install dorsalnet-simgen\[x\]$'):
        errors.require_extra("x", "This", "no_such_module")


def test_a_name_outside_the_code_page_is_printed(cli, tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = cli("init", "森.toml", cwd=tmp_path, env=environment)
    assert done.returncode == 0 and r"\u68ee.toml" in done.stdout, done.stderr


def test_mps_is_used_only_when_it_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (pick_device().type, pick_device("mps").type) == ("cpu", "mps")


class WithoutFloat64(TorchDispatchMode):
    """Makes the device "meta" refuse what MPS does."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        assert not (isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64), function
        return result


def test_clips_in_float64_reach_the_device_in_float32(monkeypatch):
    model, clips = dorsalnet.Model().to("meta"), torch.zeros(1, 2, 16, 16, 3, dtype=torch.float64)
    with WithoutFloat64():
        assert model.normalise(clips).dtype == torch.float32
        monkeypatch.setattr("dorsalnet.analyses.subject.named_layers", lambda model, clips, names: clips)
        assert Subject(model, ["layer0"])._run(clips, None).is_meta
