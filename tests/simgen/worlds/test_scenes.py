import base64
import hashlib
import pickle
from contextlib import closing

import numpy as np
import pytest
import trimesh

import simgen
from simgen import InputError
from simgen.run.clip_maker import ClipMaker
from simgen.worlds import catalog
from tests.simgen.worlds.scene_files import (
    BLUE,
    GREEN,
    RED,
    SMALL,
    Y_UP,
    YELLOW,
    Poster,
    box,
    environment,
    hues,
    look_north,
    png,
    save,
    sheet,
    spots,
    without_lids,
)
from trajectories import user_function
from trajectories.simulator import CLASSES


@pytest.fixture
def poster(tmp_path):
    return Poster(tmp_path)


OBJ = """\
# made by hand, with no mtllib but the next
mtllib my materials.mtl
o road
v -9 0 9
v 9 0 9
v 9 0 -9
v -9 0 -9
f 1 2 3 4
o wall
v -1 0.5 -2
v 1 0.5 -2
v 1 2.5 -2
v -1 2.5 -2
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl four colours
f 5/1 6/2 7/3 8/4
"""
MTL = "newmtl four colours\nKd 0 0 0\nmap_Kd Four Colours.png\n"


@pytest.fixture
def obj(poster):
    def write(text=OBJ, library=MTL):
        poster.path.with_name("my materials.mtl").write_bytes(library.encode())
        poster.path.with_name("scene.obj").write_bytes(text.encode())
        return poster.path.with_name("scene.obj")

    return write


def test_a_texture_is_the_right_way_up_and_names_give_classes(poster):
    rgb, depth, classes = look_north(poster.save())
    assert hues(rgb) == [RED, GREEN, BLUE, YELLOW]
    assert depth[8:24, 8:24] == pytest.approx(2)
    assert [CLASSES[classes[place]] for place in ((16, 16), (31, 0), (0, 0))] == ["wall", "road", "sky"]


