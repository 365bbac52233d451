"""An instance's sun and weather: setting them, and proving from its images that they show.

AirSim reports no error when a map ignores them, and tells no one the time zone in which it reads an hour.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from trajectories.conditions import Conditions
from trajectories.distributions import stream
from trajectories.errors import InputError
from trajectories.rotations import gaze_rotations
from unreal_envs.capture import Rig
from unreal_envs.conditions import SOLAR_NOON, WEATHER_KEYS, to_moment, to_weather
from unreal_envs.probes import find_ground
from unreal_envs.protocol import Weather

CLEAR = {"season": "summer", "fog": 0, "rain": 0, "snow": 0, "leaves": 0}
PITCHES = np.radians([-30, 0, 45] * 3)  # of the views in which a condition is looked for
MIN_VIEWS = 2  # that must show it
MIN_STEP = 4  # levels of 255 by which a pixel must change
MIN_NIGHT = 8  # levels by which the sky must darken
OVERHEAD = 100  # metres above `probe_height`, from where the sky is watched
UNKNOWN: Any = object()

NO_HOUR = "Its map has no sun that AirSim can move. Set time_of_day = false, and leave out conditions.hour"
NO_WEATHER = (
    "Rain and snow reach captured images only from AirSim 1.8.1, and cover on the ground needs a map whose materials "
    "have it. Use another build, or leave that condition out. If it is only slow to appear, raise settle_weather_s"
)


class Sky:
    """What one instance was last given."""

    def __init__(self, clock_shift: float | None) -> None:
        """`clock_shift` is the hours by which its clock is ahead of the sun's, or None if that is to be measured."""
        self.clock_shift = clock_shift
        self._moment: str | None = UNKNOWN
        # A fresh map gets no call about weather until it needs one, since any such call unhides fog.
        self._weather: dict[Weather, float] | None = None

    def forget(self) -> None:
        """After a new connection, to an instance that may have been started afresh."""
        self._moment, self._weather = UNKNOWN, None if self._weather is None else UNKNOWN

    def show(self, rig: Rig, conditions: Mapping[str, Any]) -> None:
        self._set_hour(rig, conditions["hour"] if rig.environment.time_of_day else None)
        self._set_weather(rig, to_weather(conditions) if rig.environment.weather else None)

    def restore(self, rig: Rig) -> None:
        """Leave no sun or weather of ours to whoever uses the instance next."""
        self._set_hour(rig, None)
        if self._weather is not None:
            rig.client.set_weather(None)
            self._weather = None

    def check(self, rig: Rig) -> None:
        """Refuse a condition that the environment asks for and the images do not show."""
        environment, clear = rig.environment, CLEAR | {"hour": 12}
        asked = dict(_asked_weather(environment.conditions))
        poses = _viewpoints(rig) if asked or environment.time_of_day else []

        def require(name: str, change: dict[str, Any], advice: str) -> None:
            self.show(rig, clear)
            if not _changes(rig, poses, lambda: self.show(rig, clear | change)):
                raise InputError(
                    f"The AirSim of {environment.label} does not show {name}: its images stay the same, so clips would "
                    f"be labelled with what they lack. {advice}."
                )

        if environment.time_of_day:
            require("conditions.hour", {"hour": 0}, NO_HOUR)
            if self.clock_shift is None:
                self.clock_shift = self._measure_clock(rig)
        for name, change in asked.items():
            require(name, change, NO_WEATHER)

    def _set_hour(self, rig: Rig, hour: float | None) -> None:
        moment = None if hour is None else to_moment(hour + (self.clock_shift or 0))
        if moment != self._moment:
            rig.client.set_time(moment)
            self._moment = moment

    def _set_weather(self, rig: Rig, weather: dict[Weather, float] | None) -> None:
        before = self._weather
        if weather != before:
            self._weather = UNKNOWN
            rig.client.set_weather(weather)
            self._weather = weather
            if weather or before:
                time.sleep(rig.environment.settle_weather_s)

    def _measure_clock(self, rig: Rig) -> float:
        """Finds dawn and dusk on the instance's own clock. The sun is highest midway between them."""
        upward = _pose((*rig.environment.centre, -rig.environment.probe_height - OVERHEAD), 0, np.pi / 2)

        def brightness(hour: float) -> float:
            self._set_hour(rig, hour)
            return float(rig.picture(upward).mean())

        levels = np.array([brightness(hour) for hour in range(24)])
        twilight = levels.min() + np.ptp(levels) / 4
        day = levels > twilight
        dawns, dusks = np.flatnonzero(~day & np.roll(day, -1)), np.flatnonzero(day & ~np.roll(day, -1))
        if np.ptp(levels) < MIN_NIGHT or len(dawns) != 1:
            raise InputError(
                f"The AirSim of {rig.environment.label} reads hours in its own time zone, and its sky shows no clear "
                "night to tell that by. Set instance.utc_offset to the zone's standard time, such as 1 for Berlin."
            )
        dawn, dusk = dawns[0] + 0.5, dusks[0] + 0.5
        for step in 1 / 4, 1 / 8, 1 / 16:
            dawn += -step if brightness(dawn) > twilight else step
            dusk += step if brightness(dusk) > twilight else -step
        shift = (dawn + (dusk - dawn) % 24 / 2 - SOLAR_NOON + 12) % 24 - 12
        return 0 if abs(shift) < 0.6 else round(2 * shift) / 2  # no zone is half an hour from Seattle's


def _asked_weather(conditions: Conditions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind of weather that a clip can be labelled with, by name and at its strongest."""
    for key in WEATHER_KEYS:
        law = getattr(conditions, key)
        if key == "season":
            yield from ((f'conditions.season = "{one}"', {key: one}) for one in law.values if one != CLEAR[key])
        elif any(law.values):
            yield f"conditions.{key}", {key: 1}


def _viewpoints(rig: Rig) -> list[np.ndarray]:
    rng, poses = stream("viewpoints"), []
    for pitch in PITCHES:
        location = rig.environment.draw_location(rng)
        down = find_ground(rig, location)
        eye = -rig.environment.probe_height if down is None else down - 1.5
        poses.append(_pose((*location, eye), rng.uniform(-np.pi, np.pi), pitch))
    return poses


def _changes(rig: Rig, poses: list[np.ndarray], change: Callable[[], None]) -> bool:
    """Whether a change alters far more pixels than wind and clouds do by themselves in the same time."""

    def pictures() -> np.ndarray:
        return np.stack([rig.picture(pose) for pose in poses]).astype(np.int16)

    def altered(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        outside = np.maximum(before.min(axis=0) - after, after - before.max(axis=0))
        return (outside.max(axis=-1) >= MIN_STEP).mean(axis=(1, 2))

    rounds = [pictures(), pictures()]
    time.sleep(rig.environment.settle_weather_s)
    rounds.append(pictures())
    change()
    by_itself, by_change = altered(np.stack(rounds[:2]), rounds[2]), altered(np.stack(rounds), pictures())
    return bool((by_change > 2 * by_itself + 1e-3).sum() >= MIN_VIEWS)


def _pose(position: tuple[float, ...], yaw: float, pitch: float) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = gaze_rotations(np.array([yaw]), np.array([pitch]))[0], position
    return pose
