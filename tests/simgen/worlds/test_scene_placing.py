"""Inside or outside, which way is up, and where the floor is."""

import itertools

import numpy as np
import pytest
import trimesh

import simgen
from simgen import InputError
from simgen.worlds.scenes.survey import TO_Z_UP
from tests.simgen.worlds.scans import scan
from tests.simgen.worlds.scene_files import box, save, sheet, spots, without_lids

Z_UP = np.eye(4)


def without(mesh, normal):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[mesh.face_normals @ normal < 0.9])


@pytest.mark.parametrize(
    ("name", "up", "options"),
    [
        ("bedroom.ply", "z", {"seed": 0}),
        ("open.glb", "z", {"seed": 1, "ceiling": False, "holes": 0.25}),
        ("rough.obj", "y", {"seed": 2, "rough": 0.015, "things": 7}),
        ("turned.ply", "-y", {"seed": 3, "size": (4.5, 3.2, 2.6), "ceiling": False, "yaw": 0.5}),
    ],
)
def test_a_scan_is_walked_on_its_floor(tmp_path, caplog, name, up, options):
    mesh, size = scan(**options), np.array(options.get("size", (2.7, 3.7, 2.5)))
    mesh.vertices = mesh.vertices @ np.array(TO_Z_UP[up])
    mesh.export(tmp_path / name)
    with caplog.at_level("INFO"):
        scene = simgen.Scene(tmp_path / name)
    assert f"{name}: seen from inside (parameters.ground); {up} is up (parameters.up)" in caplog.text

    turn = trimesh.transformations.rotation_matrix(options.get("yaw", 0), [0, 0, 1])[:2, :2]
    east, north = turn @ np.random.default_rng(0).uniform(0.1, size[:2] - 0.1, (300, 2)).T
    heights = scene.ground(north, east)  # over holes and under furniture too
    assert np.abs(heights).max() < 0.2
    assert np.median(np.abs(heights)) < 0.03
    assert np.isnan(scene.ground(-4, -4))

    config = simgen.load_config(world=tmp_path / name, overrides={"camera.width": 32, "camera.height": 32})
    for clip in itertools.islice(simgen.clips(config, "train"), 5):
        north, east, down = np.array(clip.info["poses"])[5, :3, 3]
        assert ((np.array([east, north]) @ turn > 0) & (np.array([east, north]) @ turn < size[:2])).all()
        assert 1.2 < -down < 2.3


@pytest.mark.parametrize("outer_walls", ["none", "joined", "apart", "twins"])
def test_a_bedroom_is_walked_between_its_furniture(tmp_path, outer_walls):
    meshes = [
        box([0, 0, 0], [2.7, 3.7, 2.5], True),
        box([0, 0, 0], [1.8, 2.2, 0.45]),
        box([0.6, 3.1, 0], [2.6, 3.7, 2]),
    ]
    thickness = 0 if outer_walls == "twins" else 0.1
    meshes += [box([-thickness] * 3, np.add([2.7, 3.7, 2.5], thickness))] * (outer_walls != "none")
    meshes = [trimesh.util.concatenate(meshes)] if outer_walls == "joined" else meshes
    x, y, z = spots(save(tmp_path / "room.glb", *meshes)).T
    assert spots(tmp_path / "room.glb", ground=True)[:, 2].max() < 0
    assert np.abs(z).max() < 1e-3
    assert ((x > 0) & (x < 2.7) & (y > 0) & (y < 3.7) & ((x > 1.8) | (y > 2.2))).all()


def test_a_low_ceiling_shrinks_the_default_collision_distance(tmp_path):
    path = save(tmp_path / "cellar.glb", box([0, 0, 0], [3, 4, 2.2], inward=True))

    def near(**overrides):
        return simgen.load_config(world=path, overrides=overrides).environments[0].collision.near

    assert [near(), near(**{"motion.height": 1.2}), near(**{"collision.near": 0.5})] == [0.12, 0.5, 0.5]
    overrides = {"camera.width": 16, "camera.height": 16, "motion.height": 2, "motion.speed": 0.5}
    assert simgen.generate(tmp_path / "out", world=path, clips=10, overrides=overrides, workers=1).clips == 10


@pytest.mark.parametrize("lined", [False, True])
@pytest.mark.parametrize("length", [4.9, 12])
def test_a_vehicle_is_walked_around_unless_the_lawn_is_refused(tmp_path, length, lined):
    body = [without_lids(box([0, 0, 0.5], [length, 2.6, 3])), without(box([0, 0, 0.5], [length, 2.6, 3.01]), [0, 1, 0])]
    body = [body[0], trimesh.Trimesh(body[1].vertices, body[1].faces[np.abs(body[1].face_normals[:, 2]) > 0.5])]
    body += [box([0.5, 0, 0], [1.2, 2.6, 0.5]), *[box([0.1, 0.1, 0.6], [length - 0.1, 2.5, 2.9], True)] * lined]
    x, y, z = spots(save(tmp_path / "van.glb", *body)).T
    assert np.abs(z).max() < 0.01
    assert not ((x > 0) & (x < length) & (y > 0) & (y < 2.6)).any()
    assert spots(tmp_path / "van.glb", ground=False)[:, 2] == pytest.approx(0.6 if lined else 0.5, abs=1e-3)


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".ply"])
@pytest.mark.parametrize(
    ("meshes", "floors"),
    [
        ([box([0, -8, z], [12, 0, z + 2.7], inward=True) for z in (0, 3, 6)], {0, 3, 6}),
        ([without(box([0, -4, 0], [6, 0, 2.5], inward=True), [0, 0, -1])], {0}),
        ([box([-4, -3, 0], [4, 3, 3], inward=True)], {0}),
    ],
    ids=["house", "no ceiling", "room"],
)
def test_rooms_with_z_up_are_stood_upright(tmp_path, meshes, floors, suffix):
    found = spots(save(tmp_path / f"a{suffix}", *meshes, matrix=Z_UP))
    assert set(found[:, 2].round(3)) == floors
    assert np.ptp(found[:, :2], axis=0) == pytest.approx(meshes[0].extents[:2], abs=0.2)


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
@pytest.mark.parametrize(
    "meshes",
    [
        [box([-10, -1, 0], [10, 1, 3], inward=True)],
        [box([-1.5, -10, 0], [1.5, 10, 5], inward=True)],
        [box([-10, -4, 0], [10, 4, 12], inward=True)],
        [without(box([-2, -1.5, 0], [2, 1.5, 2.7], inward=True), [0, 1, 0])],
        [box([-4, -3, 0], [4, 0, 3], inward=True), box([-4, 0, 0], [4, 3, 3], inward=True)],
        [sheet(10), box([-10, -4, 0], [10, -1.5, 8]), box([-10, 1.5, 0], [10, 4, 8])],
    ],
    ids=["corridor", "high corridor", "nave", "missing wall", "two rooms", "alley"],
)
def test_odd_places_with_y_up_are_never_laid_on_their_side(tmp_path, caplog, meshes, suffix):
    with caplog.at_level("INFO"):
        try:
            spots(save(tmp_path / f"a{suffix}", *meshes))
        except InputError as error:
            assert "parameters.up=y" in str(error)
        else:
            assert "; y is up" in caplog.text
