"""Where movers go, and what decides it."""

import json
import logging
import runpy
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy import stats

import simgen
from shards.manifest import Manifest
from shards.store import Store
from simgen import InputError, Scene
from simgen.movers.figures.figure import Progress
from simgen.movers.placing import FIGURES
from simgen.movers.quantiles import quantiles
from simgen.movers.settings import MoverSettings
from simgen.run.clip_maker import Tally
from simgen.worlds import Mesh, World, box, sheet
from simgen.worlds.materials import ASPHALT, BRICK, GRASS
from trajectories.simulator import CLASSES

TINY = {"width": 16, "height": 16}
CONFIG = {"clips": 8, "camera": TINY, "splits": {"val": 0, "test": 0}}


def clips(world="blocks", **keys):
    overrides = {key.replace("__", "."): value for key, value in keys.items()}
    return list(simgen.clips(CONFIG, world=world, overrides=overrides))


def placed(world, poses, seed=0, camera=TINY, **movers):
    return Scene(world, seed, movers=movers).render(poses, camera).entries["movers"]


def positions(mover):
    return np.array(mover["poses"])[:, :3, 3]


def test_the_observer_is_the_same_without_movers_and_each_mover_without_later_ones():
    for none, few, many in zip(clips(), clips(movers__count=2), clips(movers__count=6), strict=True):
        assert none.info == {key: value for key, value in many.info.items() if not key.startswith("mover")}
        assert few.info["movers"] == many.info["movers"][: few.info["mover_count"]]
        assert many.info["mover_count"] + many.info["movers_left_out"] == 6


@pytest.mark.parametrize("reference", ["gaze", "heading"])
def test_constants_are_met_exactly(reference):
    movers = {"count": 1, "size": 0.5, "speed": 1.25, "distance": 3, "bearing_deg": -12, "direction_deg": 160}
    motion = {"heading_yaw_deg": 25, "heading_pitch_deg": 0, "gaze_pitch_deg": 0, "speed": 1}
    for clip in clips(
        "dots", movers=movers | {"relative_to": reference}, motion=motion, camera__frames=3, parameters__density=0.1
    ):
        (mover,), pose = clip.info["movers"], np.array(clip.info["poses"][1])
        away, velocity = complex(*(positions(mover)[1] - pose[:3, 3])[:2]), complex(*mover["velocities"][1][:2])
        assert (abs(away), abs(velocity)) == pytest.approx((3, 1.25), abs=1e-4)
        bearing = np.angle(away / complex(*pose[:2, 2]), deg=True) - 25 * (reference == "heading")
        assert (bearing, np.angle(velocity / away, deg=True)) == pytest.approx((-12, 160), abs=0.05)
        assert [mover[key] for key in ("distance", "speed", "bearing")] == [3, 1.25, np.radians(-12)]


def test_they_keep_out_of_walls_the_observer_and_each_other_for_a_minute(lawn, glide):
    for turn in 0, 90, 180, 270:
        lawn.add(box(14, 0.1, 3, BRICK).moved(y=7).turned(turn))
    lawn.add(box(1, 1, 3, BRICK).moved(2, 3))
    poses, camera, count = glide(240, fps=4), {"width": 4, "height": 4, "fps": 4}, 0
    for seed in range(6):
        movers = placed(lawn, poses, seed, camera, count=4, kind="ball", size=0.6, speed=0.7, bounce=0)
        tracks = [positions(mover)[:, :2] for mover in movers]
        for number, track in enumerate(tracks):
            assert np.linalg.norm(np.diff(track, axis=0), axis=1) == pytest.approx(0.7 / 4, rel=0.02)
            assert np.abs(track).max() < 6.95 - 0.3
            assert np.linalg.norm(np.maximum(np.abs(track - [3, 2]) - 0.5, 0), axis=1).min() > 0.29
            assert np.linalg.norm(track, axis=1).min() > 0.5 + 0.3
            assert all(np.linalg.norm(track - other, axis=1).min() > 0.6 for other in tracks[:number])
        count += len(movers)
    assert count > 15


def test_a_ball_touches_a_slope_and_bounces_under_gravity(glide):
    world, hill = World(), sheet(60, 60, GRASS).corners @ np.float32([[1, 0, 0.3], [0, 1, 0], [0, 0, 1]])
    world.add(Mesh.of(hill, GRASS))
    world.stand_on(world.meshes[0])
    for mover in placed(world, glide(10), count=5, kind="ball", bounce=0):
        assert positions(mover) @ [0, -0.3, -1] / np.hypot(0.3, 1) == pytest.approx(mover["size"] / 2, abs=1e-4)
    (ball,) = placed(world, glide(60), count=1, kind="ball", speed=0, bounce=0.8)
    down = positions(ball)[:, 2]
    assert np.median(np.diff(down, 2)) * 30**2 == pytest.approx(9.81, abs=0.01)
    assert 0.7 < np.ptp(down) <= 0.8


