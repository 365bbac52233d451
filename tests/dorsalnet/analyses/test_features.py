import tracemalloc

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dorsalnet.analyses import Tapped, features, open_model, save_features
from dorsalnet.analyses.frames import fit_frame
from dorsalnet.analyses.video import resample
from tests.dorsalnet.analyses.toys import Toy, noise_movie
from trajectories.errors import InputError


class Pixels(nn.Module):
    height = width = 16

    def forward(self, clips):
        return {"pixels": clips.movedim(-1, 1)}


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(features, "CHUNK_PIXELS", 32 * 16**2)


def saved(tmp_path, model, video, **options):
    save_features(model, video, tmp_path / "out.npz", **options)
    return dict(np.load(tmp_path / "out.npz"))


@pytest.mark.parametrize("frames", [1, 32, 33, 36, 37, 101])
def test_chunks_give_what_the_whole_video_gives(tmp_path, frames):
    model, movie = open_model("untrained"), noise_movie(frames)
    found = saved(tmp_path, model, movie, pool="none", size=(16, 16))
    for name, layer in model.layers(movie[None]).items():
        np.testing.assert_allclose(found[name], layer[0].transpose(0, 1), atol=1e-5)
    np.testing.assert_allclose(found["time"], np.arange(frames) / 30)


def test_a_layer_with_a_stride_in_time_is_repeated_for_each_frame(tmp_path):
    network = nn.Sequential(nn.Conv3d(3, 2, 3, 2, 1), nn.Conv3d(2, 2, 3, 2, 1))
    model, movie = Tapped(network, ["0", "1"], mean=123, std=75, size=16), noise_movie(103)
    found, whole = saved(tmp_path, model, movie), model(torch.from_numpy(movie)[None])
    for tap, stride in [("0", 2), ("1", 4)]:
        expected = whole[tap][0].mean((2, 3)).T.detach().numpy().repeat(stride, 0)[:103]
        np.testing.assert_allclose(found[f"layer_{tap}"], expected, atol=1e-5)


def test_the_formats_agree(tmp_path):
    for suffix in (".npz", ".h5", ".MAT"):
        shapes = save_features(Toy(), noise_movie(50), tmp_path / f"out{suffix}", pool=2, layers=["late", "early"])
        assert shapes == {"early": (50, 3, 2, 2), "late": (50, 3, 2, 2), "time": (50,)}
    with h5py.File(tmp_path / "out.h5") as file:
        for name, array in np.load(tmp_path / "out.npz").items():
            np.testing.assert_array_equal(file[name], array)
            np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "out.MAT", squeeze_me=True)[name], array)
    assert len(list(tmp_path.iterdir())) == 3


def test_pooling_over_space_and_time(tmp_path):
    movie = noise_movie(100)
    np.testing.assert_array_equal(saved(tmp_path, Pixels(), movie, pool="centre")["pixels"], movie[:, 8, 8])
    binned = saved(tmp_path, Pixels(), movie, bin_seconds=1.25)  # 37.5 frames
    np.testing.assert_allclose(
        binned["pixels"], [part.mean((0, 1, 2)) for part in np.split(movie, [38, 75])], rtol=1e-5
    )
    assert binned["time"].tolist() == [0, 1.25, 2.5]


@pytest.mark.parametrize(
    ("name", "codec", "fps"), [("a.avi", "FFV1", 60), ("a.mkv", "FFV1", 30), ("a.mp4", "mp4v", 24)]
)
def test_a_video_file_keeps_its_colours_and_its_clock(tmp_path, name, codec, fps):
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter_fourcc(*codec), fps, (64, 48))
    for index in range(2 * fps + 1):
        writer.write(np.full((48, 64, 3), (20, 90, round(120 * index / fps)), np.uint8))  # blue, green, red
    writer.release()
    found = saved(tmp_path, Pixels(), tmp_path / name)
    assert len(found["time"]) == 61
    expected = np.stack(np.broadcast_arrays(120 * found["time"], 90, 20), 1)
    np.testing.assert_allclose(found["pixels"], expected, atol=0.01 if codec == "FFV1" else 6)


def test_an_array_file_states_its_rate_unless_overruled(tmp_path):
    np.savez(tmp_path / "in.npz", frames=noise_movie(31)[..., 0], fps=15)
    assert len(saved(tmp_path, Pixels(), tmp_path / "in.npz")["time"]) == 61
    assert len(saved(tmp_path, Pixels(), tmp_path / "in.npz", fps=60)["time"]) == 16


@given(st.lists(st.floats(0.001, 0.3), max_size=30), st.floats(5, 100))
def test_resampling_follows_uneven_time_stamps(gaps, fps):
    times = np.cumsum([0, *gaps])
    found = list(resample(zip(times, times, strict=True), fps))
    np.testing.assert_allclose(found, np.arange(int(times[-1] * fps + 0.02) + 1) / fps, atol=0.0201 / fps)


def test_a_wide_frame_is_cropped_and_not_squeezed():
    frame = np.zeros((40, 100), np.uint8)
    frame[10:30, 40:60] = 200
    np.testing.assert_array_equal(fit_frame(frame, (8, 8))[..., 1], np.pad(np.full((4, 4), 200), 2))


def test_memory_does_not_grow_with_the_video(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "BLOCK_BYTES", 2**16)
    peaks = []
    for frames in (300, 3000):
        movie = np.zeros((frames, 16, 16), np.uint8)
        tracemalloc.start()
        save_features(Pixels(), movie, tmp_path / "out.npz", pool="none")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 0.05 * (tmp_path / "out.npz").stat().st_size


@pytest.mark.parametrize(
    ("video", "out", "options", "message"),
    [
        ("in.npz", "in.npz", {}, "the video itself"),
        ("in.npz", "out.csv", {}, ".npz, .h5"),
        ("absent.mp4", "old.h5", {}, "no file"),
        ("text.mp4", "old.h5", {}, "not a video"),
        ("in.npz", "old.h5", {"pool": "0"}, "no pooling"),
        ("in.npz", "old.h5", {"layers": ["deep"]}, "Choose from: pixels"),
        ("in.npz", "old.h5", {"bin_seconds": 0.01}, "at least one frame"),
        ("in.npz", "old.h5", {"fps": float("nan")}, "frame rate"),
        ("in.npz", "old.h5", {"size": (10**6, 8)}, "500,000 pixels"),
        ("in.npz", "old.h5", {"size": 112}, "a height and a width"),
        ("in.npz", "out.mat", {"pool": "none", "fps": 0.01}, "at most 2 GB"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(tmp_path, video, out, options, message):
    np.savez(tmp_path / "in.npz", movie=noise_movie(300))
    for name in ("text.mp4", "old.h5"):
        (tmp_path / name).write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        save_features(Pixels(), tmp_path / video, tmp_path / out, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("side", [1, 3, 8, 50])
def test_a_grid_is_adaptive_pooling_without_the_operations_that_mps_lacks(tmp_path, monkeypatch, side):
    model, movie = open_model("untrained"), noise_movie(5, 28)
    layer = model.layers(movie[None, :, :20], "layer2")["layer2"]
    expected = nn.functional.adaptive_avg_pool3d(layer, (None, min(side, 5), min(side, 7)))
    for name in ("adaptive_avg_pool3d", "adaptive_avg_pool2d", "avg_pool3d", "max_pool3d"):
        monkeypatch.delattr(nn.functional, name)
    found = saved(tmp_path, model, movie[:, :20], pool=side, size=(20, 28))
    np.testing.assert_allclose(found["layer2"], expected[0].transpose(0, 1), atol=1e-5)
