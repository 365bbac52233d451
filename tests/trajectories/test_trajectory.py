import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.labels import measure_labels, omega_without_roll, velocities
from trajectories.rotations import CAMERA_TO_BODY, gaze_angles, gaze_rotations, turned, turns_between
from trajectories.trajectory import Trajectory, checked_poses

SEEDS = st.integers(0, 10**6)


def helix(times, radius, rate, climb, roll_rate=0.0):
    """Round to the right at `rate`, looking level along the tangent."""
    angle = 0.7 + rate * times
    positions = np.column_stack([radius * np.sin(angle), -radius * np.cos(angle), -climb * times])
    return Trajectory.of(times, gaze_rotations(angle, 0, roll_rate * times), positions)


@given(SEEDS)
def test_rotations_agree_with_scipy(seed):
    angles = np.random.default_rng(seed).uniform(-1, 1, (6, 3)) * [np.pi, np.pi / 2, np.pi]
    rotations = gaze_rotations(*angles.T)
    np.testing.assert_allclose(rotations, Rotation.from_euler("ZYX", angles).as_matrix() @ CAMERA_TO_BODY, atol=1e-12)
    np.testing.assert_allclose(np.transpose(gaze_angles(rotations)), angles, atol=1e-9)
    turns = turns_between(rotations[:3], rotations[3:])
    expected = Rotation.from_matrix(rotations[:3]).inv() * Rotation.from_matrix(rotations[3:])
    np.testing.assert_allclose(turns, expected.as_rotvec(), atol=1e-9)
    np.testing.assert_allclose(turned(rotations[:3], turns), rotations[3:], atol=1e-9)


@given(SEEDS)
def test_interpolation_is_linear_and_slerp(seed):
    rng = np.random.default_rng(seed)
    times, rotations, positions = np.cumsum(rng.uniform(0.1, 1, 5)), Rotation.random(5, rng), rng.normal(size=(5, 3))
    asked = np.append(rng.uniform(times[0], times[-1], 7), times[[0, -1]])
    found = Trajectory.of(times, rotations.as_matrix(), positions).at(asked)
    np.testing.assert_allclose(found.rotations, Slerp(times, rotations)(asked).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(found.positions.T, [np.interp(asked, times, axis) for axis in positions.T], atol=1e-12)


@pytest.mark.parametrize("frames", [2, 3, 9, 10])
@pytest.mark.parametrize("climb", [0, 0.5], ids=["circle", "helix"])
def test_labels_and_velocities_of_a_helix(frames, climb):
    trajectory = helix(Camera(frames=frames).times, radius=4, rate=0.5, climb=climb).placed([3, -2, 1], 2.5)
    expected = {"heading_pitch": math.atan2(climb, 2), "yaw_rate": 0.5, "speed": math.hypot(2, climb), "omega_y": 0.5}
    labels = measure_labels(trajectory)
    assert labels == pytest.approx(dict.fromkeys(labels, 0) | expected, abs=1e-4)
    linear, angular = velocities(trajectory)
    np.testing.assert_allclose(linear, [[0, -climb, 2]] * frames, atol=3e-4 if frames > 2 else 0.02)
    np.testing.assert_allclose(angular, [[0, 0.5, 0]] * frames, atol=1e-9)


def test_rolling_clockwise_lowers_the_right_side_and_is_positive():
    trajectory = helix(Camera().times, radius=0, rate=0, climb=0, roll_rate=0.8)
    labels = measure_labels(trajectory)
    assert labels == pytest.approx(dict.fromkeys(labels, 0) | {"omega_z": 0.8}, abs=1e-9)
    assert trajectory.rotations[-1, 2, 0] > 0


def test_a_camera_that_looks_straight_down_still_has_a_yaw_rate():
    times = Camera().times
    labels = measure_labels(Trajectory.of(times, gaze_rotations(0.4 * times, -np.pi / 2), np.zeros(3)))
    assert (labels["yaw_rate"], labels["pitch_rate"], labels["omega_z"]) == pytest.approx((0.4, 0, 0.4), abs=1e-9)


@pytest.mark.parametrize("frames", [1, 2, 9])
def test_omega_follows_from_the_five_labels_even_at_a_low_frame_rate(frames):
    times = Camera(frames=frames, fps=0.5).times
    omega = omega_without_roll(gaze_rotations(3 * times, 0.3 + 0.1 * times), 3, 0.1)
    assert list(omega.values()) == pytest.approx([0.1, 3 * math.cos(0.3), -3 * math.sin(0.3)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.diag([1, 1, 1, np.nan]), "Pose 1.*NaN"),
        (np.diag([2, 2, 2, 1]), "Pose 1.*scaled"),
        (np.diag([1, -1, 1, 1]), "Pose 1.*mirrored"),
        (np.eye(4) + np.eye(4, k=-3), "Pose 1.*row 0, 0, 0, 1"),
    ],
)
def test_a_pose_that_is_not_rigid_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        checked_poses([np.eye(4), change])


@pytest.mark.parametrize("frames", [9, 10])
@pytest.mark.parametrize("pitch", [-math.pi / 2, math.pi / 2, 0.01 - math.pi / 2])
@pytest.mark.parametrize("pitch_rate", [-1, 1])
def test_a_gaze_that_tips_over_the_vertical_keeps_its_rates(frames, pitch, pitch_rate):
    times = Camera(frames=frames).times
    rotations = gaze_rotations(3 + 0.2 * times, pitch + pitch_rate * times)
    labels = measure_labels(Trajectory.of(times, rotations, np.zeros((frames, 3))))
    assert (labels["yaw_rate"], labels["pitch_rate"]) == pytest.approx((0.2, pitch_rate))
