"""Loops, figures of eight and rolling paths, against Embree and against their own flow."""

import cv2
import numpy as np
import pytest
from embreex import mesh_construction, rtcore_scene

from simgen import Scene
from simgen.render.layout import FROM_NED
from simgen.worlds import Material, Model, World, blob, box, panel, sheet
from trajectories.camera import Camera
from trajectories.flow import occlusion_mask
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

GREY, SHEET = Material(colour=(0.5, 0.5, 0.5)), Material(colour=(0.5, 0.5, 0.5), two_sided=True)
FRAMES, NEAR = 120, 4
TURN = np.linspace(0, 2 * np.pi, FRAMES)


def along(north, east, roll=0.0, pitch=-0.1, height=1.6):
    """Looking where it goes."""
    yaw = np.arctan2(np.gradient(east), np.gradient(north))
    positions = np.column_stack(np.broadcast_arrays(north, east, -height))
    return Trajectory.of(np.arange(len(yaw)) / 30, gaze_rotations(yaw, pitch, roll), positions)


PATHS = {
    "loop": along(1.5 * np.sin(TURN), 1.5 * np.cos(TURN)),
    "eight": along(2.2 * np.sin(TURN), 1.1 * np.sin(2 * TURN)),
    "rolling": along(1.5 * (TURN - np.pi), 0.3 * np.sin(TURN), roll=TURN),
}


@pytest.fixture(scope="module", params=[(world, path) for world in ("neighborhood", "forest") for path in PATHS])
def filmed(request):
    scene, rng = Scene(request.param[0], 1), np.random.default_rng(0)
    placed = (PATHS[request.param[1]].placed(scene.draw_spot(rng), rng.uniform(0, 7)).poses for _ in range(2000))
    poses = next(filter(scene.is_clear, placed))
    return scene, poses, scene.render(poses, outputs=("depth", "flow"))


def embree_of(world, around, reach):
    """The world's own triangles, at their finest, with the models that stand within reach of a point."""
    triangles = [mesh.corners for mesh in world.meshes]
    for model, matrices, _ in world.placed:
        near = matrices[np.linalg.norm(matrices[:, :, 3] - around, axis=1) < reach]
        moved = np.einsum("nij,tcj->ntci", near[:, :, :3], model.mesh.corners) + near[:, None, None, :, 3]
        triangles.append(moved.reshape(-1, 3, 3))
    traced = rtcore_scene.EmbreeScene(robust=True)
    mesh_construction.TriangleMesh(traced, np.concatenate(triangles).astype("f4"))
    return traced


def trace(traced, pose, camera):
    rows, columns = np.mgrid[: camera.height, : camera.width].reshape(2, -1)
    pose = FROM_NED @ pose
    rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(camera.intrinsics).T @ pose[:3, :3].T
    hits = traced.run(np.tile(pose[:3, 3], (len(rays), 1)).astype("f4"), rays.astype("f4"), output=1)
    return np.where(hits["primID"] < 0, np.inf, hits["tfar"]), rays @ FROM_NED[:3, :3]


def test_depth_and_rays_agree_with_embree_on_the_worlds_own_triangles(filmed):
    """Far things are drawn as simpler stand-ins, so depth is exact only near the eye. Rays are exact everywhere."""
    scene, poses, footage = filmed
    traced = embree_of(scene.world.source, (FROM_NED @ poses[0])[:3, 3], 45)
    for frame in range(0, FRAMES, 17):
        expected, rays = trace(traced, poses[frame], Camera())
        lengths = np.linalg.norm(rays, axis=1)
        near, within = expected * lengths < NEAR, np.flatnonzero(expected * lengths < 25)[::40]
        assert np.isclose(footage.depth[frame].ravel(), expected, rtol=1e-3)[near].mean() > 0.99
        cast = scene.raycast(poses[frame, :3, 3], rays[within])
        assert np.isclose(cast, (expected * lengths)[within], rtol=1e-3).mean() > 0.99


