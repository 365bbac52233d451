"""`simgen.Scene` and `simgen.clips`, and paths in Python."""

import json
import math
import tarfile

import numpy as np
import pytest
import trimesh

import simgen
from simgen.worlds import Material, Model, World, box, sheet
from trajectories.labels import measure_labels
from trajectories.paths.straight import Glide
from trajectories.trajectory import Trajectory

TINY = {"camera": {"width": 16, "height": 12, "frames": 4}}
CIRCLE = """
import numpy as np
from trajectories.rotations import gaze_rotations

def path(rng, times, scene, radius: float = 2.0):
    north, east, _ = scene.draw_spot(rng)
    angle = rng.uniform(0, 7) + times / radius
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = gaze_rotations(angle, 0)
    poses[:, 0, 3], poses[:, 1, 3] = north + radius * np.sin(angle), east - radius * np.cos(angle)
    poses[:, 2, 3] = -1.2 - scene.ground(poses[:, 0, 3], poses[:, 1, 3])
    return poses
"""


def standing(north=0.0, east=0.0, height=1.6):
    return Glide(0, 0, 0, 0, 0, height, 0).poses(np.array([north, east, 0]), 0, np.zeros(2))


def test_clips_are_those_that_generate_writes(tmp_path):
    options = {"clips": 20, "overrides": TINY | {"shard_size": 7, "codec": "npy"}}
    simgen.generate(tmp_path, workers=1, progress=False, **options)
    stored = {}
    for shard in sorted(tmp_path.glob("train*.tar")):
        with tarfile.open(shard) as tar:
            stored |= {member.name: tar.extractfile(member).read() for member in tar}
    clips = list(simgen.clips(None, "Train", **options))
    assert [f"{clip.key}.json" for clip in clips] == [name for name in stored if name.endswith(".json")]
    for clip in clips:
        assert clip.info == json.loads(stored[f"{clip.key}.json"])
        assert stored[f"{clip.key}.rgb.npy"].endswith(clip.rgb.tobytes())


@pytest.mark.parametrize("world", ["neighborhood", "forest", "mountains", "indoor", "blocks"])
def test_the_ground_is_where_spots_are_and_where_rays_end(world):
    scene, rng = simgen.Scene(world, 2), np.random.default_rng(0)
    spots = np.array([scene.draw_spot(rng) for _ in range(300)])
    np.testing.assert_allclose(scene.ground(spots[:, 0], spots[:, 1]), -spots[:, 2], atol=1e-5)
    assert np.isclose(scene.raycast(spots - [0, 0, 0.05], [0, 0, 7]), 0.05, atol=1e-3).mean() > 0.6
    assert math.isnan(scene.ground(1e5, 0))


def test_the_ground_of_a_scene_file_is_found_under_its_things(tmp_path):
    slope = trimesh.creation.box((40, 0.2, 40)).apply_transform(trimesh.transformations.rotation_matrix(0.1, [0, 0, 1]))
    things = [trimesh.creation.box((2, 3, 2)).apply_translation((x, 1.5, z)) for x in (-8, 8) for z in (-8, 8)]
    trimesh.Scene([slope, *things]).export(tmp_path / "slope.glb")
    heights = simgen.Scene(tmp_path / "slope.glb").ground(5, np.linspace(-5, 5, 21))
    np.testing.assert_allclose(np.diff(heights), 0.5 * math.tan(0.1), atol=1e-4)


@pytest.mark.parametrize(
    ("world", "outside"),
    [
        ("indoor", {"height": 6}),
        ("dots", {"height": 100}),
        ("dots", {"height": -100}),
        ("blocks", {"height": 400}),
        ("neighborhood", {"north": 200, "height": 30}),
    ],
)
def test_places_outside_a_world_are_not_clear(world, outside):
    assert not simgen.Scene(world).is_clear(standing(**outside))


