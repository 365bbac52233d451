"""A hint is given only where it fits."""

import pytest

from trajectories.errors import InputError, suggest
from trajectories.motion import MotionSettings


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("rol_rate", "roll_rate_deg"),
        ("yaw_rat", "yaw_rate_deg"),
        ("yawrate", "yaw_rate_deg"),
        ("pitch-rate-deg", "pitch_rate_deg"),
        ("roll", "roll_deg"),
        ("hieght", "height"),
        ("sped", "speed"),
    ],
)
def test_a_misspelt_key_is_offered(key, meant):
    with pytest.raises(InputError, match=rf"Did you mean '{meant}'\?$"):
        MotionSettings.parse({key: 1})


@pytest.mark.parametrize(
    "key",
    ["turn_rate_deg", "yaw_rate_rad", "heading_roll_deg", "yaw_accel_deg", "weight", "seed", "speed_kmh", "_", "é"],
)
def test_a_key_that_means_something_else_gets_the_list(key):
    with pytest.raises(InputError, match=r"unknown key '\w+'\. Choose from: .*speed"):
        MotionSettings.parse({key: 1})


@pytest.mark.parametrize(
    ("word", "choices", "hint"),
    [
        ("roll_rate_deg", ["yaw_rate_deg", "roll_deg"], "Choose from: yaw_rate_deg, roll_deg."),
        ("max_fov", ["min_fov"], "Choose from: min_fov."),
        ("omega_w", ["omega_x"], "Choose from: omega_x."),
        ("layer12", ["layer1", "layer21"], "Choose from: layer1, layer21."),
        ("fgo", ["conditions.fog", "flow"], "Did you mean 'conditions.fog'?"),
        ("width", ["camera.width", "area.width"], "Did you mean 'camera.width' or 'area.width'?"),
    ],
)
def test_only_the_same_words_are_offered(word, choices, hint):
    assert suggest(word, choices) == hint