def test_a_mirrored_node_under_a_camera_node(poster):
    poster.header["nodes"].append({"scale": [-1, 1, 1], "children": [0], "camera": 0})
    poster.header["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}]
    assert hues(look_north(poster.save())[0]) == [GREEN, RED, YELLOW, BLUE]


def test_a_second_set_of_whole_number_coordinates(poster):
    poster.attributes["TEXCOORD_1"] = poster.add(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * 65535, "<u2")
    poster.texture["texCoord"] = 1
    assert hues(look_north(poster.save())[0]) == [BLUE, YELLOW, RED, GREEN]


@pytest.mark.parametrize(
    ("transform", "sampler", "expected"),
    [
        ({"offset": [0.5, 0]}, {}, [GREEN, RED, YELLOW, BLUE]),
        ({"offset": [0.5, 0]}, {"wrapS": 33071}, [GREEN, GREEN, YELLOW, YELLOW]),
        ({"offset": [0, 1]}, {"wrapT": 33648}, [BLUE, YELLOW, RED, GREEN]),
        ({"scale": [0.5, 0.5]}, {}, [RED] * 4),
        ({"rotation": np.pi / 2, "offset": [0, 1]}, {}, [BLUE, RED, YELLOW, GREEN]),
    ],
)
def test_texture_transforms_and_samplers(poster, transform, sampler, expected):
    poster.texture["extensions"] = {"KHR_texture_transform": transform}
    poster.header["samplers"] = [sampler]
    assert hues(look_north(poster.save())[0]) == expected


def test_vertex_colours_multiply_the_material(poster):
    poster.material["pbrMetallicRoughness"] = {"baseColorFactor": [0, 1, 1, 1]}
    poster.attributes["COLOR_0"] = poster.add([[65535, 65535, 0, 65535]] * 4, "<u2")
    assert hues(look_north(poster.save())[0]) == [GREEN] * 4


def test_a_texture_without_coordinates_is_laid_on_by_the_metre(poster):
    del poster.attributes["TEXCOORD_0"]
    assert set(hues(look_north(poster.save())[0], [(10, 10), (10, 14), (14, 10), (14, 14)])) == {
        RED,
        GREEN,
        BLUE,
        YELLOW,
    }


@pytest.mark.parametrize(
    ("mode", "there"),
    [
        ({}, [True] * 4),
        ({"alphaMode": "BLEND"}, [False, False, True, True]),
        ({"alphaMode": "MASK", "alphaCutoff": 0.25}, [False, True, True, True]),
        ({"alphaMode": "MASK", "alphaCutoff": 0.75}, [False, False, False, True]),
    ],
)
def test_holes_are_in_colour_and_depth_alike(poster, mode, there):
    data = png([[(*RED, 0), (*RED, 100)], [(*RED, 160), (*RED, 255)]])
    poster.header["images"] = [{"uri": f"data:image/png;base64,{base64.b64encode(data).decode()}"}]
    poster.material |= mode
    rgb, depth, _ = look_north(poster.save())
    assert [hue == RED for hue in hues(rgb)] == there
    assert np.array_equal(np.isclose(depth[8:24, 8:24], 2), np.reshape(there, (2, 2)).repeat(8, 0).repeat(8, 1))


def test_gpu_instancing(poster):
    moves = {"TRANSLATION": poster.add([[-1.5, 0, 0], [1.5, 0, -1]]), "SCALE": poster.add([[0.5] * 3, [1] * 3])}
    poster.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": moves}}
    assert look_north(poster.save())[1][15, [4, 15, 24]] == pytest.approx([2, np.inf, 3])


@pytest.mark.parametrize(
    ("text", "library"),
    [
        (OBJ, MTL),
        ("\ufeff" + OBJ.replace("\n", " \r\n  ").replace("v ", "v\t"), "\ufeff" + MTL.replace("\n", "\r\n\t")),
        (OBJ.replace("1 2 3 4", "-4 -3 -2 -1").replace("5/1 6/2 7/3 8/4", "-4/-4 -3/-3 -2/-2 -1/-1"), MTL),
        (OBJ.replace("my materials.mtl", "MY MATERIALS.MTL"), MTL.replace("Four", r"-bm 1 -s 1 1 1 C:\Art\FOUR")),
    ],
)
def test_obj_as_people_save_it(obj, text, library):
    rgb, depth, classes = look_north(obj(text, library))
    assert hues(rgb) == [RED, GREEN, BLUE, YELLOW]
    assert (depth[16, 16], CLASSES[classes[31, 0]]) == (pytest.approx(2), "road")


def test_an_obj_s_alpha_map(obj, tmp_path):
    (tmp_path / "mask.png").write_bytes(png([[0, 255], [255, 255]]))
    assert look_north(obj(library=MTL + "map_d mask.png"))[1][11, [11, 20]] == pytest.approx([np.inf, 2])


@pytest.mark.parametrize("copied", [0, 10**6])
def test_depth_of_instances_agrees_with_a_ray_caster(tmp_path, monkeypatch, copied):
    pytest.importorskip("embreex")
    monkeypatch.setattr("simgen.worlds.scenes.assembly.MAX_COPIED", copied)
    rng, scene = np.random.default_rng(0), trimesh.Scene({"floor": sheet(30).apply_transform(Y_UP)})
    scene.geometry["cone"] = trimesh.creation.cone(0.7, 2, sections=7)
    scene.graph.update("group", matrix=trimesh.transformations.rotation_matrix(0.3, [0, 1, 0]))
    for number in range(30):
        matrix = trimesh.transformations.random_rotation_matrix(rng.random(3))
        matrix[:3, :3] *= rng.uniform(0.5, 2, 3) * rng.choice([-1, 1], 3)
        matrix[:3, 3] = rng.uniform([-8, 0, -12], [8, 3, -5])
        scene.graph.update(f"cone{number}", "group", matrix=matrix, geometry="cone")
    scene.export(tmp_path / "cones.glb")
    depth = look_north(tmp_path / "cones.glb")[1].ravel()
    x, y = np.meshgrid(*[(np.arange(32) - 15.5) / 16] * 2)
    rays = np.column_stack([x.ravel(), -y.ravel(), -np.ones(x.size)])
    points, ray, _ = scene.to_mesh().ray.intersects_location(rays * 0 + [0, 1.5, 0], rays, multiple_hits=False)
    expected = np.full(x.size, np.inf)
    expected[ray] = -points[:, 2]
    assert np.isclose(depth, expected, rtol=1e-4).mean() > 0.995


def test_a_finely_meshed_wall_has_no_holes_from_afar(tmp_path):
    wall = box([-6, 40, 0], [6, 41, 12]).subdivide_to_size(0.15)
    assert look_north(save(tmp_path / "fine.glb", sheet(50), wall))[1][13:16, 14:18] == pytest.approx(40, rel=1e-3)


def test_a_town_on_a_huge_plane_is_walked_near_its_houses_not_in_or_on_them(tmp_path):
    solid, hollow = box([0, 0, 0], [10, 10, 4]), without_lids(box([20, 0, 0], [30, 10, 9]))
    found = spots(save(tmp_path / "town.glb", box([-5e3, -5e3, -1], [5e3, 5e3, 0]), solid, hollow))
    x, y, z = found.T
    assert np.abs(z).max() < 1e-3
    assert np.abs(found).max() < 45
    assert not ((y > 0) & (y < 10) & (x % 20 < 10) & (x > 0) & (x < 30)).any()
    assert ((x > 10) & (x < 20)).any()


def test_each_storey_is_walked_but_not_the_roof_or_the_furniture(tmp_path):
    slabs = [box([0, 0, z - 0.2], [10, 8, z]) for z in (0, 3.2, 6.4)]
    walls = without_lids(box([0, 0, 0], [10, 8, 6.2], inward=True))
    world = environment(save(tmp_path / "house.glb", *slabs, walls, box([1, 1, 0], [4, 4, 0.6]))).build(0)
    x, y, z = world.floors[0][:, 0].T
    assert world.setting == "indoors"
    assert set(z.round(2)) == {0, 3.2}
    assert not ((z < 1) & (x > 1) & (x < 4) & (y > 1) & (y < 4)).any()


@pytest.mark.parametrize("inward", [True, False])
def test_a_room_made_of_one_box_is_seen_from_inside(tmp_path, inward):
    path = save(tmp_path / "room.glb", box([-4, -3, 0], [4, 3, 3], inward))
    assert np.abs(spots(path)[:, 2]).max() < 1e-4
    assert look_north(path)[1][16, 16] == pytest.approx(3)
    with closing(ClipMaker(simgen.load_config(world=path, overrides=SMALL | {"outputs": ["depth"]}))) as maker:
        assert all(np.isfinite(clip.depth).all() for clip in maker.clips("train", range(4)))


def test_spots_lie_on_hilly_ground(tmp_path):
    plane = sheet(40).subdivide_to_size(2)
    plane.vertices[:, 2] = 3 * np.sin(plane.vertices[:, 0] / 8)
    x, _, z = spots(save(tmp_path / "hills.glb", plane)).T
    assert np.ptp(x) > 75
    assert z == pytest.approx(3 * np.sin(x / 8), abs=0.02)


def test_an_object_is_set_on_a_lawn_unless_that_is_refused(tmp_path):
    path = save(tmp_path / "ball.glb", trimesh.creation.icosphere(2, 2))
    found = spots(path)
    assert found[:, 2] == pytest.approx(-2, abs=0.01)
    assert 1.5 < np.hypot(*found[:, :2].T).min() < np.hypot(*found[:, :2].T).max() < 6
    with pytest.raises(InputError, match="no place to stand"):
        spots(path, ground=False)


def test_headroom_opens_low_places_and_a_floor_can_be_named(tmp_path, poster):
    path = save(tmp_path / "burrow.glb", box([-2, -2, 0], [2, 2, 0.6], inward=True))
    assert np.abs(spots(path, headroom=0.2)[:, :2]).max() < 2
    assert np.abs(spots(path)[:, :2]).max(axis=1).min() > 2
    assert np.abs(spots(poster.save(), floor="mainroad")).max() == 9
    with pytest.raises(InputError, match=r"'deck'.*MainRoad"):
        spots(poster.path, floor="deck")


def test_plain_scenes_get_a_grain(tmp_path):
    path = save(tmp_path / "room.glb", box([-4, -3, 0], [4, 1, 3], inward=True))
    plain, grainy = (look_north(path, grain=grain)[0][..., 1] for grain in (False, None))
    assert plain.std() < 1 < 2 < grainy.std()
    assert plain.mean() == pytest.approx(grainy.mean(), rel=0.1)


@pytest.mark.parametrize(("factor", "scale"), [(100, 0.01), (1000, 0.001), (0.01, 100)])
def test_wrong_units_get_the_scale(tmp_path, factor, scale):
    room = box([-4, -3, 0], [4, 3, 3], inward=True)
    vase = trimesh.creation.icosphere(3, 0.02).apply_translation([1, 1, 1])
    path = save(tmp_path / "room.glb", room.apply_scale(factor), vase.apply_scale(factor))
    with pytest.raises(InputError, match=rf"\(8 x 6 x 3 m\), add --set parameters.scale={scale}\."):
        spots(path)
    assert look_north(path, scale=scale)[1][16, 16] == pytest.approx(3)


def test_z_up(tmp_path):
    meshes = sheet(20), box([-1, 4, 0], [1, 5, 3])
    assert look_north(save(tmp_path / "z.obj", *meshes, matrix=np.eye(4)))[1][16, 16] == pytest.approx(4)
    assert look_north(save(tmp_path / "y.obj", *meshes))[1][16, 16] == pytest.approx(4)
    assert look_north(save(tmp_path / "z.glb", *meshes, matrix=np.eye(4)))[1][16, 16] == pytest.approx(4)
    with pytest.raises(InputError, match=r"parameters\.up=z"):
        spots(save(tmp_path / "slab.glb", box([-9, -9, -1], [9, 9, 0]), matrix=np.eye(4)))
    assert look_north(tmp_path / "z.glb", up=" Z")[1][16, 16] == pytest.approx(4)


@pytest.mark.parametrize("name", ["tower.obj", "tower.glb"])
def test_a_tower_is_not_taken_to_lie_on_its_side(tmp_path, name):
    assert look_north(save(tmp_path / name, box([-3, 4, 0], [3, 10, 20])), ground=True)[1][0, 16] == pytest.approx(4)


def test_a_sky_dome_does_not_spread_the_places(tmp_path):
    dome = trimesh.creation.icosphere(3, 900)
    dome.invert()
    houses = [box([x, 0, 0], [x + 5, 5, 6]) for x in (0, 10, 20)]
    assert np.abs(spots(save(tmp_path / "dome.glb", sheet(1000), dome, *houses), scale=1)).max() < 40


def test_map_coordinates_keep_their_precision(tmp_path):
    room = box([-4, -3.125, 0], [4, 3.125, 3], inward=True).apply_translation([5e5, 5e6, 0])
    assert look_north(save(tmp_path / "far.obj", room), eye=(0, 0, 0))[1][14, 16] == pytest.approx(3.125)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.with_name("data.bin").unlink(), "buffer 'data.bin', which is missing"),
        (lambda path: path.with_name("data.bin").write_bytes(b"abc"), "cut short: data.bin"),
        (lambda path: path.with_name("Four Colours.png").write_text("x"), "Colours.png', which cannot be decoded"),
        (lambda path: path.write_text(""), "not a valid .GLTF"),
        (lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        (lambda path: path.write_text('{"asset": {"version": "1.0"}}'), "glTF 1.0"),
        (lambda path: path.write_text('{"asset": {"version": "2.0"}}'), "no triangles"),
        (
            lambda path: path.write_text('{"asset":{"version":"2"},"extensionsRequired":["EXT_unheard_of"]}'),
            "unsupported extension EXT_unheard_of",
        ),
    ],
)
def test_faults_are_named_before_anything_is_written(poster, tmp_path, spoil, message):
    spoil(poster.save())
    with pytest.raises(InputError, match=message):
        simgen.generate(tmp_path / "out", world=poster.path, clips=2, workers=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OBJ.replace("v 9 0 9", "v 9,5 0 9"), "where a number should be"),
        (OBJ.replace("v 9 0 9", "v 9 0"), "too few numbers"),
        (OBJ.replace("f 1 2", "f -9 2"), "vertex that does not exist"),
        (OBJ.replace("5/1", "5/9"), "not a valid .obj"),
        (OBJ.replace("f 1 2", "f 1 99"), "not a valid .obj"),
        (OBJ.replace("v 9 0 9", "v nan 0 9"), "finite"),
        ("v 0 0 0\n", "no triangles"),
    ],
)
def test_faults_in_an_obj(obj, text, message):
    with pytest.raises(InputError, match=message):
        spots(obj(text))


