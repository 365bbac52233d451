import pytest
import torch

from tests.train.objectives.scenes import make_images, make_scenes, settings_for
from train.hardware import Ranks
from train.run.curriculum import make_stages, open_splits
from train.run.plan import Plan


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("scenes"), {"train": 23, "val": 6, "test": 9})


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return make_images(tmp_path_factory.mktemp("images"), {"train": 100, "val": 12, "test": 30})


@pytest.fixture(scope="session")
def build(scenes):
    """Makes an objective as a run would."""

    def objective(name, corpus=scenes, **table):
        plan = Plan(settings_for(name, warm_up=0) | table)
        return make_stages(plan, *open_splits(corpus, plan), Ranks(torch.device("cpu")), 3)[0].objective

    return objective
