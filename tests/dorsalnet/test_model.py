import copy
import math
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import dorsalnet
import simgen
from dorsalnet import TARGETS, Bins, Model, Spec
from dorsalnet.centre import centre, folded_stem, middle_frames
from trajectories.errors import InputError


@pytest.fixture(scope="module")
def model():
    """Random weights, with batch norms that are not the identity, so that wrong padding shows."""
    torch.manual_seed(0)
    model = Model().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            for tensor in (module.weight, module.bias, module.running_mean):
                tensor.normal_(0, 0.7)
    return model


def clips(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def middle(layer):
    t, h, w = layer.shape[2:]
    return layer[:, :, t // 2, h // 4 : max(3 * h // 4, 1), w // 4 : max(3 * w // 4, 1)]


def test_the_published_checkpoint_gives_the_authors_activations(test_data):
    model = dorsalnet.load(test_data / "reference/dorsalnet-published.pt")
    reference = np.load(test_data / "reference/dorsalnet-activations.npz")
    layers = model.layers(reference["clips"])
    assert list(layers) == [f"layer{n}" for n in range(6)]
    for name, layer in layers.items():
        np.testing.assert_allclose(layer[:, :, ::3, ::9, ::9], reference[name], atol=1e-4)
    np.testing.assert_allclose(model(reference["clips"]), reference["logits"], atol=1e-4)
    assert model.spec.flipped_pitch


def test_the_authors_files_without_a_head_load(test_data, tmp_path):
    published = test_data / "reference/dorsalnet-published.pt"
    state = torch.load(published, map_location="cpu", weights_only=True)
    torch.save({k.removeprefix("subnet."): v for k, v in state.items() if "subnet" in k}, tmp_path / "bare.pt")
    bare, x = dorsalnet.load(tmp_path / "bare.pt"), clips(1, 3, 16, 16)
    assert torch.equal(bare.layers(x)["layer5"], dorsalnet.load(published).layers(x)["layer5"])
    with pytest.raises(InputError, match="no head"):
        bare.predict(x)


def test_it_has_the_papers_number_of_parameters(model):
    assert sum(parameter.numel() for parameter in model.parameters()) == 67_176


@pytest.mark.parametrize("size", [(10, 112, 112), (12, 90, 131), (9, 74, 74)])
def test_the_crop_gives_the_full_networks_logits(model, size):
    x = clips(1, *size)
    torch.testing.assert_close(model(x), model.head(middle(model.layers(x)["layer5"])), atol=1e-4, rtol=1e-4)


@given(st.integers(1, 11), st.integers(1, 50), st.integers(1, 50))
def test_the_crop_is_exact_where_it_meets_an_edge(model, frames, height, width):
    x = clips(1, frames, height, width)
    wanted = middle(model.layers(x)["layer5"])
    torch.testing.assert_close(
        centre(model.backbone, model.normalise(middle_frames(torch.tensor(x)))), wanted, atol=1e-4, rtol=1e-4
    )


def test_without_the_crop_training_has_the_full_networks_gradients(model):
    net, x = copy.deepcopy(model.backbone).double().train().requires_grad_(), torch.randn(3, 3, 10, 24, 20).double()
    ours = torch.autograd.grad(centre(net, x, crop=False).square().sum(), list(net.parameters()))
    torch.testing.assert_close(
        ours, torch.autograd.grad(middle(net(x)["layer5"]).square().sum(), list(net.parameters()))
    )


def test_the_folded_stem_is_the_same_convolution():
    x, weight = torch.randn(2, 3, 7, 19, 23).double(), torch.randn(64, 3, 5, 7, 7).double()
    torch.testing.assert_close(folded_stem(x, weight), F.conv3d(x, weight, stride=(1, 2, 2)))


def test_branches_are_dropped_clip_by_clip(model):
    x = model.normalise(torch.tensor(clips(1, 3, 8, 8))).expand(400, -1, -1, -1, -1)
    torch.manual_seed(0)
    assert len(centre(model.backbone, x, 0.5).sum((1, 2, 3)).round(decimals=2).unique()) == 2**4


def test_layers_are_computed_only_as_deep_as_asked_and_pass_gradients(model):
    calls, x = [], torch.tensor(clips(1, 4, 16, 16), dtype=torch.float32, requires_grad=True)
    with model.backbone.blocks[1].register_forward_hook(lambda *_: calls.append(1)):
        layers = model.layers(x, ["layer2", "layer0"])
    assert list(layers) == ["layer2", "layer0"] and not calls
    layers["layer2"].sum().backward()
    assert x.grad.abs().sum() > 0


def test_wrong_input_is_named(model):
    with pytest.raises(InputError, match=r"clip\[None\]"):
        model.predict(clips(10, 16, 16))
    with pytest.raises(InputError, match="no layer 'V1'"):
        model.layers(clips(1, 2, 8, 8), "V1")
    with pytest.warns(match="0 to 255"):
        model.layers(clips(1, 2, 8, 8) / 255)


@pytest.mark.parametrize("head", ["mean", "spatial"])
def test_saved_weights_keep_their_bins_and_camera(tmp_path, head):
    bins = {target: Bins.fit(target, torch.tensor([-20.0, 50])) for target in TARGETS}
    model, x = Model(Spec(head=head, bins=bins, fps=60, mean=100)), clips(2, 5, 20, 36)
    dorsalnet.save(model, tmp_path / "best.safetensors")
    loaded = dorsalnet.load(tmp_path)
    assert loaded.spec == model.spec and loaded.fps == 60
    torch.testing.assert_close(loaded.predict(x), model.predict(x), atol=0, rtol=0)


def test_a_pickled_object_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"weight": Touch()}, tmp_path / "zipped.pt")
    (tmp_path / "bare.pt").write_bytes(pickle.dumps(Touch(), 2))
    for name in ("zipped.pt", "bare.pt"):
        with pytest.raises(InputError, match="never loaded"):
            dorsalnet.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_other_files_are_refused_by_name(model, tmp_path):
    dorsalnet.save(model, tmp_path / "whole.safetensors")
    (tmp_path / "torn.safetensors").write_bytes((tmp_path / "whole.safetensors").read_bytes()[:-9])
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "foreign.safetensors")
    torch.save({"a": torch.ones(1)}, tmp_path / "foreign.pt")
    (tmp_path / "empty.pt").touch()
    for name in ("torn.safetensors", "foreign.safetensors", "foreign.pt", "empty.pt", "absent.pt"):
        with pytest.raises(InputError, match=name):
            dorsalnet.load(tmp_path / name)


