import math
from pathlib import Path

import numpy as np
import pytest

import simgen
from simgen.run.clip_maker import ClipMaker
from simgen.worlds.catalog import BUILT_IN
from trajectories.simulator import CLASSES

EXAMPLES = Path(__file__).parents[3] / "examples"
SHOWS = {
    "fog": lambda clip: clip.info["conditions"]["fog"] >= 0.3,
    "no_rotation": lambda clip: np.ptp(np.array(clip.info["poses"])[:, :3, :3], axis=0).max() == 0,
    "running": lambda clip: clip.info["speed"] >= 3,
    "mouse": lambda clip: clip.info["height"] <= 0.04 and np.median(clip.depth[:, -1]) < 0.03,
    "all_worlds": lambda clip: clip.info["environment"] in BUILT_IN,
    "weather": lambda clip: clip.info["conditions"][clip.info["environment"]] >= 0.4,
    "long_224": lambda clip: clip.rgb.shape == (40, 224, 224, 3),
}


@pytest.mark.parametrize("name", SHOWS)
def test_an_example_makes_what_it_says(name):
    config = simgen.load_config(EXAMPLES / f"{name}.toml", overrides={"outputs": ["depth"]})
    for clip in ClipMaker(config).clips("train", range(32, 37)):
        assert SHOWS[name](clip)
        assert clip.rgb.mean() > 10 and clip.rgb.mean(axis=3).std() > 12


@pytest.mark.parametrize("name", ["running", "mouse"])
def test_an_examples_paths_stay_clear_of_level_ground(name):
    """A motion that did not would stop a long run."""
    config = simgen.load_config(EXAMPLES / f"{name}.toml")
    camera, near = config.camera, config.environments[0].collision.near
    for index in range(1000):
        poses = config.motion.sample(0, "train", index).poses(np.zeros(3), 0, camera.times[[0, -1]])
        steepest = poses[:, 2, 1] * math.tan(math.radians(camera.fov_deg / 2)) / 2 + poses[:, 2, 2]
        assert (-poses[:, 2, 3] > near * np.maximum(steepest, 0.5)).all()


def test_the_example_world_makes_a_corpus_and_takes_its_parameters(film, cli, tmp_path):
    orchard = str(EXAMPLES / "my_world.py")
    made = cli("generate", tmp_path / "corpus", "--world", orchard, "--clips", 3, "--workers", 1)
    assert made.returncode == 0 and "3 clips" in made.stdout
    sparse, dense = (
        np.mean([clip.segmentation == CLASSES.index("foliage") for clip in film(orchard, spacing=spacing)])
        for spacing in (12, 4)
    )
    assert dense > 2 * sparse
