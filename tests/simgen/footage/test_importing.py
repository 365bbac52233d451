import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgen
from dorsalnet import Lens
from shards.dataset import ClipDataset
from simgen.config.corpus import Splits
from simgen.footage import cutting
from simgen.video import write_video
from trajectories.errors import InputError
from trajectories.labels import measure_labels
from trajectories.recordings.axes import axes_matrix

LENS = Lens(fov_deg=80)
TIMES = np.arange(60) / 25
TRACKED = np.arange(-0.5, 3, 0.01)
ALL_TEST = {"splits": {"val": 0, "test": 1}}


@pytest.fixture(scope="module")
def film(stroll):
    return stroll.film(TIMES, 160, 120, 80)


def assert_true_to_the_stroll(corpus, stroll, clock=0.0, split="test"):
    """Labels and frames are those of the path itself, at each clip's times."""
    dataset = ClipDataset(corpus, split)
    camera = dataset.camera
    for index in range(len(dataset)):
        info = dataset.info(index)
        times = info["recording_start"] - clock + np.arange(camera.frames) / camera.fps
        for name, value in measure_labels(stroll.path(times)).items():
            assert info[name] == pytest.approx(value, abs=5e-3)
    expected = stroll.film(times, camera.width, camera.height, camera.fov_deg).astype(float)
    found = np.asarray(dataset.read(index)["rgb"])
    assert (
        np.abs(found - expected).mean() < 0.55 * np.abs(found[1:] - expected[:-1]).mean()
    )  # nearer than the next frame
    return dataset


def test_a_video_becomes_an_ordinary_corpus(stroll, film, cli, tmp_path):
    video, poses = write_video(tmp_path / "walk.mkv", film, 25), stroll.write_poses(tmp_path / "walk.txt", TRACKED)
    ran = cli(
        "import", video, tmp_path / "corpus", "--poses", poses, "--fov", 80, "--set", "stride=2", "--codec", "npy"
    )
    assert ran.returncode == 0, ran.stderr
    simgen.verify(tmp_path / "corpus")
    starts = []
    for split in "train", "val", "test":
        dataset = assert_true_to_the_stroll(tmp_path / "corpus", stroll, split=split)
        starts.append(dataset.column("recording_start"))
    assert dataset.camera.model_dump() == {"width": 112, "height": 84, "fov_deg": 80, "frames": 10, "fps": 25}
    assert starts[0].max() + 9.5 / 25 < starts[1].min() and starts[1].max() + 9.5 / 25 < starts[2].min()
    simgen.inspect(tmp_path / "corpus", tmp_path / "report.html")


def test_images_are_matched_by_their_times_and_no_clip_spans_a_gap(stroll, film, tmp_path):
    (tmp_path / "rgb").mkdir()
    for time, frame in zip(np.delete(TIMES, 12), np.delete(film, 12, 0), strict=True):
        cv2.imwrite(str(tmp_path / "rgb" / f"{1403636579_000000000 + round(time * 1e9)}.png"), frame[..., ::-1])
    poses = stroll.write_poses(tmp_path / "walk.txt", TRACKED[(TRACKED < 1.3) | (TRACKED > 1.5)], 1403636579)
    simgen.import_footage(tmp_path / "rgb", tmp_path / "corpus", poses, lens=LENS, overrides=ALL_TEST | {"stride": 1})
    dataset = assert_true_to_the_stroll(tmp_path / "corpus", stroll, 1403636579)
    firsts = np.round((dataset.column("recording_start") - 1403636579) * 25)
    assert firsts.tolist() == [0, 1, 2, *range(13, 24), *range(38, 51)]


def test_another_rate_is_interpolated(stroll, film, tmp_path):
    poses, overrides = stroll.write_poses(tmp_path / "walk.txt", TRACKED), ALL_TEST | {"camera.fps": 30}
    simgen.import_footage(film, tmp_path / "corpus", poses, lens=LENS, fps=25, overrides=overrides)
    assert assert_true_to_the_stroll(tmp_path / "corpus", stroll).camera.fps == 30


def test_poses_without_times_have_a_row_for_each_frame(stroll, film, tmp_path):
    keys = {"format": "matrix", "axes": "right-down-forward", "up": "-z", "length_unit": "m"}
    options = {"lens": LENS, "fps": 25, "overrides": ALL_TEST | {"motion.recording": keys}}
    np.savetxt(poses := tmp_path / "poses.txt", stroll.path(TIMES).poses.reshape(-1, 16))
    simgen.import_footage(film, tmp_path / "corpus", poses, **options)
    assert_true_to_the_stroll(tmp_path / "corpus", stroll)
    with pytest.raises(InputError, match="60 rows do not match the 59 frames"):
        simgen.import_footage(film[1:], tmp_path / "other", poses, **options)


