import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dorsalnet.analyses import ProbeSettings, open_model, probe
from dorsalnet.analyses.physiology import indices, preferences, stimuli
from dorsalnet.analyses.physiology.electrode import receptive_windows, record
from dorsalnet.analyses.subject import Subject
from tests.dorsalnet.analyses.toys import Toy, noise_movie

DIRECTIONS = 2 * np.pi * np.arange(16) / 16
QUICK = {"wavelengths": (4, 8, 16), "periods": (4, 8, 16), "directions": 8, "frames": 16, "flow_draws": 1}


class Reichardt(nn.Module):
    """Two correlators, for motion to the right and upward, summed over the central pixels."""

    height = width = 24

    def forward(self, clips):
        x = (clips.mean(-1) - 123) / 75
        pairs = [
            x * x.roll((1, step), (1, axis)) - x * x.roll((1, -step), (1, axis)) for axis, step in [(3, 1), (2, -1)]
        ]
        return {"motion": nn.functional.avg_pool3d(torch.stack(pairs, 1), (1, 7, 7), 1, (0, 3, 3))}


def test_the_published_checkpoint_has_the_published_tuning(published):
    result = probe(published, layers=["layer1", "layer2", "layer3"])
    summary = result.summary()

    def row(key):
        return [summary[name][key] for name in result.layers]

    assert [summary["separability"], summary["separability_sd"]] == pytest.approx([0.7182, 0.1609], abs=0.001)
    assert row("circular_variance") == pytest.approx([0.75212, 0.41797, 0.26470], abs=0.002)
    assert [counts["circular_variance"] for counts in row("counted")] == [52, 32, 32]
    assert row("direction_selectivity_centred")[0] == pytest.approx(0.9984, abs=0.005)
    assert row("direction_selectivity")[:2] == pytest.approx([0.405, 0.999], abs=0.005)
    assert row("preferred_speed") == pytest.approx([1.973, 0.926, 1.051], abs=0.05)
    assert row("speed_index")[:2] == pytest.approx([-0.12, 0.53], abs=0.03)
    assert row("pattern_units") == pytest.approx([1, 4, 8], abs=1)
    assert row("component_units") == pytest.approx([42, 13, 10], abs=1)
    assert [counts["pattern_correlation"] for counts in row("counted")] == pytest.approx([64, 31, 31], abs=1)
    assert np.flatnonzero(result.layers["layer2"]["is_pattern"]).tolist() == [0, 1, 5, 28]
    assert row("pattern_correlation") == pytest.approx([0.154, 0.263, 0.118], abs=0.02)
    assert row("component_correlation") == pytest.approx([0.926, 0.628, 0.507], abs=0.02)
    assert summary["layer3"]["expansion_bias"] > 0.05

    # The paper's 0.98 comes out if each curve's first point counts twice in its mean.
    curves = indices.direction_curves(result.layers["layer1"]["gratings"])
    curves = curves - np.hstack([curves, curves[:, :1]]).mean(1, keepdims=True)
    opposite = curves[np.arange(64), (curves.argmax(1) + 8) % 16]
    assert np.median(1 - opposite / curves.max(1)) == pytest.approx(0.9818, abs=0.005)


def test_an_untrained_network_lacks_it():
    summary = probe(open_model("untrained"), ProbeSettings(flow_draws=1), ["layer2"]).summary()
    assert summary["separability"] < 0.4
    assert summary["layer2"]["circular_variance"] > 0.55
    assert summary["layer2"]["direction_selectivity"] < 0.9
    assert summary["layer2"]["speed_index"] < 0.3


def test_every_stimulus_moves_the_way_that_it_is_labelled():
    result = probe(Reichardt(), ProbeSettings(**QUICK, reverse_correlation_clips=640, optimal_steps=40))
    units = result.layers["motion"]
    assert units["preferred_direction_deg"].tolist() == [0, 90]
    assert units["flow"][:, 0].argmax(1) == pytest.approx([0, 2], abs=1)
    assert np.angle(units["motion_fields"][:, 2:4, 2:4].sum((1, 2)), deg=True) == pytest.approx([0, 90], abs=20)
    driven = Reichardt()(torch.from_numpy(units["optimal_stimuli"]).float())["motion"][..., 12:-12, 12:-12].mean(
        (2, 3, 4)
    )
    assert (driven.diagonal() > 0.3).all()
    assert result.filters is None


def test_gratings_follow_their_formula():
    clip = stimuli.gratings((6, 8), np.array([0.3]), 5, 7, 4, radius=3)[0]
    for (t, row, column), value in np.ndenumerate(clip):
        x, y = column - 3.5, row - 2.5
        wave = np.cos(2 * np.pi * ((x * np.cos(0.3) - y * np.sin(0.3)) / 5 - (t - 1.5) / 7))
        assert value == pytest.approx(wave if np.hypot(x, y) <= 3 else 0, abs=1e-6)


def test_spirals_start_at_expansion_and_turn_anticlockwise():
    velocities = stimuli.flow_field("spiral", 1, 0.1)(np.full((8, 1), 10 + 0j))
    assert velocities[::2, 0] == pytest.approx([1, 1j, -1, -1j])
    clip = stimuli.draw_dots(np.array([[[2.5 + 1.5j]]]), (8, 8), 0.5)[0, 0]
    assert np.unravel_index(clip.argmax(), clip.shape) == (2, 6)


