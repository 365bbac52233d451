"""glTF 2.0 and GLB.

trimesh decodes the meshes and the tree of nodes. Materials are read here, since it drops their texture transforms,
samplers and second sets of coordinates, and passes over missing images.
"""

import base64
import io
import json
import logging
import struct
from collections import defaultdict
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from simgen.worlds.scenes.parts import Files, Look, Part, Picture, Wrap, check_size
from trajectories.errors import InputError

log = logging.getLogger(__name__)

INSTANCING, TRANSFORM = "EXT_mesh_gpu_instancing", "KHR_texture_transform"
READ = (INSTANCING, TRANSFORM, "EXT_texture_webp")
HARMLESS = ("KHR_materials_", "KHR_lights_", "EXT_lights_", "KHR_xmp")  # gloss, lamps and credits
REPEAT = 10497
WRAPS: dict[int, Wrap] = {REPEAT: "repeat", 33071: "clamp", 33648: "mirror"}
TRIANGLES, STRIP, FAN = 4, 5, 6
EXPORT_PLAINLY = "Export it again without compression, for instance from Blender."

Json = dict[str, Any]


class Gltf:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.header, body = _split(files.main)
        version = str(self.header["asset"]["version"])
        if not version.startswith("2"):
            raise InputError(f"{files.scene} is glTF {version}. Export it as glTF 2.0.")
        if needed := _unknown(self.header.get("extensionsRequired", [])):
            raise InputError(f"{files.scene} requires the unsupported extension {needed}. {EXPORT_PLAINLY}")
        self.buffers = [
            self._fetch(buffer["uri"], "buffer") if "uri" in buffer else body
            for buffer in self.header.get("buffers", [])
        ]
        for buffer, data in zip(self.header.get("buffers", []), self.buffers, strict=True):
            if len(data) < buffer["byteLength"]:
                name = f"{buffer.get('uri', 'its buffer'):.80}"
                raise InputError(
                    f"{files.scene} is cut short: {name} has {len(data):,} of {buffer['byteLength']:,} bytes."
                )
        self._pictures: dict[int, Picture] = {}
        self.materials = [self._material(material) for material in self.header.get("materials", [])]

    def parts(self) -> list[Part]:
        from trimesh.exchange.gltf import load_gltf

        if ignored := _unknown(self.header.get("extensionsUsed", [])):
            log.warning("%s: ignoring the optional extension %s.", self.files.scene.name, ignored)
        buffers: Any = {str(number): data for number, data in enumerate(self.buffers)}
        loaded = load_gltf(io.BytesIO(json.dumps(self._for_trimesh()).encode()), resolver=buffers)
        frames, instances = {loaded["base_frame"]: np.eye(4)}, defaultdict(list)
        for edge in loaded["graph"]:  # parents come first
            matrix = frames[edge["frame_to"]] = frames[edge["frame_from"]] @ edge["matrix"]
            if "geometry" in edge:
                node = self.header["nodes"][edge["metadata"]["number"]]
                instances[edge["geometry"]].append((node.get("name", ""), matrix @ self._instances(node)))
        return [self._part(name, loaded["geometry"][name], nodes) for name, nodes in instances.items()]

    def _part(self, name: str, mesh: Json, nodes: list[tuple[str, np.ndarray]]) -> Part:
        attributes = {key: _fractions(values) for key, values in mesh.get("vertex_attributes", {}).items()}
        colours, uv = attributes.get("_COLOUR"), attributes.get("_UV")
        plain = Look() if colours is None else Look(colour=(1, 1, 1))
        look, mapping = self.materials[int(mesh["visual"].material.name)] if "visual" in mesh else (plain, {})
        if uv is not None:
            cos, sin = np.cos(mapping.get("rotation", 0)), np.sin(mapping.get("rotation", 0))
            uv = uv * mapping.get("scale", 1) @ np.array([[cos, -sin], [sin, cos]]) + mapping.get("offset", 0)
        return Part(
            f"{nodes[0][0]} {name}",
            look,
            mesh["vertices"],
            mesh["faces"],
            np.concatenate([matrices for _, matrices in nodes]),
            mesh.get("vertex_normals"),
            None if colours is None else _srgb(colours[:, :3]),
            uv,
        )

    def _for_trimesh(self) -> Json:
        """The header with triangles alone, and with materials and nodes that carry only their numbers."""
        header, accessors = self.header, self.header.get("accessors", [])
        meshes: list[Json] = [
            {
                "name": mesh.get("name") or "mesh",
                "primitives": [self._primitive(one) for one in mesh["primitives"] if one.get("mode", 4) >= TRIANGLES],
            }
            for mesh in header.get("meshes", [])
        ]
        counted = (one.get("indices", one["attributes"]["POSITION"]) for mesh in meshes for one in mesh["primitives"])
        check_size(self.files.scene, sum(accessors[number]["count"] for number in counted) // 3)
        nodes = []
        for number, node in enumerate(header.get("nodes", [])):
            drawn = "mesh" in node and meshes[node["mesh"]]["primitives"]
            keys = ["children", "matrix", "translation", "rotation", "scale", *(["mesh"] if drawn else [])]
            nodes.append({key: node[key] for key in keys if key in node} | {"extras": {"number": number}})
        children = {child for node in nodes for child in node.get("children", [])}
        roots = [{"nodes": [number for number in range(len(nodes)) if number not in children]}]
        return {
            "buffers": [{"uri": str(number)} for number in range(len(self.buffers))],
            "bufferViews": header.get("bufferViews", []),
            "accessors": accessors,
            "materials": [{"name": str(number)} for number in range(len(self.materials))],
            "meshes": meshes,
            "nodes": nodes,
            "scenes": [(header.get("scenes") or roots)[header.get("scene", 0)]],
        }

    def _primitive(self, primitive: Json) -> Json:
        """trimesh hands over, unchanged, the attributes whose names begin with an underscore."""
        given = primitive["attributes"]
        mapping = self.materials[primitive["material"]][1] if "material" in primitive else {}
        names = {"POSITION": "POSITION", "NORMAL": "NORMAL", "_COLOUR": "COLOR_0"}
        names["_UV"] = f"TEXCOORD_{mapping.get('texCoord', 0)}"
        attributes = {ours: given[theirs] for ours, theirs in names.items() if theirs in given}
        sparse = any("sparse" in self.header["accessors"][number] for number in attributes.values())
        if sparse or primitive.get("mode") == FAN:
            feature = "sparse accessors" if sparse else "triangle fans"
            raise InputError(f"{self.files.scene} has {feature}, which are unsupported. {EXPORT_PLAINLY}")
        kept = {key: primitive[key] for key in ("indices", "material", "mode") if key in primitive}
        return kept | {"attributes": attributes}

    def _instances(self, node: Json) -> np.ndarray:
        """The matrices (n, 4, 4) at which a node has its mesh, in its own frame."""
        attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes")
        if not attributes:
            return np.eye(4)[None]
        from scipy.spatial.transform import Rotation

        matrices = np.tile(np.eye(4), (self.header["accessors"][next(iter(attributes.values()))]["count"], 1, 1))
        if "ROTATION" in attributes:
            matrices[:, :3, :3] = Rotation.from_quat(self._rows(attributes["ROTATION"], 4)).as_matrix()
        if "SCALE" in attributes:
            matrices[:, :3, :3] *= self._rows(attributes["SCALE"], 3)[:, None]
        if "TRANSLATION" in attributes:
            matrices[:, :3, 3] = self._rows(attributes["TRANSLATION"], 3)
        return matrices

    def _rows(self, number: int, width: int) -> np.ndarray:
        accessor = self.header["accessors"][number]
        kind = np.dtype({5120: "i1", 5122: "<i2", 5126: "<f4"}[accessor["componentType"]])
        stride = self.header["bufferViews"][accessor["bufferView"]].get("byteStride", width * kind.itemsize)
        data, start = self._view(accessor["bufferView"]), accessor.get("byteOffset", 0)
        return np.ndarray((accessor["count"], width), kind, data, start, (stride, kind.itemsize)).astype(float)

    def _material(self, material: Json) -> tuple[Look, Json]:
        """Its look, and how its picture is laid on: `texCoord`, `offset`, `rotation` and `scale`."""
        extensions = material.get("extensions", {})
        pbr = extensions.get("KHR_materials_pbrSpecularGlossiness") or material.get("pbrMetallicRoughness", {})
        *colour, opacity = pbr.get("baseColorFactor", pbr.get("diffuseFactor", [1, 1, 1, 1]))
        used = pbr.get("baseColorTexture", pbr.get("diffuseTexture"))
        if not any(colour):  # as scans and baked scenes often are
            colour, used = material.get("emissiveFactor", colour), material.get("emissiveTexture", used)
        cutoff = {"MASK": material.get("alphaCutoff", 0.5), "BLEND": 0.5}.get(material.get("alphaMode", ""), 0)
        if extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0) > 0.5:
            opacity, cutoff = 0, 0.5
        red, green, blue = _srgb(np.array(colour, float)).tolist()
        look = Look(material.get("name", ""), (red, green, blue), opacity=opacity, cutoff=cutoff)
        if not used:
            return look, {}
        texture = self.header["textures"][used["index"]]
        sampler = self.header["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wrap = WRAPS[sampler.get("wrapS", REPEAT)], WRAPS[sampler.get("wrapT", REPEAT)]
        mapping = used | used.get("extensions", {}).get(TRANSFORM, {})
        return replace(look, picture=self._picture(texture), wrap=wrap), mapping

    def _picture(self, texture: Json) -> Picture:
        extensions = texture.get("extensions", {})
        number = extensions.get("EXT_texture_webp", texture).get("source")
        if number is None:
            kind = ", ".join(extensions) or "no image"
            raise InputError(f"{self.files.scene} has a texture with {kind}, which is unsupported. Use PNG or JPEG.")
        if number not in self._pictures:
            image = self.header["images"][number]
            data = self._fetch(image["uri"], "texture") if "uri" in image else self._view(image["bufferView"])
            self._pictures[number] = Picture(f"{image.get('uri') or image.get('name') or number!s:.80}", data)
        return self._pictures[number]

    def _view(self, number: int) -> bytes:
        view = self.header["bufferViews"][number]
        start = view.get("byteOffset", 0)
        return self.buffers[view["buffer"]][start : start + view["byteLength"]]

    def _fetch(self, uri: str, kind: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self.files.read(uri if self.files.find(uri) else unquote(uri), kind)


def _split(data: bytes) -> tuple[Json, bytes]:
    """The header, and the binary chunk if it is a GLB."""
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    version, total, length = struct.unpack_from("<III", data, 4)
    if version != 2:
        return {"asset": {"version": version}}, b""
    if len(data) < total:
        raise ValueError(f"it is cut short, with {len(data):,} of {total:,} bytes")
    return json.loads(data[20 : 20 + length]), data[28 + length :]


def _unknown(extensions: list[str]) -> str:
    return ", ".join(name for name in extensions if name not in READ and not name.startswith(HARMLESS))


def _fractions(values: np.ndarray) -> np.ndarray:
    return values / np.float32(np.iinfo(values.dtype).max) if values.dtype.kind in "iu" else values


def _srgb(linear: np.ndarray) -> np.ndarray:
    linear = linear.clip(0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
