"""Lesions, gradients of estimates, and export."""

import numpy as np
import pytest
import torch

import dorsalnet
from dorsalnet import Model, Spec
from dorsalnet.analyses import Tapped
from trajectories.errors import InputError


def pixels(*shape):
    return 255 * torch.rand(*shape, 3, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("backbone", ["dorsalnet", "resnet18"])
@pytest.mark.parametrize("layer", ["layer0", "layer1", "layer3"])
def test_a_lesion_silences_just_its_channels_in_a_copy(backbone, layer):
    model, clips = Model(Spec(backbone=backbone)), pixels(2, 3, 16, 16)
    lesioned = dorsalnet.lesion(dorsalnet.lesion(model, layer, 1), layer, torch.tensor([4, 5]))
    before, after = model.layers(clips), lesioned.layers(clips)
    assert before[layer][:, [1, 4, 5]].any()
    torch.testing.assert_close(after[layer], before[layer].index_fill(1, torch.tensor([1, 4, 5]), 0))
    assert not torch.allclose(lesioned(clips), model(clips))


def test_a_lesion_is_as_if_nothing_read_the_channel():
    model, clips = dorsalnet.load("dorsalnet"), pixels(2, 5, 24, 24)
    lesioned = dorsalnet.lesion(model, "layer5", {3, 7})
    model.head.weight[:, [3, 7]] = 0
    torch.testing.assert_close(lesioned(clips), model(clips), atol=1e-4, rtol=1e-4)


def test_any_network_can_be_lesioned_by_submodule():
    model = Tapped(torch.nn.Sequential(torch.nn.Conv3d(3, 2, 1)), ["0"], mean=0, std=1)
    assert not dorsalnet.lesion(model, "0")(pixels(1, 2, 4, 4))["0"].any()


@pytest.mark.parametrize(
    ("layer", "channels"), [("mt", 0), ("layer2", [32]), ("layer2", -1), ("layer2", [True, False])]
)
def test_a_lesion_that_is_unclear_is_refused(layer, channels):
    with pytest.raises(InputError):
        dorsalnet.lesion(Model(), layer, channels)


def test_estimates_have_gradients_when_the_clips_ask_for_them():
    model, clips = dorsalnet.load("dorsalnet").double(), pixels(1, 3, 8, 8).double()
    assert not Model().predict(clips)["speed"].requires_grad
    (gradient,) = torch.autograd.grad(model.predict(clips.requires_grad_())["speed"], clips)
    step = 1e-4 * gradient / gradient.norm()
    with torch.no_grad():
        rise = model.predict(clips + step)["speed"] - model.predict(clips - step)["speed"]
    assert rise.item() == pytest.approx(2e-4 * gradient.norm().item(), rel=1e-3)


class Estimates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, clips):
        return self.model(clips), *self.model.predict(clips).values()


@pytest.mark.parametrize(("name", "dtype"), [("dorsalnet", torch.uint8), ("dorsalnet-spatial", torch.float32)])
def test_onnxruntime_gives_the_same_answers_at_any_batch_size(name, dtype, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, clips = Estimates(dorsalnet.load(name)).eval(), pixels(3, 10, 112, 112).to(dtype)
    torch.onnx.export(model, (clips[:2],), tmp_path / "model.onnx", dynamo=True, dynamic_shapes=[{0: "batch"}])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    for some in clips[:1], clips:
        for found, wanted in zip(session.run(None, {"clips": some.numpy()}), model(some), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-3)
