"""A world behind `simgen serve` must answer and record as that world itself does."""

from contextlib import closing

import numpy as np
import pytest

import simgen
from simgen.serve.embedded import embedded_render
from tests.unreal_envs.rigging import YARD, attached, running
from tests.unreal_envs.test_generate import clips_of
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.motion import MotionSettings
from unreal_envs.simulator import AirSimSimulator

CAMERA = Camera(width=64, height=48, frames=12, fps=6)
AREA = {"length": 120, "width": 120}

LOOP = """
import numpy as np
from trajectories.rotations import gaze_rotations

def path(rng, times, scene, radius: float = 1.5):
    if (spot := scene.draw_spot(rng)) is None:
        return None
    angles = np.linspace(0, 2 * np.pi, len(times))
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = gaze_rotations(angles, 0 * angles)
    poses[:, :3, 3] = spot + np.column_stack([radius * np.sin(angles), radius * -np.cos(angles), 0 * angles - 1.6])
    return poses
"""
ASKING = """
import numpy as np
from trajectories.rotations import gaze_rotations

def path(rng, times, scene):
    '''Walks over the ground towards the most open of 24 directions.'''
    if (spot := scene.draw_spot(rng)) is None:
        return None
    yaws = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    directions = np.column_stack([np.cos(yaws), np.sin(yaws), 0 * yaws])
    best = scene.raycast(spot - (0, 0, 1.6), directions).argmax()
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = gaze_rotations(yaws[[best]], [0])
    poses[:, :3, 3] = spot + np.outer(times - times[0], directions[best])
    poses[:, 2, 3] = -scene.ground(poses[:, 0, 3], poses[:, 1, 3]) - 1.6
    return poses if np.isfinite(poses).all() and scene.is_clear(poses) else None
"""
NODDING = "VehicleName\tTimeStamp\tPOS_X\tPOS_Y\tPOS_Z\tQ_W\tQ_X\tQ_Y\tQ_Z\tImageFile\n" + "".join(
    f"CV\t{1.7e12 + 1000 * t:.0f}\t{t}\t{np.sin(t)}\t-1\t{np.cos(nod)}\t0\t{np.sin(nod)}\t0\timg.png\n"
    for t, nod in ((t, np.sin(t) / 5) for t in np.arange(600) / 20)
)


@pytest.fixture(scope="module")
def world():
    return simgen.Scene("neighborhood")


@pytest.fixture(scope="module")
def served():
    with running(camera=CAMERA, render=embedded_render("neighborhood", 0)) as api:
        yield api


@pytest.fixture
def scene(served):
    with closing(AirSimSimulator(CAMERA)) as simulator:
        yield simulator.enter(attached(served, **AREA), 0)


def test_the_ground_is_the_first_surface_below_the_probe(scene, world):
    north, east = stream(0).uniform(-60, 60, (2, 60))
    heights = scene.ground(north, east)
    first = 3 - world.raycast(np.column_stack([north, east, np.full(60, -3)]), (0, 0, 1))
    assert np.isfinite(heights).mean() > 0.85
    assert (np.abs(heights - first) < 0.02).mean() > 0.8
    assert np.nanmedian(np.abs(heights - world.ground(north, east))) < 0.002


@pytest.mark.parametrize(("origins", "rays", "share"), [(12, 5, 0.9), (6, 300, 0.85)], ids=["aimed", "read"])
def test_rays_end_where_the_worlds_do(scene, world, origins, rays, share):
    rng = stream(1)
    eyes = np.array([world.draw_spot(rng) - (0, 0, 1.6) for _ in range(origins)])[:, None]
    directions = rng.normal(size=(origins, rays, 3))
    found, truth = (np.minimum(one.raycast(eyes, directions), 1000) for one in (scene, world))
    assert np.isclose(found, truth, rtol=0.05).mean() > share
    assert np.median(np.abs(found / truth - 1)[truth < 1000]) < 0.002


def test_no_path_is_kept_that_the_geometry_rejects_and_few_others_are_lost(scene, world):
    motion = MotionSettings.parse({"heading_yaw_deg": {"uniform": [-180, 180]}, "curvature": {"normal": [0, 1]}})
    verdicts = []
    for index in range(60):
        poses = motion.sample(index=index).place(world, stream(index), CAMERA.times).trajectory.poses
        verdicts.append((scene.is_clear(poses), world.is_clear(poses, CAMERA)))
    assert verdicts.count((True, False)) == 0 and verdicts.count((False, True)) <= 2
    assert min(verdicts.count((True, True)), verdicts.count((False, False))) > 15


