import numpy as np
import pytest
import trimesh

import simgen
from tests.simgen.worlds.scene_files import BLUE, GREEN, NOON, RED, YELLOW, Poster, hues, look_north, png
from tests.simgen.worlds.test_ground_truth import left_by_warping

CORNERS = "v -9 0 9\nv 9 0 9\nv 9 0 -9\nv -9 0 -9\nv -1 0.5 -2\nv 1 0.5 -2\nv 1 2.5 -2\nv -1 2.5 -2\n"
CORNERS += "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
FLOOR, WALL = "f 1 2 3 4\n", "f 5/1 6/2 7/3 8/4\n"
FOUR = [RED, GREEN, BLUE, YELLOW]


@pytest.fixture
def poster(tmp_path):
    return Poster(tmp_path)


@pytest.fixture
def obj(tmp_path):
    def write(library, faces=f"usemtl floor\n{FLOOR}usemtl wall\n{WALL}", alpha=255):
        (tmp_path / "four.png").write_bytes(png(np.reshape([(*one, alpha) for one in FOUR], (2, 2, 4))))
        (tmp_path / "a.mtl").write_text(library)
        (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{CORNERS}{faces}")
        return tmp_path / "a.obj"

    return write


@pytest.fixture(params=[255, 0], ids=["opaque", "cut out"])
def two_sided_room(request, tmp_path):
    """A turned room off the origin: red and yellow within, and blue without, in other triangles that come first."""
    y, x = np.indices((4, 4))
    for name, colours in ("in", [RED, YELLOW]), ("out", [BLUE, BLUE]):
        pixels = np.dstack([np.array(colours)[(x + y) % 2], np.where(x + y, 255, request.param)])
        (tmp_path / f"{name}.png").write_bytes(png(pixels))
    quads = np.array([[0, 1, 5, 4], [0, 4, 6, 2], [1, 3, 7, 5], [0, 2, 3, 1], [4, 5, 7, 6], [2, 6, 7, 3]]) + 1
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * [8, 3, 6]
    corners = corners @ trimesh.transformations.rotation_matrix(0.4, [0, 1, 0])[:3, :3] + [40, 0, -25]
    lines = ["mtllib a.mtl", "vt 0 0", "vt 1 0", "vt 1 1", "vt 0 1", *(f"v {x} {y} {z}" for x, y, z in corners)]
    for name, order in ("out", [3, 2, 1, 0]), ("in", [0, 1, 2, 3]):
        lines += [f"usemtl {name}", *("f " + " ".join(f"{quad[k]}/{k + 1}" for k in order) for quad in quads)]
    library = "".join(f"newmtl {name}\nmap_Kd {name}.png\nmap_d {name}.png\n" for name in ("in", "out"))
    (tmp_path / "a.mtl").write_text(library)
    (tmp_path / "a.obj").write_text("\n".join(lines))
    return {"world": tmp_path / "a.obj", "holed": not request.param}


def clips(room, count, **overrides):
    overrides |= {"camera.frames": 3, "outputs": ["depth", "flow"]}
    config = simgen.load_config(world=room["world"], overrides=overrides)
    return [clip for clip, _ in zip(simgen.clips(config, "train"), range(count), strict=False)]


def test_back_to_back_faces_show_their_fronts_and_do_not_flicker(two_sided_room):
    moving = clips(two_sided_room, 8)
    for clip in moving:
        walls = clip.rgb[np.isfinite(clip.depth)].astype(int)
        assert np.mean(walls[:, 2] > walls[:, 0] + 60) <= (0.01 if two_sided_room["holed"] else 0)
    assert left_by_warping(moving) < 0.35
    for clip in clips(two_sided_room, 2, **{f"motion.{key}": 0 for key in ("speed", "yaw_rate_deg", "pitch_rate_deg")}):
        assert (clip.rgb == clip.rgb[0]).all()


def test_a_face_without_coordinates_leaves_the_others_theirs(obj):
    assert hues(look_north(obj("newmtl a\nmap_Kd four.png", f"usemtl a\n{FLOOR}{WALL}"))[0]) == FOUR


@pytest.mark.parametrize(
    ("statements", "alpha", "there"),
    [
        ("d 1", 0, True),
        ("", 0, True),
        ("d 1\nmap_d four.png", 0, False),
        ("d 0.498", 255, False),
        ("d 0.5", 255, True),
        ("Tr 0.9", 255, False),
        ("Tr 1", 255, False),
        ("Tr 0.1", 255, True),
        ("d 1\nTr 1", 255, True),
    ],
)
def test_what_is_too_clear_is_named_and_can_be_drawn(obj, caplog, statements, alpha, there):
    path = obj(f"newmtl floor\nKd 1 1 1\nnewmtl wall\nmap_Kd four.png\n{statements}", alpha=alpha)
    assert look_north(path)[1][14, 16] == pytest.approx(2 if there else np.inf)
    assert ("left out as too clear: wall (parameters.min_opacity)" in caplog.text) != there
    assert look_north(path, min_opacity=0)[1][14, 16] == pytest.approx(2)


def test_meshlab_s_tr_of_one_is_opaque(obj):
    assert hues(look_north(obj("newmtl floor\nTr 1.0\nnewmtl wall\nTr 1.0\nmap_Kd four.png"))[0]) == FOUR


def test_the_only_material_is_used_and_several_are_said_to_be_unused(obj, caplog):
    assert hues(look_north(obj("newmtl a\nmap_Kd four.png", FLOOR + WALL))[0]) == FOUR
    look_north(obj("newmtl a\nmap_Kd four.png\nnewmtl b\nKd 1 0 0", FLOOR + WALL))
    assert "among a, b, so they are unused" in caplog.text


def test_every_missing_file_is_named_and_its_surfaces_are_plain(obj, caplog):
    path = obj("newmtl floor\nmap_Kd gone1.jpg\nnewmtl wall\nKd 0 1 0\nmap_Kd gone2.jpg\nmap_d gone3.png")
    assert hues(look_north(path)[0]) == [GREEN] * 4
    assert "missing gone1.jpg, gone2.jpg, gone3.png" in caplog.text
    path.with_suffix(".mtl").unlink()
    assert look_north(path)[1][14, 16] == pytest.approx(2)
    assert "missing a.mtl" in caplog.text


def test_a_ktx2_texture_counts_as_missing_unless_it_has_a_fallback(poster, caplog):
    poster.path.with_name("a.ktx2").write_bytes(b"\xabKTX 20\xbb\r\n\x1a\n")
    poster.header["images"].append({"uri": "a.ktx2"})
    poster.header["textures"][0]["extensions"] = {"KHR_texture_basisu": {"source": 1}}
    assert hues(look_north(poster.save())[0]) == FOUR
    del poster.header["textures"][0]["source"]
    poster.header["extensionsRequired"] = ["KHR_texture_basisu"]
    assert look_north(poster.save())[1][14, 16] == pytest.approx(2)
    assert "missing a.ktx2" in caplog.text


def test_a_clamped_decal_keeps_its_size(poster):
    """The picture spans the middle quarter of the square, and its green and blue middle half of that."""
    pixels = np.full((4, 4, 3), RED)
    pixels[1:3, 1:3] = [[GREEN, GREEN], [BLUE, BLUE]]
    poster.path.with_name("Four Colours.png").write_bytes(png(pixels))
    poster.texture["extensions"] = {"KHR_texture_transform": {"scale": [8, 4], "offset": [-3.5, -1.5]}}
    poster.header["samplers"] = [{"wrapS": 33071, "wrapT": 33071}]
    pose = [[[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, -1.5], [0, 0, 0, 1]]]
    camera = {"width": 128, "height": 128, "fov_deg": 2 * np.degrees(np.arctan(0.5))}
    footage = simgen.Scene(poster.save()).render(pose, camera, NOON, "depth")
    rows, columns = np.nonzero(footage.rgb[0].argmax(axis=-1))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx((56, 71, 60, 67), abs=1)
    assert footage.rgb[0, [59, 68], 64].argmax(axis=-1).tolist() == [1, 2]
    assert footage.depth == pytest.approx(2)


@pytest.mark.parametrize(
    ("mode", "holes"), [({}, 0), ({"alphaMode": "BLEND"}, 8), ({"alphaMode": "MASK", "alphaCutoff": 0.25}, 4)]
)
def test_the_alpha_of_vertex_colours_cuts_where_it_passes_the_cutoff(poster, mode, holes):
    poster.attributes["COLOR_0"] = poster.add([[1, 1, 1, alpha] for alpha in (0, 1, 1, 0)])
    poster.material |= mode
    assert look_north(poster.save())[1][12, 8:24] == pytest.approx([np.inf] * holes + [2] * (16 - holes))


@pytest.mark.parametrize("hour", [0, 8, 18])
def test_an_unlit_material_shows_its_own_colours_at_any_hour(poster, hour):
    colours = np.array([[(200, 120, 40), (10, 60, 250)], [(128, 128, 128), (255, 255, 0)]])
    poster.path.with_name("Four Colours.png").write_bytes(png(colours))
    poster.material["extensions"] = {"KHR_materials_unlit": {}}
    pose = [[[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, -1.5], [0, 0, 0, 1]]]

    def error(**parameters):
        scene = simgen.Scene(poster.save(), parameters=parameters)
        rgb = scene.render(pose, {"width": 64, "height": 64, "fov_deg": 53}, {"hour": hour}).rgb[0]
        return np.abs(rgb[16::32, 16::32] - colours)

    assert np.median(error()) <= 1
    assert error().max() < 12 < error(unlit=False).max()  # 2 m of haze lifts black a little
