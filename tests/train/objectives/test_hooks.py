import numpy as np
import pytest
import torch

from shards.stream import ClipStream
from train.objectives import OBJECTIVES
from train.objectives.base import Epoch


def first_batch(objective):
    everything = next(iter(ClipStream(objective.task.training, 1000, shuffle=False)))
    with torch.no_grad():
        objective.on_epoch_start(Epoch(0, lambda function: function(everything), lambda _: None))
    (index,) = objective.arrange([np.arange(4)], np.random.default_rng(0))
    return {key: value[index] for key, value in everything.items()}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_lesion_cuts_the_first_layer_off_from_every_loss(build, name):
    objective = build(name).train()
    network = getattr(objective, "student", objective.model).backbone
    with torch.no_grad():
        for parameter in objective.parameters():  # a head that starts at zero passes no gradient
            parameter.add_(0.01 * torch.randn_like(parameter))
    batch = first_batch(objective)

    def gradient():
        return torch.autograd.grad(objective.loss(batch), network.conv.weight)[0]

    with network.blocks[-1].register_forward_hook(lambda *_: None):
        assert gradient().any()
    with network.blocks[-1].register_forward_hook(lambda _, __, output: 0 * output):
        assert not gradient().any()
