"""A short way through every dependency. `.ci/versions` runs it on their lowest versions and on the newest Python."""

import os
import shutil
import subprocess
import sys

import pytest

import simgen
from tests.released.cases import CORPUS, HERE, members
from tests.simgen.run.rig import isolated

SMALL = "--set=camera={width=16,height=16}", "--set=shard_size=6", "--set=outputs=depth,flow,segmentation"


@pytest.fixture
def works(cli, tmp_path):
    def run(*arguments):
        done = cli(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "Warning" not in done.stderr
        return done.stdout

    return run


def test_a_released_corpus_is_extended_looked_at_and_converted(works, tmp_path):
    shutil.copytree(HERE / "corpus", tmp_path / "corpus")
    assert "generate" in works("--help")
    works("init", "corpus.toml")
    assert "22 clips" in works("generate", "corpus", "--config=corpus.toml", "--clips=22", *SMALL)
    works("inspect", "corpus", "--clips=1")
    works("export", "corpus", "hdf5")
    works("import", "hdf5", "imported")
    assert "22 clips" in works("verify", "imported")


def test_a_scene_file_is_drawn_into_a_bucket_and_a_picture(works, tmp_path):
    import trimesh

    trimesh.creation.box((40, 4, 40)).export(tmp_path / "slab.glb")
    works("preview", "look.gif", "--world=slab.glb", "--clips=1", *SMALL)
    assert (tmp_path / "look.gif").stat().st_size
    simgen.generate("memory://smoke", CORPUS, clips=2, world=tmp_path / "slab.glb", workers=1, progress=False)
    assert simgen.verify("memory://smoke").clips == 2


def test_two_workers_and_a_report_need_no_writable_home_or_install(tmp_path):
    """As in Singularity. Ray runs where only loopback can be reached."""
    from simgen.render.kernel_cache import cache_folder

    simgen.generate(tmp_path / "calm", CORPUS, clips=8, world="dots", workers=1, progress=False)
    private = tmp_path / "tmp" / "simgen-cache-0"  # in the namespace we are root
    private.mkdir(0o700, parents=True)
    shutil.copytree(cache_folder(), private / cache_folder().name)  # to spare the compiling
    (tmp_path / "home").mkdir()
    script = """
        set -e
        ip link set lo up
        mount -t tmpfs -o ro tmpfs home
        mount --bind -o ro "${PYTHONPATH%%:*}" "${PYTHONPATH%%:*}"
        "$1" -m simgen generate out --clips=8 --world=dots --workers=2 "$2" "$3" "$4"
        "$1" -m simgen inspect out --clips=1
    """
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "MPL"))}
    variables |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    command = *isolated("-mn", script), sys.executable, *SMALL
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert members(tmp_path / "out") == members(tmp_path / "calm")
    assert (tmp_path / "out-report.html").exists()


def test_a_network_is_trained_scored_and_probed(works):
    pytest.importorskip("torch")
    works("train", HERE / "corpus", "run", "--set=epochs=1", "--set=batch_size=4")
    assert "speed" in works("evaluate", "run", HERE / "corpus")
    works("probe", "run", "tuning", "--layer=layer1", "--set=directions=8", "--set=flow_draws=1")
