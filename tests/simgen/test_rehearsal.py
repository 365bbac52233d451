"""Paths that fit nowhere are found before a run, and not hours into it."""

import numpy as np
import pytest
from scipy import stats

import simgen
from simgen.run import generation, rehearsal
from simgen.run.plan import plan_jobs
from simgen.worlds.mesh import Material
from simgen.worlds.shapes import sheet
from simgen.worlds.world import World
from trajectories.distributions import stream
from trajectories.motion import MotionSettings

LONG = {"camera": {"width": 16, "height": 16, "frames": 3, "fps": 1.25}}  # as long as 49 frames at 30 a second


def test_a_rare_steep_path_is_refused_before_any_shard_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "_work", lambda *_: pytest.fail("the run began"))
    with pytest.raises(simgen.InputError, match=r"No free place in 'neighborhood'.*motion\.heading_pitch_deg"):
        simgen.generate(tmp_path / "out", clips=1000, world="neighborhood", overrides=LONG | {"collision.attempts": 99})
    assert not any(tmp_path.iterdir())


def test_a_world_without_ground_takes_those_paths():
    config = simgen.load_config(clips=1000, world="dots", overrides=LONG)
    assert any(rehearsal._steepest(config, plan_jobs(config)))
    rehearsal.rehearse(config, plan_jobs(config))


def test_a_map_is_taken_to_be_level_unless_it_keeps_collisions():
    def rehearse(name):
        config = simgen.load_config(LONG | {"clips": 1000, "environments": [{"simulator": "airsim", "map": name}]})
        rehearsal.rehearse(config, plan_jobs(config))

    rehearse("TrapCamera")
    with pytest.raises(simgen.InputError, match="level ground"):
        rehearse("Blocks")


@pytest.mark.parametrize(
    ("world", "overrides", "risky"),
    [
        (None, {}, False),
        ("indoor", {}, False),
        (None, {"camera.frames": 40}, True),
        (None, {"motion.speed": {"uniform": [0, 12]}}, True),
        ("indoor", {"parameters.ceiling": 2.4}, True),
        (
            None,  # the mend that the message offers
            {
                "camera.frames": 40,
                "motion": {"heading_pitch_deg": {"normal": [0, 5]}, "gaze_pitch_deg": {"uniform": [-5, 5]}},
            },
            False,
        ),
    ],
)
def test_only_configurations_at_risk_are_searched(world, overrides, risky):
    config = simgen.load_config(world=world, overrides=overrides)
    assert rehearsal._at_risk(config, config.clips) == risky


def test_room_is_what_the_simulator_finds_between_two_planes(monkeypatch):
    table = {
        "camera": {"width": 64, "height": 48, "frames": 2, "fps": 0.5},
        "motion": {"heading_pitch_deg": {"uniform": [-70, 70]}},
    }
    config = simgen.load_config(table, world="indoor")
    (environment,), camera = config.environments, config.camera
    floor = sheet(60, 60, Material(two_sided=True))
    planes = World(meshes=[floor, floor.moved(z=environment.parameters["ceiling"])], floors=[floor.corners])
    monkeypatch.setattr(type(environment), "build", lambda *_: planes)
    simulator = environment.open_simulator(camera, ())
    simulator.enter(environment, 0)
    monkeypatch.setattr(simulator, "_film", lambda *_: "filmed")
    motions = [config.motion.sample(index) for index in range(300)]
    room = np.array([rehearsal.room(motion, camera, environment) for motion in motions])
    fits = np.array([bool(simulator.record(one.poses(np.zeros(3), 1, camera.times), {})) for one in motions])
    assert 30 < fits.sum() < 270
    assert (fits == (room > 0))[np.abs(room) > 0.03].all()


def test_bulk_draws_follow_the_single_ones():
    settings = MotionSettings.parse({"speed": {"log_uniform": [0.1, 9]}, "height": [1, 2, 2]})
    many, single = settings.sample_many(stream("bulk"), 5000), [settings.sample(index) for index in range(400)]
    for name, values in vars(many).items():
        assert stats.ks_2samp(values, [getattr(one, name) for one in single]).pvalue > 0.001
