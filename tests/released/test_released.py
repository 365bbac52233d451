"""Today's code against what release 0.1.0 made, within what another processor may change."""

import json
import shutil

import numpy as np
import pytest
import torch

import dorsalnet
import simgen
from shards.dataset import ClipDataset
from tests.released.cases import CORPUS, FRAMES, HERE, PLACES, RECIPES, array, draw, losses, members
from train.loop import train

RESULTS = json.loads((HERE / "results.json").read_text())
OUTPUTS = CORPUS["outputs"]


def assert_same_pixels(now, then):
    """A last bit of trigonometry can move an edge past a sample, so a few pixels may differ by more than a level."""
    difference = np.abs(now.astype(int) - then)
    assert np.mean(difference <= 1) > 0.998
    assert difference.mean() < 0.05


@pytest.mark.parametrize("name", FRAMES)
def test_each_world_keeps_its_frames(name, tmp_path):
    now, then = draw(FRAMES[name], tmp_path), np.load(HERE / f"{name}.npz")
    np.testing.assert_allclose(now["labels"], then["labels"], atol=1e-9)
    np.testing.assert_allclose(now["poses"], then["poses"], atol=1e-6)
    assert_same_pixels(now["rgb"], then["rgb"])


def test_the_default_mix_keeps_its_motions_and_places(tmp_path):
    now, then = draw(PLACES, tmp_path), np.load(HERE / "places.npz")
    np.testing.assert_allclose(now["labels"], then["labels"], atol=1e-9)
    np.testing.assert_allclose(now["poses"], then["poses"], atol=1e-6)


def test_every_output_is_drawn_as_it_was(tmp_path):
    simgen.generate(tmp_path, CORPUS, workers=1, progress=False)
    now = members(tmp_path)
    for name, data in members(HERE / "corpus").items():
        if name.endswith(".png"):
            assert np.mean(np.abs(array(name, now[name]).astype(int) - array(name, data)) <= 1) > 0.99
        elif name.endswith(".npy"):
            assert np.isclose(array(name, now[name]), array(name, data), rtol=1e-3, atol=1e-3).mean() > 0.99


def test_its_corpus_opens_whole():
    assert simgen.verify(HERE / "corpus").clips == CORPUS["clips"]
    stored, count = members(HERE / "corpus"), 0
    for split in "train", "val", "test":
        dataset = ClipDataset(HERE / "corpus", split, OUTPUTS)
        for key, clip in zip(dataset.keys.astype(str), dataset, strict=True):
            count += 1
            assert clip["speed"] == pytest.approx(json.loads(stored[f"{key}.json"])["speed"])
            for field in "rgb.png", "depth.npy", "flow.npy", "segmentation.png":
                found, name = clip[field.partition(".")[0]].numpy(), f"{key}.{field}"
                np.testing.assert_array_equal(found.ravel(), array(name, stored[name]).ravel())
    assert count == CORPUS["clips"]


@pytest.mark.parametrize("name", RECIPES)
def test_the_seeded_loss_is_the_same(name, tmp_path):
    train(HERE / "corpus", tmp_path, RECIPES[name])
    np.testing.assert_allclose(losses(tmp_path), RESULTS["losses"][name], rtol=0.01)


def test_its_weights_give_the_same_estimates():
    clips = torch.stack([clip["rgb"] for clip in ClipDataset(HERE / "corpus", "test")])
    estimates = dorsalnet.load(HERE / "run").predict(clips)
    for name, values in RESULTS["estimates"].items():
        np.testing.assert_allclose(estimates[name], values, atol=1e-4)


def test_its_unfinished_run_ends_as_an_undisturbed_one(tmp_path):
    run = shutil.copytree(HERE / "run", tmp_path / "run")
    assert len(losses(run)) == 1
    train(HERE / "corpus", run)
    np.testing.assert_allclose(losses(run), RESULTS["losses"]["default"], rtol=0.01)
