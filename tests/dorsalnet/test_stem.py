"""The fused first layers, against torch's own modules."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dorsalnet import DorsalNet, stem
from dorsalnet.centre import centre


@pytest.mark.parametrize("pixels", [1, 3000, 10**6])
def test_it_has_the_values_gradients_and_statistics_of_the_three_modules(pixels, monkeypatch):
    monkeypatch.setattr(stem, "PIXELS_PER_THREAD", pixels // torch.get_num_threads())
    torch.manual_seed(0)
    x = torch.randn(5, 3, 6, 15, 16).double() + torch.randn(5, 1, 1, 1, 1)
    weight, norm = torch.randn(8, 3, 5, 7, 7).double().requires_grad_(), nn.BatchNorm3d(8).double()
    norm.weight.data, norm.bias.data = torch.linspace(-1, 1, 8).double(), torch.randn(8).double()
    plain = copy.deepcopy(norm)
    ours = stem.fused_stem(x, weight, norm)
    theirs = F.max_pool3d(plain(F.conv3d(x, weight, stride=(1, 2, 2))), (1, 3, 3), (1, 2, 2))
    gradient = torch.randn_like(theirs)
    torch.testing.assert_close(
        (ours, torch.autograd.grad(ours, [weight, *norm.parameters()], gradient), norm.state_dict()),
        (theirs, torch.autograd.grad(theirs, [weight, *plain.parameters()], gradient), plain.state_dict()),
    )


def test_in_bfloat16_its_gradient_is_as_near_the_true_one_as_that_of_the_modules():
    torch.manual_seed(0)
    net, x, weights = DorsalNet().train(), torch.randn(3, 3, 9, 84, 84) + 1, torch.randn(3, 32, 10, 10)

    def gradient(rounded, fuse):
        with torch.autocast("cpu", enabled=rounded):
            return torch.autograd.grad((centre(net, x, fuse=fuse) * weights).sum(), net.conv.weight)[0]

    true = gradient(False, False)
    fused, plain = ((gradient(True, fuse) - true).norm() for fuse in (True, False))
    assert fused != plain and fused < 1.2 * plain


def test_it_steps_aside_for_a_frozen_norm_and_for_gradients_of_the_input():
    x, weight, norm = torch.zeros(1), torch.zeros(1, requires_grad=True), nn.BatchNorm3d(1)
    assert stem.can_fuse(x, weight, norm)
    assert not stem.can_fuse(weight, weight, norm)
    assert not stem.can_fuse(x, weight, nn.BatchNorm3d(1, momentum=None))
    assert not stem.can_fuse(x, weight, norm.eval())


def test_the_whole_network_trains_as_it_does_without_it():
    torch.manual_seed(0)
    net, x = DorsalNet().double().train(), torch.randn(2, 3, 9, 84, 84).double()
    nets = {True: net, False: copy.deepcopy(net)}
    fused, plain = (
        (torch.autograd.grad(centre(net, x, fuse=fuse).square().sum(), [*net.parameters()]), net.state_dict())
        for fuse, net in nets.items()
    )
    torch.testing.assert_close(fused, plain)
