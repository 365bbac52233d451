"""The README and the docs: their commands and code run, scaled down, and what they point to exists.

A block that needs Unreal, SLURM, a GPU or a bucket is parsed and never run. One for a cluster runs in this process.
A block whose first line is a comment with a file's name is also saved as that file.
"""

import pkgutil
import re
import runpy
import shlex
import shutil
import signal
import threading
import tomllib
from contextlib import ExitStack
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import trimesh
import typer
import webdataset
from markdown_it import MarkdownIt

import simgen
from simgen.cli import app
from simgen.config.overrides import overlay, parse_assignments
from simgen.serve import open_server
from train.run.plan import Plan

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
STUDIES = sorted(ROOT.glob("examples/*.md"))
COMMAND_LINE = typer.main.get_command(app)
PACKAGES = "simgen|shards|train|dorsalnet|trajectories|unreal_envs"
OWN_FILE = rf"(?<![\w/])(?:{PACKAGES}|benchmarks|docs|examples|tests)/[a-z_\d/]+\.(?:py|toml|md|yaml)"

ELSEWHERE = re.compile(r"://|\bray\b|cuda|--config airsim\.toml|torchrun")
STAND_INS = {"/shared/corpus": "shared"}
TINY = {"camera.width": 32, "camera.height": 32}
SCALED_DOWN = {
    "preview": "--clips 1 --set camera.frames=2",
    "render": "--duration 0.1 --set camera.width=32 --set camera.height=32",
    "train": "--set epochs=1 --set workers=1",
    "probe": "--layer layer1 --set frames=8 --set radius=8 --set directions=8 --set flow_draws=1",
    "features": "--size 32x32",
    "align": "--layer layer2 --scale 0.25",
}
MAKES = {"generate": "out", "train": "run"}  # the argument that must be new


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


each_page = pytest.mark.parametrize("page", PAGES + STUDIES, ids=name_of)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield token
        yield from token.children or []


def blocks(page):
    return [(token.info, token.content) for token in tokens(page) if token.type in ("fence", "code_block")]


def commands(text):
    """The words after `simgen`, on each line that runs it."""
    for line in re.findall(r"(?:^ *|-m )simgen (.*)", text.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line, comments=True)
        yield [STAND_INS.get(word, word) for word in words]


def parse(name, *arguments):
    return COMMAND_LINE.commands[name].make_context(name, list(arguments)).params


def anchors(page):
    found = list(tokens(page))
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def movie(frames):
    return np.random.default_rng(0).integers(0, 256, (frames, 32, 32, 3), np.uint8)


def generate_tiny(out, config=None, *, overrides=None, generate=simgen.generate, **options):
    options |= {"clips": 20, "workers": 1, "address": None, "progress": False}
    return generate(out, config, overrides=(overrides or {}) | TINY, **options)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files that the docs take their reader to have."""
    folder, rng = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    shutil.copytree(ROOT / "examples", folder / "examples")
    generate_tiny(folder / "corpus")
    simgen.export_corpus(folder / "corpus", folder / "ROOT")

    town = trimesh.Scene([trimesh.creation.box((30, 60, 30)).apply_translation((x, 30, x)) for x in (-90, 90)])
    town.export(folder / "town.glb")
    video = cv2.VideoWriter(str(folder / "walk.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (32, 32))
    for frame in movie(1).repeat(20, 0):  # still, as distant things are on a walk that never turns
        video.write(frame)
    video.release()
    walk = [[time, 0, time / 10, 1.6, -(0.5**0.5), 0, 0, 0.5**0.5] for time in np.arange(0, 5, 0.02)]
    np.savetxt(folder / "walk.txt", walk, header="timestamp tx ty tz qx qy qz qw")
    with h5py.File(folder / "recordings.h5", "w") as file:
        file.update(movie=movie(100), responses=rng.random((100, 2)), fps=30)
    cells = {"stim": movie(100)[..., 0].transpose(1, 2, 0), "spikes": rng.random((2, 100, 3))}
    scipy.io.savemat(folder / "cells.mat", {"data": cells})
    (folder / "photos").mkdir()
    for split in "train", "val":
        with webdataset.TarWriter(str(folder / "photos" / f"{split}.tar")) as tar:
            for number, image in enumerate(movie(16)):
                tar.write({"__key__": str(number), "png": image, "cls": number % 2})
    return folder


@pytest.fixture
def as_reader(readers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    monkeypatch.setattr(simgen, "generate", generate_tiny)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # the commands run in this process


def run_shell(text):
    with ExitStack() as servers:
        run_commands(text, servers)


def run_commands(text, servers):
    attached = []
    for name, *arguments in commands(text):
        given = parse(name, *arguments)
        if name == "serve":  # on a free port, in place of AirSim's own
            server = servers.enter_context(open_server(given["settings"], port=0, world=given["world"]))
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            servers.callback(server.shutdown)
            attached = ["--set", "instance.attach={}:{}".format(*server.server_address)]
            continue
        if ELSEWHERE.search(text):
            settings = parse_assignments(given.get("assignments") or [])
            if name == "generate":
                simgen.load_config(overrides=settings)
            if name == "train":
                Plan(overlay({}, settings))
            continue
        if name in MAKES:
            made = Path(given[MAKES[name]]).resolve()
            assert Path.cwd() in made.parents
            shutil.rmtree(made, ignore_errors=True)
        arguments += SCALED_DOWN.get(name, "").split() + attached
        assert not COMMAND_LINE.main([name, *arguments], standalone_mode=False)


def run_python(text):
    exec(compile(text, "<docs>", "exec"), {})


def check_toml(text):
    table = tomllib.loads(text)
    if table.keys() <= simgen.Config.model_fields.keys():
        simgen.load_config(table)
    else:
        Plan(table)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=name_of)
def test_the_blocks_of_a_page_run_in_order(page, as_reader):
    for language, text in blocks(page):
        print(text)
        if file := re.match(r"# (\w+\.(?:py|toml))\n", text):
            Path(file[1]).write_text(text, encoding="utf-8")
        {"python": run_python, "toml": check_toml}.get(language, run_shell)(text)


@each_page
def test_links_lead_to_files_and_headings(page):
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    broken = []
    for link in filter(None, links):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert not broken


@each_page
def test_the_files_functions_and_options_that_a_page_names_exist(page):
    for text in [token.content for token in tokens(page) if token.type in ("code_inline", "fence", "code_block")]:
        for path in re.findall(OWN_FILE, text):
            assert (ROOT / path).exists()
        if name := re.match(rf"(?:{PACKAGES})(?:\.(?!py\b)\w+)+(?=\(|$)", text):
            pkgutil.resolve_name(name[0])
        for name, *arguments in commands(text):
            command = COMMAND_LINE.commands.get(name, COMMAND_LINE if name.startswith("-") else None)
            assert command, text
            known = {option for parameter in command.params for option in parameter.opts} | {"--help"}
            assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= known


def test_the_readme_lists_every_page():
    listed = {token.attrs.get("href") for token in tokens(ROOT / "README.md")}
    assert {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/*/*.md")} <= listed


def pictures(page):
    return {Path(token.attrs["src"]).name for token in tokens(page) if token.type == "image"}


def test_every_how_to_has_a_picture_and_every_picture_a_page():
    assert all(map(pictures, ROOT.glob("docs/how-to/*.md")))
    assert set().union(*map(pictures, PAGES + STUDIES)) == {picture.name for picture in ROOT.glob("docs/images/*")}


def test_the_pages_that_come_from_the_code_are_current():
    for page, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "Run python docs/generate.py"
