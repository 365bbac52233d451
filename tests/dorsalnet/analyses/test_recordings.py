import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from dorsalnet.analyses import Recordings, open_recordings
from trajectories.errors import InputError

MOVIE = np.broadcast_to(
    np.arange(200, dtype=np.uint8)[:, None, None], (200, 8, 12)
).copy()  # each frame shows its index
RESPONSES = np.arange(200.0)[:, None] + [0, 1000]
GOOD = {"movie": MOVIE, "responses": RESPONSES, "fps": 30}


def save(path, arrays, matlab73=False):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".mat" and not matlab73:
        scipy.io.savemat(path, arrays)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, array in arrays.items():
                file[name] = np.atleast_2d(array).T if matlab73 else array
    return path


def shown(recordings):
    return recordings.clips(slice(None), (8, 8))[:, :, 0, 0, 0]


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mat", "v73.mat"])
@pytest.mark.parametrize("kind", [np.uint8, np.float64])
def test_every_format_pairs_a_response_with_the_frames_before_it(tmp_path, name, kind):
    arrays = {"Movie": MOVIE.astype(kind), "Responses": RESPONSES, "FPS": 30, "delay": 2}
    with open_recordings(save(tmp_path / name, arrays, "73" in name)) as (found,):
        np.testing.assert_allclose(shown(found), found.responses[0, :, :1] + np.arange(-11, -1), atol=1e-4)
        assert found.responses[0, 0].tolist() == [11, 1011]


@pytest.mark.parametrize(
    ("name", "names"),
    [("a.npz", ["é", "b2"]), ("a.h5", ["é", "b2"]), ("a.mat", ["é", "b2"]), ("a.mat", np.array(["é", "b2"], object))],
)
def test_names_are_read(tmp_path, name, names):
    with open_recordings(save(tmp_path / name, GOOD | {"names": names})) as (found,):
        assert found.names == ["é", "b2"]


@given(st.integers(60, 5000), st.integers(-3, 5), st.sampled_from([10, 30, 83]))
def test_no_frame_is_in_both_a_training_and_a_test_window(frames, delay, fps):
    found = Recordings.from_movie(np.zeros((frames, 8, 8), np.uint8), np.ones(frames), fps, delay=delay)
    test = found.tests[0]
    assert not set(found.windows[test].flat) & set(found.windows[~test].flat)
    assert 0.05 < test.mean() < 0.2
    assert set(found.folds((~test).sum())) == set(range(5))


def test_identical_trials_become_repeats():
    trials = MOVIE[:120].reshape(12, 10, 8, 12)[[*range(12), 4, 4]]
    found = Recordings.from_trials(trials, np.arange(14))
    assert found.responses[:, 4, 0].tolist() == [4, 12, 13]
    assert found.tests.sum(0).tolist() == [1] * 12
    with pytest.raises(InputError, match=r"Trials \[4, 12, 13\] are the same clip"):
        Recordings.from_trials(trials, np.arange(14), test=np.arange(14) > 10)


def test_the_mt2_layout(tmp_path):
    psths = np.where(np.arange(200) == 50, np.nan, np.arange(200))
    with h5py.File(tmp_path / "cell.mat", "w", userblock_size=512) as file:
        file["rawStims"], file["psths"] = MOVIE, psths[None]
        file["ranges/crange"], file["ranges/vrange"] = np.arange(1.0, 121)[:, None], np.arange(151.0, 201)[:, None]
    with open_recordings(tmp_path / "cell.mat") as (found,):
        bins = found.responses[0, :, 0]
        assert bins[found.tests[0]].tolist() == list(range(150, 200))
        assert bins[~found.tests[0]].tolist() == [t for t in range(10, 120) if t != 50]
        np.testing.assert_allclose((shown(found) - 123) / 75, (bins[:, None] + np.arange(-10, 0) - 115) / 59, atol=1e-5)


@pytest.mark.parametrize("own_report", [False, True])
def test_the_derived_layouts_and_a_folder_of_cells(tmp_path, own_report):
    windows = np.arange(190)[:, None] + np.arange(10)
    stimulus = {"X_traintune": MOVIE, "Xidx_traintune": windows[:100], "Xidx_report": windows[150:]}
    stimulus |= {"X_report": 255 - MOVIE} if own_report else {}
    for cell in range(3):
        responses = {"Y_traintune": np.full(100, cell), "Y_report": np.full(40, -cell)}
        save(tmp_path / f"cell{cell}.h5", stimulus | responses | ({"X_traintune": MOVIE // 2} if cell == 2 else {}))
    with open_recordings(tmp_path) as (pair, single):
        assert (pair.names, single.names) == (["cell0", "cell1"], ["cell2"])
        assert pair.responses[0, [0, -1]].tolist() == [[0, 1], [0, -1]]
        assert pair.tests[0].tolist() == [False] * 100 + [True] * 40
        expected = np.vstack([windows[:100], 255 - windows[150:] if own_report else windows[150:]])
        np.testing.assert_allclose((shown(pair) - 123) / 75, expected / 100, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"movie": None}, "either `movie` or `trials`"),
        ({"fps": None}, "`fps` is missing"),
        ({"fps": 0}, "above 0"),
        ({"delay": 0.05}, "whole number of frames"),
        ({"movie": MOVIE / 255}, "runs from 0 to 0.78"),
        ({"movie": MOVIE - 100.0}, "runs from -100"),
        ({"movie": np.zeros((200, 3, 8, 8), np.uint8)}, "frames, height, width"),
        ({"movie": np.zeros((200, 64), np.uint8)}, "frames, height, width"),
        ({"responses": RESPONSES.T}, r"\(2, 200\), but there are 200 frames"),
        ({"responses": RESPONSES + np.inf}, "infinity"),
        ({"responses": RESPONSES + np.nan}, "no response"),
        ({"responses": np.array([{}])}, "plain arrays"),
        ({"test": np.arange(200)}, "true or false"),
        ({"test": np.ones(200)}, "left to train on"),
        ({"test": np.zeros(200)}, "in the test set"),
        ({"names": ["one"]}, "1 `names` for 2"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, change, message):
    path = save(tmp_path / "bad.npz", {name: value for name, value in (GOOD | change).items() if value is not None})
    with pytest.raises(InputError, match=f"bad.npz.*{message}"), open_recordings(path):
        pass


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mat"])
@pytest.mark.parametrize("kept", [0, 20, 3000])
def test_a_torn_file_is_refused(tmp_path, name, kept):
    path = save(tmp_path / name, GOOD)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not a whole"), open_recordings(path):
        pass
