import json
import math

import numpy as np
import pytest

import simgen
from simgen.worlds.mesh import Material
from simgen.worlds.shapes import sheet
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.gaze.aim import Head, track
from trajectories.labels import LABELS, OMEGA, measure_labels
from trajectories.motion import MotionSettings
from trajectories.rotations import gaze_rotations
from trajectories.trajectory import Trajectory

WALKER = {"path": "walk", "gaze": "fixate", "speed": 1.4, "height": 1.6, "heading_yaw_deg": 0, "gaze_pitch_deg": -25}
TIMES = Camera().times


@pytest.fixture(scope="module")
def plain():
    world, ground = World(), sheet(400, 400, Material("ground"), cells=8)
    world.add(ground)
    world.stand_on(ground, 50)
    return simgen.Scene(world)


@pytest.fixture(scope="module")
def forest():
    return simgen.Scene("forest")


def place(scene, times=TIMES, seed=0, base=WALKER, **keys):
    motion = MotionSettings.parse({key: value for key, value in (base | keys).items() if value is not None})
    return motion.sample(seed).place(scene, np.random.default_rng(seed), times)


def record(file, seconds):
    rows = [[time, 0, time, 1.6, -(0.5**0.5), 0, 0, 0.5**0.5] for time in np.arange(0, seconds, 0.02)]
    np.savetxt(file, rows, header="timestamp tx ty tz qx qy qz qw")


def seen(placement):
    """Each frame's point in its camera's axes."""
    eye = placement.trajectory
    return np.einsum("tij,ti->tj", eye.rotations, placement.fixation_points - eye.positions)


def off_centre(placement):
    return seen(placement)[:, :2] / seen(placement)[:, 2:]


def flow(scene, placement, side=112):
    return scene.render(placement.trajectory.poses, {"width": side, "height": side}, outputs="flow").flow


def test_flow_is_still_at_the_centre_and_faster_below_than_above(forest):
    placed = [place(forest, seed=seed, heading_yaw_deg={"normal": [0, 20]}) for seed in range(16)]
    flows = [flow(forest, one, 113) for one in placed if one and forest.is_clear(one.trajectory.poses)]
    speeds = np.linalg.norm(flows, axis=-1)
    assert len(speeds) > 5 and speeds[:, :, 56, 56].max() < 0.02
    assert speeds[:, :, 57:].mean() > 1.3 * speeds[:, :, :56].mean()


@pytest.mark.parametrize("heading", [-20, 20])
def test_passing_right_of_the_point_curls_the_flow_clockwise(plain, heading):
    field = flow(plain, place(plain, gait=0, heading_yaw_deg=heading))[4]
    curl = (np.gradient(field[..., 1], axis=1) - np.gradient(field[..., 0], axis=0))[55:57, 55:57].mean()  # y is down
    sideways, down = 1.4 * math.sin(math.radians(heading)), math.radians(25)
    shear, torsion = sideways * math.cos(down) / 1.6, sideways * math.tan(down) * math.sin(down) / 1.6
    assert curl * 30 == pytest.approx(shear + 2 * torsion, rel=0.02)


def test_a_gain_under_one_lets_the_point_slip_by_the_rest(plain):
    free, half, held = (off_centre(place(plain, fixation_gain=gain, heading_yaw_deg=30)) for gain in (0, 0.5, 1))
    assert np.abs(held).max() < 1e-9 and np.abs(free).max() > 0.02
    np.testing.assert_allclose(half, free / 2, atol=5e-4)
    head = place(plain, gaze="turn", heading_yaw_deg=30, yaw_rate_deg=0, pitch_rate_deg=0).trajectory
    np.testing.assert_allclose(
        place(plain, fixation_gain=0, heading_yaw_deg=30).trajectory.poses, head.poses, atol=1e-9
    )