def test_a_users_world_ends_with_its_triangles_and_under_its_roof():
    room = World("indoors", meshes=[sheet(10, 10, Material()), box(10, 10, 0.2, Material()).moved(z=3)])
    room.place(Model(box(1, 1, 20, Material())), [[30, 0, 0]])
    room.stand_on(room.meshes[0])
    scene = simgen.Scene(room)
    assert scene.is_clear(standing())
    assert not scene.is_clear(standing(height=5))
    assert not scene.is_clear(standing(north=40))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda scene: scene.render(np.eye(4)), r"\(T, 4, 4\), not \(4, 4\)"),
        (lambda scene: scene.render(standing(), {"frames": 3}), "there are 2 poses"),
        (lambda scene: scene.render(standing(), {"widht": 3}), "Did you mean 'width'"),
        (lambda scene: scene.render(standing(), outputs=["dept"]), "Did you mean 'depth'"),
        (lambda scene: scene.render(standing()[:1], outputs=["flow"]), "2 poses or more"),
        (lambda scene: scene.render(standing(), conditions={"fog": 2}), "between 0 and 1"),
        (lambda scene: scene.raycast([0, 0, 0], [0, 0, 0]), "zero"),
        (lambda scene: scene.raycast([[0], [0], [-2]], [0, 0, 1]), r"\(\.\.\., 3\)"),
        (lambda scene: scene.render(standing(), conditions="fog"), "a table of keys"),
        (lambda scene: simgen.Scene(3), "a name, a file or a World"),
        (lambda scene: scene.ground(np.nan, 0), "NaN"),
        (lambda scene: simgen.Scene("dots", parameters={"dept": 1}), "Did you mean 'depth'"),
        (lambda scene: simgen.clips(split="tset"), "Did you mean 'test'"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(simgen.InputError, match=cause):
        call(simgen.Scene("dots"))


def test_the_drawn_labels_of_curved_and_rolling_clips_are_those_of_their_poses():
    motion = {"roll_deg": {"uniform": [-180, 180]}, "roll_rate_deg": {"normal": [0, 40]}, "curvature": [-0.5, 0.3]}
    for clip in simgen.clips(TINY | {"motion": motion}, clips=30, world="dots", overrides={"camera.fps": 300}):
        poses = np.array(clip.info["poses"])
        measured = measure_labels(Trajectory((np.arange(4) - 1.5) / 300, poses))
        assert measured == pytest.approx({name: clip.info[name] for name in measured}, abs=1e-4)


def test_curvature_is_that_of_the_circle_seen_from_above_and_positive_to_the_right():
    poses = Glide(0, 0.3, 0, 0, 2, 1, 0, curvature=0.25).poses(np.zeros(3), 0, np.linspace(-5, 5, 11))
    np.testing.assert_allclose(np.hypot(poses[:, 0, 3], poses[:, 1, 3] - 4), 4)
    np.testing.assert_allclose(np.diff(poses[:, 2, 3]), -2 * math.sin(0.3))


def test_a_python_path_is_labelled_from_its_poses_and_named_by_its_hash(tmp_path):
    (tmp_path / "circle.py").write_text(CIRCLE)
    (tmp_path / "config.toml").write_text('[motion]\npath = "circle.py"\nparameters.radius = 4')
    options = {"clips": 5, "world": "blocks", "overrides": TINY}
    for clip in simgen.clips(tmp_path / "config.toml", **options):
        labels = [clip.info[name] for name in ("speed", "yaw_rate", "omega_y", "heading_yaw", "height")]
        assert labels == pytest.approx([1, 0.25, 0.25, 0, 1.2], abs=1e-4)
    manifest = simgen.generate(tmp_path / "out", tmp_path / "config.toml", workers=1, progress=False, **options)
    assert manifest.config["motion"].keys() == {"path", "gaze", "parameters", "sha256"}
    assert manifest.config["motion"]["path"] == "circle.py"


def test_inspect_runs_no_path_that_a_manifest_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "circle.py").write_text(CIRCLE)
    simgen.generate("out", clips=3, world="blocks", overrides=TINY | {"motion.path": "circle.py"}, progress=False)
    (tmp_path / "circle.py").write_text("open('ran', 'w')")
    assert not simgen.inspect("out", clips=1).summary["warnings"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "motion", "cause"),
    [
        (CIRCLE, {"speed": 1, "roll_deg": 0}, "does not use speed, roll_deg"),
        (CIRCLE, {"parameters": {"radios": 1}}, "Did you mean 'radius'"),
        ("def path(rng, times, scene, r=1, R=2): ...", {}, "R needs another name"),
        ("def motion(): ...", {}, r"a function `path\(rng, times, scene\)`"),
        ("def path(rng, times, scene):\n    1 / 0", {}, r"ZeroDivisionError.*\(line 2\)"),
        ("def path(rng, times, scene): return times", {}, r"\(T, 4, 4\)"),
        (CIRCLE.replace("return poses", "return poses[1:]"), {}, "3 poses for 4 times"),
    ],
)
def test_a_wrong_python_path_is_explained(tmp_path, text, motion, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(simgen.InputError, match=cause):
        next(simgen.clips(TINY | {"motion": motion | {"path": str(tmp_path / "mine.py")}}, world="dots"))


def test_a_python_path_gets_its_parameters_in_their_annotated_types(tmp_path):
    text = CIRCLE.replace("def path", 'import enum\nWay = enum.Enum("Way", {"ON": "on", "BACK": "back"})\n\ndef path')
    text = text.replace("2.0):", "2.0, way: Way = Way.ON):\n    times = -times if way is Way.BACK else times")
    (tmp_path / "back.py").write_text(text)
    motion = {"path": str(tmp_path / "back.py"), "parameters": {"way": "back"}}
    assert next(simgen.clips(TINY | {"motion": motion}, world="blocks")).info["yaw_rate"] == pytest.approx(-0.5)


def test_the_parameters_of_a_python_world_or_path_may_have_capitals(tmp_path):
    (tmp_path / "mine.py").write_text(
        CIRCLE.replace("radius", "R")
        + "from simgen.worlds import Material, World, sheet\n"
        + "def world(rng, Z: float = 0):\n"
        + "    floor = sheet(50, 50, Material()).moved(z=Z)\n"
        + "    return World(meshes=[floor], floors=[floor.corners], ground=[floor.corners])\n"
    )
    keys = TINY | {"motion.path": str(tmp_path / "mine.py"), "motion.parameters.R": 4, "parameters.Z": 7}
    clip = next(simgen.clips(world=tmp_path / "mine.py", overrides=keys))
    assert (clip.info["yaw_rate"], clip.info["poses"][0][2][3]) == pytest.approx((0.25, -8.2))
