import hashlib
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import simgen
from trajectories.errors import InputError
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

EPOCH, SPEED, TURN, PITCH = 1.7e9, 1.2, 0.5, -0.2
TINY = {"camera.width": 16, "camera.height": 16}


def circle(times):
    """A walker who turns right, looks a little down, and nods so that no two windows are alike."""
    positions = SPEED / TURN * np.column_stack([np.sin(TURN * times), -np.cos(TURN * times), 0 * times])
    return Trajectory.of(times, gaze_rotations(TURN * times, PITCH + 0.05 * np.sin(times)), positions)


def save(file, times, epoch=0.0):
    path, z_up = circle(times), np.diag([1, -1, -1])
    rows = np.column_stack(
        [times + epoch, path.positions @ z_up, Rotation.from_matrix(z_up @ path.rotations).as_quat()]
    )
    np.savetxt(file, rows, "%.12f", header="timestamp tx ty tz qx qy qz qw")
    return file


class Plain:
    def draw_spot(self, rng):
        return rng.uniform(-50, 50, 3)


def placed(config, split, index, place=0):
    motion = config.motion.sample(config.seed, split, index)
    return motion.place(Plain(), np.random.default_rng(place), config.camera.times)


def load(path, **overrides):
    return simgen.load_config(overrides={"motion.path": str(path)} | overrides)


def relative(poses):
    return np.linalg.inv(poses[0]) @ poses


@pytest.mark.parametrize(("rate", "tolerance"), [(30, 1e-6), (120, 1e-6), (100, 2e-5)])
def test_a_window_has_the_relative_poses_and_the_tilt_of_the_file(tmp_path, rate, tolerance):
    config = load(save(tmp_path / "walk.txt", np.arange(10 * rate) / rate, EPOCH))
    for index in range(10):
        path, known, *_ = placed(config, "train", index)
        truth = circle(known["recording_start"] - EPOCH + np.arange(10) / 30)
        np.testing.assert_allclose(relative(path.poses), relative(truth.poses), atol=tolerance)
        np.testing.assert_allclose(path.rotations[:, 2], truth.rotations[:, 2], atol=tolerance)
        assert [known["speed"], known["yaw_rate"], known["heading_yaw"]] == pytest.approx([SPEED, TURN, 0], abs=1e-3)
        spot = Plain().draw_spot(np.random.default_rng(0))
        np.testing.assert_allclose(path.positions[4:6].mean(axis=0), spot - [0, 0, known["height"]], atol=1e-9)


def test_a_rejected_place_keeps_the_window(tmp_path):
    config = load(save(tmp_path / "walk.txt", np.arange(300) / 30))
    first, second = (placed(config, "train", 3, place) for place in range(2))
    assert first.labels == second.labels and not np.allclose(first.trajectory.rotations, second.trajectory.rotations)
    np.testing.assert_allclose(relative(first.trajectory.poses), relative(second.trajectory.poses), atol=1e-9)


@given(st.integers(15, 40), st.integers(15, 40), st.integers(20, 70), st.integers(2, 3))
def test_splits_share_no_row_and_no_window_crosses_a_gap(tmp_path_factory, val, test, gap, frames):
    times = np.delete(np.arange(100), range(gap, gap + 3)) / 10
    keys = {"splits.val": val / 100, "splits.test": test / 100, "camera.frames": frames, "camera.fps": 7}
    config = load(save(tmp_path_factory.mktemp("gap") / "walk.txt", times), **keys)
    used = []
    for split in "train", "val", "test":
        starts = {round(10 * placed(config, split, index).known["recording_start"]) for index in range(12)}
        used.append({start + row for start in starts for row in range(int((frames - 1) * 10 / 7) + 2)})
    assert max(used[0]) < min(used[1]) and max(used[1]) < min(used[2])
    assert set.union(*used) <= set(np.round(10 * times))


def test_a_folder_is_drawn_from_by_time_whatever_the_rates(tmp_path):
    save(tmp_path / "a.txt", np.arange(1000) / 100)
    save(tmp_path / "B.CSV", np.arange(300) / 10)
    (tmp_path / "README.md").write_text("Two walks")
    config = load(tmp_path, splits={"val": 0, "test": 0})
    names = [placed(config, "train", index).known["recording"] for index in range(400)]
    assert names.count("a.txt") / 400 == pytest.approx(0.25, abs=0.06)


def test_what_cannot_be_replayed_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="has no recordings"):
        load(tmp_path)
    file = save(tmp_path / "walk.txt", np.arange(60) / 30)
    with pytest.raises(InputError, match=r"lasts 0\.3 s, but the val split's part"):
        load(file)
    with pytest.raises(InputError, match="does not use speed"):
        load(file, **{"motion.speed": 1})
    with pytest.raises(InputError, match="does not use recording"):
        load("straight", **{"motion.recording.rate": 10})
    save(tmp_path / "walk (copy).txt", np.arange(60) / 30)
    with pytest.raises(InputError, match="is a copy of"):
        load(tmp_path)


def test_a_recording_is_found_beside_its_configuration_and_travels_with_it(tmp_path):
    file = save(tmp_path / "walk.txt", np.arange(300) / 30)
    (tmp_path / "c.toml").write_text('[motion]\npath = "walk.txt"\nrecording.max_gap = 1')
    config = simgen.load_config(tmp_path / "c.toml")
    assert simgen.load_config(config) == config
    file.unlink()
    assert placed(pickle.loads(pickle.dumps(config)), "val", 5).labels == placed(config, "val", 5).labels


def test_a_corpus_knows_its_recording_by_name_and_hash(tmp_path):
    file, out = save(tmp_path / "walk.txt", np.arange(300) / 30), tmp_path / "corpus"
    options = {"world": "dots", "overrides": TINY | {"motion.path": str(file)}}
    manifest = simgen.generate(out, clips=10, workers=1, progress=False, **options)
    motion = manifest.config["motion"]
    assert (motion["path"], motion["sha256"]) == (
        "walk.txt",
        {"walk.txt": hashlib.sha256(file.read_bytes()).hexdigest()},
    )
    assert str(tmp_path) not in json.dumps(manifest.config)

    few, more = ({clip.key: clip for clip in simgen.clips(clips=count, **options)} for count in (4, 10))
    for key, clip in few.items():
        assert clip.info == more[key].info and np.array_equal(clip.rgb, more[key].rgb)
        truth = circle(clip.info["recording_start"] + np.arange(10) / 30)
        np.testing.assert_allclose(relative(np.array(clip.info["poses"])), relative(truth.poses), atol=1e-8)

    save(file, np.arange(301) / 30)
    with pytest.raises(InputError, match="sha256"):
        simgen.generate(out, clips=20, workers=1, progress=False, **options)
