"""The gradient that two ranks share against plain autograd in one process."""

import sys

import torch

from shards.dataset import ClipDataset
from shards.stream import ClipStream
from tests.train.test_loop import launch_by_hand
from train.hardware import Ranks, join_ranks
from train.objectives.base import Task
from train.objectives.self_motion import SelfMotion
from train.run.step import Stepper

PLAIN = {"mirror": False, "jitter": 0, "blur": False, "start_from_prior": False, "precision": "float32"}


def objective_and_batch(corpus, ranks):
    """With no augmentation or dropout, and batch norm fixed: each rank draws and normalises for itself."""
    torch.manual_seed(0)
    dataset = ClipDataset(corpus)
    settings = SelfMotion.Settings(batch_size=8, branch_dropout=0, channel_dropout=0, **PLAIN)
    objective = SelfMotion(Task(settings, dataset, None, ranks, 1)).eval()
    return objective, next(iter(ClipStream(dataset, 8, rank=ranks.rank, ranks=ranks.count)))


def step_as_a_rank():
    with join_ranks(torch.device("cpu")) as ranks:
        objective, batch = objective_and_batch(sys.argv[1], ranks)
        loss = Stepper(objective)(batch, 0.01)
        gradients = [parameter.grad for parameter in objective.parameters()]
        torch.save((len(batch["index"]), loss, gradients), f"{ranks.rank}.pt")


def test_two_ranks_gradients_are_those_of_the_whole_batch(corpus, tmp_path):
    done = launch_by_hand(["-c", "from tests.train.test_ranks import *; step_as_a_rank()", corpus], tmp_path)
    assert not any(process.returncode for process in done), [process.stderr for process in done]
    objective, batch = objective_and_batch(corpus, Ranks(torch.device("cpu")))
    whole = objective.loss(batch)
    expected = torch.autograd.grad(whole, list(objective.parameters()))
    for rank in range(2):
        clips, loss, gradients = torch.load(tmp_path / f"{rank}.pt")
        assert clips == 4
        torch.testing.assert_close(loss, whole.detach())
        for found, wanted in zip(gradients, expected, strict=True):
            assert (found - wanted).norm() < 1e-3 * wanted.norm()
