from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from dorsalnet.analyses.frames import fit_frame
from dorsalnet.analyses.video import open_video
from trajectories.errors import InputError

PICTURE = np.kron(np.random.default_rng(0).integers(40, 220, (4, 4, 1), np.uint8), np.ones((16, 16, 3), np.uint8))


def write(path, frames, fps=30, aspect=None, display=None, codec="libx264"):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, fps, {"crf": "8"} if codec == "libx264" else {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if display:
            stream.set_display_rotation(*display)
        for pixels in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")))
        file.mux(stream.encode())
    return path


def read(path, fps=None, size=(64, 64)):
    with open_video(path, fps, 30) as video:
        return map(np.array, zip(*video.fitted(lambda frame, aspect: fit_frame(frame, size, aspect)), strict=True))


def ramp(count):
    return [np.full((32, 32, 3), 20 + 5 * index, np.uint8) for index in range(count)]


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("squeeze", [1, 2])
def test_a_video_is_read_as_a_player_shows_it(tmp_path, turns, mirrored, squeeze):
    shown = np.pad(PICTURE, ((16, 16), (0, 0), (0, 0)))  # a portrait, of which the centre is kept
    stored = np.rot90(shown[:, ::-1] if mirrored else shown, -turns)[:, ::squeeze]
    _, frames = read(write(tmp_path / "a.mp4", [stored] * 2, aspect=Fraction(squeeze), display=(90 * turns, mirrored)))
    assert abs(frames - PICTURE).mean() < 3


@pytest.mark.parametrize("name", ["a.h264", "a.mp4", "a.mkv", "a.avi", "a.ts", "100%d #1.mov"])
@pytest.mark.parametrize("fps", [24, 60])
def test_every_container_keeps_the_rate_and_the_order(tmp_path, caplog, name, fps):
    times, frames = read(write(tmp_path / name, ramp(20), fps))
    np.testing.assert_allclose(times, np.arange(20) / fps, atol=1e-3)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), 20 + 5 * np.arange(20), atol=2.4)
    assert not caplog.records
    np.testing.assert_allclose(next(read(tmp_path / name, 10)), np.arange(20) / 10)


def test_a_file_that_is_cut_short_says_so(tmp_path, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    path = write(tmp_path / "a.mkv", noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(next(read(path))) < 30 and "cut short" in caplog.text


def save_images(folder, names):
    for name, pixels in zip(names, ramp(len(names)), strict=True):
        Image.fromarray(pixels * np.uint8([1, 0, 0])).save(folder / name)


@pytest.mark.parametrize(
    ("names", "pattern", "places"),
    [
        (["f8.png", "f9.png", "f10.PNG", "._f1.png"], "", [0, 1, 2]),
        (["0000.png", "0005.png", "0010.png", "0020.png"], "", [0, 1, 2, 4]),
        (["9.93.png", "9.97.png", "10.00.png"], "", [0, 1, 2]),
        (["l_01.png", "l_02.png", "r_01.png", "l_01_mask.png"], "l_%02d.png", [0, 1]),
        (["l_01.png", "l_02.png", "r_01.png"], "l_*", [0, 1]),
    ],
)
def test_numbered_images_are_put_in_order_and_in_time(tmp_path, names, pattern, places):
    save_images(tmp_path, names)
    times, frames = read(tmp_path / pattern, 10)
    np.testing.assert_allclose(times, np.array(places) / 10)
    assert frames[:, 0, 0].tolist() == [[20 + 5 * index, 0, 0] for index in range(len(places))]


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "1.jpg", exif=exif, quality=95)
    assert abs(list(read(tmp_path))[1] - PICTURE).mean() < 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no images"),
        (["l1.png", "r1.png"], "not one numbered series"),
        (["1.png", "1.jpg"], "same number"),
        (["1.png", "2.png", "3.png", "2024.png"], "jump after .*3.png"),
    ],
)
def test_images_that_are_not_one_video_are_refused(tmp_path, names, message):
    save_images(tmp_path, names)
    with pytest.raises(InputError, match=message):
        read(tmp_path)