def test_the_papers_bins_follow_its_formula():
    values = torch.linspace(-3.1, 3.1, 1000, dtype=torch.float64)
    assert torch.equal(Bins.fit("yaw_rate", values).index(values), (72 * (values % math.tau) / math.tau).long())
    speeds = values.abs() * 0.95
    assert torch.equal(Bins.fit("speed", speeds).index(speeds), (72 * speeds / 3).long())
    assert Bins.paper("speed").index(torch.tensor([3.0, 7.0, -0.1])).tolist() == [-1, -1, -1]


@given(st.sampled_from(["speed", "yaw_rate"]), st.floats(-100, 100), st.sampled_from([0, 1e-3, 0.05, 1, 3, 90]))
def test_fitted_bins_hold_and_resolve_every_label(target, low, span):
    labels = torch.linspace(low, low + span, 200)
    bins = Bins.fit(target, labels)
    index = bins.index(labels)
    assert (index >= 0).all()
    error = (bins.mean(F.one_hot(index, 72).float()) - labels).abs().max()
    assert error <= bins.width * 0.501 and bins.width <= max(span / 6, 0.017 * max(abs(low), 1)) * 1.01


def test_heading_yaw_is_averaged_on_the_circle():
    bins = Bins.paper("heading_yaw")
    either_side = F.one_hot(bins.index(torch.tensor([3.1, -3.1])), 72).float().mean(0)
    assert abs(bins.mean(either_side)) == pytest.approx(math.pi)


@given(st.tuples(st.integers(1, 3), st.integers(1, 7), st.integers(1, 20), st.integers(1, 20)))
def test_broadcast_grey_clips_give_what_their_copies_give(model, shape):
    grey = torch.from_numpy(clips(*shape))[..., :1].expand(*shape, 3)
    torch.testing.assert_close(model.layers(grey), model.layers(grey.contiguous()), atol=1e-4, rtol=1e-4)


def test_the_authors_heading_pitch_has_our_sign_however_it_is_saved(test_data, tmp_path):
    model = dorsalnet.load(test_data / "reference/dorsalnet-published.pt")
    x = np.load(test_data / "reference/dorsalnet-activations.npz")["clips"]
    theirs = model(x)[:, :, 0].softmax(1) @ Bins.paper("heading_pitch").centres()
    dorsalnet.save(model, tmp_path / "again.safetensors")
    torch.save(model.state_dict(), tmp_path / "again.pt")
    copied = Model()
    copied.load_state_dict(model.state_dict())
    for one in (model, copied, *map(dorsalnet.load, tmp_path.iterdir())):
        torch.testing.assert_close(one.predict(x)["heading_pitch"], -theirs)


def test_our_state_dict_is_not_taken_for_the_authors(model, tmp_path):
    torch.save(model.state_dict(), tmp_path / "ours.pt")
    assert dorsalnet.load(tmp_path / "ours.pt").spec == model.spec
    torch.save(dict(model.state_dict()), tmp_path / "bare.pt")
    with pytest.raises(InputError, match="which sign"):
        dorsalnet.load(tmp_path / "bare.pt")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: dorsalnet.load("nope"),
        lambda: dorsalnet.load(None),
        lambda: dorsalnet.save(Model(), "no/such/folder/weights.safetensors"),
        lambda: Spec(fps=-1),
        lambda: Spec(fsp=30),
        lambda: Model().predict("walk.mp4"),
        lambda: Model().predict([clips(2, 8, 8), clips(3, 8, 8)]),
    ],
)
def test_every_mistake_is_simgens_input_error(mistake):
    with pytest.raises(simgen.InputError):
        mistake()
