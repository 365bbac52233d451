"""Fisheyes, panoramas and eyes, as the embedded renderer draws them."""

import cv2
import numpy as np
import pytest

from simgen import Scene
from simgen.render.layout import FROM_NED
from simgen.render.moving import Parts
from simgen.render.resampling import resample
from simgen.render.shot import Shot
from simgen.simulator import EmbeddedSimulator
from simgen.worlds import Material, Model, World, blob, box, sheet
from simgen.worlds.materials import BRICK, GRASS
from tests.simgen.render.test_paths import embree_of
from trajectories.camera import Camera
from trajectories.conditions import Conditions
from trajectories.distributions import stream
from trajectories.faces import faces_of
from trajectories.flow import flow_from_depth, occlusion_mask
from trajectories.rotations import gaze_rotations
from trajectories.simulator import CLASSES, OUTSIDE
from trajectories.trajectory import Trajectory

PANORAMA = Camera(projection="equirectangular", width=256, height=128)
WIDE = [PANORAMA, *(Camera(projection="fisheye", height=100, fov_deg=fov) for fov in (110, 180, 230))]
STEREO = [{"name": "left", "position": [-0.1, 0, 0]}, {"name": "right", "position": [0.1, 0, 0]}]
NAMES = [f"{camera.projection}{camera.fov_deg:g}" for camera in WIDE]


