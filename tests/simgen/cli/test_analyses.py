import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import dorsalnet
from simgen.cli import app
from tests.dorsalnet.analyses import toys
from tests.train.synthetic import make_corpus
from trajectories.errors import InputError

TOY = f"{toys.__file__}:Toy"
QUICK = ["--set", "Frames=8", "--set", "directions=8", "--set", "flow_draws=1"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_probe_writes_its_folder_for_a_users_own_module(tmp_path):
    out, corpus = tmp_path / "out", make_corpus(tmp_path / "corpus")
    slow = [
        "--reverse-correlation",
        "--optimal-stimuli",
        "--set",
        "optimal_steps=2",
        "--set",
        "reverse_correlation_clips=32",
    ]
    printed = run("probe", TOY, out, *QUICK, *slow, "--corpus", corpus, "--layer", "early, late")
    summary, units = json.loads((out / "summary.json").read_text()), np.load(out / "units.npz")
    assert summary["cka"]["layers"] == printed.split()[:2] == ["early", "late"]
    assert summary["cka"]["clips"] == 8
    assert summary["late"]["circular_variance"] == pytest.approx(units["late/circular_variance"].mean())
    assert units["late/gratings"].shape == (3, 5, 4, 8)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert f"{summary['separability']:.2f}" in page
    assert "Motion receptive fields" in page
    assert "Optimal stimuli" in page


def test_align_compares_models_and_keeps_names_as_text(tmp_path):
    movie, out, file = toys.noise_movie(400), tmp_path / "out", tmp_path / "<b>.npz"
    np.savez(file, movie=movie, responses=toys.planted(toys.Toy(), movie, "late", 2), fps=30, names=["=1+1", "a,b"])
    script = tmp_path / "other.py"
    script.write_text(
        "from dorsalnet.analyses import open_model\n"
        "def small():\n    model = open_model('gabor-no-motion')\n    model.height = model.width = 8\n    return model"
    )
    run("align", TOY, f"{script}:small", file, out, "--fit", "Boosting")
    assert not any(str(tmp_path) in path.read_text() for path in out.iterdir())
    toy, gabor = json.loads((out / "summary.json").read_text())["models"].values()
    assert (toy["best_layer"], gabor["best_layer"]) == ("late", "energy")
    assert toy["score"] > 0.85 > gabor["score"]
    with (out / "neurons.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["layer"] == "late"]
    assert [row["neuron"] for row in rows] == ["'=1+1", "a,b"]
    assert np.mean([float(row["score"]) for row in rows]) == pytest.approx(toy["score"], abs=1e-5)
    assert "<b>" not in (out / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="was not written by `simgen probe`"):
        run("probe", TOY, out)


def test_features_runs_as_a_command(cli, tmp_path):
    np.save(tmp_path / "movie.npy", toys.noise_movie(12))
    (tmp_path / "train.py").write_text("raise SystemExit('a script of the same name as our package')")
    done = cli(
        "features", "untrained", "movie.npy", "out.h5", "--layer=layer2", "--pool=none", "--size=32x16", cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (0, "layer2: 12 x 32 x 4 x 8\ntime: 12\n")
    assert "taken to be 30" in done.stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("wavelenghts=[4]", "Did you mean 'wavelengths'"),
        ("periods=[4, 8]", "at least 3"),
        ("directions=9", "multiple of 2"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        run("probe", TOY, tmp_path / "out", "--set", setting)
    assert not (tmp_path / "out").exists()


def test_a_file_that_a_users_script_leaves_open_is_flushed_at_exit(tmp_path):
    np.save(tmp_path / "frames.npy", toys.noise_movie(4))
    script = "import dorsalnet\nlog = open('log', 'w')\ndef build():\n log.write('built')\n return dorsalnet.Model()"
    (tmp_path / "mine.py").write_text(script)
    command = [sys.executable, "-m", "simgen", "features", "mine.py:build", "frames.npy", "out.npz", "--fps", "30"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == "built"


def test_probe_compares_models_and_gives_angles(tmp_path):
    model = dorsalnet.Model(dorsalnet.Spec(width=20, height=16, fov_deg=90, fps=60))
    dorsalnet.save(model, tmp_path / "<b>.safetensors")
    out = tmp_path / "out"
    run("probe", TOY, tmp_path / "<b>.safetensors", out, *QUICK, "--layer", "late,layer1")
    toy, ours = json.loads((out / "summary.json").read_text())["models"].values()
    assert (toy["cka"]["layers"], ours["cka"]["layers"]) == (["late"], ["layer1"])
    assert toy["late"]["preferred_speed_deg"] is None
    pixel = np.degrees(1 / 10)  # the focal length is 10 pixels
    assert ours["layer1"]["preferred_speed_deg"] == pytest.approx(ours["layer1"]["preferred_speed"] * 60 * pixel)
    page = (out / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'href="([^"]+report.html)"', page)
    assert len(links) == 2 and "<b>" not in page
    assert "1.88, 3.75, 7.50, 15.00 Hz" in (out / links[1]).read_text(encoding="utf-8")


def test_align_takes_a_labs_file_and_pairs_the_models(tmp_path):
    movie = toys.noise_movie(200)
    responses = toys.planted(toys.Toy(), movie, "late", 5)
    np.savez(tmp_path / "lab.npz", stim=movie / 255, spikes=responses.T)
    options = "--array movie=stim --array responses=spikes --axes responses=neurons,time,repeats --pixel-range 0,1"
    scales = "--scale 1 --scale 0.5 --layer late --fps 30"
    run("align", TOY, tmp_path / "lab.npz", tmp_path / "out", *options.split(), *scales.split())
    (paired,) = json.loads((tmp_path / "out/summary.json").read_text())["paired"].values()
    with (tmp_path / "out/neurons.csv").open(encoding="utf-8") as table:
        first, second = np.reshape([float(row["score"]) for row in csv.DictReader(table)], (2, 5))
    assert paired["interval"] == pytest.approx(stats.ttest_rel(second, first).confidence_interval(), abs=1e-4)
