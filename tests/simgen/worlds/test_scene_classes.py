from types import SimpleNamespace

import pytest

from simgen.worlds.scenes.looks import category


@pytest.mark.parametrize(
    ("name", "material", "expected"),
    [
        ("MainStreet", "", "road"),
        ("street tree", "", "wood"),
        ("StreetTree.001", "leaves", "foliage"),
        ("street_lamp", "", "pole"),
        ("RoadSign", "", "pole"),
        ("lamp", "", "object"),
    ],
)
def test_a_thing_beside_a_road_is_not_a_road(name, material, expected):
    assert category(SimpleNamespace(name=name, look=SimpleNamespace(name=material)), holed=False) == expected
