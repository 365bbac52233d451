import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from dorsalnet import Model, Spec
from dorsalnet.analyses import Recordings, align, compare
from dorsalnet.analyses.alignment import fits, pooled, scores
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.pooling import coarse_grid
from dorsalnet.analyses.subject import Subject
from tests.dorsalnet.analyses.toys import Toy, noise_movie, planted
from trajectories.errors import InputError

MOVIE = noise_movie(1500)


@pytest.fixture(scope="module")
def counts():
    return planted(Toy(), MOVIE, "middle")


@pytest.mark.parametrize("fit", fits.FITS)
def test_planted_neurons_are_found_and_shuffled_ones_are_not(counts, fit):
    shuffled = [counts[:, np.random.default_rng(seed).permutation(len(MOVIE))] for seed in range(8)]
    result = align(Toy(), Recordings.from_movie(MOVIE, np.dstack([counts, *shuffled]), 30), fit=fit)
    assert result.best_layer == "middle"
    assert result.neuron_layers[:6].tolist() == [1] * 6
    assert result.normalised(result.r)[:6].mean() == pytest.approx(1, abs=0.06)
    assert result.r[:6].mean() < 0.92  # so it is the ceiling that lifts the score
    assert result.normalised(result.r)[6:].mean() == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("fit", fits.FITS)
def test_no_test_data_reaches_a_fit_or_the_choice_of_layer(counts, fit):
    movie, responses, test = MOVIE[:300], counts[:, :300], (np.arange(300) >= 100) & (np.arange(300) < 160)
    other_movie, other_responses = movie.copy(), responses.copy()
    other_movie[91:130] = 255 - movie[91:130]  # the frames of the first 30 test samples
    other_responses[:, test] = planted(Toy(), other_movie, "early")[:, test]
    first, second = (
        align(Toy(), Recordings.from_movie(*pair, 30, test=test), fit=fit, layers=["middle", "late"])
        for pair in [(movie, responses), (other_movie, other_responses)]
    )
    np.testing.assert_array_equal(first.validation, second.validation)
    untouched = [result.predictions[0][np.isfinite(result.predictions[0][:, 0])][39:] for result in (first, second)]
    assert len(untouched[0]) == 21
    np.testing.assert_allclose(*untouched, atol=1e-6)


def test_with_few_trials_each_is_tested_once_by_a_fit_that_never_saw_it():
    trials, responses = MOVIE[:200].reshape(20, 10, 16, 16, 3), np.random.default_rng(0).normal(size=(20, 300))
    result = align(Toy(), Recordings.from_trials(trials, responses))
    assert -0.15 < result.r.mean() < 0.03  # pooling the training means too would pull it far below 0
    assert result.validation.mean() < 0.1
    responses[3] += 100
    changed = align(Toy(), Recordings.from_trials(trials, responses))
    np.testing.assert_array_equal(changed.predictions[0][3], result.predictions[0][3])
    assert np.isfinite(result.predictions[0]).all()


def test_a_neuron_scores_the_same_alone_and_gaps_harm_no_other(counts, caplog):
    responses = counts[:, :600].copy()
    responses[:, 100:250, 1], responses[:, :, 2], responses[:, :, 3] = np.nan, 0, np.nan
    together, alone = (
        align(Toy(), Recordings.from_movie(MOVIE[:600], some, 30), layers=["middle"])
        for some in (responses, responses[..., :1])
    )
    assert together.r[0] == pytest.approx(alone.r[0])
    assert together.r[1] > 0.6
    assert np.isnan(together.r[2:4]).all()
    assert together.summary()["neurons"] == 4
    assert "left out" in caplog.text


def test_compare_runs_each_scale_and_checks_names_first(counts):
    recordings = Recordings.from_movie(MOVIE[:600], counts[:, :600], 30)
    results = compare({"toy": Toy()}, recordings, layers=["middle"], scales=[1, 1.5])
    assert {name: result.size for name, result in results.items()} == {"toy": (16, 16), "toy x1.5": (24, 24)}
    assert results["toy"].r.mean() > results["toy x1.5"].r.mean() + 0.2
    for options, message in [
        ({"layers": ["deep"]}, "early, middle"),
        ({"fit": "x"}, "ridge"),
        ({"scales": [0]}, "above"),
    ]:
        with pytest.raises(InputError, match=message):
            compare({"toy": Toy()}, recordings, **options)


