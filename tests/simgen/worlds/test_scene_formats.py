"""The readers, against areas, trimesh, and files that other programs compressed."""

import itertools
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh

from simgen import InputError
from simgen.worlds.scenes.assembly import as_one_mesh, open_scene
from tests.simgen.worlds.scene_files import BLUE, GREEN, RED, YELLOW, Poster, hues, look_north, png

COMPRESSED = Path(__file__).with_name("compressed")


def read(path):
    return as_one_mesh(open_scene(path), np.eye(4), 10**6)


def vector_areas(corners):
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def simple_polygon(rng):
    """Random points, joined in an order that is untangled until no edges cross. Also its area as a vector."""
    flat = rng.uniform(-2, 2, (rng.choice([3, 4, 4, 5, 8, 14]), 2))

    def side(a, b, c):
        return np.linalg.det([flat[b] - flat[a], flat[c] - flat[a]])

    tangled = True
    while tangled:
        tangled = False
        for i, j in itertools.combinations(range(len(flat)), 2):
            a, b, c, d = i - 1, i, j - 1, j
            if 1 < j - i < len(flat) - 1 and side(a, b, c) * side(a, b, d) < 0 and side(c, d, a) * side(c, d, b) < 0:
                flat[i:j], tangled = flat[i:j][::-1].copy(), True
    turn = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3]
    (x, y), (next_x, next_y) = flat.T, np.roll(flat, -1, axis=0).T
    return flat @ turn[:2] + rng.uniform(-5, 5, 3), (x * next_y - next_x * y).sum() / 2 * np.cross(*turn[:2])


def write_obj(path, polygons, rng):
    lines, count = ["# polygons", "vt 0.5 0.5", "vn 0 0 1"], 0
    for polygon in polygons:
        lines += [f"v {x} {y}  {z}{rng.choice(['', ' 1.0', ' #note'])}" for x, y, z in polygon]
        count += len(polygon)
        form = rng.choice(["{}", "{}/1", "{}//1", "{}/1/1", "{}/-1/-1", "{}/1/", "{}//"])
        numbers = np.arange(-len(polygon), 0) + rng.choice([0, count + 1])
        lines += [rng.choice(["", "g", "s off", f"g part{count}"]), "f " + " ".join(map(form.format, numbers))]
    path.write_bytes(str(rng.choice(["\n", "\r\n", " \n\t"])).join(lines).encode())


def write_ply(path, polygons, rng):
    kind, order = [("ascii", ""), ("binary_little_endian", "<"), ("binary_big_endian", ">")][rng.integers(3)]
    vertices, starts = np.concatenate(polygons), np.cumsum([0, *map(len, polygons)])
    header = (
        f"ply\nformat {kind} 1.0\ncomment made here\nelement vertex {len(vertices)}\nproperty double x\n"
        f"property float64 y\nproperty double z\nproperty uchar alpha\nelement face {len(polygons)}\n"
        "property list uint8 int vertex_indices\nproperty ushort object_id\nelement edge 0\nproperty int a\n"
        "end_header\n"
    )
    rows = [("dddB", [*vertex, 10]) for vertex in vertices]
    rows += [(f"B{b - a}iH", [b - a, *range(a, b), 7]) for a, b in itertools.pairwise(starts)]
    body = [
        struct.pack(order + code, *row) if order else " ".join(map(str, row)).encode() + b"\n" for code, row in rows
    ]
    path.write_bytes(header.replace("\n", str(rng.choice(["\n", "\r\n"]))).encode() + b"".join(body))


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(("name", "write"), [("a.obj", write_obj), ("a.ply", write_ply)])
def test_simple_polygons_keep_their_area_and_their_side(tmp_path, name, write, seed):
    rng = np.random.default_rng(seed)
    polygons, areas = zip(*(simple_polygon(rng) for _ in range(rng.integers(1, 12))), strict=True)
    write(tmp_path / name, polygons, rng)
    found = vector_areas(read(tmp_path / name).corners)
    assert len(found) == sum(len(polygon) - 2 for polygon in polygons)
    assert found.sum(axis=0) == pytest.approx(np.sum(areas, axis=0), abs=1e-4)
    assert np.linalg.norm(found, axis=1).sum() == pytest.approx(np.linalg.norm(areas, axis=1).sum(), rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("name", "write"), [("a.obj", write_obj), ("a.ply", write_ply)])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name, write, seed):
    rng = np.random.default_rng(seed)
    write(path := tmp_path / name, [simple_polygon(rng)[0] for _ in range(4)], rng)
    whole = path.read_bytes()
    for at in rng.integers(len(whole), size=30):
        path.write_bytes(whole[:at] + (rng.bytes(1) + whole[at + 1 :]) * rng.integers(2))
        try:
            with np.errstate(all="ignore"):
                outcome = name if len(read(path)) else ""
        except InputError as error:
            outcome = str(error)
        assert name in outcome


def test_a_bent_quad_is_split_alike_from_either_side(tmp_path):
    rng = np.random.default_rng(0)
    quads = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]) + rng.normal(0, 0.1, (20, 4, 3))
    middles = []
    for polygons in quads, quads[:, ::-1]:
        write_ply(tmp_path / "a.ply", polygons, rng)
        middles.append(np.sort(read(tmp_path / "a.ply").corners.mean(axis=1), axis=0))
    assert middles[0] == pytest.approx(middles[1], abs=1e-6)


