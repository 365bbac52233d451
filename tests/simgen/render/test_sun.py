"""The sun against PyEphem, over AirSim's default origin at midsummer."""

import math
from datetime import datetime, timedelta

import ephem
import numpy as np
import pytest

from simgen.render.light import sun_axes, sun_direction
from unreal_envs.conditions import SOLAR_NOON, UTC_OFFSET, to_moment


def observer(moment):
    found = ephem.Observer()
    found.lat, found.lon, found.date, found.pressure = "47.641468", "-122.140165", moment, 0  # so no refraction
    return found


NOON = observer(datetime(2020, 6, 21, 8)).next_transit(ephem.Sun()).datetime()  # in UTC


def true_sun(hour):
    """East, north and up, on a clock that shows 12.5 when the sun is highest."""
    sun = ephem.Sun(observer(NOON + timedelta(hours=hour - 12.5)))
    return np.array([math.sin(sun.az) * math.cos(sun.alt), math.cos(sun.az) * math.cos(sun.alt), math.sin(sun.alt)])


def test_the_sun_is_within_a_tenth_of_a_degree_all_day():
    for hour in np.arange(0, 24.1, 0.25):
        assert np.linalg.norm(sun_direction(hour) - true_sun(hour)) < math.radians(0.1)


def test_shadows_are_cast_from_there():
    for hour in range(6, 20):
        axes = sun_axes(hour)
        assert np.linalg.norm(axes[0] - true_sun(hour)) < math.radians(0.1)
        np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)


def test_airsims_sun_is_highest_at_its_solar_noon():
    moment = datetime.fromisoformat(to_moment(SOLAR_NOON)) - timedelta(hours=UTC_OFFSET)
    assert (moment - NOON).total_seconds() == pytest.approx(0, abs=60)
