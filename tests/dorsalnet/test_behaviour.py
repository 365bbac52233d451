from statistics import NormalDist, fmean
from statistics import correlation as pearson

import numpy as np
import pytest
from scipy.special import softmax

from dorsalnet.behaviour import Trials, correlation, d_primes, i2n, model_errors, normalised, read_trials

TRUTH = np.array([0, 0, 1, 1])


def test_a_worked_example():
    errors = model_errors(np.array([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8], [0.4, 0.6]]), TRUTH)
    cells = d_primes(errors, TRUTH)
    assert np.isnan(cells[range(4), TRUTH]).all()
    assert cells[range(4), 1 - TRUTH] == pytest.approx([1.8060, 1.0488, 1.6832, 1.0950], abs=1e-4)
    centred = normalised(cells, TRUTH)
    assert centred[range(4), 1 - TRUTH] == pytest.approx([0.3786, -0.3786, 0.2941, -0.2941], abs=1e-4)
    assert correlation(centred, centred) == pytest.approx(1)


def by_the_definition(errors, truth):
    """Rajalingham et al.'s normalised d', cell by cell, from a dict of error rates by (image, distractor)."""
    z = NormalDist().inv_cdf

    def mean(cells, shown, distractor):
        return fmean(value for (image, other), value in cells.items() if (truth[image], other) == (shown, distractor))

    cells = {(i, j): z(1 - error) - z(mean(errors, j, truth[i])) for (i, j), error in errors.items()}
    return [value - mean(cells, truth[i], j) for (i, j), value in cells.items()]


def test_the_score_of_three_unequal_classes_follows_the_definition():
    truth = np.array([0, 0, 1, 1, 1, 2, 2])
    tenths = np.array([[7, 2, 1], [4, 1, 5], [1, 8, 1], [3, 5, 2], [2, 2, 6], [1, 3, 6], [4, 1, 5]])  # the model's
    pairs = [(i, j) for i in range(7) for j in range(3) if j != truth[i]]
    subjects = dict(zip(pairs, np.array([1, 2, 3, 4, 1, 3, 5, 1, 2, 6, 3, 2, 4, 1]) / 10, strict=True))
    model = {(i, j): tenths[i, j] / (tenths[i, j] + tenths[i, truth[i]]) for i, j in pairs}
    expected = pearson(by_the_definition(model, truth), by_the_definition(subjects, truth))
    wrong = np.concatenate([np.arange(10_000) < 10_000 * error for error in subjects.values()])
    result = i2n(tenths / 10, truth, Trials(*np.repeat(pairs, 10_000, 0).T, wrong))
    assert 0.5 < expected < 0.95 and result.score == pytest.approx(expected, abs=0.002)


def test_certainty_is_clipped_before_normalising():
    errors = np.array([[np.nan, 0], [np.nan, 0.5], [0.5, np.nan], [0.5, np.nan]])
    assert normalised(d_primes(errors, TRUTH), TRUTH)[:2, 1].tolist() == [2.5, -2.5]
    never = np.array([[np.nan, 1], [np.nan, 0], [0, np.nan], [0, np.nan]])
    assert np.isnan(d_primes(never, TRUTH)[0, 1]) and d_primes(never, TRUTH)[1, 1] == 5


@pytest.mark.parametrize("repeats", [30, 300])
def test_the_observers_own_probabilities_score_1_however_noisy_the_trials(repeats):
    rng, truth = np.random.default_rng(0), np.arange(200) % 5
    own, other = (softmax(0.7 * np.eye(5)[truth] + rng.normal(0, 0.3, (200, 5)), 1) for _ in range(2))
    image, distractor = (np.repeat(index, repeats) for index in np.nonzero(np.eye(5)[truth] == 0))
    trials = Trials(image, distractor, rng.random(len(image)) < model_errors(own, truth)[image, distractor])
    result = i2n(own, truth, trials)
    assert result.score == pytest.approx(1, abs=0.1) and result.score == result.raw / result.ceiling**0.5
    assert (result.ceiling < 0.5) == (repeats == 30) and (result.trials, result.images) == (800 * repeats, 200)
    assert abs(i2n(other, truth, trials).score) < 0.15 and i2n(np.full((200, 5), 0.2), truth, trials).score == 0


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_trials_are_read_as_excel_saves_them(tmp_path, delimiter, encoding):
    text = 'Session 1\r\nImage,Distractor,Choice,RT\r\nété,bête,bête,"0.5"\r\n,,,\r\nb,chat,bête,1\r\n'
    (tmp_path / "trials.csv").write_bytes(text.replace(",", delimiter).encode(encoding))
    trials = read_trials(tmp_path / "trials.csv", ["été", "b"], np.array([0, 1]), {"chat": 0, "bête": 1})
    assert [column.tolist() for column in trials] == [[0, 1], [1, 0], [True, False]]
