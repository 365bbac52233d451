import numpy as np
import pytest

from tests.unreal_envs.rigging import PackagedMap
from trajectories.camera import Camera
from trajectories.distributions import stream
from trajectories.errors import InputError
from unreal_envs import AirSimEnvironment


def places(**table):
    environment, rng = AirSimEnvironment.parse(table), stream(0)
    return np.array([environment.draw_location(rng) for _ in range(2000)])


@pytest.mark.parametrize(("name", "reach"), [("AirSimNH", 150), ("TrapCamera", 10), ("Blocks", 50)])
def test_a_preset_covers_its_square(name, reach):
    drawn = places(map=name)
    np.testing.assert_allclose([drawn.min(axis=0), drawn.max(axis=0)], [[-reach] * 2, [reach] * 2], rtol=0.01)


def test_the_mountains_are_a_diagonal_strip_that_can_be_moved():
    north, east = (places(map="LandscapeMountains", centre=[100, 0]) - (100, 0)).T
    assert np.ptp((north + east) / np.sqrt(2)) == pytest.approx(2500, rel=0.01)
    assert np.abs((north - east) / np.sqrt(2)).max() == pytest.approx(200, rel=0.01)


def test_a_preset_is_found_as_typed_and_overridden_key_by_key():
    environment = AirSimEnvironment.parse({"Map": " trapcamera ", "LENGTH": 5, "collision": {"Attempts": 7}})
    assert (environment.label, environment.length, environment.width) == ("TrapCamera", 5, 20)
    assert (environment.collision.near, environment.collision.attempts) == (0, 7)
    assert AirSimEnvironment.parse(environment.model_dump(mode="json")) == environment


def test_a_clip_is_labelled_only_with_conditions_that_its_map_was_given():
    assert AirSimEnvironment.parse({"map": "Blocks"}).conditions.draw(0) == {}
    assert set(AirSimEnvironment.parse({"map": "Blocks", "time_of_day": True}).conditions.draw(0)) == {"hour"}
    drawn = AirSimEnvironment.parse({"map": "AirSimNH", "conditions": {"season": "winter"}}).conditions.draw(0)
    assert drawn == {"season": "winter", "fog": 0, "rain": 0, "snow": 0, "leaves": 0}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"map": "AirSimNG"}, "no preset. Did you mean 'AirSimNH'"),
        ({"length": 3, "width": 3}, "map: this key is required"),
        ({"map": "Blocks", "conditions": {"season": "winter"}}, "season would have no effect.*weather = true"),
        ({"map": "AirSimNH", "conditions": {"hour": 9}}, "hour would have no effect.*time_of_day = true"),
        ({"map": "AirSimNH", "conditions": {"cloud": 1}}, "no such control"),
        ({"map": "Blocks", "instance": {"script": "a.sh", "attach": "a:1"}}, "not both"),
        ({"map": "Blocks", "instance": {"attach": ["A:41451", "a"]}}, "given twice"),
        *(
            ({"map": "Blocks", "instance": {"attach": address}}, "expected host:port")
            for address in ("41451", "a:b", "a:0", "a:70000", "tcp://a:1", ":1", "")
        ),
        ({"map": "Blocks"}, "needs instance.script"),
        ({"map": "Blocks", "instance": {"script": "no-such.sh"}}, "does not exist"),
        ({"map": "Blocks", "instance": {"script": __file__}}, "chmod"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(table, cause):
    with pytest.raises(InputError, match=cause):
        AirSimEnvironment.parse(table).check(())


def test_what_airsim_cannot_give_is_refused(tmp_path):
    environment = PackagedMap(tmp_path).environment()
    with pytest.raises(InputError, match="cannot give segmentation"):
        environment.check(("segmentation",))
    with pytest.raises(InputError, match=r"at least camera\.height"):
        environment.open_simulator(Camera(width=8, height=9), (), 0)


def test_a_folder_must_hold_one_script_and_another_build_has_another_digest(tmp_path):
    packaged = PackagedMap(tmp_path)
    before = packaged.environment().check(())
    pack = packaged.script.parent / "Yard/Content/Paks/Yard.pak"
    pack.parent.mkdir(parents=True)
    pack.write_bytes(b"meshes")
    assert packaged.environment().check(()) != before
    packaged.script.with_name("Other.sh").touch()
    with pytest.raises(InputError, match=r"found LinuxNoEditor/Other\.sh, LinuxNoEditor/Yard\.sh"):
        packaged.environment().check(())


def test_launches_are_limited_by_gpus_and_not_by_cores(tmp_path):
    assert PackagedMap(tmp_path).environment({"gpus": [0, 1, 2]}).max_workers() == 6
