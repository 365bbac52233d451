"""Recordings as labs save them."""

from datetime import UTC, datetime

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from dorsalnet.analyses import Recordings, align, open_recordings
from dorsalnet.analyses.alignment.pooled import pooled_features
from dorsalnet.analyses.subject import Subject
from tests.dorsalnet.analyses.test_features import Pixels
from tests.dorsalnet.analyses.test_recordings import GOOD, MOVIE, RESPONSES, save, shown
from tests.dorsalnet.analyses.toys import Toy, noise_movie, planted
from trajectories.errors import InputError

RNG = np.random.default_rng(0)
IMAGES = noise_movie(40)


def read(path, **options):
    with open_recordings(path, **options) as (found,):
        return found, shown(found)


def test_depth_counts_the_layers_that_were_not_fitted():
    movie = noise_movie(400)
    recordings = Recordings.from_movie(movie, planted(Toy(), movie, "late"), 30)
    summary = align(Toy(), recordings, fit="boosting", layers=["early", "late"]).summary()
    assert summary["depth"]["mean"] == 2 and summary["layers"]["late"]["best_for"] == 6


@pytest.mark.parametrize(("extra", "meant"), [("delays", "delay"), ("test_mask", "test")])
def test_an_unknown_array_is_refused_until_it_is_named(tmp_path, extra, meant):
    path = save(tmp_path / "a.h5", GOOD | {extra: 2 if meant == "delay" else np.arange(200) > 150, "about": "MT"})
    with pytest.raises(InputError, match=f"`{extra}` is not a name that is read.* '?{meant}\\b"):
        read(path)
    found, frames = read(path, arrays={meant: extra})
    assert found.responses[0, 0, 0] - frames[0, -1] == 2 if meant == "delay" else found.tests.sum() == 49


@pytest.mark.parametrize(("repeats", "neurons"), [(10, 3), (3, 10), (5, 5), (1, 6)])
def test_repeats_and_neurons_are_not_mixed_up(repeats, neurons):
    responses = RNG.poisson(RNG.uniform(1, 9, (200, neurons)), (repeats, 200, neurons))
    expected = Recordings.from_movie(MOVIE, responses, 30).responses
    with pytest.raises(InputError, match="--axes"):
        Recordings.from_movie(MOVIE, responses.T, 30)
    found = Recordings.from_movie(MOVIE, responses.T, 30, axes="Cells, time, trials")
    np.testing.assert_array_equal(found.responses, expected)
    assert expected.shape[::2] == (repeats, neurons)


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mat", "v73.mat"])
def test_options_name_a_labs_arrays_and_axes(tmp_path, name):
    movie = noise_movie(200)[:, :12]
    theirs = {"Stim": movie.transpose(2, 1, 3, 0) / 255, "spk": RESPONSES.T, "eye_position": np.ones(7)}
    options = {
        "arrays": {"movie": "stim", "responses": "spk"},
        "axes": {"movie": "width,height,colour,frames", "responses": "neurons,time"},
    }
    found, frames = read(save(tmp_path / name, theirs, "73" in name), **options, fps=30, delay=1, pixel_range=(0, 1))
    expected = Recordings.from_movie(movie, RESPONSES, 30, delay=1)
    np.testing.assert_array_equal(found.responses, expected.responses)
    np.testing.assert_allclose(frames, shown(expected), atol=0.6)


def test_a_struct_with_a_sparse_raster(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"data": {"stim": MOVIE, "cells": {"spk": scipy.sparse.csc_array(RESPONSES)}}})
    found, _ = read(tmp_path / "a.mat", arrays={"movie": "data.stim", "responses": "data.cells.spk"}, fps=30)
    assert found.responses[0, 0].tolist() == [9, 1009]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"names": np.array(["a", "b"], object)}, {}, r"`names` is stored as Python objects.*np.array\(names, str\)"),
        ({"responses": np.ones((200, 200))}, {}, "more than one axis"),
        ({"movie": np.zeros((16, 16, 200), np.uint8)}, {}, "--axes movie=height,width,frames"),
        ({"movie": None, "trials": MOVIE[:, None], "delay": 1}, {}, "`delay` would be ignored"),
        ({}, {"arrays": {"responses": "respones"}}, "Did you mean 'responses'"),
        ({}, {"arrays": {"spikes": "responses"}}, "arrays.spikes"),
        ({}, {"axes": {"responses": "samples"}}, "do not describe"),
        ({}, {"axes": {"images": "images,height,width"}}, "the stimulus is `movie`"),
        ({}, {"window": (0, 1)}, "no use for `window`"),
        ({}, {"interval": 0.5}, "`lags`"),
        ({}, {"interval": 0.5, "lags": [1]}, "12 to 15 intervals"),
        ({}, {"pixel_range": (0, 1)}, "not within"),
    ],
)
def test_what_is_unknown_or_ambiguous_is_refused(tmp_path, change, options, message):
    path = save(tmp_path / "a.npz", {name: value for name, value in (GOOD | change).items() if value is not None})
    with pytest.raises(InputError, match=message):
        read(path, **options)


