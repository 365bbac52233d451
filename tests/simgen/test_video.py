import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from simgen.video import write_video
from trajectories.errors import InputError

COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 0, 0], [255, 255, 255], [200, 120, 40]], np.uint8)


def noise(count=5, height=18, width=24):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def read_with_opencv(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (found := capture.read())[0]:
        frames.append(found[1][..., ::-1])
    return np.array(frames)


@pytest.mark.parametrize("name", ["a.mkv", "a.AVI"])
def test_lossless_forms_keep_every_pixel_at_odd_sizes(tmp_path, name):
    frames = noise(5, 17, 23)
    assert np.array_equal(read_with_opencv(write_video(tmp_path / name, frames, 30)), frames)


def test_a_folder_holds_numbered_frames(tmp_path):
    files = sorted(write_video(tmp_path / "new" / "frames", noise(), 30).iterdir())
    assert files[0].name == "000000.png"
    assert np.array_equal([Image.open(file) for file in files], noise())


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
@pytest.mark.parametrize("rate", [Fraction(60), Fraction(2997, 100), Fraction(30000, 1001), Fraction(1, 10), 1000])
@pytest.mark.parametrize("count", [1, 7])
def test_count_and_times_are_exact(tmp_path, suffix, rate, count):
    with av.open(write_video(tmp_path / f"a{suffix}", noise(count), float(rate))) as file:
        assert file.streams.video[0].average_rate == rate
        assert [frame.pts * frame.time_base * rate for frame in file.decode()] == list(range(count))


def test_mp4_is_what_browsers_play_and_its_colours_are_as_tagged(tmp_path):
    path = write_video(tmp_path / "a.mp4", np.broadcast_to(COLOURS[:, None, None], (6, 32, 32, 3)), 30)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with av.open(path) as file:
        planes = np.array([frame.to_ndarray() for frame in file.decode()])
        codec = file.streams.video[0].cctx
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 13, 1)
    red, _, blue = COLOURS.T / 255
    luma = COLOURS / 255 @ [0.2126, 0.7152, 0.0722]  # ITU-R BT.709
    expected = [16 + 219 * luma, 128 + 224 * (blue - luma) / 1.8556, 128 + 224 * (red - luma) / 1.5748]
    assert np.abs(planes[:, [0, 32, 47], 0].T - np.array(expected)).max() < 1.6


def test_an_odd_mp4_is_padded_and_not_rescaled(tmp_path, caplog):
    frame = np.zeros((33, 31, 3), np.uint8)
    frame[:, 29:] = 255
    (shown,) = read_with_opencv(write_video(tmp_path / "a.mp4", [frame], 30))
    assert shown.shape == (34, 32, 3) and shown[:, :29].max() < 20 and shown[:, 29:].min() > 235
    assert "31x33 is padded to 32x34" in caplog.text


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "frames"])
def test_nothing_is_lost_or_left_behind(tmp_path, name):
    def interrupted():
        yield from noise()
        raise KeyboardInterrupt

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    write_video(tmp_path / name, noise(), 30)
    before = contents()
    with pytest.raises(InputError, match="--overwrite"):
        write_video(tmp_path / name, noise(2), 30)
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / name, interrupted(), 30, overwrite=True)
    assert contents() == before
    path = write_video(tmp_path / name, noise(2), 30, overwrite=True)
    assert len(read_with_opencv(path) if path.suffix else list(path.iterdir())) == 2


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="not a folder of frames"):
        write_video(tmp_path, noise(), 30, overwrite=True)


@pytest.mark.parametrize(
    ("name", "frames", "fps", "cause"),
    [
        ("a.gif", noise(), 30, "End its name in .mp4"),
        ("a.mkv", noise(), 2000, "Write a folder"),
        ("a.mp4", [], 30, "at least one frame"),
        ("a.mp4", [noise()[0], noise(1, 20)[0]], 30, "Frame 1"),
        ("frames", noise() / 255, 30, "should be uint8"),
    ],
)
def test_bad_input(tmp_path, name, frames, fps, cause):
    with pytest.raises(InputError, match=cause):
        write_video(tmp_path / name, frames, fps)
    assert not list(tmp_path.iterdir())


def test_frames_are_not_kept(tmp_path):
    tracemalloc.start()
    write_video(tmp_path / "a.mp4", (np.full((128, 128, 3), k, np.uint8) for k in range(200)), 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 128 * 128 * 3