def test_size_is_refused_from_the_header(poster):
    poster.header["accessors"][0]["count"] = 3 * 10**8
    with pytest.raises(InputError, match="200,000,000 triangles"):
        spots(poster.save())


def test_the_manifest_has_each_file_s_hash_and_a_change_is_refused(poster, tmp_path, monkeypatch):
    options = {"world": poster.save(), "overrides": SMALL, "workers": 1, "progress": False}
    manifest = simgen.generate(tmp_path / "out", clips=3, **options)
    files = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in tmp_path.glob("*.*")}
    assert len(files) == 3
    assert manifest.config["environments"][0]["sha256"] == files
    for name in ("manifest.json", "README.md"):
        assert tmp_path.name not in (tmp_path / "out" / name).read_text()
    monkeypatch.chdir(tmp_path)
    assert simgen.generate(tmp_path / "out", manifest.config, clips=4, workers=1, progress=False).clips == 4
    (tmp_path / "Four Colours.png").write_bytes(png([[RED]]))
    with pytest.raises(InputError, match=r"sha256\.Four Colours\.png is"):
        simgen.generate(tmp_path / "out", clips=5, **options)
    with pytest.raises(InputError, match="has changed"):
        simgen.load_config(manifest.config)


def test_a_worker_loads_a_scene_once_among_other_worlds(poster, monkeypatch):
    built = []
    monkeypatch.setattr(
        catalog, "build_scene", lambda *given, load=catalog.build_scene: built.append(given) or load(*given)
    )
    worlds = [{"world": str(poster.save())}, {"world": str(poster.path), "conditions": {"fog": 0.5}}]
    poster.path.with_name("mine.py").write_text(PYTHON)
    config = {"environments": [*worlds, {"world": str(poster.path.with_name("mine.py"))}]}
    with closing(ClipMaker(simgen.load_config(config, overrides=SMALL))) as maker:
        for split in ("train", "val"):
            assert len({clip.info["environment"] for clip in maker.clips(split, range(9))}) == 3
    assert len(built) == 1


