"""What is drawn of movers, and their ground truth."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import simgen
from simgen import InputError, Scene
from simgen.worlds import Material, Model, blob, box
from simgen.worlds.materials import BRICK
from trajectories.camera import Camera
from trajectories.flow import RigidMotions, flow_from_depth, occlusion_mask, split_flow
from trajectories.simulator import CLASSES

ALL = "depth", "flow", "segmentation", "instances", "occlusion"
VIEW = {"width": 96, "height": 72, "fov_deg": 70}
CLASS_OF = {"ball": "ball", "car": "vehicle", "person": "person", "animal": "animal"}


def left_by_warping(rgb, flow, where):
    y, x = np.indices(flow.shape[1:3], np.float32)
    frames = np.float32(rgb)
    warped = [
        cv2.remap(frames[k + 1], x + one[..., 0], y + one[..., 1], cv2.INTER_LINEAR) for k, one in enumerate(flow)
    ]
    return np.abs(warped - frames[:-1])[where].mean()


@pytest.mark.parametrize("kind", CLASS_OF)
def test_flow_follows_every_kind_and_leaves_the_rest_alone(lawn, glide, kind):
    movers = {"count": 1, "kind": kind, "distance": 6 if kind == "car" else 3, "bearing_deg": 0, "direction_deg": 70}
    poses, intrinsics = glide(8, 1, 0.3, -0.2), Camera(**VIEW).intrinsics
    shown = Scene(lawn, 1, movers=movers | {"speed": 2}).render(poses, VIEW, outputs=ALL)
    observers, objects = split_flow(shown.flow, shown.depth, poses, intrinsics)
    on = shown.instances[:-1] == 1
    seen = on & (shown.occlusion == 0)
    assert seen.sum() > 500
    assert left_by_warping(shown.rgb, shown.flow, seen) < 0.35 * left_by_warping(shown.rgb, observers, seen)
    assert not objects[~on].any()
    assert np.array_equal(shown.instances == 1, shown.segmentation == CLASSES.index(CLASS_OF[kind]))


@pytest.mark.parametrize("kind", ["person", "animal"])
def test_limbs_have_flow_of_their_own(lawn, glide, kind):
    movers = {"count": 1, "kind": kind, "size": 1.6, "speed": 1.5, "distance": 3, "bearing_deg": 0, "direction_deg": 90}
    view, poses = {"width": 160, "height": 160, "fov_deg": 50}, glide(8, height=0.8)
    shown = Scene(lawn, movers=movers).render(poses, view, outputs=ALL)
    bodies = RigidMotions.of(shown.instances, shown.entries["movers"])
    rigid = flow_from_depth(shown.depth, poses, Camera(**view).intrinsics, bodies)
    apart = np.linalg.norm(rigid - shown.flow, axis=-1)
    assert np.mean(apart[shown.instances[:-1] == 1] < 1e-3) > 0.15  # the trunk
    limbs = (apart > 1) & (shown.occlusion == 0)
    assert left_by_warping(shown.rgb, shown.flow, limbs) < 0.35 * left_by_warping(shown.rgb, rigid, limbs)


@pytest.mark.parametrize("view", [VIEW, {"projection": "fisheye", "fov_deg": 200}], ids=["pinhole", "fisheye"])
def test_a_rolling_ball_matches_its_closed_form(lawn, glide, view):
    radius, speed, lens, poses = 0.6, 2.0, Camera(**view).lens, glide(4, 1, 0.5, -0.3)
    movers = {"count": 1, "kind": "ball", "size": 2 * radius, "speed": speed, "bounce": 0, "distance": 2}
    shown = Scene(lawn, movers=movers | {"bearing_deg": 0, "direction_deg": 90}).render(poses, view, outputs=ALL)
    (ball,) = shown.entries["movers"]
    centres = np.outer((np.arange(4) - 1.5) / 30, [0, speed, 0]) + np.array([2, 0, -radius])
    assert np.array(ball["poses"])[:, :3, 3] == pytest.approx(centres, abs=1e-5)
    assert ball["velocities"] == pytest.approx(np.tile([0, speed, 0], (4, 1)), abs=1e-5)
    roll = Rotation.from_rotvec([speed / radius / 30, 0, 0])  # going east, its top moves east
    for k in range(3):
        rays, eye = np.nan_to_num(lens.rays) @ poses[k, :3, :3].T, poses[k, :3, 3]
        along = rays @ (centres[k] - eye) / (rays**2 + 1e-30).sum(axis=-1)
        miss = np.linalg.norm(eye + along[..., None] * rays - centres[k], axis=-1)
        on = shown.instances[k] == 1
        assert on[miss < 0.96 * radius].all()
        assert not on[miss > radius].any()
        points = eye + shown.depth[k][on, None] * rays[on] - centres[k]
        assert np.linalg.norm(points, axis=1) == pytest.approx(radius, rel=0.04)  # it has facets
        x, y, _ = lens.project((roll.apply(points) + centres[k + 1] - poses[k + 1, :3, 3]) @ poses[k + 1, :3, :3])
        assert shown.flow[k][on] == pytest.approx(np.column_stack([x, y]) - np.argwhere(on)[:, ::-1], abs=2e-3)


def test_a_mover_looks_in_each_frame_as_a_still_thing_would_there(lawn, glide):
    """So its texture stays on it, its light turns with it, and its shadow follows it and leaves no trail."""
    crate, poses = Model(box(1, 0.6, 1.2, BRICK)), glide(5, pitch=-0.3)

    def path(times):
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3] = Rotation.from_euler("z", 900 * times[:, None], degrees=True).as_matrix()
        matrices[:, :3, 3] = np.outer(times, [20, 0, 0]) + np.array([0, 4, 0])
        return matrices

    lawn.add_mover(crate, path)
    moving = Scene(lawn).render(poses, VIEW).rgb
    lawn.movers.clear()
    for frame, time in zip(moving, np.arange(-2, 3) / 30, strict=True):
        lawn.placed.clear()
        lawn.place(crate, [20 * time, 4, 0], turn=900 * time)
        assert np.mean(np.abs(Scene(lawn).render(poses[:1], VIEW).rgb[0] - frame.astype(int)) > 1) < 1e-3


def test_the_occlusion_mask_has_what_a_mover_is_about_to_cover(lawn, glide):
    lawn.add_mover(box(1, 1e-3, 3, BRICK), lambda times: np.outer(times, [9, 0, 0]) + np.array([0, 3, 0]), "door")
    poses = glide(2)
    shown = Scene(lawn).render(poses, VIEW, outputs=ALL)
    covered = (shown.instances[1] == 1) & (shown.instances[0] == 0)
    assert covered.sum() > 300
    assert np.mean(shown.occlusion[0] != covered) < 0.003
    moved = RigidMotions.of(shown.instances, shown.entries["movers"])
    assert np.array_equal(occlusion_mask(shown.depth, poses, Camera(**VIEW).intrinsics, moved), shown.occlusion)
    assert (shown.entries["movers"][0]["kind"], shown.entries["movers"][0]["class"]) == ("door", "building")


def test_a_companion_stays_put_in_the_image_through_stretches_and_fades(lawn, glide):
    red = blob(np.full(3, 0.5), Material(colour=(1, 0, 0)), detail=2)
    lawn.add_mover(red, lambda times: np.outer(times, [0, 10, 0]) + np.array([0, 3, 1.5]))
    shown = Scene(lawn).render(glide(40, 10), VIEW, outputs=ALL)
    inner = cv2.erode(shown.instances[0], np.ones((5, 5))) > 0
    assert np.mean(shown.instances != shown.instances[0]) < 1e-3
    assert np.abs(shown.flow[:, inner]).max() < 1e-3
    assert np.abs(np.diff(shown.rgb[:, inner].astype(int), axis=0)).mean() < 0.5


def test_each_eye_has_its_own_instances_and_flow(lawn, glide):
    eyes = [{"name": "left", "position": [-0.3, 0, 0]}, {"name": "right", "position": [0.3, 0, 0], "yaw_deg": 10}]
    movers = {"count": 1, "kind": "ball", "distance": 3, "bearing_deg": 0}
    shown = Scene(lawn, movers=movers).render(glide(3, 1), VIEW | {"eyes": eyes}, outputs=ALL)
    for name, poses in shown.eyes.items():
        eye = shown.eye(name)
        moved = RigidMotions.of(eye.instances, shown.entries["movers"])
        assert eye.instances.any()
        assert flow_from_depth(eye.depth, poses, Camera(**VIEW).intrinsics, moved) == pytest.approx(eye.flow, abs=1e-3)


def test_warping_in_default_clips():
    config = {"clips": 10, "outputs": ALL, "splits": {"val": 0, "test": 0}}
    left = np.zeros(2)
    for clip in simgen.clips(config, overrides={"movers.count": 5}):
        seen = (clip.instances[:-1] > 0) & (clip.occlusion == 0)
        still = flow_from_depth(clip.depth, clip.info["poses"], clip.info["intrinsics"])
        left += [left_by_warping(clip.rgb, flow, seen) * seen.sum() for flow in (clip.flow, still)]
        assert np.array_equal(still[clip.instances[:-1] == 0], clip.flow[clip.instances[:-1] == 0], equal_nan=True)
    assert left[0] < 0.35 * left[1]


def test_a_worlds_own_mover_may_have_parts_and_blocks_the_observer(lawn, glide):
    def path(times):
        return [np.outer(times, [0, -speed, 0]) + np.array([0, 3, 1]) for speed in (0, 15)]

    lawn.add_mover([box(1, 1, 1, BRICK), box(0.4, 0.4, 1, BRICK)], path)
    scene = Scene(lawn)
    assert set(np.unique(scene.render(glide(2), VIEW, outputs="instances").instances)) == {0, 1}
    assert scene.is_clear(glide(4))
    assert not scene.is_clear(glide(20))
    assert not scene.is_clear(glide(2), {"fps": 1})  # it passes through the eye between two frames


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (lambda times: times, "should give points"),
        (lambda times: np.tile(np.diag([2.0, 2, 2, 1]), (len(times), 1, 1)), "not rigid"),
        (lambda times: np.full((len(times), 3), np.nan), "NaN"),
        (lambda times: times.missing, "AttributeError"),
    ],
)
def test_a_wrong_path_is_named(lawn, glide, path, message):
    lawn.add_mover(box(1, 1, 1, BRICK), path, "crate")
    with pytest.raises(InputError, match=f"'crate'.*{message}"):
        Scene(lawn).render(glide(2), VIEW)
