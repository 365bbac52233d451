"""The light of one clip, from its conditions: sun, sky, haze and exposure. Colours are linear RGB."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.conditions import SEASONS

LATITUDE, DECLINATION, NOON = math.radians(47.6), math.radians(23.4), 12.5  # AirSim's home, at midsummer, in any season
LOWEST_SUN = math.radians(7)  # the light never comes from lower, so that shadows stay finite
CLEAR_HAZE, THICKEST_FOG = 1 / 900, 1 / 9  # the share of light lost in a metre
SUN_DISTANCE = np.float32(4000)  # the shadow maps are perspective views from this far

Colour = tuple[Any, Any, Any]


class Light(NamedTuple):
    """Every number is a float32, and every colour is already multiplied by the exposure."""

    sun: Colour  # toward the sun
    sun_right: Colour  # with `sun_down`, the shadow maps' axes
    sun_down: Colour
    sunlight: Colour
    skylight: Colour
    zenith: Colour
    horizon: Colour  # also the colour of haze
    clouds: Colour
    cover: Any  # of the sky by clouds, 0 to 1
    drift: Any  # where in their texture the clouds are
    haze: Any
    season: Any  # its index in SEASONS
    near_radius: Any
    far_radius: Any
    shadow_side: Any  # in texels


def sun_direction(hour: float) -> np.ndarray:
    """East, north, up."""
    angle = (hour - NOON) * math.pi / 12
    pole, meridian = math.sin(DECLINATION), math.cos(DECLINATION) * math.cos(angle)
    north = pole * math.cos(LATITUDE) - meridian * math.sin(LATITUDE)
    up = pole * math.sin(LATITUDE) + meridian * math.cos(LATITUDE)
    return np.array([-math.cos(DECLINATION) * math.sin(angle), north, up])


def sun_axes(hour: float) -> np.ndarray:
    """Toward the sun, and the shadow maps' right and down."""
    east, north, up = sun_direction(hour)
    azimuth, elevation = math.atan2(east, north), max(math.asin(up), LOWEST_SUN)
    sin, cos, rise, run = math.sin(azimuth), math.cos(azimuth), math.sin(elevation), math.cos(elevation)
    return np.array([[sin * run, cos * run, rise], [-cos, sin, 0], [sin * rise, cos * rise, -run]])


def shadow_side(camera: Camera) -> int:
    """A texel to about a pixel, a third of the way to a map's edge. A narrow view's detail is not worth its cost."""
    return 4 * math.ceil(min(max(2 * min(camera.focal, camera.width * 0.29), 16), 512))


def light_for(conditions: Mapping[str, Any], world: World, radii: Sequence[float], side: int) -> Light:
    """`radii` are the metres that the two shadow maps cover, and `side` is their size in texels."""
    (sun, right, down), up = sun_axes(conditions["hour"]), sun_direction(conditions["hour"])[2]
    outdoors, cloud = world.setting == "outdoors", conditions["cloud"]
    fog, season = (conditions["fog"], conditions["season"]) if outdoors else (0, "summer")
    grey = max(_ramp(cloud, 0.55, 1), _ramp(fog, 0, 0.7))
    warm, day = 1 - _ramp(up, 0.02, 0.5), _ramp(up, -0.2, 0.03)
    sunlight = _mix((2.5, 2.3, 1.95), (2.5, 1.5, 0.75), warm) * (1 - 0.93 * grey) * (0.1 + 0.9 * day)
    skylight = _mix(_mix((0.33, 0.45, 0.68), (0.36, 0.43, 0.60), warm), (0.95, 0.98, 1.05), grey)
    zenith = _mix(_mix((0.20, 0.45, 1.05), (0.22, 0.34, 0.72), warm), (0.8, 0.85, 0.95), grey)
    horizon = _mix(_mix((0.80, 1.05, 1.40), (1.25, 0.95, 0.80), warm), (0.95, 1.0, 1.08), grey)
    clouds = _mix(_mix((1.7, 1.7, 1.75), (1.7, 1.25, 1.0), warm), (1.0, 1.02, 1.08), grey)

    # as an eye or a camera adapts: partly, so that dusk is dimmer than noon and night much dimmer
    on_the_ground = sunlight[1] * (0.25 + 0.75 * sun[2]) + skylight[1]
    exposure = 0.78 * world.exposure * (2.5 / on_the_ground) ** 0.6
    exposure *= 0.6 + 0.1 * grey if season == "winter" else 1 - 0.25 * grey
    dimming = _mix((0.05, 0.07, 0.13), (1, 1, 1), day)
    sunlight, skylight = sunlight * exposure * dimming, skylight * exposure * dimming
    sky = [colour * dimming for colour in (zenith, horizon, clouds)]
    haze = world.haze * CLEAR_HAZE + THICKEST_FOG * fog**2
    if world.setting == "indoors":
        skylight = np.array([1.15, 1.08, 0.98])
    if world.setting == "void":
        sunlight, skylight, sky, haze = np.zeros(3), np.full(3, 3.0), [np.zeros(3)] * 3, 0

    vectors = np.array([sun, right, down, sunlight, skylight, *sky], np.float32)
    numbers = [cloud, conditions["hour"] * 7.31 % 1, haze, SEASONS.index(season), *radii, side]
    return Light(*map(tuple, vectors), *np.array(numbers, np.float32))


def sun_view(light: Light, radius: float) -> tuple[np.ndarray, np.float32]:
    """The view matrix and focal length of the shadow map that covers a radius."""
    focal = light.shadow_side / 2 / radius * SUN_DISTANCE
    view = np.zeros((3, 4), np.float32)
    view[:, :3] = np.array([light.sun_right, light.sun_down, light.sun]) * [[focal], [focal], [-1]]
    view[2, 3] = SUN_DISTANCE
    return view.ravel(), np.float32(focal)


def _ramp(value: float, start: float, end: float) -> float:
    share = min(max((value - start) / (end - start), 0), 1)
    return share * share * (3 - 2 * share)


def _mix(a: Any, b: Any, share: float) -> np.ndarray:
    return np.multiply(a, 1 - share) + np.multiply(b, share)
