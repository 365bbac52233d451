"""The conditions that simulators share, as AirSim's weather and time of day, and back."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from unreal_envs.protocol import Weather

WEATHER_KEYS = ("season", "fog", "rain", "snow", "leaves")

# AirSim reads a time in its own process's zone, but places the sun for Seattle. There, on this day and in this zone,
# the sun is highest near 12 and is up from before 5 until after 20.
TIME_ZONE, UTC_OFFSET, SOLAR_NOON = "PST8", -8, 12.17
MIDSUMMER = datetime(2020, 6, 21)


def to_weather(conditions: Mapping[str, Any]) -> dict[Weather, float]:
    """The amounts that are not zero. Autumn and winter are those of Mineault et al. (2021)."""
    autumn, winter = conditions["season"] == "autumn", conditions["season"] == "winter"
    amounts = {
        Weather.RAIN: conditions["rain"],
        Weather.ROAD_WETNESS: conditions["rain"],
        Weather.SNOW: max(conditions["snow"], winter),
        Weather.ROAD_SNOW: winter,
        Weather.MAPLE_LEAF: max(conditions["leaves"], autumn),
        Weather.ROAD_LEAF: autumn,
        Weather.FOG: conditions["fog"],
    }
    return {kind: float(amount) for kind, amount in amounts.items() if amount}


def from_weather(amounts: Mapping[Weather, float]) -> dict[str, Any]:
    """The conditions that look most like some weather."""
    amount = {kind: min(max(amounts.get(kind, 0.0), 0.0), 1.0) for kind in Weather}
    winter, autumn = amount[Weather.ROAD_SNOW] >= 0.5, amount[Weather.ROAD_LEAF] >= 0.5
    return {
        "season": "winter" if winter else "autumn" if autumn else "summer",
        "fog": max(amount[Weather.FOG], amount[Weather.DUST]),
        "rain": amount[Weather.RAIN],
        "snow": amount[Weather.SNOW],
        "leaves": amount[Weather.MAPLE_LEAF],
    }


def to_moment(hour: float) -> str:
    return str(MIDSUMMER + timedelta(seconds=round(hour * 3600)))


def from_moment(moment: str) -> float:
    time = datetime.strptime(moment, "%Y-%m-%d %H:%M:%S")
    return time.hour + time.minute / 60 + time.second / 3600
