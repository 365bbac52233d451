import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trajectories.camera import Camera
from trajectories.collision import Collision
from trajectories.errors import InputError
from trajectories.motion import MotionSettings
from trajectories.paths.straight import Glide

NORTH, EAST, DOWN = np.eye(3)
TIMES = Camera(frames=3, fps=1).times


def test_a_level_camera_facing_north_has_east_on_its_right():
    pose = Glide(0, 0, 0, 0, 0, 1.5, 0).poses(np.array([1.0, 2, 3]), 0, TIMES)[1]
    np.testing.assert_allclose(pose[:3].T, [EAST, DOWN, NORTH, [1, 2, 1.5]], atol=1e-12)


@pytest.mark.parametrize(
    ("motion", "travel", "gaze"),
    [
        (Glide(math.pi / 2, 0, 0, 0, 2, 1, 0), 2 * EAST, NORTH),
        (Glide(0, math.pi / 2, 0, 0, 2, 1, 0), -2 * DOWN, NORTH),
        (Glide(0, 0, math.pi / 2, 0, 2, 1, 0), 2 * NORTH, EAST),
        (Glide(0, 0, 0, math.pi / 2, 2, 1, 0), 2 * NORTH, -DOWN),
        (Glide(0, 0, 0, 0, 2, 1, math.pi / 2), -2 * DOWN, -DOWN),
    ],
    ids=["heading right", "heading up", "turning right", "turning up", "gazing up"],
)
def test_signs(motion, travel, gaze):
    _, now, after = motion.poses(np.zeros(3), 0, TIMES)
    np.testing.assert_allclose(after[:3, 3] - now[:3, 3], travel, atol=1e-12)
    np.testing.assert_allclose(after[:3, 2], gaze, atol=1e-12)


@given(st.integers(0, 10**6), st.floats(-3, 3), st.integers(1, 12))
def test_poses_are_rigid_without_roll_and_centred_on_the_spot(seed, yaw, frames):
    motion = MotionSettings().sample(seed)
    poses = motion.poses(np.array([5.0, -7, 2]), yaw, Camera(frames=frames).times)
    turns = poses[:, :3, :3]
    np.testing.assert_allclose(turns @ turns.swapaxes(1, 2), np.broadcast_to(np.eye(3), turns.shape), atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(turns), 1)
    np.testing.assert_allclose(turns[:, 2, 0], 0, atol=1e-12)
    np.testing.assert_allclose(poses[:, :3, 3].mean(axis=0), [5, -7, 2 - motion.height], atol=1e-12)


@pytest.mark.parametrize(
    ("key", "value", "law"),
    [
        ("speed", {"log_uniform": [0.1, 10]}, stats.loguniform(0.1, 10)),
        ("speed", {" Normal": [2, 0.3]}, stats.norm(2, 0.3)),
        ("yaw_rate_deg", {"uniform": [-90, 90]}, stats.uniform(-math.pi / 2, math.pi)),
        ("heading_yaw_deg", {"uniform": [0, 360]}, stats.uniform(-math.pi, math.tau)),
        ("heading_pitch_deg", {"von_mises": [20, 40]}, stats.vonmises(40, math.radians(20))),
    ],
)
def test_each_family_is_drawn_in_its_keys_units(key, value, law):
    settings = MotionSettings.parse({key: value})
    drawn = [getattr(settings.sample(index=index), key.removesuffix("_deg")) for index in range(600)]
    assert stats.kstest(drawn, law.cdf).pvalue > 0.005


def test_changing_one_key_leaves_the_others_values():
    changed = MotionSettings.parse({"speed": [1, 2], "height": 3})
    pairs = [(MotionSettings().sample(index), changed.sample(index)) for index in range(20)]
    assert {after.speed for _, after in pairs} == {1, 2}
    assert all(
        (before.heading_yaw, before.yaw_rate, 3) == (after.heading_yaw, after.yaw_rate, after.height)
        for before, after in pairs
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"speed": {"normal": [1, 1]}}, "15.9% of this distribution"),
        ({"heading_pitch_deg": {"von_mises": [0, 0.5]}}, "between -90 and 90"),
        ({"speed": {"uniform": [3, 1]}}, "low must be less"),
        ({"speed": {"log_uniform": [0, 1]}}, "above 0"),
        ({"speed": {"unifrom": [0, 1]}}, "Did you mean 'uniform'"),
        ({"speed": {"uniform": 3}}, r"\[low, high\]"),
        ({"speed": []}, "empty"),
        ({"speed": True}, "finite number"),
    ],
)
def test_a_wrong_distribution_is_explained(table, cause):
    with pytest.raises(InputError, match=cause):
        MotionSettings.parse(table)


def test_intrinsics_put_the_field_of_views_edge_half_a_pixel_beyond_the_last_centre():
    x, y, w = Camera(width=101, height=40, fov_deg=90).intrinsics @ [1, 0, 1]
    assert (x / w, y / w) == pytest.approx((100.5, 19.5))


@pytest.mark.parametrize(("row", "column", "hit"), [(28, 28, True), (83, 83, True), (27, 50, False), (50, 84, False)])
def test_only_the_central_half_counts_as_a_collision(row, column, hit):
    depth = np.full((3, 112, 112), np.inf)
    depth[2, row, column] = 0.49
    assert Collision().too_close(depth) == hit
