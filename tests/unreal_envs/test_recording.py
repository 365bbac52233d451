"""Recording from instances that are attached, and so can run in this process."""

import gc
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from tests.unreal_envs.fake import DIALECTS, GROUND, WALL
from tests.unreal_envs.rigging import CAMERA, MOTION, attached, record, record_and_compare, running
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.errors import InputError, RunError
from trajectories.paths.straight import Glide
from unreal_envs import airsim_settings
from unreal_envs.protocol import Weather
from unreal_envs.simulator import AirSimSimulator

SPOT = np.array([0, 0, GROUND])
POSES = MOTION.poses(SPOT, 0, CAMERA.times)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_frames_depth_and_conditions_are_the_scenes(simulator, dialect):
    conditions = {"season": ["summer", "winter"], "fog": {"uniform": [0, 1]}}
    with running(dialect) as api:
        record_and_compare(simulator, attached(api, weather=True, time_of_day=True, conditions=conditions), clips=5)


@pytest.mark.parametrize("fault", ["empty", "short", "stale_pose", "slow_pose", "frozen", "lag"])
@pytest.mark.parametrize("captures", [[2], [3], [4, 5], [6], [7, 8]], ids=str)
def test_a_bad_image_now_and_then_is_taken_again(simulator, fault, captures):
    with running() as api:
        environment = attached(api, instance={"restarts": 0})
        simulator.enter(environment, 0)
        if fault in ("stale_pose", "empty", "short", "lag"):  # these strike the look for ground too, which counts
            api.images = counting_every_image(api)
            api.server.methods["simGetImages"] = api.images
        api.faults[fault] = captures
        record_and_compare(simulator, environment)


def counting_every_image(api):
    images = api.images

    def counted(requests, vehicle, external):
        responses = images(requests, vehicle, external)
        api.captures += requests[0]["image_type"] != 0
        return responses

    return counted


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("empty", "empty 0x0 image"),
        ("short", "24x16 image whose payload has 1 values"),
        ("nan_depth", "zero or less, or NaN"),
        ("stale_pose", "from the pose that was set"),
        ("frozen", "stays the same while the camera moves"),
        ("hang", "hung: simGetImages"),
    ],
)
def test_a_fault_that_lasts_stops_the_run_and_is_named(simulator, impatient, fault, cause):
    with running() as api:
        simulator.enter(attached(api, instance={"restarts": 0, "timeout_s": 2 if fault == "hang" else 30}), 0)
        api.faults[fault] = True
        with pytest.raises(RunError, match=f"{cause}.*restart it yourself"):
            record(simulator, POSES, {})


def depth_sized(width):
    settings = airsim_settings(CAMERA)
    settings["CameraDefaults"]["CaptureSettings"][2]["Width"] = width
    return settings


@pytest.mark.parametrize(
    ("instance", "keys", "cause"),
    [
        ({"grey_depth": True}, {}, "not distance in metres.*view_mode"),
        ({"lag": True}, {}, "lag behind their poses. Raise captures_per_frame"),
        ({"camera": Camera(width=32, height=16)}, {}, "type 0 are 32x16, not 24x16"),
        ({"settings": depth_sized(20)}, {}, "type 1 are 20x16, not 24x16"),
        ({"camera": Camera(width=24, height=16, fov_deg=90)}, {}, "field of view of 90 degrees, not 120"),
        ({"car": True}, {}, "SimMode 'Car'"),
        ({"car": True, "dialect": "airsim-1.4"}, {}, "0.125 m.*must be in ComputerVision mode"),
        ({}, {"probe_height": -5, "centre": [-900, 0]}, "no ground"),
    ],
)
def test_an_instance_that_is_set_up_wrongly_records_nothing(simulator, impatient, instance, keys, cause):
    with running(**instance) as api, pytest.raises((InputError, RunError), match=cause):
        simulator.enter(attached(api, **keys), 0)


def test_images_that_always_lag_are_right_when_taken_twice(simulator):
    with running(lag=True) as api:
        record_and_compare(simulator, attached(api, captures_per_frame=2))


def test_depth_gets_the_scenes_field_of_view(simulator):
    settings = airsim_settings(CAMERA)
    del settings["CameraDefaults"]["CaptureSettings"][2]["FOV_Degrees"]
    with running(settings=settings) as api:
        record_and_compare(simulator, attached(api))


