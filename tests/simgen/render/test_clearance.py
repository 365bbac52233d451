import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from simgen.render.shot import Shot
from simgen.worlds.mesh import Material, Mesh
from simgen.worlds.shapes import box, panel, quads, sheet
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.paths.straight import Glide
from trajectories.trajectory import Trajectory

SOLID, SHEET = Material(), Material(two_sided=True)
GROUND = quads([[-50, -50, 0], [50, -50, 0], [50, 50, 0], [-50, 50, 0]], SOLID)


@pytest.mark.parametrize(
    ("obstacle", "heading_yaw", "heading_pitch", "height", "free"),
    [
        pytest.param(panel(9, 9, SHEET).moved(y=2.05), 0, 0, 1.5, True, id="stopping short of a wall"),
        pytest.param(panel(9, 9, SHEET).moved(y=1.95), 0, 0, 1.5, False, id="a wall within half a metre"),
        pytest.param(panel(9, 9, SHEET).moved(y=-1), math.pi, 0, 1.5, False, id="backwards through a wall"),
        pytest.param(panel(9, 9, SHEET).moved(y=-1.8), math.pi, 0, 1.5, True, id="backwards up to a wall"),
        pytest.param(box(0.1, 0.1, 3, SOLID).moved(0.7, -0.2), math.pi / 2, 0, 1.5, False, id="sideways past a pole"),
        pytest.param(box(12, 12, 6, SOLID).moved(0.3, 0.1, -1), 0, 0, 1.5, False, id="inside a house"),
        pytest.param(box(12, 12, 1, SOLID).moved(0.3, 0.1, 4), 0, 0, 1.5, True, id="under a roof"),
        pytest.param(box(1, 1, 1, SOLID).moved(30), math.pi, -1.5, 1, False, id="dipping under the ground"),
        pytest.param(box(1, 1, 1, SOLID).moved(30), 0, 0, -3, False, id="wholly under the ground"),
    ],
)
def test_paths_of_three_metres(scene_of, obstacle, heading_yaw, heading_pitch, height, free):
    scene = scene_of(World(meshes=[GROUND.moved(7, 3), obstacle]), frames=3, fps=2)
    poses = Glide(heading_yaw, heading_pitch, 0, 0, 3, height, 0).poses(np.zeros(3), 0, Camera(frames=3, fps=2).times)
    assert scene.is_clear(poses) == free


@given(st.integers(0, 10**6), st.sampled_from([0, 0.2, 2]))
def test_clearance_is_the_distance_that_least_squares_finds(scene_of, seed, length):
    rng = np.random.default_rng(seed)
    corners, ends = rng.normal(size=(3, 3)), rng.normal(size=3) + np.outer([-1, 1], rng.normal(size=3)) * length / 2
    # weights of at least 0 on the corners and the ends, each set held to a sum of 1
    system = np.vstack([np.vstack([corners, -ends]).T, [1e4, 1e4, 1e4, 0, 0], [0, 0, 0, 1e4, 1e4]])
    distance = nnls(system, [0, 0, 0, 1e4, 1e4])[1]
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, :3, 3] = ends[:, [1, 0, 2]] * [1, 1, -1]
    scene = scene_of(World(meshes=[Mesh.of(corners, SHEET)]))
    shot = Shot(scene.world, Camera(), Trajectory(np.arange(2.0), poses), {})
    assert min(stretch.clearance(20) for stretch in (*shot.stretches(), *shot.leaps())) == pytest.approx(
        distance, abs=1e-3
    )


def test_spots_are_even_over_the_floors(scene_of):
    small, large = box(1, 1, 1, SOLID).moved(-5), box(3, 1, 2, SOLID).moved(5)
    scene = scene_of(World(meshes=[small, large], floors=[small.corners[8:10], large.corners[8:10]]))
    rng = np.random.default_rng(0)
    north, east, down = np.transpose([scene.draw_spot(rng) for _ in range(2000)])
    np.testing.assert_allclose(down, np.where(east > 0, -2, -1))
    assert np.mean(east > 0) == pytest.approx(0.75, abs=0.03)
    assert (north.mean(), north.std()) == pytest.approx((0, 12**-0.5), abs=0.02)


@pytest.mark.parametrize(("north", "east"), [(0, 0), (1, 1), (-0.3, 0.3), (0, 0.7), (10, 0), (10, -10)])
def test_a_pose_under_an_edge_or_a_corner_knows_its_side(scene_of, north, east):
    """Poses that people type have round coordinates, as the corners of meshes do."""
    roof = box(6, 6, 1, SOLID).moved(z=4)
    scene, pose = scene_of(World(meshes=[sheet(80, 80, SOLID, cells=8), roof])), np.eye(4)
    for height, free in (-1.5, False), (1.5, True), (4.5, max(abs(north), abs(east)) > 3):
        pose[:3, 3] = north, east, -height
        assert scene.is_clear([pose], collision={"near": 0.2}) == free