@pytest.fixture(scope="module")
def yard():
    """Balls and boxes all around and overhead, at one level of detail."""
    world, rng = World(), stream(0)
    world.add(sheet(400, 400, GRASS))
    world.stand_on(sheet(2, 2, GRASS))
    points = rng.uniform([-8, -8, 0], [8, 8, 6], (150, 3))
    points = points[np.linalg.norm(points - [0, 0, 1.5], axis=1) > 2.5]
    world.place(Model(blob(np.full(3, 0.5), BRICK, detail=2)), points[::2])
    world.place(Model(box(0.2, 1.5, 1, BRICK)), points[1::2], turn=rng.uniform(0, 360, len(points) // 2))
    return Scene(world)


def path(yaws, pitch=0.0, step=(0, 0, 0)):
    positions = np.outer(np.arange(len(yaws)), step) - [0, 0, 1.5]
    return Trajectory.of(np.arange(len(yaws)) / 30, gaze_rotations(yaws, pitch), positions).poses


def warped(image, shift, wraps=False):
    grid = np.dstack(np.meshgrid(*map(np.arange, image.shape[1::-1])))
    border = cv2.BORDER_WRAP if wraps else cv2.BORDER_REPLICATE
    return cv2.remap(image.astype("f4"), np.nan_to_num(grid + shift).astype("f4"), None, cv2.INTER_CUBIC, None, border)


def left_by_warping(before, after, flow, seen, wraps=False):
    return np.abs(warped(after, flow, wraps) - before)[seen].mean() / np.abs(after - before.astype("f4"))[seen].mean()


@pytest.mark.parametrize("camera", WIDE, ids=NAMES)
def test_range_is_embrees_on_every_pixels_own_ray(yard, camera):
    poses, shown = path([0.3], 0.2), np.isfinite(camera.lens.rays[..., 0])
    footage, pose = yard.render(poses, camera, outputs=("depth", "segmentation")), FROM_NED @ poses[0]
    rays = (camera.lens.rays[shown] @ pose[:3, :3].T).astype("f4")
    hits = embree_of(yard.world.source, pose[:3, 3], 99).run(
        np.tile(pose[:3, 3].astype("f4"), (len(rays), 1)), rays, output=1
    )
    expected = np.where(hits["primID"] < 0, np.inf, hits["tfar"])
    assert np.isclose(footage.depth[0][shown], expected, rtol=1e-3).mean() > 0.9995
    assert np.array_equal(footage.segmentation[0][shown] == CLASSES.index("sky"), np.isinf(footage.depth[0][shown]))
    assert np.isnan(footage.depth[0][~shown]).all() and not footage.rgb[0][~shown].any()
    assert np.array_equal(footage.segmentation[0] == OUTSIDE, ~shown)


@pytest.mark.parametrize("columns", [1, 13, 64])
def test_a_pure_turn_shifts_a_panorama_by_whole_columns(columns):
    scene = Scene("neighborhood")
    poses = path([0, columns * 2 * np.pi / 256])
    poses[:, :3, 3] += scene.draw_spot(stream(0))
    footage = scene.render(poses, PANORAMA, outputs=("depth", "flow"))
    assert np.abs(footage.flow - [-columns, 0]).max() < 1e-3
    assert np.isclose(np.roll(footage.depth[1], columns, 1), footage.depth[0], rtol=1e-3).mean() > 0.999
    errors = np.abs(np.roll(footage.rgb[1], columns, 1) - footage.rgb[0].astype(float))
    assert errors.mean() < (0.2 if columns == 64 else 2)
    assert errors.mean(axis=(0, 2)).max() < 4 and errors.mean(axis=(1, 2)).max() < 8  # no column or row stands out


@pytest.mark.parametrize("camera", WIDE, ids=NAMES)
def test_flow_explains_the_next_frame(yard, camera):
    poses = path([0, 0.03], step=(0.08, 0.05, 0))
    footage = yard.render(poses, camera, outputs=("depth", "flow"))
    seen = ~occlusion_mask(footage.depth, poses, camera.lens)[0]
    assert 0.9 < seen[np.isfinite(camera.lens.rays[..., 0])].mean() < 1
    assert np.array_equal(np.isnan(footage.flow[0]), np.isnan(camera.lens.rays[..., :2]))
    assert left_by_warping(*footage.rgb, footage.flow[0], seen, camera.lens.wraps) < 0.35


@pytest.mark.parametrize("camera", WIDE, ids=NAMES)
def test_the_kernel_filters_as_the_weights_do(camera):
    faces = faces_of(camera)
    views = stream(0).choice(np.uint8([0, 90, 255]), (len(faces.turns) * faces.camera.width, faces.camera.width, 3))
    (found,) = resample(views, camera, np.empty((1, camera.height, camera.width, 3), np.uint8))
    assert np.abs(found - faces.colours(views).astype(int)).max() <= 1


def test_the_right_eye_is_the_left_one_warped_by_its_disparity(yard):
    camera = Camera(fov_deg=70, eyes=STEREO)
    footage = yard.render(path([1.0], -0.2), camera, outputs=["depth"])
    left, right = footage.eye("left"), footage.eye("right")
    disparity = np.dstack([camera.focal * 0.2 / right.depth[0], np.zeros((112, 112))])
    across = np.stack([footage.eyes["right"][0], footage.eyes["left"][0]])
    seen = ~occlusion_mask(footage.depth[::-1, 0], across, camera.intrinsics)[0]
    assert left_by_warping(right.rgb[0], left.rgb[0], disparity, seen) < 0.15


@pytest.mark.parametrize("projection", ["pinhole", "fisheye"])
def test_each_eye_sees_what_a_lone_camera_at_its_poses_does(yard, projection):
    eyes = [STEREO[0] | {"yaw_deg": -60, "pitch_deg": 20}, STEREO[1]]
    table, poses = {"projection": projection, "width": 48, "height": 40}, path([0, 0.1, 0.2], step=(0.1, 0, 0))
    outputs, point = ("depth", "flow", "segmentation"), poses[1, :3, 3] + 2 * poses[1, :3, 2]
    overcast = {"cloud": 1}  # a lone camera's shadow maps lie elsewhere
    both = yard.render(poses, table | {"eyes": eyes}, overcast, outputs, fixation=point)
    for name, own in both.eyes.items():
        alone, eye = yard.render(own, table, overcast, outputs), both.eye(name)
        assert np.abs(alone.rgb - eye.rgb.astype(int)).mean() < 0.5
        for output in outputs:
            assert np.isclose(getattr(alone, output), getattr(eye, output), 1e-3, 1e-3, True).mean() > 0.999
    row = np.stack(list(yard.frames(poses, table | {"eyes": eyes}, overcast, fixation=point)))
    assert np.array_equal(row, np.concatenate(both.rgb, axis=2))


@pytest.mark.parametrize("projection", ["pinhole", "fisheye", "equirectangular"])
def test_flow_follows_a_moving_ball_in_every_eye(yard, projection):
    camera, poses = Camera(projection=projection, width=128, height=64, eyes=STEREO), path([0, 0.02], step=(0.03, 0, 0))
    matrices, shift = np.tile(np.eye(4), (1, 2, 1, 1)), np.array([0.1, -0.05, 0.03])
    matrices[0, :, :3, 3] = np.array([0.3, 1.4, 1.5]) + np.outer([0, 1], shift)
    ball = Parts(
        np.array([yard.world.numbers[yard.world.source.placed[0][0]]]), matrices, np.ones((1, 3)), np.uint8([7])
    )
    shot = Shot(yard.world, camera, Trajectory(np.arange(2) / 30, poses), Conditions().draw(0)).with_movers(ball, {})
    (footage,) = EmbeddedSimulator(camera, ("depth", "flow", "instances")).film([shot])
    for name, (first, second) in footage.eyes.items():
        eye = footage.eye(name)
        on = eye.instances[0] == 7
        points = (camera.lens.rays[on] * eye.depth[0][on, None]) @ first[:3, :3].T + first[:3, 3]
        assert np.linalg.norm(points - FROM_NED[:3, :3] @ matrices[0, 0, :3, 3], axis=1) == pytest.approx(
            0.49, abs=0.02
        )
        there = camera.lens.project((points + FROM_NED[:3, :3] @ shift - second[:3, 3]) @ second[:3, :3])
        assert np.abs(np.column_stack(there[:2]) - np.argwhere(on)[:, ::-1] - eye.flow[0][on]).max() < 1e-3
        still = flow_from_depth(eye.depth, footage.eyes[name], camera.lens)[0]
        assert np.allclose(still[~on], eye.flow[0][~on], atol=1e-3, equal_nan=True)
        assert left_by_warping(*eye.rgb, eye.flow[0], on) < 0.35 * left_by_warping(*eye.rgb, still, on)


@pytest.mark.parametrize(
    ("camera", "wall_deg", "distance", "clear"),
    [
        ({"fov_deg": 60}, 90, 0.3, True),
        ({"fov_deg": 60, "eyes": STEREO}, 90, 0.3, False),  # the right eye is 0.2 m from the wall
        ({"fov_deg": 60, "eyes": STEREO}, 90, 0.55, True),
        ({"eyes": [STEREO[1] | {"yaw_deg": 90}]}, 90, 0.55, False),  # and now faces it from 0.45 m
        ({"eyes": [STEREO[1] | {"yaw_deg": 90}]}, 90, 0.61, True),
        ({"projection": "fisheye"}, 0, 0.49, False),
        ({"projection": "fisheye"}, 0, 0.51, True),
        ({"projection": "fisheye"}, 90, 0.4, True),  # 0.57 m along the last ray of the central half
        ({"projection": "fisheye"}, 90, 0.33, False),
        ({"projection": "equirectangular"}, 85, 0.49, False),
        ({"projection": "equirectangular"}, 180, 0.3, True),
        ({"projection": "equirectangular"}, 180, 0.24, False),
    ],
)
def test_the_collision_rule_holds_for_each_eye_in_its_projection(camera, wall_deg, distance, clear):
    world = World()
    world.add(sheet(40, 40, Material()))
    world.stand_on(world.meshes[0])
    world.add(box(30, 1, 9, Material()).moved(y=distance + 0.5).turned(-wall_deg))
    assert Scene(world).is_clear(path([0.0]), camera, {"near": 0.5}) == clear