def test_dark_clips_are_rejected_and_a_dark_map_is_named(simulator):
    with running(dark=True) as api:
        simulator.enter(attached(api), 0)
        assert record(simulator, POSES, {}) is None
        with pytest.raises(RunError, match="Raise gamma"):
            for _ in range(100):
                record(simulator, POSES, {})


def test_standing_still_is_not_taken_for_a_frozen_picture(simulator):
    with running() as api:
        simulator.enter(attached(api, instance={"restarts": 0}), 0)
        for speed in (0, 1e-7):
            footage = record(simulator, Glide(0, 0, 0, 0, speed, 1.5, 0).poses(SPOT, 1, CAMERA.times), {})
            assert (footage.rgb == footage.rgb[0]).all()


def test_a_colliding_path_ends_at_its_first_bad_frame(simulator):
    poses = Glide(0, 0, 0, 0, 4.5, 1.5, 0).poses(np.array([WALL - 0.525, 0, GROUND]), 0, CAMERA.times)  # 0.75 to 0.3 m
    with running() as api:
        simulator.enter(attached(api, settle_frames=0), 0)
        api.calls.clear()
        assert record(simulator, poses, {}) is None
        assert api.calls.count([("front_center", 0), ("front_center", 1)]) == 3
        simulator.enter(attached(api, map="Yard", collision={"near": 0}), 0)
        assert record(simulator, poses, {}).depth[-1, 8, 12] == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize("probe_height", [0.75, 3, 100, 400])
def test_ground_is_found_to_the_millimetre_from_any_height(simulator, probe_height):
    with running() as api:
        scene = simulator.enter(attached(api, probe_height=probe_height, centre=[-400, 0]), 0)
        assert scene.draw_spot(stream(1))[2] == pytest.approx(GROUND, abs=1e-3)


def test_weather_is_the_papers_and_nothing_lingers(simulator):
    with running() as api:
        for season, shown in [
            ("autumn", {Weather.MAPLE_LEAF: 1, Weather.ROAD_LEAF: 1}),
            ("winter", {Weather.SNOW: 1, Weather.ROAD_SNOW: 1}),
            ("summer", {}),
        ]:
            environment = attached(api, weather=True, time_of_day=True, conditions={"season": season, "hour": 6.5})
            simulator.enter(environment, 0)
            record(simulator, POSES, environment.conditions.draw(0))
            assert (api.weather, api.hour) == (dict.fromkeys(Weather, 0) | shown, 6.5)
        simulator.enter(attached(api), 0)
        record(simulator, POSES, {})
        assert (api.weather, api.hour) == (None, 12)


def test_memory_does_not_grow_with_calls(simulator):
    def held(clips):
        for _ in range(clips):
            record(simulator, POSES, {})
        api.calls.clear()
        gc.collect()
        not_the_server = tracemalloc.Filter(False, "*/serve/server.py")  # which may or may not hold its next buffer yet
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([not_the_server]).traces)

    with running() as api:
        simulator.enter(attached(api), 0)
        tracemalloc.start()
        try:
            before, after = held(2), held(10)
        finally:
            tracemalloc.stop()
    assert after - before < 10 * CAMERA.frames * 24 * 16 * 3


def test_each_worker_attaches_to_its_own_instance():
    with running() as first, running() as second:
        environment = attached(first, second)
        assert environment.max_workers() == 2
        with closing(environment.open_simulator(CAMERA, (), 1)) as simulator:
            record_and_compare(simulator, environment)
        assert second.calls and not first.calls


def test_an_instance_serves_one_worker_and_one_map(simulator):
    with running() as api, closing(AirSimSimulator(CAMERA)) as rival:
        simulator.enter(attached(api), 0)
        with pytest.raises(RunError, match="in use by another worker or run"):
            rival.enter(attached(api, instance={"timeout_s": 0.1}), 0)
        with pytest.raises(InputError, match="attached for both Yard and Blocks"):
            simulator.enter(attached(api, map="Blocks"), 0)


def test_an_address_where_nothing_listens_is_named_at_once(simulator):
    with running() as api:
        pass
    with pytest.raises(RunError, match=f"nothing answers at {api.address}"):
        simulator.enter(attached(api), 0)