def test_a_path_in_a_file_starts_from_that_file(poster, tmp_path, monkeypatch):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/a.toml").write_text(f'[[Environments]]\nWorld = " ../{poster.save().name}"')
    monkeypatch.chdir(tmp_path)
    assert simgen.load_config("configs/a.toml").environments[0].world == str(poster.path.resolve())
    assert simgen.load_config("configs/a.toml", world=poster.path.name).environments[0].name == "My Scene"


PYTHON = """\
from simgen.worlds.materials import ROCK
from simgen.worlds.shapes import box
from simgen.worlds.world import World

def world(rng, side: float = 20):
    made = World()
    made.add(slab := box(side, side, 1, ROCK))
    made.stand_on(slab[slab.normals[:, 0, 2] > 0.5])
    return made
"""


def test_a_python_world_travels_with_its_configuration(tmp_path):
    (tmp_path / "mine.py").write_bytes(PYTHON.replace("\n", "\r\n").encode("utf-8-sig"))
    sent = pickle.dumps(simgen.load_config(world=tmp_path / "mine.py", overrides={"parameters.side": 8}))
    (tmp_path / "mine.py").unlink()
    user_function._run.cache_clear()
    assert pickle.loads(sent).environments[0].build(0).floors[0].max() == 4


def test_a_world_of_nothing_but_empty_meshes_and_models_is_all_sky(tmp_path):
    ending = "made.meshes = [slab[:0]]; made.place(Model(slab[:0]), [0, 0, 5]); return made"
    (tmp_path / "mine.py").write_text("from simgen.worlds.mesh import Model\n" + PYTHON.replace("return made", ending))
    config = simgen.load_config(world=tmp_path / "mine.py", overrides=SMALL | {"outputs": ["depth"]})
    (clip,) = ClipMaker(config).clips("train", range(1))
    assert np.isposinf(clip.depth).all()