def test_each_window_is_the_receptive_field_and_changes_no_response():
    subject = Subject(open_model("untrained"))
    window, windows = receptive_windows(subject)
    assert [side for side, _ in windows.values()][:4] == [8, 8, 24, 32]  # for fields of 7, 7, 19 and 27
    paths = stimuli.dot_paths(stimuli.flow_field("spiral", 1, 0.1), 8, (112, 112), 9, 6, np.random.default_rng(0))[:1]
    cropped, whole = (record(subject, stimuli.draw_dots(paths, size, 0.5)) for size in (window, (112, 112)))
    for name in windows:
        np.testing.assert_allclose(cropped[name], whole[name], atol=1e-5)


def test_a_layer_that_sees_everything_gets_the_whole_screen():
    class Normalising(nn.Module):
        height, width = 20, 36

        def forward(self, clips):
            x = clips.movedim(-1, 1)
            return {"local": x, "global": x - x.mean((3, 4), keepdim=True), "dead": 0 * x}

    assert receptive_windows(Subject(Normalising()))[1] == {"local": (12, 12), "global": (20, 36), "dead": (20, 36)}


def test_the_shared_window_keeps_every_layers_own_central_unit():
    class Strided(nn.Module):
        def forward(self, clips):
            x = clips.movedim(-1, 1)
            return {"sparse": x[..., ::8, ::8], "wide": x.roll(9, -1)}

    assert receptive_windows(Subject(Strided())) == ((32, 32), {"sparse": (16, 16), "wide": (24, 24)})


def test_probing_leaves_a_model_in_training_as_it_was():
    model = open_model("untrained").train().requires_grad_()
    model.height = model.width = 16
    before = copy.deepcopy(model.state_dict())
    preferences.optimal_stimuli(Subject(model), "layer2", (16, 16), 2, 2, seed=0)
    assert all(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_cka_can_be_measured_on_clips():
    result = probe(Toy(), ProbeSettings(**QUICK), clips=noise_movie(200, side=20).reshape(20, 10, 20, 20, 3))
    assert result.cka_clips == 20
    assert np.diag(result.cka) == pytest.approx(1)
    assert 0 < result.cka[0, 1] == pytest.approx(result.cka[1, 0]) != 1


def test_direction_indices_in_closed_form():
    curves = np.array([1 + np.cos(DIRECTIONS), 1 + np.cos(2 * DIRECTIONS), DIRECTIONS == 0, -np.ones(16)])
    np.testing.assert_allclose(indices.circular_variance(curves), [0.5, 1, 0, np.nan], atol=1e-12)
    np.testing.assert_allclose(indices.direction_selectivity(curves, centred=False), [1, 0, 1, np.nan], atol=1e-12)
    np.testing.assert_allclose(indices.direction_selectivity(curves, centred=True), [2, 0, 16 / 15, np.nan], atol=1e-12)


def test_a_standing_wave_is_separable_and_a_travelling_one_half_so():
    t, _, x = np.meshgrid(*[2 * np.pi * np.arange(8) / 8] * 3, indexing="ij")
    assert indices.separability(np.array([np.cos(x) * np.cos(t), np.cos(x - t)])[:, None]) == pytest.approx([1, 0.5])


@given(st.floats(-1, 1.5), st.floats(-5, -3), st.floats(-4, -3), st.floats(-8, 8))
def test_the_speed_index_is_the_planted_slope_at_any_gain(slope, u0, w0, gain):
    wavelengths, periods = np.array([4, 8, 16, 32, 64]), np.array([4, 8, 16, 32])
    u, w = -np.log2(wavelengths)[:, None] - u0, -np.log2(periods) - w0
    plane = 10**gain * np.exp(-(u**2) / 3 - (w - slope * u) ** 2 / 2)
    assert indices.speed_index(plane[None, :, :, None], wavelengths, periods) == pytest.approx(slope, abs=0.01)


def test_plaids_tell_pattern_cells_from_component_cells():
    curve = np.exp(3 * np.cos(DIRECTIONS))
    plaid = np.array([curve, np.roll(curve, 3) + np.roll(curve, -3)]) + np.random.default_rng(0).normal(0, 0.5, (2, 16))
    correlations = indices.plaid_correlations(np.tile(curve, (2, 1, 1, 1)), plaid[:, None, None], 3)
    assert np.array(indices.plaid_classes(*correlations, 16)).tolist() == [[True, False], [False, True]]


@given(st.integers(0, 1000))
def test_cka_equals_its_kernel_form_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    x, y, centring = rng.normal(size=(12, 3)), rng.normal(size=(12, 5)), np.eye(12) - 1 / 12
    k, m = (centring @ one @ one.T @ centring for one in (x, y))
    expected = np.trace(k @ m) / np.sqrt(np.trace(k @ k) * np.trace(m @ m))
    assert indices.cka(np.float32(1e20 * x), y + 7) == pytest.approx(expected, rel=1e-4)