def test_a_small_ball_bounces_low_unless_it_is_told_how_high(lawn, glide):
    def bounces(**given):
        return sorted({ball["bounce"] for ball in placed(lawn, glide(3), count=16, kind="ball", size=0.04, **given)})

    assert bounces() == pytest.approx([0, 0.03, 0.07])
    assert bounces(bounce=0.5) == [0.5]


@pytest.mark.parametrize("kind", FIGURES)
def test_a_figure_stands_on_the_ground_and_keeps_to_its_box(kind):
    figure, times = FIGURES[kind](), np.linspace(0, 2, 41)
    matrices, _ = figure.animate(Progress(1.4 * times, times, 1.4, 0, 1, [0.3] * 4))
    points = np.concatenate(
        [
            model.mesh.corners.reshape(-1, 3) @ own[:, :3, :3].swapaxes(1, 2) + own[:, None, :3, 3]
            for model, own in zip(figure.models, matrices, strict=True)
        ],
        axis=1,
    )
    assert points[..., 2].min(axis=1) == pytest.approx(-figure.extent[2] / 2, abs=0.02)
    assert (np.abs(points).max(axis=(0, 1)) < np.array(figure.extent) / 2 * 1.05).all()


def test_cars_drive_along_roads_and_come_unasked_only_where_there_is_one(lawn, glide):
    assert "car" not in {mover["kind"] for mover in placed(lawn, glide(3), count=20)}
    world, ground = World(), sheet(200, 7, ASPHALT).moved(y=8) + sheet(200, 24, GRASS).moved(y=-7.5)
    world.add(ground)
    world.stand_on(ground)
    cars = [car for seed in range(4) for car in placed(world, glide(10), seed, count=2, kind="car")]
    assert len(cars) >= 6
    for car in cars:
        assert np.abs(positions(car)[:, 0] - 8).max() < 2.6
        assert abs(car["velocities"][0][1]) > 0.97 * car["speed"]


def test_movers_are_in_view():
    shown = clips(movers__count=3, outputs="instances", camera={"width": 96, "height": 64, "fov_deg": 50, "frames": 3})
    seen = [mover["instance"] in clip.instances[1] for clip in shown for mover in clip.info["movers"]]
    assert len(seen) > 15
    assert np.mean(seen) > 0.9  # one may hide another


def test_those_with_no_place_are_counted_and_reported(tmp_path, caplog):
    behind = {"movers.count": 1, "movers.bearing_deg": 180}
    options = {"clips": 3, "world": "dots", "overrides": behind}
    with caplog.at_level(logging.WARNING):
        manifest = simgen.generate(tmp_path / "corpus", CONFIG, **options, workers=1, progress=False)
        simgen.preview(tmp_path / "sheet.png", CONFIG, **options)
    assert caplog.text.count("3 of 3 movers found no free location") == 2
    assert manifest.shards[0].movers_left_out == {"dots": 3}


def test_a_run_whose_movers_do_not_fit_is_refused_within_a_few_clips(tmp_path):
    mouse = simgen.init(tmp_path / "mouse.toml", "mouse")
    options = {"clips": 12, "overrides": {"movers.count": 2, "camera.width": 8, "camera.height": 8}}
    with pytest.raises(InputError, match=r"No free location in view in 'arena'.*movers\.size"):
        simgen.generate(tmp_path / "corpus", mouse, **options, workers=1, progress=False)
    with pytest.raises(InputError, match="No free location in view"):
        simgen.preview(tmp_path / "sheet.png", mouse, **options)


@pytest.mark.parametrize(("left_out", "refused"), [(600, False), (720, True)])
def test_over_two_thirds_left_out_is_too_many(left_out, refused):
    tally = Tally(Counter(room=1000), movers=Counter(room=1000 - left_out), movers_left_out=Counter(room=left_out))
    with pytest.raises(InputError) if refused else nullcontext():
        tally.check_losses(1)


def test_a_users_model_is_drawn_and_known_by_its_hash(tmp_path, lawn, glide):
    file = tmp_path / "private" / "Cart.glb"
    file.parent.mkdir()
    trimesh.creation.box([0.4, 1, 2]).export(file)  # its length is along +z
    movers = {"count": 1, "model": str(file), "category": "vehicle", "distance": 4, "bearing_deg": 0, "lift": 1}
    view = {"width": 64, "height": 64, "fov_deg": 90}
    scene = Scene(lawn, movers=movers | {"direction_deg": 90})
    shown = scene.render(glide(1), view, outputs=["depth", "segmentation"])
    cart = shown.segmentation[0] == CLASSES.index("vehicle")
    assert shown.depth[0][cart] == pytest.approx(3.8)
    assert (cart.any(axis=0).sum(), cart.any(axis=1).sum()) == (16, 8)

    config = tmp_path / "corpus.toml"
    config.write_text('[[environments]]\nworld = "dots"\nmovers = { count = 1, model = "private/Cart.glb" }')
    out, options = tmp_path / "corpus", {"clips": 2, "overrides": {"camera": TINY}, "workers": 1, "progress": False}
    simgen.generate(out, config, **options)
    text = (out / "manifest.json").read_text()
    assert "private" not in text
    assert list(json.loads(text)["config"]["environments"][0]["movers"]["sha256"]) == ["Cart.glb"]
    assert Manifest.read(Store(out)).format == 2
    trimesh.creation.box([1, 1, 1]).export(file)
    with pytest.raises(InputError, match="sha256"):
        simgen.generate(out, config, **options)


