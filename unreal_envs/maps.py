"""Where and how to record in a map, with defaults for those that come with AirSim."""

import math
from collections.abc import Container, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from trajectories.conditions import Conditions
from trajectories.errors import suggest
from trajectories.settings import tidy
from trajectories.simulator import Environment
from unreal_envs.conditions import WEATHER_KEYS
from unreal_envs.settings import InstanceSettings

# Time of day is off everywhere: some maps ignore it, and in Blocks it has made shadows follow the camera.
MAPS: dict[str, dict[str, Any]] = {
    "AirSimNH": {"length": 300, "width": 300, "weather": True},
    "TrapCamera": {"length": 20, "width": 20, "collision": {"near": 0}},  # no path there is clear of branches
    "Blocks": {"length": 100, "width": 100},
    "LandscapeMountains": {"length": 2500, "width": 400, "bearing_deg": 45, "probe_height": 100, "sky_beyond": 5000},
}


class ShownConditions(Conditions):
    """Draws only what is sent to the instance, so that no clip is labelled with an hour or weather that it lacks."""

    _shown: tuple[str, ...] = PrivateAttr(())

    def draw(self, *names: int | str, keys: Container[str] | None = None) -> dict[str, Any]:
        return super().draw(*names, keys=self._shown)


class MapSettings(Environment):
    """The keys of an AirSim environment."""

    simulator: Literal["airsim"] = "airsim"
    conditions: ShownConditions = Field(default_factory=ShownConditions)
    map: str = Field(min_length=1, max_length=80, description=f"{', '.join(MAPS)}, or a name for a map of your own")
    centre: tuple[float, float] = Field((0, 0), description="Of the rectangle to record in: metres north and east")
    length: float = Field(ge=0, le=100_000, description="Of that rectangle, in metres")
    width: float = Field(ge=0, le=100_000, description="Of that rectangle, in metres")
    bearing_deg: float = Field(0, ge=-360, le=360, description="The direction of its length, east of north")
    probe_height: float = Field(
        3,
        ge=-10_000,
        le=10_000,
        description="Ground is sought downward from this many metres above the Player Start. Keep it above the "
        "terrain, and below roofs and crowns",
    )
    sky_beyond: float = Field(1000, gt=0, description="Depth beyond this many metres is sky")
    weather: bool = Field(False, description="Whether the map shows seasons, fog, rain, snow and leaves")
    time_of_day: bool = Field(
        False,
        description="Move the sun to the hour. AirSimNH and LandscapeMountains ignore it, and in Blocks it has "
        "made shadows follow the camera, which is false motion",
    )
    gamma: float = Field(1.4, gt=0, le=10, description="AirSim's TargetGamma. More is brighter")
    settle_frames: int = Field(
        1, ge=0, le=1000, description="Frames thrown away at a new location, while textures load and exposure adapts"
    )
    settle_weather_s: float = Field(1, ge=0, le=600, description="Seconds to wait after the weather changes")
    captures_per_frame: int = Field(1, ge=1, le=100, description="The last is kept. More suits builds whose images lag")
    instance: InstanceSettings = InstanceSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, table: Any) -> Any:
        given = _tidied(table)
        if not isinstance(given, dict) or len(given) < len(table):
            return table
        if "movers" in given:
            raise ValueError("AirSim cannot draw movers. Set them only in environments of the embedded simulator.")
        if not isinstance(given.get("map"), str):
            return table
        name = next((name for name in MAPS if tidy(name) == tidy(given["map"])), None)
        if name is None:
            if not given.keys() >= {"length", "width"}:
                raise ValueError(
                    f"the map {given['map']!r} has no preset. {suggest(given['map'], MAPS)} For a map of your own, "
                    "give the length and width of the area to record in."
                )
            return table
        for key, preset in MAPS[name].items():
            own = _tidied(given.setdefault(key, preset))
            if isinstance(preset, dict) and isinstance(own, dict):
                given[key] = preset | own
        return given | {"map": name}

    @model_validator(mode="after")
    def _keep_shown_conditions(self) -> Self:
        shown = self.conditions._shown = ("hour",) * self.time_of_day + WEATHER_KEYS * self.weather
        for (key, asked), (_, default) in zip(self.conditions, Conditions(), strict=True):
            if asked != default and key not in shown:
                switch = "time_of_day" if key == "hour" else "weather"
                fix = "AirSim has no such control" if key == "cloud" else f"set {switch} = true if the map supports it"
                raise ValueError(f"conditions.{key} would have no effect in {self.label}: {fix}. Or leave it out.")
        return self

    @property
    def label(self) -> str:
        return self.name or self.map

    def draw_location(self, rng: np.random.Generator) -> np.ndarray:
        """A point (north, east), uniform over the map's rectangle."""
        along, across = rng.uniform(-0.5, 0.5, 2) * (self.length, self.width)
        cos, sin = math.cos(math.radians(self.bearing_deg)), math.sin(math.radians(self.bearing_deg))
        return np.add(self.centre, (along * cos - across * sin, along * sin + across * cos))


def _tidied(table: Any) -> Any:
    return {tidy(key): value for key, value in table.items()} if isinstance(table, Mapping) else table
