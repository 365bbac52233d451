import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trajectories.camera import Camera
from trajectories.errors import InputError
from trajectories.flow import flow_from_depth, occlusion_mask
from trajectories.motion import MotionSettings
from trajectories.paths.straight import Glide

CAMERA = Camera(width=101, height=61, fov_deg=90, frames=2)
COLUMNS, ROWS = np.arange(101) - 50, np.arange(61)[:, None] - 30


def stepping(x=0, y=0, z=0):
    """Two poses whose axes are the camera's."""
    poses = np.array([np.eye(4), np.eye(4)])
    poses[1, :3, 3] = x, y, z
    return poses


def square_on(background, poses):
    """The depth of a square 1.5 m wide, 2 m ahead, before a wall or the sky."""
    frames = []
    for x, y, z in poses[:, :3, 3]:
        across, down = x + COLUMNS * (2 - z) / CAMERA.focal, y + ROWS * (2 - z) / CAMERA.focal
        frames.append(np.where(np.maximum(abs(across), abs(down)) < 0.75, 2 - z, background - z))
    return np.float32(frames)


def test_a_step_to_the_right_and_down_moves_the_image_left_and_up():
    flow = flow_from_depth(np.full((2, 61, 101), 5, np.float32), stepping(0.2, 0.1), CAMERA.intrinsics)
    assert flow.shape == (1, 61, 101, 2) and flow.dtype == np.float32
    assert np.allclose(flow, np.array([-0.2, -0.1]) * CAMERA.focal / 5, atol=1e-4)


def test_the_sky_moves_with_turning_alone():
    poses = Glide(0.4, 0.1, 1.5, 0, 50, 1.7, 0).poses(np.zeros(3), 1, CAMERA.times)
    flow = flow_from_depth(np.full((2, 61, 101), np.inf, np.float32), poses, CAMERA.intrinsics)
    expected = CAMERA.focal * np.tan(np.arctan(COLUMNS / CAMERA.focal) - 1.5 / CAMERA.fps) - COLUMNS
    assert np.allclose(flow[0, ..., 0], expected, atol=1e-4)


def test_what_passes_behind_the_camera_has_no_flow_and_is_masked():
    poses = stepping(z=3)
    depth = np.float32([square_on(9, poses)[0], np.full((61, 101), 6)])
    passed = np.isnan(flow_from_depth(depth, poses, CAMERA.intrinsics)[0]).all(axis=2)
    assert np.array_equal(passed, depth[0] == 2)
    assert occlusion_mask(depth, poses, CAMERA.intrinsics)[0][passed].all()


@given(st.tuples(*[st.floats(-0.4, 0.4)] * 3), st.sampled_from([2.5, 9, np.inf]))
def test_a_square_hides_what_it_should(step, background):
    poses, (x, y, z) = stepping(*step), step
    depth = square_on(background, poses)
    inverse_depth = 1 / depth[0].astype(float)
    u, v = (
        (pixel - shift * CAMERA.focal * inverse_depth) / (1 - z * inverse_depth)
        for pixel, shift in ((COLUMNS, x), (ROWS, y))
    )
    zoom = CAMERA.focal / (2 - z)
    past_the_square = np.maximum(abs(u + x * zoom), abs(v + y * zoom)) - 0.75 * zoom  # in pixels
    past_the_frame = np.maximum(abs(u) - 50.5, abs(v) - 30.5)
    expected = (past_the_frame > 0) | ((depth[0] > 2) & (past_the_square < 0))
    sure = (abs(past_the_square) > 0.501) & (abs(past_the_frame) > 1e-3)
    assert np.array_equal(occlusion_mask(depth, poses, CAMERA.intrinsics)[0][sure], expected[sure])


def test_the_least_step_hides_nothing():
    poses = stepping(0.001)
    assert not occlusion_mask(square_on(9, poses), poses, CAMERA.intrinsics).any()


@given(st.integers(0, 1000))
def test_level_ground_never_hides_itself(seed):
    poses = MotionSettings().sample(seed).poses(np.zeros(3), 0, CAMERA.times)
    descents = [(pose[2, 0] * COLUMNS + pose[2, 1] * ROWS) / CAMERA.focal + pose[2, 2] for pose in poses]
    depth = np.float32([np.where(d > 0, -p[2, 3] / d, np.inf) for d, p in zip(descents, poses, strict=True)])
    flow = flow_from_depth(depth, poses, CAMERA.intrinsics)[0]
    in_view = (abs(COLUMNS + flow[..., 0]) < 50.49) & (abs(ROWS + flow[..., 1]) < 30.49)
    off_the_horizon = abs(descents[0]) * CAMERA.focal > 1
    assert not occlusion_mask(depth, poses, CAMERA.intrinsics)[0][in_view & off_the_horizon].any()


@pytest.mark.parametrize("function", [flow_from_depth, occlusion_mask])
def test_lists_from_json_will_do_and_wrong_shapes_are_named(function):
    poses = stepping(0.3)
    depth = square_on(9, poses)
    from_lists = function(depth, poses.tolist(), CAMERA.intrinsics.tolist())
    assert np.array_equal(from_lists, function(depth, poses, CAMERA.intrinsics))
    with pytest.raises(InputError, match=r"not \(1, 2, 61, 101\)"):
        function(depth[None], poses, CAMERA.intrinsics)