def warping_residuals(footage, poses, camera):
    grid = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype("f4")
    rgb, hidden = footage.rgb.astype("f4"), occlusion_mask(footage.depth, poses, camera.intrinsics)
    for before, after, flow, seen in zip(rgb, rgb[1:], footage.flow, ~hidden, strict=False):
        warped = cv2.remap(after, np.nan_to_num(grid + flow), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        yield np.abs(warped - before)[seen].mean() / np.abs(after - before)[seen].mean()


def test_flow_explains_every_pair_of_frames(filmed):
    _, poses, footage = filmed
    assert max(warping_residuals(footage, poses, Camera())) < 0.35


def test_frames_come_one_at_a_time_as_they_do_together(filmed):
    scene, poses, _ = filmed
    np.testing.assert_array_equal(list(scene.frames(poses[:60])), scene.render(poses[:60]).rgb)


@pytest.mark.parametrize("radius", [0.6, 2, 15])
def test_a_wall_across_the_middle_of_a_loop_is_a_collision(scene_of, radius):
    loop = along(radius * np.sin(TURN), radius * (1 - np.cos(TURN))).poses[::7]  # from the origin and back
    wall = panel(0.7, 3, SHEET)
    assert not scene_of(World(meshes=[sheet(90, 90, GREY), wall.moved(2 * radius)])).is_clear(loop)
    assert scene_of(World(meshes=[sheet(90, 90, GREY), wall.moved(2 * radius + 2)])).is_clear(loop)


def test_a_thin_pole_between_two_far_poses_is_a_collision(scene_of):
    world = World(meshes=[sheet(200, 200, GREY)])
    world.place(Model(box(0.05, 0.05, 0.3, GREY)), [[0, 0, 1.5]])
    assert not scene_of(world).is_clear(along(np.array([-60, 60]), np.zeros(2)).poses)
    assert scene_of(world).is_clear(along(np.array([-60, 60]), np.ones(2)).poses)


def test_a_shadow_is_as_sharp_after_a_minute_as_in_a_short_clip(scene_of):
    scene = scene_of(World(meshes=[sheet(400, 400, GREY), box(2, 2, 0.1, GREY).turned(25).moved(0, 42, 4)]), fov_deg=90)
    poses = along(np.linspace(-42, 44, 300), np.zeros(300), pitch=-np.pi / 2, height=3).poses

    def blurred_pixels(frame):
        dark, light = np.quantile(frame[..., 1], [0.02, 0.5])
        assert light - dark > 30
        return np.count_nonzero(abs(frame[..., 1] - (dark + light) / 2) < 0.35 * (light - dark))

    short, long = (scene.render(some, conditions={"hour": 12.5, "cloud": 0}).rgb[-1] for some in (poses[-3:], poses))
    assert blurred_pixels(long) < 1.15 * blurred_pixels(short)


def test_detail_fades_in_and_does_not_pop(scene_of):
    """A ball whose stand-in is black, while the camera closes in on it."""
    ball = blob(np.ones(3), Material(), detail=3)
    world = World("void", meshes=[sheet(60, 60, Material(colour=(0, 0, 0)))])
    world.place(Model(ball, [(0.2, ball.tinted(0))]), [[0, 0, 1.6]])
    poses = along(np.linspace(-20, -3, 400), np.zeros(400), pitch=0).poses
    grey = scene_of(world, width=64, height=64, fov_deg=60).render(poses).rgb[:, 32, 32, 1].astype(int)
    assert grey[0] < 10 < 200 < grey[-1]
    assert np.abs(np.diff(grey)).max() < 15


@pytest.mark.parametrize("radius", [0.55, 3])
def test_each_side_of_a_sheet_has_its_own_light_all_the_way_round(scene_of, radius):
    scene = scene_of(World(meshes=[sheet(90, 90, GREY), panel(0.8, 3, SHEET)]), width=16, height=16, fov_deg=20)
    turn = TURN[::4] + 0.1
    positions = np.column_stack([-radius * np.cos(turn), -radius * np.sin(turn), np.full(len(turn), -1.5)])
    poses = Trajectory.of(turn, gaze_rotations(turn, 0), positions).poses
    together = scene.render(poses, conditions={"hour": 12.5}).rgb[:, 8, 8, 1].astype(int)
    alone = np.array([scene.render([pose], conditions={"hour": 12.5}).rgb[0, 8, 8, 1] for pose in poses])
    facing = np.abs(np.cos(turn)) > 0.5
    assert np.ptp(alone[facing]) > 25
    assert np.abs(together - alone)[facing].max() <= 2


def test_snow_falls_all_along_a_loop_and_for_as_long_as_one_stands(scene_of):
    scene = scene_of(World(meshes=[sheet(90, 90, GREY)]), fps=3)
    loop = along(20 * np.sin(TURN), 20 * np.cos(TURN), pitch=-0.6).poses
    for poses in loop, np.tile(loop[0], (FRAMES, 1, 1)):
        snowy, clear = (scene.render(poses, conditions={"snow": snow}).rgb.astype(int) for snow in (1, 0))
        flakes = (np.abs(snowy - clear).max(axis=3) > 8).sum(axis=(1, 2))
        assert flakes.min() > 0.5 * np.median(flakes) > 100