def test_a_point_is_drawn_by_direction_or_by_distance(plain):
    odd, head = Camera(frames=9).times, place(plain, gaze="turn").middle
    for keys, ahead in ({"fixation_pitch_deg": -20}, 1.6), ({"fixation_distance": 5, "gaze_pitch_deg": None}, 5):
        north, east, down = place(plain, odd, fixation_yaw_deg=30, **keys).fixation_points[0] - head[:3, 3]
        assert (math.hypot(north, east), down) == pytest.approx((ahead, 1.6), abs=1e-4)
        bearing = math.atan2(east, north) - math.atan2(head[1, 2], head[0, 2])
        assert math.remainder(bearing, math.tau) == pytest.approx(math.radians(30))
    assert place(plain, gaze_pitch_deg=10) is None  # sky


def test_the_eye_can_follow_a_moving_point():
    head = Trajectory.of(TIMES, gaze_rotations(TIMES, 0), np.outer(TIMES, [1, 0, 0]))
    points = np.outer(TIMES, [0, 3, 1]) + np.array([4, 0, 0])
    np.testing.assert_allclose(np.cross(track(Head.of(head), points), points - head.positions), 0, atol=1e-12)


@pytest.mark.parametrize("scale", [1, 2])
def test_saccades_are_on_the_main_sequence(plain, scale):
    times = Camera(frames=8001, fps=2000).times
    placement = place(plain, times, gaze="saccade", saccade_duration_scale=scale, fixation_yaw_deg={"normal": [0, 12]})
    sights, flags = placement.trajectory.rotations[..., 2], np.array(placement.labels["in_saccade"])
    speeds = np.degrees(np.linalg.norm(np.diff(sights, axis=0), axis=1)) * 2000
    edges = np.flatnonzero(np.diff(flags))[int(flags[0]) :]
    pairs = edges[: len(edges) // 2 * 2].reshape(-1, 2) + np.array([1, 0])
    assert len(pairs) > 9
    for start, end in pairs:
        size = math.degrees(math.acos(sights[start] @ sights[end]))
        assert (end - start) / 2000 == pytest.approx(scale * (0.021 + 0.0022 * size), abs=0.0007)
        assert speeds[start:end].max() == pytest.approx(600 * (1 - math.exp(-size / 6)) / scale, rel=0.02)
    pauses = (pairs[1:, 0] - pairs[:-1, 1]) / 2000
    assert pauses.min() > 0.199 and pauses.max() < 0.301
    assert np.abs(off_centre(placement)[~flags]).max() < 1e-9
    assert np.abs(np.diff(speeds)).max() < 100  # no jump where a saccade meets a fixation


@pytest.mark.parametrize("frames", [10, 31])
def test_every_saccade_is_flagged_and_none_is_in_the_labels(plain, frames):
    for seed in range(20):
        placement = place(plain, Camera(frames=frames).times, seed, gaze="saccade")
        flags, moved = np.array(placement.labels["in_saccade"]), np.diff(placement.fixation_points, axis=0).any(axis=1)
        assert (flags[1:] | flags[:-1])[moved].all() and not flags[frames // 2 - 1 : (frames + 1) // 2 + 1].any()


@pytest.mark.parametrize("gaze", ["fixate", "saccade"])
@pytest.mark.parametrize("path", ["straight", "walk", "walk.txt", "path.py"])
def test_any_path_fixates_a_visible_point_and_its_labels_are_measured(forest, tmp_path, monkeypatch, path, gaze):
    monkeypatch.chdir(tmp_path)
    record("walk.txt", 5)
    (tmp_path / "path.py").write_text(
        "import numpy as np\nfrom trajectories.rotations import gaze_rotations\n"
        "def path(rng, times, scene):\n    poses = np.tile(np.eye(4), (len(times), 1, 1))\n"
        "    poses[:, :3, :3] = gaze_rotations(0, 0)\n"
        "    poses[:, :3, 3] = scene.draw_spot(rng) - [0, 0, 1.6] + np.outer(times, [1, 1, 0])\n    return poses\n"
    )
    base = {"path": path, "gaze": gaze, "fixation_pitch_deg": {"uniform": [-30, -20]}}
    placed = [one for seed in range(8) if (one := place(forest, Camera(frames=20).times, seed, base))]
    assert len(placed) > 3
    for one in placed:
        eye, held = one.trajectory, ~np.array(one.labels["in_saccade"])
        assert np.abs(off_centre(one)[held]).max() < 1e-9
        reach = forest.raycast(eye.positions, eye.rotations[..., 2])
        assert (reach[held] > 0.99 * seen(one)[held, 2]).all()
        assert {name: one.labels[name] for name in (*LABELS, *OMEGA)} == measure_labels(eye)


@pytest.mark.parametrize("gaze", ["turn", "fixate", "saccade"])
def test_the_pose_at_zero_does_not_depend_on_the_motion(forest, gaze):
    changes = [{"speed": 3}, {"heading_yaw_deg": 50}, {"curvature": 0.4}, {"gait": 0}, {"step_rate_scale": 2}]
    changes += [{"yaw_rate_deg": 40}] if gaze == "turn" else [{"fixation_gain": 0.5}]
    compared = 0
    for seed in range(6):
        placed = [place(forest, Camera(frames=11).times, seed, gaze=gaze, **keys) for keys in changes]
        middles = [one.trajectory.poses[5] for one in placed if one]
        compared += len(middles)
        assert all(np.array_equal(middle, middles[0]) for middle in middles)
    assert compared > 18


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "walk", "heading_pitch_deg": 0}, "the path 'walk' does not use heading_pitch_deg"),
        ({"gait": 0}, "the path 'straight' does not use gait"),
        ({"fixation_gain": 0.5}, "the gaze 'turn' does not use fixation_gain"),
        ({"gaze": "fixate", "yaw_rate_deg": 0}, "the gaze 'fixate' does not use yaw_rate_deg"),
        ({"gaze": "fixate", "fixation_duration": 1}, "the gaze 'fixate' does not use fixation_duration"),
        (WALKER | {"fixation_distance": 3}, "fixation_distance does not use gaze_pitch_deg"),
        ({"gaze": "fixate", "fixation_distance": [0, 3]}, "cannot be one of some choices"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(keys, message):
    with pytest.raises(simgen.InputError, match=message):
        MotionSettings.parse(keys)


def test_a_corpus_says_that_its_labels_are_measured(tmp_path):
    config = {
        "clips": 6,
        "shard_size": 2,
        "camera": {"width": 16, "height": 16},
        "motion": WALKER | {"gaze": "Saccade"},
    }
    simgen.generate(tmp_path / "c", config, world="blocks", workers=1, progress=False)
    motion = json.loads((tmp_path / "c/manifest.json").read_text())["config"]["motion"]
    assert not motion.keys() & {"yaw_rate_deg", "heading_pitch_deg", "recording"}
    assert MotionSettings.parse(motion).model_dump() == simgen.load_config(config).motion.model_dump()
    assert "were not drawn" in (tmp_path / "c/README.md").read_text()
    summary = simgen.inspect(tmp_path / "c", tmp_path / "report.html").summary
    assert not summary["warnings"] and not any(one["configured"] for one in summary["labels"].values())


@pytest.mark.parametrize("keep", [False, True])
def test_a_film_of_a_recording_fixates_too(tmp_path, keep):
    record(tmp_path / "walk.txt", 1)
    keys = {"motion.gaze": "fixate", "motion.fixation_distance": 4, "camera.width": 16, "camera.height": 16}
    keys["parameters.layout"] = "ground"
    eye = simgen.render_video(
        tmp_path / "walk.txt", tmp_path / "out", world="dots", overrides=keys, keep_coordinates=keep, progress=False
    )
    sights = eye.rotations[..., 2]
    assert np.ptp(eye.positions - sights * eye.positions[:, 2:] / sights[:, 2:], axis=0).max() < 1e-6


def test_the_cells_of_a_block_share_their_frame_at_zero():
    factors = {"motion.gaze": ["turn", "fixate", "saccade"], "motion.speed": [0.1, 0.4], "motion.gait": [0, 1]}
    motion = {"path": "walk", "height": 0.03, "gaze_pitch_deg": -20}
    config = {"clips": 12, "splits": {"val": 0, "test": 0}, "camera": {"width": 16, "height": 16, "frames": 5}}
    clips = list(simgen.clips(config | {"motion": motion, "factors": factors}, world="blocks"))
    assert len(clips) == 12 and np.ptp([clip.info["poses"][2] for clip in clips], axis=0).max() < 1e-9
