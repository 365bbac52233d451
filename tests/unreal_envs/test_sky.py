"""The sun and weather that a clip is labelled with are those that the instance shows."""

import pytest

from simgen.serve.embedded import embedded_render
from tests.unreal_envs.fake import GROUND
from tests.unreal_envs.rigging import CAMERA, MOTION, PackagedMap, attached, record, record_and_compare, running
from trajectories.errors import InputError
from unreal_envs.protocol import Weather

POSES = MOTION.poses((0, 0, GROUND), 0, CAMERA.times)
ZONES = ["Europe/Berlin", "UTC", "Asia/Kolkata", "America/Los_Angeles", "America/Anchorage", "Pacific/Auckland"]
EVERYTHING = {
    "season": ["summer", "autumn", "winter"],
    "fog": {"uniform": [0, 0.1]},
    "rain": 0.5,
    "snow": [0, 1],
    "leaves": 1,
}


@pytest.mark.parametrize("zone", [*ZONES, "Asia/Dubai"])
@pytest.mark.parametrize("wind", [(), True], ids=["calm", "windy"])
def test_the_sun_stands_at_the_labelled_hour_in_any_time_zone(simulator, zone, wind):
    with running(zone=zone, wind=wind) as api:
        simulator.enter(attached(api, time_of_day=True), 0)
        for hour in 5.25, 12, 19.5:
            record(simulator, POSES, {"hour": hour})
            assert api.hour == hour


@pytest.mark.parametrize("zone", [*ZONES[:3], None])
def test_a_drawn_sky_tells_the_zone_and_shows_every_condition(simulator, zone):
    drawn = embedded_render("neighborhood", 0)

    def over_seattle(camera, pose, conditions):  # where the sun is highest at 12:10, and not at 12:30
        return drawn(camera, pose, conditions | {"hour": (conditions["hour"] + 1 / 3) % 24})

    with running(zone=zone, render=over_seattle) if zone else running(render=drawn) as api:
        environment = attached(api, time_of_day=True, weather=True, length=100, width=100, conditions=EVERYTHING)
        simulator.enter(environment, 0)
        simulator._sky.show(simulator._rig, environment.conditions.draw(0) | {"hour": 12})
        assert api.hour == 12


def test_a_zone_that_is_given_is_taken_on_trust(simulator):
    with running(zone="Asia/Kathmandu") as api:
        simulator.enter(attached(api, time_of_day=True, instance={"utc_offset": 5.75}), 0)
        record(simulator, POSES, {"hour": 12})
        assert api.hour == 12


@pytest.mark.parametrize("wind", [(), True], ids=["calm", "windy"])
@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"fixed_sun": True}, "conditions.hour.*time_of_day = false"),
        ({"unseen": [Weather.SNOW, Weather.ROAD_SNOW]}, 'conditions.season = "winter".*1.8.1'),
        ({"unseen": [Weather.MAPLE_LEAF, Weather.ROAD_LEAF]}, 'conditions.season = "autumn"'),
        ({"unseen": [Weather.SNOW]}, "conditions.snow"),
        ({"unseen": [Weather.RAIN]}, "conditions.rain"),
        ({"unseen": [Weather.FOG]}, "conditions.fog"),
    ],
)
def test_a_condition_that_changes_no_image_is_refused(simulator, faults, cause, wind):
    with running(wind=wind, **faults) as api:
        simulator.enter(attached(api, weather=True), 0)  # which asks for none
        with pytest.raises(InputError, match=f"does not show {cause}"):
            simulator.enter(attached(api, weather=True, time_of_day=True, conditions=EVERYTHING), 0)
        assert (api.weather, api.hour) == (None, 12)


def test_a_map_without_weather_gets_no_call_that_would_unhide_fog(simulator):
    with running() as api:
        record_and_compare(simulator, attached(api, time_of_day=True))
        simulator.close()
        assert not api.fog_unhidden


def test_a_launched_map_that_had_weather_is_not_used_for_one_without(tmp_path, simulator):
    packaged = PackagedMap(tmp_path)
    for weather in True, False:
        record_and_compare(simulator, packaged.environment(weather=weather), clips=1)
    assert len(packaged.launches) == 2


def test_an_attached_instance_is_left_with_its_own_sky(simulator):
    with running() as api:
        record_and_compare(simulator, attached(api, weather=True, time_of_day=True, conditions={"fog": 1, "hour": 7}))
        simulator.close()
        assert (api.weather, api.hour) == (None, 12)