@pytest.mark.parametrize(("name", "options"), [("a.ply", {}), ("a.ply", {"encoding": "ascii"}), ("a.obj", {})])
def test_vertex_colours_as_trimesh_writes_them(tmp_path, name, options):
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = colours = np.random.default_rng(0).integers(256, size=(42, 3)).astype(np.uint8)
    ball.export(tmp_path / name, **options)
    mesh = read(tmp_path / name)
    assert mesh.corners == pytest.approx(ball.triangles, abs=1e-6)
    assert mesh.colours == pytest.approx(colours[ball.faces] / 255, abs=1e-6)
    assert mesh.materials[0].unlit


PLY = "ply\nformat ascii 1.0\n{}\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n{}\n"
PLY += "end_header\n-1 0.5 -2\n1 0.5 -2\n1 2.5 -2\n-1 2.5 -2\n{}\n"
FACE = "element face 1\nproperty list uchar int vertex_index\n"


@pytest.mark.parametrize(
    ("comment", "element", "row", "expected"),
    [
        (
            "comment TextureFile Four Colours.png",
            FACE + "property list uchar float texcoord",
            "4 0 1 2 3 8 0 0 1 0 1 1 0 1",
            [RED, GREEN, BLUE, YELLOW],
        ),
        ("", FACE + "property uchar red\nproperty uchar green\nproperty uchar blue", "4 0 1 2 3 0 255 0", [GREEN] * 4),
    ],
)
def test_a_ply_with_a_texture_or_coloured_faces(tmp_path, comment, element, row, expected):
    (tmp_path / "Four Colours.png").write_bytes(png([[RED, GREEN], [BLUE, YELLOW]]))
    (tmp_path / "a.ply").write_text(PLY.format(comment, element, row))
    assert hues(look_north(tmp_path / "a.ply")[0]) == expected


def test_a_ply_of_strips_and_one_of_points(tmp_path):
    path, strips = tmp_path / "a.ply", "element tristrips 1\nproperty list int int vertex_indices"
    path.write_text(PLY.format("", strips, "8 0 1 3 2 -1 0 1 2"))
    assert vector_areas(read(path).corners).tolist() == [[0, 0, 2]] * 3
    path.write_text(PLY.format("", "", ""))
    with pytest.raises(InputError, match="point cloud"):
        read(path)
    path.write_text(PLY.format("", FACE, "4 0 1"))
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize("name", ["quantised", "meshopt", "meshopt-khr", "draco"])
def test_compressed_files_look_like_their_original(name):
    """gltfpack 1.3 made the first three from plain.glb, and glTF Transform 4.5 the last."""
    rgb, depth, _ = look_north(COMPRESSED / f"{name}.glb")
    plain_rgb, plain_depth, _ = look_north(COMPRESSED / "plain.glb")
    assert hues(rgb) == [RED, GREEN, BLUE, YELLOW]
    assert np.abs(rgb.astype(int) - plain_rgb).mean() < 0.5
    assert np.isclose(depth, plain_depth, rtol=0.005).mean() > 0.99


def test_draco_without_its_decoder(monkeypatch):
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    with pytest.raises(InputError, match=r"extra \[draco\]"):
        read(COMPRESSED / "draco.glb")


@pytest.mark.parametrize(("mode", "indices"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3]), (6, None)])
def test_strips_and_fans(tmp_path, mode, indices):
    poster = Poster(tmp_path)
    primitive = poster.header["meshes"][0]["primitives"][0]
    del primitive["indices"], poster.header["nodes"][1]
    primitive |= {"mode": mode} | ({"indices": poster.add(indices, "<u2")} if indices else {})
    mesh = read(poster.save())
    assert vector_areas(mesh.corners).tolist() == [[0, 0, 2]] * 2
    assert mesh.corners.mean(axis=(0, 1)) == pytest.approx([0, 1.5, -2])


def test_a_sparse_accessor_moves_a_vertex_and_a_morph_target_another(tmp_path):
    poster = Poster(tmp_path)
    accessors, mesh = poster.header["accessors"], poster.header["meshes"][0]

    def sparse(row, value):
        rows, values = accessors[poster.add([row], "<u2")], accessors[poster.add([value])]
        return {"sparse": {"count": 1, "indices": rows, "values": values}}

    accessors[poster.attributes["POSITION"]] |= sparse(2, [3, 1, 0])
    accessors.append({"count": 4, "type": "VEC3", "componentType": 5126} | sparse(0, [-4, 0, 0]))
    mesh["weights"], mesh["primitives"][0]["targets"] = [0.5], [{"POSITION": len(accessors) - 1}]
    del poster.header["nodes"][1]
    assert read(poster.save()).corners[0].tolist() == [[-3, 0.5, -2], [1, 0.5, -2], [3, 2.5, -2]]


def test_a_skinned_mesh_follows_its_joints_and_not_its_node(tmp_path):
    poster = Poster(tmp_path)
    poster.attributes["JOINTS_0"] = poster.add([[0, 1, 0, 0]] * 4, "<u2")
    poster.attributes["WEIGHTS_0"] = poster.add([[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]])
    bound = trimesh.transformations.translation_matrix([0, -1, 0]).T.ravel()
    poster.header["skins"] = [{"joints": [1, 2], "inverseBindMatrices": poster.add([np.eye(4).ravel(), bound])}]
    poster.node |= {"skin": 0, "scale": [100] * 3}
    poster.header["nodes"][1:] = [{"translation": [0, 0, -5], "children": [2]}, {"translation": [0, 3, 0]}]
    assert read(poster.save()).corners[0].tolist() == [[-1, -1, -5], [1, 0, -5], [1, 3, -5]]
