"""Small scene files, and ways to look at them."""

import io
import json

import numpy as np
import trimesh
from PIL import Image

import simgen
from trajectories.rotations import gaze_rotations

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
NOON = {"hour": 12.5, "season": "summer", "cloud": 1, "fog": 0, "rain": 0, "snow": 0, "leaves": 0}
SMALL = {"camera.width": 32, "camera.height": 24, "camera.frames": 2}
Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def box(low, high, inward=False):
    mesh = trimesh.creation.box(bounds=[low, high])
    return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1] if inward else mesh.faces, process=False)


def sheet(half, z=0.0):
    corners = [[-half, -half, z], [half, -half, z], [half, half, z], [-half, half, z]]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]])


def without_lids(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[np.abs(mesh.face_normals[:, 2]) < 0.5])


def save(path, *meshes, matrix=Y_UP):
    """Meshes are given east, north, up."""
    trimesh.Scene([mesh.copy().apply_transform(matrix) for mesh in meshes]).export(path)
    return path


def environment(path, **parameters):
    return simgen.load_config(world=path, overrides={"parameters": parameters}).environments[0]


def spots(path, **parameters):
    return np.concatenate(environment(path, **parameters).build(0).floors)[:, 0]


def look_north(path, eye=(0, 0, 1.5), **parameters):
    """A 90 degree view, 32 pixels a side."""
    poses = np.eye(4)[None].copy()
    poses[:, :3, :3], poses[0, :3, 3] = gaze_rotations(np.zeros(1), np.zeros(1)), (eye[1], eye[0], -eye[2])
    footage = simgen.Scene(path, 0, parameters).render(
        poses, {"width": 32, "height": 32, "fov_deg": 90}, NOON, ("depth", "segmentation")
    )
    return footage.rgb[0], footage.depth[0], footage.segmentation[0]


def hues(rgb, places=((11, 11), (11, 20), (20, 11), (20, 20))):
    return [tuple(255 * (rgb[place] > 0.6 * rgb[place].max())) for place in places]


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8).repeat(16, 0).repeat(16, 1)).save(buffer, "png")
    return buffer.getvalue()


class Poster:
    """A glTF written by hand: a floor, and 2 m to the north a square of 2 m with four colours, red at its top left."""

    def __init__(self, folder):
        self.path, self.data = folder / "My Scene.GLTF", b""
        (folder / "Four Colours.png").write_bytes(png([[RED, GREEN], [BLUE, YELLOW]]))
        self.header = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
        faces = self.add([0, 1, 2, 0, 2, 3], "<u2")
        self.attributes = {
            "POSITION": self.add([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]),
            "TEXCOORD_0": self.add([[0, 1], [1, 1], [1, 0], [0, 0]]),
        }
        floor = {"POSITION": self.add([[-9, 0, 9], [9, 0, 9], [9, 0, -9], [-9, 0, -9]])}
        self.texture, self.node = {"index": 0}, {"mesh": 0, "translation": [0, 1.5, -2], "name": "Wall.001"}
        self.material = {"pbrMetallicRoughness": {"baseColorTexture": self.texture}}
        self.header |= {
            "meshes": [
                {"primitives": [{"attributes": self.attributes, "indices": faces, "material": 0}]},
                {"primitives": [{"attributes": floor, "indices": faces}], "name": "MainRoad"},
            ],
            "nodes": [self.node, {"mesh": 1}],
            "materials": [self.material],
            "textures": [{"source": 0, "sampler": 0}],
            "samplers": [{}],
            "images": [{"uri": "Four%20Colours.png"}],
        }

    def add(self, values, kind="<f4"):
        values = np.array(values, kind)
        self.header["bufferViews"].append({"buffer": 0, "byteOffset": len(self.data), "byteLength": values.nbytes})
        self.header["accessors"].append(
            {
                "bufferView": len(self.header["bufferViews"]) - 1,
                "count": len(values),
                "componentType": {"<f4": 5126, "<u2": 5123, "<i2": 5122}[kind],
                "type": {1: "SCALAR", 16: "MAT4"}.get(values[0].size, f"VEC{values[0].size}"),
            }
        )
        self.data += values.tobytes()
        return len(self.header["accessors"]) - 1

    def save(self):
        self.path.with_name("data.bin").write_bytes(self.data)
        buffers = {"buffers": [{"uri": "data.bin", "byteLength": len(self.data)}]}
        self.path.write_text(json.dumps(self.header | buffers), encoding="utf-8-sig")
        return self.path