@pytest.mark.parametrize("axes", ["right-up-back", "forward-left-up", "forward-right-down", "left-up-forward"])
def test_wrong_axes_are_refused_and_those_named_give_true_labels(stroll, film, tmp_path, axes):
    turn = np.eye(4)
    turn[:3, :3] = axes_matrix(axes).T
    poses = stroll.write_poses(tmp_path / "walk.txt", TRACKED, change=lambda poses: poses @ turn)
    with pytest.raises(InputError, match=f"is left with --set motion.recording.axes={axes}."):
        simgen.import_footage(film, tmp_path / "corpus", poses, lens=LENS, fps=25)
    assert not (tmp_path / "corpus").exists()
    overrides = ALL_TEST | {"motion.recording.axes": axes}
    simgen.import_footage(film, tmp_path / "corpus", poses, lens=LENS, fps=25, overrides=overrides)
    assert_true_to_the_stroll(tmp_path / "corpus", stroll)


@pytest.mark.parametrize(
    ("written", "options", "words"),
    [
        ({"change": np.linalg.inv}, {}, "map the world to a camera with the axes right-down-forward"),
        ({"change": lambda poses: poses[::-1].copy()}, {}, "disagree with the images"),
        ({"clock": 1000}, {}, "--start 1000.0"),
        ({"clock": 1000}, {"overrides": {"check": False}}, "first frame's time with --start"),
        ({}, {"start": 50}, "No clip has poses throughout"),
        ({}, {"lens": Lens(fov_deg=50)}, "--fov (7[6-9]|8[0-4])"),
        ({}, {"lens": None}, "--fov DEG"),
        ({}, {"fps": None}, "states no frame rate"),
        ({}, {"overrides": {"camera.frames": 61}}, "no 61 frames in a row"),
        ({}, {"overrides": {"motion.speed": 1}}, "unknown key 'speed'"),
    ],
)
def test_a_mistake_is_named(stroll, film, tmp_path, written, options, words):
    poses = stroll.write_poses(tmp_path / "walk.txt", TRACKED, **written)
    with pytest.raises(InputError, match=words):
        simgen.import_footage(film, tmp_path / "corpus", poses, **{"lens": LENS, "fps": 25} | options)
    assert not (tmp_path / "corpus").exists()


def test_blank_footage_is_imported_only_unchecked(stroll, film, tmp_path):
    arguments = 0 * film, tmp_path / "corpus", stroll.write_poses(tmp_path / "walk.txt", TRACKED)
    with pytest.raises(InputError, match="cannot be checked"):
        simgen.import_footage(*arguments, lens=LENS, fps=25)
    assert simgen.import_footage(*arguments, lens=LENS, fps=25, overrides={"check": False}).clips


def test_a_lost_shard_is_made_again_but_not_from_other_footage(stroll, film, tmp_path):
    arguments = tmp_path / "corpus", stroll.write_poses(tmp_path / "walk.txt", TRACKED)
    options = {"lens": LENS, "fps": 25, "overrides": {"shard_size": 2, "camera.width": 32}}
    first = simgen.import_footage(film, *arguments, **options)
    (tmp_path / "corpus" / "train-000001.tar").unlink()
    with pytest.raises(InputError, match="other settings"):
        simgen.import_footage(film[..., ::-1], *arguments, **options)
    assert simgen.import_footage(film, *arguments, **options).identity() == first.identity()


@given(st.integers(30, 400), st.integers(2, 12), st.integers(1, 12), st.floats(10, 60), st.integers(0, 5), st.randoms())
def test_no_frame_serves_two_splits(count, frames, stride, fps, tenths, random):
    times = np.cumsum([random.uniform(0.9, 1.1) / 30 for _ in range(count)])
    before, after = cutting.sources(times, cutting.clip_times(times, frames, fps, stride), fps)
    splits = cutting.split_clips(before, after, Splits(val=tenths / 10, test=0.2))
    used = [set(np.r_[before[chosen], after[chosen]].ravel()) for chosen in splits.values()]
    assert sum(map(len, used)) == len(set.union(*used))


@pytest.mark.parametrize("rate", [5, 24, 29.97, 30, 59.94, 240])
def test_the_rate_is_found_from_rounded_time_stamps(rate):
    assert cutting.usual_rate(np.round(np.delete(np.arange(6000), 70) / rate, 3)) == rate


def test_real_footage_is_accepted_only_with_its_own_axes(test_data, tmp_path):
    folder, lens = test_data / "footage/hololens", Lens(intrinsics=(247.8, 247.8, 134.5, 84.35))

    def run(axes):
        keys = {"motion.recording": {"format": "matrix", "axes": axes, "up": "y", "length_unit": "m"}}
        return simgen.import_footage(
            folder / "images", tmp_path, folder / "poses.txt", lens=lens, fps=5, overrides=keys
        )

    with pytest.raises(InputError, match="axes=right-down-forward"):
        run("right-up-back")
    assert run("right-down-forward").clips > 60