def test_factors_change_one_thing_about_a_mover():
    factors = {"movers.count": [0, 1], "movers.speed": [0.5, 1]}
    shown = clips("dots", factors=factors, movers__kind="ball", parameters__density=0.1)
    for block in shown[:4], shown[4:]:
        slow, fast = (clip.info["movers"][0] for clip in block[2:])
        assert block[0].info["movers"] == []
        assert {key for key in slow if slow[key] != fast[key]} == {"speed", "poses", "velocities"}


@pytest.mark.parametrize("gaze", ["turn", "pursue"])
@pytest.mark.parametrize(
    ("factor", "levels", "changed"),
    [
        ("movers.speed", [0, 9], {"speed"}),
        ("movers.direction_deg", [-90, 180], {"direction"}),
        ("motion.speed", [0, 6], set()),
    ],
)
def test_a_mover_takes_a_place_only_if_it_is_free_in_every_cell(gaze, factor, levels, changed):
    shown = clips(clips=24, shard_size=5, factors={factor: levels}, movers__count=3, motion__gaze=gaze)
    shown.sort(key=lambda clip: clip.key)
    assert sum(clip.info["mover_count"] for clip in shown) > 55
    for one, other in zip(shown[::2], shown[1::2], strict=True):
        for ours, theirs in zip(one.info["movers"], other.info["movers"], strict=True):
            assert {key for key in ours if ours[key] != theirs[key]} - {"poses", "velocities"} == changed


def test_long_clips_that_differ_in_motion_alone_show_the_same_movers_in_the_middle():
    camera = {"width": 32, "height": 32, "frames": 9, "fps": 2}
    shown = clips(factors={"motion.yaw_rate_deg": [-10, 10]}, movers__count=3, camera=camera, motion__speed=0.5)
    assert sum(clip.info["mover_count"] for clip in shown) > 16
    for one, other in zip(shown[::2], shown[1::2], strict=True):
        assert (one.rgb[4] == other.rgb[4]).all()


def test_pursuit_holds_the_mover_at_the_centre():
    for clip in clips(movers__count=2, motion__gaze="pursue", factors={"movers.speed": [0.5, 2]}):
        poses, mover = np.array(clip.info["poses"]), clip.info["movers"][0]
        seen = np.einsum("ti,tij->tj", positions(mover) - poses[:, :3, 3], poses[:, :3, :3])
        assert np.abs(seen[:, :2] / seen[:, 2:]).max() < 1e-5
        assert mover["speed"] == clip.info["factors"]["movers.speed"]


@pytest.mark.parametrize(
    "law", [{"uniform": [1, 3]}, {"log_uniform": [1, 9]}, {"normal": [9, 2]}, {"von_mises": [20, 2]}]
)
def test_quantiles_follow_their_distribution(law):
    distribution = MoverSettings(bearing_deg=law).bearing_deg
    assert stats.kstest(quantiles(distribution, np.arange(1000) / 1000), distribution.law.cdf).statistic < 0.002


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"movers.speed": 1}, "movers.speed would have no effect"),
        ({"movers.count": 1.5}, "whole numbers"),
        ({"movers.count": 101}, "between 0 and 100"),
        ({"movers": {"count": 1, "kind": "persn"}}, "person"),
        ({"movers": {"count": 1, "kind": "car", "bounce": 1}}, 'only for the kind "ball"'),
        ({"movers": {"count": 1, "category": "wall"}}, 'only for the kind "model"'),
        ({"movers": {"count": 1, "kind": "model"}}, "needs a file"),
        ({"movers": {"count": 1, "model": "nowhere.glb"}}, "no file"),
        ({"motion.gaze": "pursue"}, "movers.count must"),
        (
            {"environments": [{"simulator": "airsim", "map": "AirSimNH"}], "movers.count": 1},
            "AirSim cannot draw movers",
        ),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        simgen.load_config(overrides=overrides)


def test_the_studys_square_has_its_focus_at_the_stated_angle(tmp_path):
    study = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "warren_saunders.py"))
    study["dotted_square"](opaque=True).export(tmp_path / "square.glb")
    options = {"camera": TINY, "parameters.density": 0.02}
    angles = []
    for clip in simgen.clips(study["design"](tmp_path / "square.glb", 1), "test", overrides=options):
        poses, (square,) = np.array(clip.info["poses"]), clip.info["movers"]
        own = complex(*(poses[1] - poses[0])[:2, 3] * 30)
        angles.append(np.angle((own - complex(*square["velocities"][0][:2])) / own, deg=True))
    assert angles == pytest.approx(study["PATH_ANGLES"], abs=0.01)