@pytest.mark.parametrize("side", [112, 56, 37, 28, 14])
def test_pooling_follows_the_papers_steps(side):
    layer = torch.randn(2, 3, 10, side, side, generator=torch.Generator().manual_seed(0))
    x = layer[:, :, 1:9].unflatten(2, (4, 2)).mean(3).reshape(-1, 1, side, side)
    kernel = torch.tensor([[[[1.0, 2, 1], [2, 4, 2], [1, 2, 1]]]])
    while x.shape[-1] > 16:
        x = F.conv2d(x, kernel, stride=2, padding=1) / F.conv2d(torch.ones_like(x), kernel, stride=2, padding=1)
    expected = F.interpolate(x, 8, mode="bilinear", align_corners=True).reshape(2, 3, 4, 8, 8)
    torch.testing.assert_close(coarse_grid(layer), expected)


def test_fitting_all_at_once_scores_as_the_papers_fit_of_each_cell(counts):
    recordings = Recordings.from_movie(MOVIE, counts, 30)
    with pooled_features(Subject(Toy(), ["middle"]), recordings) as features:
        x, test = np.array(features["middle"]).reshape(len(recordings), -1), recordings.tests[0]
    x = (x - x[~test].mean(0)) / (x[~test].std(0) + 0.1)
    x = PCA().fit(x[~test]).transform(x.astype(float))
    x /= x[~test, 0].std()
    folds = PredefinedSplit(np.arange((~test).sum()) // 100 % 5)
    grid = {"alpha": np.logspace(0, 5, 11)}
    search = GridSearchCV(Ridge(fit_intercept=False), grid, cv=folds, scoring="neg_mean_squared_error")
    expected = [
        np.corrcoef(search.fit(x[~test], y[~test] - y[~test].mean()).predict(x[test]), y[test])[0, 1]
        for y in recordings.responses.mean(0).T
    ]
    assert align(Toy(), recordings, layers=["middle"]).r == pytest.approx(expected, abs=1e-3)


def test_ridge_agrees_with_scikit_learn():
    x, y, new = (np.random.default_rng(0).normal(size=shape) for shape in [(40, 9), (40, 3), (5, 9)])
    expected = [Ridge(penalty, fit_intercept=False).fit(x, y).predict(new) for penalty in fits.RIDGE_PENALTIES]
    np.testing.assert_allclose(fits.ridge_path(x, y, new), expected, atol=1e-10)


def test_boosting_agrees_with_recomputing_the_residual():
    rng = np.random.default_rng(0)
    x, y, new = rng.normal(size=(40, 30)), rng.normal(size=(40, 2)), rng.normal(size=(5, 30))
    weights = np.zeros(30)
    for predicted in fits.boosting_path(x, y, new):
        gradient = x.T @ (y[:, 1] - x @ weights) / 40
        weights[abs(gradient).argmax()] += 0.1 * gradient[abs(gradient).argmax()]
        np.testing.assert_allclose(predicted[:, 1], new @ weights, atol=1e-10)


def test_the_factorised_fit_recovers_a_product_from_fewer_samples_than_weights():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 8, 4, 4, 4)).astype(np.float32)
    y = np.einsum("sctyx,nc,nt,nyx->sn", x, *(rng.normal(size=(3, *shape)) for shape in [(8,), (4,), (4, 4)]))
    assert (scores.pearson(fits.factorised_path(x[:250], y[:250], x[250:])[-1], y[250:]) > 0.99).all()


@given(st.integers(2, 9), st.integers(0, 1000))
def test_the_ceiling_is_that_of_sahani_and_linden(repeats, seed):
    rng = np.random.default_rng(seed)
    responses = rng.normal(size=(30, 2)) + rng.normal(size=(repeats, 30, 2)) + rng.normal(size=(repeats, 1, 2))
    m, v = responses.mean(0).var(0), responses.var(1).mean(0)
    expected = np.sqrt(np.maximum((repeats * m - v) / ((repeats - 1) * m), 0.1))
    np.testing.assert_allclose(scores.noise_ceiling(responses), expected)


