"""The renderer against closed-form geometry."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgen.render.light import sun_direction
from simgen.worlds.mesh import Material, Mesh, Texture
from simgen.worlds.shapes import blob, panel, quads
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.conditions import Conditions
from trajectories.paths.straight import Glide

GREY = Material(colour=(0.5, 0.5, 0.5))
SHEET = Material(colour=(0.5, 0.5, 0.5), two_sided=True)
NOON = Conditions(hour=12.5, cloud=0).draw(0)


def ground(material=GREY, half=500):
    return quads([[-half, -half, 0], [half, -half, 0], [half, half, 0], [-half, half, 0]], material)


def still(height, pitch=0.0, yaw=0.0, north=0.0, east=0.0):
    return Glide(0, 0, 0, 0, 0, height, pitch).poses(np.array([north, east, 0]), yaw, np.zeros(1))


def pixel_rays(camera, pose):
    """North, east, down, through each pixel's centre to depth 1."""
    rows, columns = np.mgrid[: camera.height, : camera.width]
    return np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(camera.intrinsics).T @ pose[:3, :3].T


@given(
    st.integers(2, 90),
    st.integers(2, 90),
    st.floats(5, 170),
    st.floats(-1.5, 1.5),
    st.floats(-3, 3),
    st.floats(0.05, 9),
)
def test_depth_of_the_ground_and_a_wall(scene_of, width, height, fov, pitch, yaw, eye):
    world = World(meshes=[ground(), panel(1000, 500, SHEET).moved(y=12)])
    scene = scene_of(world, width=width, height=height, fov_deg=fov, frames=1)
    poses = still(eye, pitch, yaw)
    depth, rays = (
        scene.render(poses, outputs="depth").depth[0],
        pixel_rays(Camera(width=width, height=height, fov_deg=fov), poses[0]),
    )
    inverse_depth = np.maximum(np.maximum(rays[..., 2] / eye, rays[..., 0] / 12), 0)
    inland = inverse_depth * 300 > np.linalg.norm(rays, axis=2)
    np.testing.assert_allclose(1 / depth[inland], inverse_depth[inland], rtol=2e-3)
    assert np.isposinf(depth[(rays[..., 0] < -1e-3) & (rays[..., 2] < -1e-3)]).all()


def test_no_sample_slips_between_triangles(scene_of):
    ball = blob(np.full(3, 40.0), Material(two_sided=True), np.random.default_rng(0), 5)
    scene = scene_of(World("void", meshes=[ball]), width=300, height=300, frames=1)
    for yaw in range(6):
        scene.render(still(1, yaw / 5, yaw))
        (renderer,) = scene._renderers.values()
        assert (renderer.samples.ids >= 0).all()


def test_an_edge_covers_the_share_of_a_pixel_that_it_should(scene_of):
    """A white sheet on black, whose edge stands a known way through column 4, seen through the lens."""
    for quarters in range(5):
        sheet = panel(20, 40, Material(colour=(1.9, 1.9, 1.9))).moved(-10 + quarters / 4, 4, -20)
        frame = (
            scene_of(World("void", meshes=[sheet]), width=8, height=8, fov_deg=90)
            .render(still(0), conditions=NOON)
            .rgb[0]
        )
        np.testing.assert_allclose(
            frame[3, 3:6, 1], np.convolve([255, 255, 255 * quarters / 4, 0, 0], [1, 6, 1], "valid") / 8, atol=1
        )


def test_a_fine_texture_fades_to_its_mean_and_does_not_shimmer(scene_of):
    squares = Texture(np.kron(np.indices((2, 2, 1)).sum(axis=0) % 2 * 120 + 20, np.ones((32, 32, 3))).astype(np.uint8))
    scene = scene_of(World("void", meshes=[ground(Material(texture=squares, repeat=0.5))]), fov_deg=90)
    grey = scene.render(Glide(0.3, 0, 0.2, 0, 2, 1.5, 0).poses(np.zeros(3), 0.4, Camera().times), conditions=NOON).rgb[
        ..., 1
    ]
    assert grey[:, -8:].std() > 25
    assert np.ptp(grey[:, 58:66]) <= 2


@pytest.mark.parametrize("hour", [9.8, 12.5, 15])
def test_a_shadow_falls_away_from_the_sun(scene_of, hour):
    ball = blob(np.full(3, 0.6), GREY, detail=2).moved(z=4)
    scene = scene_of(World(meshes=[ground(), ball]), width=160, height=160, frames=1)
    poses = still(3, -math.pi / 2)
    grey = scene.render(poses, conditions=NOON | {"hour": hour}).rgb[0, ..., 1]
    rays = pixel_rays(Camera(width=160, height=160), poses[0])[grey < np.median(grey) * 0.85]
    east, north, up = sun_direction(hour)
    np.testing.assert_allclose(3 * rays[:, :2].mean(axis=0), np.array([north, east]) * -4 / up, atol=0.15)
    assert np.sign(round(east, 6)) == np.sign(12.5 - hour)


def test_depth_sees_through_the_holes_of_a_cut_out(scene_of):
    image = np.full((64, 64, 4), 255, np.uint8)
    image[:, 32:, 3] = 0
    corners = panel(8, 8, SHEET).moved(4, 4).corners
    screen = Mesh.of(corners, Material(texture=Texture(image)), uv=corners[..., [0, 2]] / 8)
    scene = scene_of(World(meshes=[screen]), width=32, height=32, fov_deg=90)
    depth = scene.render(still(4, east=4), outputs="depth").depth[0]
    np.testing.assert_allclose(depth[:, :16], 4, rtol=1e-5)
    assert np.isposinf(depth[:, 16:]).all()
