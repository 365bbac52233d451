"""A map's answers from depth images, against closed forms."""

from contextlib import closing

import numpy as np
import pytest

from tests.unreal_envs.fake import GROUND, WALL, WALL_TOP, yard
from tests.unreal_envs.rigging import CAMERA, attached, record, running
from trajectories.camera import Camera
from trajectories.rotations import gaze_rotations
from trajectories.simulator import Footage
from unreal_envs.simulator import AirSimSimulator

EYE = np.array([1, 2, GROUND - 1.5])
SOUTH = np.pi


def facing(yaw, *positions):
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = gaze_rotations([yaw], [0]), positions
    return poses


def yard_with_box(half, hollow):
    """A box about the origin. As in Unreal, a face shows from one side: a solid has none that look in."""

    def render(camera, pose, conditions):
        y, x = np.mgrid[: camera.height, : camera.width]
        rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(camera.intrinsics).T @ pose[:3, :3].T
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = (np.array([(-half, -half, -4), (half, half, 2)]) - pose[:3, 3]) / rays[..., None, :]
        enter, leave = ends.min(axis=2).max(axis=-1), ends.max(axis=2).min(axis=-1)
        box = np.where(enter > 0, enter, leave if hollow else np.inf)
        plain = yard(camera, pose, conditions)
        depth = np.minimum(plain.depth, np.where((enter < leave) & (leave > 0), box, np.inf))
        return Footage(plain.rgb, depth.astype(np.float32), plain.segmentation)

    return render


def true_distances(directions):
    units = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        ground, wall = (GROUND - EYE[2]) / units[:, 2], (WALL - EYE[0]) / units[:, 0]
        wall[~(EYE[2] + wall * units[:, 2] > WALL_TOP)] = -1
    return np.minimum(*(np.where(hit > 0, hit, np.inf) for hit in (ground, wall)))


def test_a_few_rays_are_exact_and_cost_a_capture_each(simulator):
    directions = np.array(
        [(1, 0, 0), (0, 0, 2), (0, 0, -1), (-1, 2, 0.3), (5, 0, -1.74), (5, 0, -1.76)]
    )  # the wall's top
    with running() as api:
        scene = simulator.enter(attached(api), 0)
        api.calls.clear()
        np.testing.assert_allclose(scene.raycast(EYE, directions), true_distances(directions), rtol=1e-3)
        assert len(api.calls) == 6
        assert scene.raycast(EYE, (1, 0, 0)) == pytest.approx(5, rel=1e-3)
        np.testing.assert_allclose(scene.ground([[0], [-3]], [1, 2, 3]), np.full((2, 3), -GROUND), atol=1e-3)


@pytest.mark.parametrize("camera", [Camera(), Camera(width=160, height=90, fov_deg=30)], ids=["default", "narrow"])
def test_any_number_of_rays_from_one_origin_cost_three_captures(camera):
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    with running(camera=camera) as api, closing(AirSimSimulator(camera)) as simulator:
        scene = simulator.enter(attached(api), 0)
        api.calls.clear()
        agree = np.isclose(scene.raycast(EYE, directions), true_distances(directions), rtol=3e-3)
        assert len(api.calls) == 3
    assert agree.mean() > 0.85 and agree[directions[:, 2] > 0.5 * np.linalg.norm(directions, axis=1)].all()


@pytest.mark.parametrize("yaw", [SOUTH, np.pi / 2 + 1e-3], ids=["backwards", "sideways"])
@pytest.mark.parametrize(("end", "clear"), [(WALL - 0.55, True), (WALL - 0.2, False), (WALL + 0.6, False)])
def test_a_path_keeps_from_a_wall_that_it_does_not_face(simulator, yaw, end, clear):
    poses = facing(yaw, *np.linspace((0, 0, -1), (end, 0, -1), 4))
    with running() as api:
        assert simulator.enter(attached(api), 0).is_clear(poses) is clear
        assert (record(simulator, poses, {}) is not None) is clear


@pytest.mark.parametrize(("radius", "clear"), [(2.5, True), (2.9, False), (4, False)])
def test_a_loop_is_checked_all_the_way_round(simulator, radius, clear):
    angles = np.linspace(0, 2 * np.pi, 40)
    loop = np.column_stack([radius * (1 - np.cos(angles)), radius * np.sin(angles), -np.ones(40)])
    with running() as api:
        assert simulator.enter(attached(api), 0).is_clear(facing(SOUTH, *loop)) is clear


@pytest.mark.parametrize("near", [0.5, 0])
def test_a_dive_into_the_ground_costs_one_capture(simulator, near):
    with running() as api:
        simulator.enter(attached(api, collision={"near": near}), 0)
        api.calls.clear()
        assert record(simulator, facing(0, *np.linspace((-40, 0, -2), (0, 0, GROUND + 0.5), 100)), {}) is None
        assert len(api.calls) == 1


def test_a_dive_is_found_quickly_over_a_lake_under_the_ground_and_a_flight_is_kept(simulator):
    def over_a_lake(camera, pose, conditions):
        raised = pose.copy()
        raised[2, 3] -= 20 * (pose[2, 3] > GROUND)  # from below, the ground is unseen
        return yard(camera, raised, conditions)

    with running(render=over_a_lake) as api:
        scene = simulator.enter(attached(api), 0)
        api.calls.clear()
        assert not scene.is_clear(facing(0, (-40, 0, -2), (0, 0, GROUND + 0.5)))
        assert len(api.calls) <= 6
        assert scene.is_clear(facing(0, (0, 0, -10), (10, 0, -10)))


def test_a_clip_in_the_open_costs_five_captures_more_than_its_frames(simulator):
    with running() as api:
        simulator.enter(attached(api, settle_frames=0), 0)
        api.calls.clear()
        assert record(simulator, facing(0, *np.linspace((0, 0, -1), (0.9, 0, -1), CAMERA.frames)), {})
        assert len(api.calls) == 5 + CAMERA.frames


@pytest.mark.parametrize("hollow", [False, True], ids=["solid", "room"])
def test_a_place_inside_a_house_is_rejected(simulator, hollow):
    with running(render=yard_with_box(4, hollow)) as api:
        scene = simulator.enter(attached(api, length=60, width=60), 0)
        assert not scene.is_clear(facing(0, (1, 0, -1)))
        assert scene.is_clear(facing(SOUTH, (-4.6, 0, -1)))


def test_rooms_are_kept_where_the_area_is_indoors(simulator):
    with running(render=yard_with_box(4, hollow=True)) as api:
        assert simulator.enter(attached(api), 0).is_clear(facing(0, (1, 0, -1)))
