"""Hooks and other changes to a network act wherever it is used."""

import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils import fuse_conv_bn_eval

from dorsalnet import Model, Spec
from dorsalnet.analyses import Recordings
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.physiology.electrode import receptive_windows
from dorsalnet.analyses.pooling import coarse_grid
from dorsalnet.analyses.subject import Subject, on_device
from dorsalnet.centre import centre
from dorsalnet.changes import unchanged
from dorsalnet.heads import WIDTH, EncoderLayer
from dorsalnet.network import Block
from trajectories.errors import InputError

CLIPS = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (1, 12, 24, 24, 3), np.uint8))


def build(**spec):
    torch.manual_seed(0)
    return Model(Spec(width=24, height=24, **spec)).requires_grad_(False)


def plain_logits(model):
    """From the layers of the whole clip."""
    return model.head(model.backbone(model.normalise(CLIPS))["layer5"][:, :, 6, 1:4, 1:4])


@pytest.mark.parametrize("spec", [{"head": "spatial"}, {"backbone": "resnet18"}])
def test_a_hook_on_any_module_acts_and_sees_the_whole_output(spec):
    model = build(**spec)
    before = model(CLIPS)
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) or module is model.backbone:
            continue
        seen = []

        def change(_, __, output, seen=seen):
            seen.append(output)
            return (output[0].cos(), None) if isinstance(output, tuple) else output.cos()

        with module.register_forward_hook(change):
            assert not torch.equal(model(CLIPS), before), name
            if name.startswith("backbone"):
                model.layers(CLIPS)
                torch.testing.assert_close(*seen)


def halve(_, __, output):
    return output / 2


def wrap_class(net, monkeypatch):
    forward = Block.forward
    monkeypatch.setattr(Block, "forward", functools.wraps(forward)(lambda self, x: forward(self, x) / 2))


def fuse(net, _):
    net.bn.bias.fill_(1)
    net.conv, net.bn = fuse_conv_bn_eval(net.conv, net.bn), nn.Identity()


def dilate(net, _):
    net.blocks[1].b.dilation, net.blocks[1].b.padding = (1, 2, 2), (0, 2, 2)


CHANGES = {
    "hook": lambda net, _: net.blocks[0].register_forward_hook(halve),
    "pre-hook": lambda net, _: net.conv.register_forward_pre_hook(lambda _, x: x[0] * torch.arange(3).view(3, 1, 1, 1)),
    "global hook": lambda net, _: torch_module.register_module_forward_hook(
        lambda module, _, output: output / 2 if module is net.blocks[0].a else None
    ),
    "global pre-hook": lambda net, _: torch_module.register_module_forward_pre_hook(
        lambda module, x: x[0] / 2 if module is net.conv else None
    ),
    "replaced block": lambda net, _: net.blocks.__setitem__(2, nn.Identity()),
    "wrapped stem": lambda net, _: setattr(net, "conv", nn.Sequential(net.conv, nn.Tanh())),
    "patched instance": lambda net, _: setattr(net.blocks[1], "forward", torch.sin),
    "patched class": wrap_class,
    "fused batch norm": fuse,
    "dilation": dilate,
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_shortcut_goes_round_a_change(change, monkeypatch):
    model = build()
    before = model(CLIPS)
    assert unchanged(model.backbone)
    handle = CHANGES[change](model.backbone, monkeypatch)
    try:
        assert not torch.allclose(model(CLIPS), before, atol=1e-5)
        torch.testing.assert_close(model(CLIPS), plain_logits(model))
        grey = CLIPS[..., :1].expand_as(CLIPS)
        torch.testing.assert_close(model.layers(grey), model.layers(grey.contiguous()))
        subject, recordings = Subject(model), Recordings.from_movie(np.vstack([CLIPS[0]] * 3), np.ones(36), 30)
        with pooled_features(subject, recordings) as features:
            alone = subject.read(recordings.clips(slice(None), subject.size), coarse_grid)
            np.testing.assert_array_equal(features["layer5"], alone["layer5"])
    finally:
        if handle:
            handle.remove()
            assert unchanged(model.backbone)


def test_a_fused_batch_norm_keeps_its_bias():
    model, fused = build(), build()
    model.backbone.bn.bias.fill_(1)
    fuse(fused.backbone, None)
    torch.testing.assert_close(fused(CLIPS), model(CLIPS))


@pytest.mark.parametrize("kind", ["register_full_backward_hook", "register_full_backward_pre_hook"])
def test_a_backward_hook_can_stop_the_gradient(kind):
    model, clips = build(), CLIPS.float().requires_grad_()
    getattr(model.backbone.blocks[1], kind)(lambda _, gradients, *__: (0 * gradients[0],))
    model(clips).square().sum().backward()
    assert not clips.grad.any()


def test_a_pre_hook_on_the_model_changes_its_layers_too():
    model = build()
    expected = model.layers(CLIPS.flip(1))
    model.register_forward_pre_hook(lambda _, clips: clips[0].flip(1))
    torch.testing.assert_close(model.layers(CLIPS), expected)


def test_a_hooked_network_drops_the_same_branches_in_training():
    net, x = build().backbone.train(), torch.randn(4, 3, 10, 16, 16)
    torch.manual_seed(1)
    expected = centre(net, x, 0.5, crop=False)
    net.blocks[0].register_forward_hook(lambda *_: None)
    torch.manual_seed(1)
    torch.testing.assert_close(centre(net, x, 0.5), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backbone", ["dorsalnet", "resnet18"])
def test_a_lesion_of_the_last_block_reaches_the_unrectified_layer(backbone):
    model = build(backbone=backbone)
    x = model.normalise(CLIPS[:, :2])
    assert model.backbone.unrectified(x).min() < 0
    model.backbone.blocks[-1].register_forward_hook(lambda _, __, output: 0 * output)
    assert not model.backbone.unrectified(x).any()


def test_a_hooked_model_is_probed_on_the_whole_screen():
    model = build()
    assert receptive_windows(Subject(model, "layer1"))[0] < (24, 24)
    model.backbone.conv.register_forward_hook(halve)
    assert receptive_windows(Subject(model, "layer1"))[0] == (24, 24)


def test_a_copy_for_another_device_reports_to_the_callers_recorder():
    def record(calls, *_):
        calls.append(1)

    model, calls = build(), []
    model.backbone.conv.register_forward_hook(functools.partial(record, calls))
    on_device(model, torch.device("meta"))(CLIPS)
    assert calls == [1] and model.head.weight.is_cpu


def test_a_model_compiles_whole_with_or_without_a_hook():
    model = build().train()
    for _ in range(2):
        torch.compiler.reset()
        torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(CLIPS), model(CLIPS))
        model.backbone.blocks[0].register_forward_hook(halve)


def test_a_removed_block_is_refused():
    model = build()
    del model.backbone.blocks[2]
    with pytest.raises(InputError, match="Identity"):
        model(CLIPS)


def test_the_encoder_layer_is_torchs_from_the_same_seed():
    torch.manual_seed(0)
    ours = EncoderLayer()
    torch.manual_seed(0)
    theirs = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    x = torch.randn(3, 49, WIDTH)
    torch.testing.assert_close(ours(x), theirs(x))
