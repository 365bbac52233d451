import json

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import dorsalnet
from dorsalnet import Model, ResNet18, Spec
from dorsalnet.resnet import BasicBlock
from tests.dorsalnet import resnet_reference


@pytest.fixture(scope="module")
def resnet():
    return Model(Spec(backbone="resnet18", colour="lightness", classes=3)).requires_grad_(False)


def test_resnet18_has_the_published_size():
    assert sum(parameter.numel() for parameter in ResNet18().parameters()) == 11_176_512


def test_resnet18_answers_as_hugging_faces_does():
    ours = resnet_reference.seeded(ResNet18())(resnet_reference.images()[:, :, None], "layer9")["layer9"][:, :, 0]
    theirs = np.load(resnet_reference.FILE)["last"]
    assert theirs.shape == (1, 512, 2, 2) and (theirs > 0).mean() > 0.3
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * theirs.max())


def test_resnet18_sees_each_frame_alone(resnet):
    clips = 255 * torch.rand(2, 3, 64, 33, 3)
    layers = resnet.layers(clips)
    assert [layer.shape[3] for layer in layers.values()] == [32, 32, 16, 16, 8, 8, 4, 4, 2, 2]
    assert {name: layer.shape[1] for name, layer in layers.items()} == resnet.backbone.widths
    torch.testing.assert_close(layers["layer9"][1:, :, 2:], resnet.layers(clips[1:, 2:])["layer9"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("frames", [1, 2, 10])
def test_the_shortcuts_equal_the_whole_network(resnet, frames):
    clips = 255 * torch.rand(2, frames, 20, 27, 3)
    for model in (Model(), resnet):
        *_, last = model.layers(clips).values()
        torch.testing.assert_close(model.last_layer(clips, whole=True), last[:, :, frames // 2], atol=1e-4, rtol=0)
        torch.testing.assert_close(model.backbone.unrectified(model.normalise(clips)).relu(), last)


@pytest.mark.parametrize(
    "size", [*((frames, 16, 16) for frames in range(1, 7)), (1, 1), (1, 5), (2, 1), (2, 2), (3, 4)]
)
def test_small_inputs_get_true_gradients_in_bfloat16(size):
    conv = Model().backbone.conv if len(size) == 3 else BasicBlock(64, 128).a
    x = torch.randn(8, *size, conv.in_channels).movedim(-1, 1)
    with torch.autocast("cpu", torch.bfloat16):
        ours = conv(x)
    plain = (F.conv3d if len(size) == 3 else F.conv2d)(x, conv.weight, None, conv.stride, conv.padding)
    found, expected = (torch.autograd.grad(y.float().square().sum(), conv.weight)[0] for y in (ours, plain))
    assert ours.shape == plain.shape and (found - expected).norm() < 0.02 * expected.norm()


def test_a_file_keeps_the_backbone_its_input_and_the_classifier(resnet, tmp_path):
    dorsalnet.save(resnet, tmp_path / "model.safetensors")
    clips = 255 * torch.rand(2, 1, 16, 16, 3)
    assert torch.equal(dorsalnet.load(tmp_path / "model.safetensors").classify(clips), resnet.classify(clips))


def test_a_file_that_names_no_backbone_is_dorsalnet_on_rgb(tmp_path):
    model, clips = Model(), 255 * torch.rand(1, 3, 16, 16, 3)
    spec = json.dumps(model.spec.model_dump(exclude={"backbone", "colour", "classes"}))
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors", {"dorsalnet": spec})
    assert torch.equal(dorsalnet.load(tmp_path / "model.safetensors")(clips), model(clips))
