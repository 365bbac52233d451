import cv2
import numpy as np
import pytest

from trajectories.simulator import CLASSES

NOON = {"hour": 12.5, "cloud": 0}
STILL = {"speed": 0, "yaw_rate_deg": 0, "pitch_rate_deg": 0}
EVERYTHING = {"season": "winter", "fog": 1, "rain": 1, "snow": 1, "leaves": 1}


@pytest.fixture
def colour_of(film):
    """The mean colour of a class in the suburb, at a clear noon but for some conditions."""

    def measure(category, **conditions):
        clips = film("neighborhood", conditions=NOON | conditions)
        return np.concatenate([clip.rgb[clip.segmentation == CLASSES.index(category)] for clip in clips]).mean(axis=0)

    return measure


def test_dusk_is_dimmer_and_redder_than_noon_and_night_is_dark(colour_of):
    noon, dusk, night = (colour_of("ground", hour=hour).mean() for hour in (12.5, 20, 0))
    assert noon > 1.2 * dusk and dusk > 2 * night
    (red, _, blue), (late_red, _, late_blue) = colour_of("sky"), colour_of("sky", hour=19.7)
    assert late_red / late_blue > red / blue + 0.05


def test_autumn_turns_the_leaves_and_winter_covers_the_ground(colour_of):
    (red, green, _), (autumn_red, autumn_green, _) = colour_of("foliage"), colour_of("foliage", season="autumn")
    assert red < 0.85 * green and autumn_red > 0.95 * autumn_green
    grass, snow = colour_of("ground"), colour_of("ground", season="winter")
    assert np.ptp(grass) > 50 and np.ptp(snow) < 25 and snow.mean() > grass.mean() + 30


def test_cloud_greys_the_sky_and_lifts_shadows(colour_of, film):
    clear, broken, overcast = (np.ptp(colour_of("sky", cloud=cloud)) for cloud in (0, 0.5, 1))
    assert clear > broken + 10 and broken > overcast + 10
    spreads = []
    for cloud in 0, 1:
        clips = film("forest", conditions=NOON | {"cloud": cloud}, texture_contrast=0)
        spreads.append(np.concatenate([c.rgb[c.segmentation == CLASSES.index("ground"), 1] for c in clips]).std())
    assert spreads[0] > 2 * spreads[1]


def test_fog_takes_more_contrast_the_thicker_it_is_and_the_farther_things_are(film):
    def contrast(fog, near, far):
        clips = film("forest", conditions={"hour": 12.5, "cloud": 1, "fog": fog})
        return np.concatenate([clip.rgb[(clip.depth > near) & (clip.depth < far), 1] for clip in clips]).std()

    clear, thin, thick = (contrast(fog, 15, 30) for fog in (0, 0.4, 1))
    assert thick < 0.5 * thin and thin < 0.7 * clear
    assert contrast(1, 0, 2) > 2 * thick


@pytest.mark.parametrize("fall", ["rain", "snow", "leaves"])
def test_what_falls_is_seen_but_is_in_no_ground_truth_or_collision(film, fall):
    dry, light, heavy = (film("forest", 12, conditions={fall: amount}) for amount in (0, 0.25, 1))
    changed = [np.mean([a.rgb != b.rgb for a, b in zip(dry, wet, strict=True)]) for wet in (light, heavy)]
    assert 0.002 < changed[0] < changed[1] / 2
    for a, b in zip(dry, heavy, strict=True):
        assert a.info["poses"] == b.info["poses"]
        assert all(np.array_equal(getattr(a, part), getattr(b, part)) for part in ("depth", "flow", "segmentation"))


@pytest.mark.parametrize("fall", ["rain", "snow", "leaves"])
def test_what_falls_moves_down_past_a_still_camera(film, fall):
    camera = {"width": 160, "height": 160, "fov_deg": 60, "frames": 2, "fps": 500 if fall == "rain" else 100}
    dry, wet = (film("blocks", 3, camera, STILL, conditions={fall: amount}) for amount in (0, 1))
    for a, b in zip(dry, wet, strict=True):
        first, second = np.minimum(np.abs(np.float32(a.rgb) - b.rgb).max(axis=3) / 32, 1)
        dx, dy = np.median(
            cv2.calcOpticalFlowFarneback(255 * first, 255 * second, None, 0.5, 3, 21, 3, 5, 1.1, 0)[first > 0], axis=0
        )
        assert dy > 0.1 and dy > abs(dx)


@pytest.mark.parametrize("world", ["indoor", "dots"])
def test_there_is_no_weather_indoors_or_in_a_void(film, world):
    (fair,), (foul,) = film(world, 1), film(world, 1, conditions=EVERYTHING)
    assert np.array_equal(fair.rgb, foul.rgb)


def test_each_clip_records_the_conditions_that_it_was_drawn_under(film):
    clips = film("blocks", conditions={"fog": {"uniform": [0, 1]}, "season": ["summer", "winter"]})
    assert len({clip.info["conditions"]["fog"] for clip in clips}) == len(clips)
    assert np.array_equal(film("blocks", conditions=clips[4].info["conditions"])[4].rgb, clips[4].rgb)
