import math

import numpy as np
import pytest

import simgen
from simgen.worlds.mesh import Material
from simgen.worlds.shapes import sheet
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.labels import velocities
from trajectories.motion import MotionSettings
from trajectories.rotations import gaze_angles

STEADY = {"path": "walk", "heading_yaw_deg": 0, "yaw_rate_deg": 0, "pitch_rate_deg": 0, "gaze_pitch_deg": 0}
STEADY |= {"speed": 1.4, "height": 1.6}
LONG = Camera(frames=801, fps=100).times


class Land:
    """Ground of any shape, with nothing on it."""

    def __init__(self, shape=lambda north, east: 0 * north):
        self.ground = shape

    def draw_spot(self, rng):
        north, east = rng.uniform(-5, 5, 2)
        return np.array([north, east, -self.ground(north, east)])

    def raycast(self, origins, directions):
        return np.inf


def walk(scene=None, times=LONG, seed=0, **keys):
    motion = MotionSettings.parse(STEADY | keys).sample(seed)
    return motion.place(scene or Land(), np.random.default_rng(seed), times)


def heights(placement, scene):
    north, east, down = placement.trajectory.positions.T
    return -down - scene.ground(north, east)


def rate_and_size(signal):
    signal = signal - signal.mean()
    spectrum = np.abs(np.fft.rfft(signal * np.hanning(len(signal)), 2**16))
    return np.fft.rfftfreq(2**16, 0.01)[spectrum.argmax()], np.ptp(signal) / 2


def bob_and_sway(placement):
    yaw = gaze_angles(placement.middle[:3, :3])[0]
    north, east, down = placement.trajectory.positions.T
    return -down, east * math.cos(yaw) - north * math.sin(yaw)


@pytest.mark.parametrize(
    ("keys", "rate", "bob", "sway"),
    [
        ({"speed": 1.7}, 2.094, 0.024, 0.02),
        ({"speed": 0.6}, 1.244, 0.005, 0.025),
        ({"speed": 3}, 2.781, 0.04, 0.012),
        ({"speed": 1.7, "bob_scale": 2, "sway_scale": 0.5, "step_rate_scale": 1.5, "gait": 2}, 3.141, 0.096, 0.02),
        ({"speed": 1.7 / 8, "height": 1.6 / 64}, 2.094 * 8, 0.024 / 64, 0.02 / 64),
    ],
)
def test_bob_and_sway_come_back_from_the_poses(keys, rate, bob, sway):
    placement = walk(**keys)
    up, right = bob_and_sway(placement)
    assert rate_and_size(up) == pytest.approx((rate, bob), rel=0.01)
    assert rate_and_size(right) == pytest.approx((rate / 2, sway), rel=0.01)
    stored = placement.labels["walk"]
    assert (stored["step_rate"], stored["bob"], stored["sway"]) == pytest.approx((rate, bob, sway), rel=1e-3)


def test_the_head_turns_against_bob_and_sway():
    placement = walk(speed=1.7, head_rotation_scale=2)
    (up, right), (yaw, pitch, _) = bob_and_sway(placement), gaze_angles(placement.trajectory.rotations)
    assert np.corrcoef(up, pitch)[0, 1] < -0.999 and np.corrcoef(right, np.unwrap(yaw))[0, 1] < -0.999
    assert math.degrees(np.ptp(pitch) / 2) == pytest.approx(2.8, rel=0.01)


@pytest.mark.parametrize(("height", "speed"), [(1.6, 1.4), (0.03, 0.3), (1.3, 20), (1.6, 0)])
def test_on_a_slope_the_eye_keeps_its_height(height, speed):
    slope = Land(lambda north, east: 0.3 * north - 0.2 * east)
    for seed in range(4):
        placement = walk(slope, seed=seed, gait=0, height=height, speed=speed)
        np.testing.assert_allclose(heights(placement, slope), height, atol=1e-9)


def test_the_corners_of_the_ground_do_not_jerk_the_eye():
    ridges = Land(lambda north, east: 0.1 * (np.abs(north % 4 - 2) + np.abs(east % 4 - 2)))
    for seed in range(8):
        placement = walk(ridges, seed=seed, gait=0)
        assert np.abs(heights(placement, ridges) - 1.6).max() < 0.1
        assert np.abs(np.diff(placement.trajectory.positions[:, 2], 2)).max() * 100**2 < 1  # m/s². Unsmoothed: 28