def test_a_python_world_and_a_scene_on_ray_workers(cli, poster, tmp_path):
    """The file removes itself when the driver runs it, so the makers have only what they are sent."""
    (tmp_path / "mine.py").write_text(PYTHON + "\nimport pathlib; pathlib.Path(__file__).unlink(missing_ok=True)")
    (tmp_path / "a.toml").write_text(
        f'environments = [{{ world = "mine.py" }}, {{ world = "{poster.save().name}" }}]\n'
        "clips = 8\nshard_size = 4\ncamera = { width = 16, height = 16, frames = 2 }"
    )
    done = cli("generate", "out", "--config", "a.toml", "--workers", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "mine.py").exists()
    assert set(simgen.verify(tmp_path / "out").rejections) == {"mine", "My Scene"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def world(:", "does not run: SyntaxError"),
        (PYTHON.replace("return made", "made.add(slab.moved(float('nan'))); return made"), "NaN or infinite"),
        ("from simgen.worlds.mesh import Texture, np; Texture(np.ones((4, 4, 3)))", "uint8 .* not float64"),
        ("x = 1", "should define a function"),
        ("def world(rng):\n    return 1 / 0", r"ZeroDivisionError.*\(line 2\)"),
        ("def world(rng): ...", "should return a World"),
        (PYTHON.replace("made.stand_on", "len"), "no place to stand"),
    ],
)
def test_faults_in_a_python_world(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=message):
        simgen.generate(tmp_path / "out", world=tmp_path / "mine.py", clips=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "parameters", "classes"),
    [
        ("truck_town/town_model.gltf", {}, {"ground", "building", "road"}),
        ("living_room.glb", {}, {"wall", "ceiling"}),
        ("tree/scene.gltf", {"scale": 0.01}, {"foliage", "wood", "ground"}),
        ("AlphaBlendModeTest.glb", {}, {"object", "ground"}),
        ("cubevc.glb", {}, {"object", "ground"}),
        ("kaykit/building_H.obj", {"scale": 5}, {"building", "ground"}),
    ],
)
def test_other_people_s_scenes(test_data, name, parameters, classes):
    overrides = {"parameters": parameters, "outputs": ["segmentation"], "camera.frames": 2}
    with closing(ClipMaker(simgen.load_config(world=test_data / "scenes" / name, overrides=overrides))) as maker:
        clips = list(maker.clips("train", range(24)))
    assert classes <= {CLASSES[number] for clip in clips for number in np.unique(clip.segmentation)}
    assert min((clip.segmentation > 0).mean() for clip in clips) > 0.1