@pytest.mark.parametrize("name", ["images", "trials"])
@pytest.mark.parametrize("images", [IMAGES, IMAGES[..., 0]])
def test_a_still_is_shown_as_a_clip_that_does_not_move(tmp_path, name, images):
    responses = RNG.random((40, 2))
    found, _ = read(save(tmp_path / "a.npz", {name: images, "responses": responses}))
    expected = Recordings.from_trials(images[:, None].repeat(10, 1), responses)
    np.testing.assert_array_equal(found.clips(slice(None), (16, 16)), expected.clips(slice(None), (16, 16)))


@pytest.mark.parametrize("interval", [0.1, 0.5, 0.75])
def test_slow_responses_are_predicted_from_earlier_intervals(interval):
    levels = RNG.uniform(50, 200, 150)
    movie = levels[(np.arange(int(150 * interval * 30)) / (interval * 30) + 1e-9).astype(int), None, None]
    responses = np.roll(levels, 2) - 0.5 * np.roll(levels, 4)
    recordings = Recordings.from_movie(movie * np.ones((16, 16)), responses, 30, interval=interval, lags=[2, 3, 4])
    test, frames = recordings.tests[0], recordings.windows[recordings.lagged]
    assert not set(frames[test].flat) & set(frames[~test].flat)
    if interval > 1 / 3:  # so that no clip reaches into another interval
        with pooled_features(Subject(Pixels()), recordings) as features:
            np.testing.assert_allclose(
                features["pixels"][:, 0, :, 0, 0] @ [1, 0, -0.5], recordings.responses[0, :, 0], atol=1e-3
            )
        for fit in ("ridge", "boosting", "factorised"):
            assert align(Pixels(), recordings, fit=fit).r > 0.99


def write_nwb(path, kind):
    """Image k evokes k spikes in the first unit. The second is observed only while the images are first shown."""
    pynwb = pytest.importorskip("pynwb")
    from pynwb.base import ImageReferences, Images
    from pynwb.image import ImageSeries, IndexSeries, RGBImage

    file = pynwb.NWBFile("A test", "1", datetime(2020, 1, 1, tzinfo=UTC))
    order = np.concatenate([np.arange(40) if kind == "movie" else RNG.permutation(40) for _ in range(2)])
    onsets = 5 + np.arange(80) * (0.04 if kind == "movie" else 1.0)
    spikes = np.concatenate([onset + np.linspace(0.01, 0.03, k) for onset, k in zip(onsets, order, strict=True)])
    file.add_unit(spike_times=spikes, obs_intervals=[[0.0, 100.0]], id=7)
    file.add_unit(spike_times=spikes, obs_intervals=[[0.0, onsets[40]]], id=9)
    file.add_trial_column("picture", "Its name")
    for onset, k in zip(onsets, order, strict=True):
        file.add_trial(start_time=onset, stop_time=onset + 0.5, picture=f"image{k}")
    if kind == "series":
        file.add_stimulus(ImageSeries(name="shown", data=IMAGES[order], unit="n.a.", timestamps=onsets))
    else:
        images = [RGBImage(name=f"image{k}", data=image) for k, image in enumerate(IMAGES)]
        template = Images(
            name="set", images=images, order_of_images=ImageReferences(name="order_of_images", data=images)
        )
        file.add_stimulus_template(template)
        if kind != "column":
            index = order.astype(np.uint32)
            file.add_stimulus(
                IndexSeries(name="shown", data=index, indexed_images=template, unit="N/A", timestamps=onsets)
            )
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


@pytest.mark.parametrize(
    ("kind", "options", "seconds"),
    [("index", {}, 0.5), ("series", {"window": (0, 0.1)}, 0.1), ("column", {"arrays": {"images": "picture"}}, 0.5)],
)
def test_nwb_pairs_each_image_with_its_spikes(tmp_path, kind, options, seconds):
    with open_recordings(write_nwb(tmp_path / "a.nwb", kind), **options) as (found,):
        counts = found.responses * seconds
        np.testing.assert_allclose(
            found.clips(slice(None), (16, 16))[:, 0], IMAGES[counts[0, :, 0].round().astype(int)]
        )
    assert found.names == ["7", "9"] and counts.shape == (2, 40, 2)
    np.testing.assert_allclose(counts[1], counts[0] * [1, np.nan])


def test_a_repeated_movie_in_nwb_gives_repeats(tmp_path):
    path = write_nwb(tmp_path / "a.nwb", "movie")
    found, _ = read(path, delay=1)
    assert found.fps == pytest.approx(25)
    np.testing.assert_allclose(found.responses[:, :, 0] / 25, [found.windows[:, -1] + 1] * 2)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a whole NWB"):
        read(path)