def test_a_driver_looks_along_a_bend():
    placement = walk(gait=0, speed=10, curvature=0.05)
    linear, angular = velocities(placement.trajectory)
    np.testing.assert_allclose(linear - [0, 0, 10], 0, atol=1e-3)
    np.testing.assert_allclose(angular - [0, 0.5, 0], 0, atol=1e-6)
    centre = placement.middle[:3, 3] + 20 * placement.middle[:3, 0]
    np.testing.assert_allclose(np.linalg.norm(placement.trajectory.positions - centre, axis=1), 20)


def test_travel_does_not_depend_on_where_the_eye_looks():
    level, down = walk(), walk(gaze_pitch_deg=-60, pitch_rate_deg=5, yaw_rate_deg=20, roll_deg=10)
    np.testing.assert_array_equal(level.trajectory.positions, down.trajectory.positions)
    assert walk(gait=0, gaze_pitch_deg=-60).labels["heading_pitch"] == pytest.approx(math.radians(60))
    assert walk(gait=0, heading_yaw_deg=25).labels["heading_yaw"] == pytest.approx(math.radians(25))


@pytest.mark.parametrize("floor", [None, "storey"])
def test_a_walker_stays_on_one_storey(floor, tmp_path):
    import trimesh

    house = trimesh.Scene()
    for level in 0, 3, 6:
        slab = trimesh.creation.box((20, 0.2, 20)).apply_translation((0, level - 0.1, 0))
        house.add_geometry(slab, node_name=f"storey{level}" if level < 6 else "roof", geom_name=f"slab{level}")
    for x, z in (-10, 0), (10, 0), (0, -10), (0, 10):
        wall = trimesh.creation.box((0.2, 6, 20) if x else (20, 6, 0.2))
        house.add_geometry(wall.apply_translation((x, 3, z)))
    house.export(tmp_path / "house.glb")
    scene = simgen.Scene(tmp_path / "house.glb", parameters={"floor": floor} if floor else None)
    placed = [walk(scene, LONG[300:501:10], seed, gait=0) for seed in range(24)]
    levels = [-one.trajectory.positions[:, 2] for one in placed if one and scene.is_clear(one.trajectory.poses)]
    assert len(levels) > 12 and np.ptp(levels, axis=1).max() < 0.01
    assert np.ptp(levels) == pytest.approx(3, abs=0.01)


def test_a_walker_stops_short_of_an_edge_and_never_steps_off_it():
    world, platform = World(), sheet(6, 6, Material("ground"))
    world.add(platform)
    world.stand_on(platform)
    placed = [walk(simgen.Scene(world), LONG[300:501:10], seed, gait=0) for seed in range(20)]
    positions = np.array([one.trajectory.positions for one in placed if one])
    assert 4 < len(positions) < 20 and np.abs(positions[..., :2]).max() < 3.4
    np.testing.assert_allclose(positions[..., 2], -1.6, atol=1e-6)


def test_the_collision_distance_follows_a_low_eye():
    def near(height, **keys):
        overrides = {"motion.path": "walk", "motion.height": height} | keys
        return simgen.load_config(overrides=overrides).environments[0].collision.near

    assert (near(1.4), near(0.03), near(0.03, **{"collision.near": 0.02})) == (0.5, 0.011, 0.02)
    assert near(0.03, **{"camera.projection": "fisheye"}) == 0.015
    assert near(0.04, **{"camera.eyes": [{"name": "low", "position": [0, 0.01, 0]}]}) == 0.011
    with pytest.raises(simgen.InputError, match=r"would reject the ground under an eye 0\.2 m high"):
        near({"uniform": [0.2, 2]}, **{"collision.near": 0.5})


def test_a_mouse_keeps_its_height_on_rough_ground():
    overrides = {"motion.path": "walk", "motion.height": 0.03, "motion.speed": {"uniform": [0.1, 0.5]}}
    config, scene = simgen.load_config(world="forest", overrides=overrides), simgen.Scene("forest")
    placed = [
        config.motion.sample(seed).place(scene, np.random.default_rng(seed), config.camera.times) for seed in range(40)
    ]
    assert np.abs(np.array([heights(one, scene) for one in placed]) - 0.03).max() < 0.006
    rule = config.environments[0].collision.model_dump()
    assert np.mean([scene.is_clear(one.trajectory.poses, collision=rule) for one in placed]) > 0.8