def test_with_uneven_repeats_the_ceiling_is_what_the_true_rate_scores():
    rng = np.random.default_rng(0)
    rate = rng.uniform(0, 4, (5000, 1))
    responses = np.where(
        np.arange(6)[:, None, None] <= rng.integers(6, size=(5000, 1)), rng.poisson(rate, (6, 5000, 1)), np.nan
    )
    assert scores.noise_ceiling(responses) == pytest.approx(
        scores.pearson(rate, scores.repeat_mean(responses)), abs=0.02
    )
    assert np.isnan(scores.noise_ceiling(responses[:1]))


def test_the_bootstrap_interval_is_about_two_standard_errors():
    values = np.random.default_rng(0).integers(6, size=400)
    mean, error = scores.mean_and_error(values)
    assert scores.bootstrap_interval(values) == pytest.approx([mean - 1.96 * error, mean + 1.96 * error], abs=0.01)


@pytest.mark.parametrize("shape", [(60, 300), (60, 20), (700, 900)])
@pytest.mark.parametrize("few", [0, 1000], ids=["randomised", "exact"])
def test_components_are_scikit_learns(shape, few, monkeypatch):
    monkeypatch.setattr(fits, "FEW_SAMPLES", few)
    x = (np.random.default_rng(0).normal(size=shape) / np.arange(1, shape[1] + 1)).astype(np.float32)
    x -= x[10:].mean(0)
    train, test = fits.principal_components(x[10:], x[:10])
    expected = PCA(train.shape[1], svd_solver="full").fit(x[10:]).transform(x)
    expected /= expected[10:, 0].std()
    np.testing.assert_allclose(np.vstack([test, train]) @ train.T, expected @ expected[10:].T, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_windows_that_share_their_work_give_what_each_gives_alone(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    height, width = rng.integers(8, 40, 2).tolist()
    model = Model(Spec(height=height, width=width, colour=["rgb", "sobel", "lightness"][seed % 3])).train()
    model.backbone.bn.bias.data.normal_()  # so that a frame of padding is not a frame of zeros
    responses = np.where(rng.random(70) < 0.2, np.nan, 1)  # gaps between the windows
    recordings = Recordings.from_movie(noise_movie(70), responses, 30, test=np.arange(70) > 60)
    subject = Subject(model, ["layer1", "layer4"] if seed % 2 else None)
    calls, sliding = [], pooled._sliding
    monkeypatch.setattr(pooled, "_sliding", lambda *given: calls.append(1) or sliding(*given))
    monkeypatch.setattr(pooled, "BATCH_PIXELS", 210 * height * width)
    with pooled_features(subject, recordings) as features:
        alone = subject.read(recordings.clips(slice(None), subject.size), coarse_grid)
        torch.testing.assert_close({name: np.array(rows) for name, rows in features.items()}, alone, atol=1e-4, rtol=0)
    assert len(calls) > 1 and model.training


@pytest.mark.parametrize("change", ["lesion", "bfloat16"])
def test_a_changed_network_is_aligned_as_it_is(change):
    model, recordings = Model(Spec(height=16, width=16)), Recordings.from_movie(noise_movie(40), np.ones(40), 30)
    if change == "lesion":
        model.backbone.conv.register_forward_hook(lambda _, __, layer: layer * (torch.arange(64) % 2).view(-1, 1, 1, 1))
    subject = Subject(model.bfloat16() if change == "bfloat16" else model)
    with pooled_features(subject, recordings) as features:
        alone = subject.read(recordings.clips(slice(None), subject.size), coarse_grid)
        np.testing.assert_array_equal(features["layer2"], alone["layer2"])


def test_a_dead_layer_has_no_components():
    assert not any(part.any() for part in fits.principal_components(*np.zeros((2, 700, 30), np.float32)))
