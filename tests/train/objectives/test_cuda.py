"""Each objective's loss and gradients on a GPU, against the CPU's."""

import copy

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from shards.stream import ClipStream
from train.objectives import OBJECTIVES
from train.objectives.base import Epoch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class SameDraws(TorchFunctionMode):
    """Draws random numbers on the CPU for every device, and leaves dropout out."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function in (torch.rand, torch.randn, torch.randint, torch.randperm):
            device = keywords.pop("device", "cpu")
            return function(*arguments, **keywords).to(device)
        if function is torch.randn_like:
            return torch.randn(arguments[0].shape).to(arguments[0])
        return arguments[0] if function is torch.nn.functional.dropout else function(*arguments, **keywords)


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in OBJECTIVES), ("self_motion", {"head": "spatial"})], ids=str
)
def test_cuda_gives_the_cpus_loss_and_gradients(build, name, settings):
    objective = build(name, **settings).train()
    everything = next(iter(ClipStream(objective.task.training, 1000, shuffle=False)))
    (index,) = objective.arrange([np.arange(8)], np.random.default_rng(0))
    with torch.no_grad():
        objective.on_epoch_start(Epoch(0, lambda function: function(everything), lambda _: None))
    losses, gradients = [], []
    for device in "cpu", "cuda":
        moved = copy.deepcopy(objective).to(device)
        torch.manual_seed(0)
        with SameDraws(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            loss = moved.loss({key: value[index].to(device) for key, value in everything.items()})
            found = torch.autograd.grad(
                loss, [p for p in moved.parameters() if p.requires_grad], materialize_grads=True
            )
        losses.append(loss.item())
        gradients.append(torch.cat([gradient.flatten().cpu() for gradient in found]))
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()