@pytest.mark.parametrize(
    "motion",
    [
        {"roll_deg": 40, "roll_rate_deg": 120},
        {"curvature": 1, "speed": 2},
        {"pitch_rate_deg": 150},
        LOOP,
        ASKING,
        NODDING,
        {"path": "walk", "gaze": "saccade", "fixation_distance": 4, "speed": 1},
    ],
    ids=["roll", "curve", "somersault", "loop", "asking", "recorded", "walk"],
)
def test_every_kind_of_path_records_the_worlds_own_frames(tmp_path, served, world, motion):
    if isinstance(motion, str):
        file = tmp_path / ("airsim_rec.txt" if motion is NODDING else "motion.py")
        file.write_text(motion)
        motion = {"path": str(file)}
    environment = YARD | AREA | {"instance": {"attach": served.address}}
    table = {"camera": CAMERA.model_dump(), "motion": motion, "outputs": ["depth"], "environments": [environment]}
    simgen.generate(tmp_path / "corpus", table, clips=3, workers=1, progress=False)
    for clip in clips_of(tmp_path / "corpus"):
        poses = np.array(clip.info["poses"])
        truth = [world.render([pose], CAMERA, {"hour": 12}, ["depth"]) for pose in poses]
        depth = np.concatenate([one.depth for one in truth])
        assert world.is_clear(poses, CAMERA)
        assert (np.abs(clip.rgb.astype(int) - np.concatenate([one.rgb for one in truth])) <= 1).mean() > 0.999
        assert np.isclose(clip.depth, np.where(depth > 1000, np.inf, depth), rtol=1e-3).mean() > 0.999


def test_a_walker_keeps_its_height_and_fixates_the_worlds_own_surfaces(scene, world):
    motion = MotionSettings.parse({"path": "walk", "gaze": "fixate", "gait": 0, "height": 1.6, "gaze_pitch_deg": -25})
    placed = [
        one for index in range(12) if (one := motion.sample(index).place(scene, stream(index), CAMERA.times[4:8]))
    ]
    eyes, points = np.array([(one.trajectory.positions[0], one.fixation_points[0]) for one in placed]).swapaxes(0, 1)
    assert len(placed) > 5
    assert np.median(np.abs(-eyes[:, 2] - world.ground(*eyes[:, :2].T) - 1.6)) < 0.02
    assert np.median(np.abs(world.raycast(eyes, points - eyes) / np.linalg.norm(points - eyes, axis=1) - 1)) < 0.005


def test_a_wrong_question_is_refused_before_it_reaches_the_instance(scene):
    for question in (lambda: scene.ground(np.nan, 0)), (lambda: scene.raycast((0, 0, 0), (0, 0, 0))):
        with pytest.raises(simgen.InputError):
            question()


@pytest.mark.parametrize("projection", ["pinhole", "fisheye", "equirectangular"])
def test_projections_and_eyes_are_recorded_by_several_captures(tmp_path, world, projection):
    eyes = [{"name": "left", "position": [-0.2, 0, 0], "yaw_deg": -50}, {"name": "right", "position": [0.2, 0, 0]}]
    camera = Camera(width=128, height=64, frames=2, projection=projection, eyes=eyes)
    with running(camera=camera, render=embedded_render("neighborhood", 0)) as api:
        environment = YARD | AREA | {"instance": {"attach": api.address}}
        table = {"camera": camera.model_dump(), "outputs": ["depth", "flow"], "environments": [environment]}
        (clip,) = simgen.clips(table, clips=1)
    poses = np.array(clip.info["poses"])
    truth = world.render(poses, camera, {"hour": 12}, ["depth", "flow"])
    assert world.is_clear(poses, camera)
    for name in camera.eye_names:
        found, expected = clip.eye(name), truth.eye(name)
        assert np.allclose(found.info["poses"], truth.eyes[name])
        assert np.abs(found.rgb.astype(int) - expected.rgb).mean() < 4
        assert np.array_equal(np.isnan(found.depth), np.isnan(expected.depth))
        assert np.isclose(found.depth, expected.depth, rtol=0.01)[expected.depth < 15].mean() > 0.88  # but for leaves
        assert np.nanquantile(np.abs(found.flow - expected.flow), 0.95) < 0.02
