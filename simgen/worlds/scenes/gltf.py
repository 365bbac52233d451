"""glTF 2.0 and GLB: nodes, meshes, skins and materials."""

import json
import struct
from collections import defaultdict
from dataclasses import replace

import numpy as np
import scipy

from simgen.worlds.scenes.accessors import DRACO, MESHOPT, QUANTISED, Accessors, Json, embedded, file_name
from simgen.worlds.scenes.parts import Files, Look, Part, Picture, Wrap, check_size
from simgen.worlds.scenes.polygons import strip
from trajectories.errors import InputError

INSTANCING, COLUMNS = "EXT_mesh_gpu_instancing", "KHR_texture_transform"
WEBP, OTHER_IMAGES = "EXT_texture_webp", ("MSFT_texture_dds", "KHR_texture_basisu")
READ = (INSTANCING, COLUMNS, WEBP, *OTHER_IMAGES, DRACO, *MESHOPT, QUANTISED)
HARMLESS = ("KHR_materials_", "KHR_lights_", "EXT_lights_", "KHR_xmp")  # gloss, lamps and credits
REPEAT = 10497
WRAPS: dict[int, Wrap] = {REPEAT: "repeat", 33071: "clamp", 33648: "mirror"}
TRIANGLES, STRIP, FAN = 4, 5, 6
SKINNING = ["JOINTS_0", "WEIGHTS_0", "JOINTS_1", "WEIGHTS_1"]


class Gltf:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.header, body = _split(files.main)
        version = str(self.header["asset"]["version"])
        if not version.startswith("2"):
            raise InputError(f"{files.scene} is glTF {version}. Export it as glTF 2.0.")
        if needed := _unknown(self.header.get("extensionsRequired", [])):
            raise InputError(f"{files.scene} requires the unsupported extension {needed}. Export it again without.")
        if ignored := _unknown(self.header.get("extensionsUsed", [])):
            files.remarks.append(f"the optional extension {ignored} is ignored")
        self.accessors = Accessors(files, self.header, body)
        self._pictures: dict[int, Picture | None] = {}
        self.materials = [self._material(material) for material in self.header.get("materials", [])]

    def parts(self) -> list[Part]:
        nodes = self.header.get("nodes", [])
        children = {child for node in nodes for child in node.get("children", [])}
        roots = [number for number in range(len(nodes)) if number not in children]
        scene = (self.header.get("scenes") or [{"nodes": roots}])[self.header.get("scene", 0)]
        alike = defaultdict(list)
        for number, matrix in self._frames(scene.get("nodes", [])):
            if "mesh" in (node := nodes[number]):
                weights = node.get("weights") or self.header["meshes"][node["mesh"]].get("weights", [])
                alike[node["mesh"], node.get("skin"), tuple(weights)].append((node, matrix))
        drawn = [
            (key, primitive)
            for key in alike
            for primitive in self.header["meshes"][key[0]]["primitives"]
            if primitive.get("mode", TRIANGLES) >= TRIANGLES and "POSITION" in primitive["attributes"]
        ]
        check_size(self.files.scene, sum(self._triangles_in(primitive) for _, primitive in drawn))
        matrices = {
            key: np.concatenate([matrix @ self._instances(node) for node, matrix in users])
            for key, users in alike.items()
        }
        joints = dict(self._frames(roots)) if "skins" in self.header else {}

        parts = []
        for key, primitive in drawn:
            mesh, skin, weights = key
            name = f"{alike[key][0][0].get('name', '')} {self.header['meshes'][mesh].get('name') or 'mesh'}"
            part, attributes = self._part(name, primitive, matrices[key])
            part = self._morphed(part, primitive.get("targets", []), weights)
            skinned = skin is not None and "JOINTS_0" in attributes
            parts.append(self._skinned(part, attributes, self.header["skins"][skin], joints) if skinned else part)
        return parts

    def _frames(self, roots: list[int]) -> list[tuple[int, np.ndarray]]:
        """Some nodes and all under them, each with its matrix in the scene."""
        nodes = self.header.get("nodes", [])
        found, waiting = [], [(number, np.eye(4)) for number in roots]
        while waiting:
            number, parent = waiting.pop()
            node = nodes[number]
            own = np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _composed(node)[0]
            found.append((number, matrix := parent @ own))
            waiting += [(child, matrix) for child in node.get("children", [])]
            if len(found) > 100 * len(nodes):  # some exporters give a node several parents, which does no harm
                raise ValueError("its nodes do not form a tree")
        return found

    def _triangles_in(self, primitive: Json) -> int:
        count = self.header["accessors"][primitive.get("indices", primitive["attributes"]["POSITION"])]["count"]
        return count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else count - 2

    def _part(self, name: str, primitive: Json, matrices: np.ndarray) -> tuple[Part, dict[str, np.ndarray]]:
        plain = Look(colour=(1, 1, 1)) if "COLOR_0" in primitive["attributes"] else Look()
        look, mapping = self.materials[primitive["material"]] if "material" in primitive else (plain, {})
        coordinates = f"TEXCOORD_{mapping.get('texCoord', 0)}"
        indices, found = self.accessors.primitive(primitive, ["POSITION", "NORMAL", "COLOR_0", coordinates, *SKINNING])
        corners = np.arange(len(found["POSITION"])) if indices is None else indices.astype(np.int64)
        mode = TRIANGLES if DRACO in primitive.get("extensions", {}) else primitive.get("mode", TRIANGLES)
        if mode == FAN:
            faces = np.column_stack([corners[:1].repeat(len(corners[2:])), corners[1:-1], corners[2:]])
        else:
            faces = strip(corners) if mode == STRIP else corners[: len(corners) // 3 * 3].reshape(-1, 3)
        colours, uv = found.get("COLOR_0"), found.get(coordinates)
        if colours is not None:
            colours = np.hstack([_srgb(colours[:, :3]), colours[:, 3:]])
        if uv is not None:
            cos, sin = np.cos(mapping.get("rotation", 0)), np.sin(mapping.get("rotation", 0))
            uv = uv * mapping.get("scale", 1) @ np.array([[cos, -sin], [sin, cos]]) + mapping.get("offset", 0)
        return Part(name, look, found["POSITION"], faces, matrices, found.get("NORMAL"), colours, uv), found

    def _morphed(self, part: Part, targets: list[Json], weights: tuple[float, ...]) -> Part:
        for target, weight in zip(targets, weights, strict=False):
            for key, name in ("vertices", "POSITION"), ("normals", "NORMAL"):
                if weight and name in target and (values := getattr(part, key)) is not None:
                    part = replace(part, **{key: values + weight * self.accessors.rows(target[name], name)})
        return part

    def _skinned(
        self, part: Part, attributes: dict[str, np.ndarray], skin: Json, frames: dict[int, np.ndarray]
    ) -> Part:
        """As its joints pose it. The node that holds a skinned mesh does not move it."""
        poses = np.array([frames[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            poses = poses @ self.accessors.rows(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT[: len(poses)]
        joints, weights = (
            np.hstack([attributes[name] for name in SKINNING[k::2] if name in attributes]) for k in (0, 1)
        )
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        blend = np.zeros((len(weights), 3, 4))
        for joint, weight in zip(joints.T, weights.T, strict=True):
            blend += weight[:, None, None] * poses[np.where(weight > 0, joint, 0).astype(int), :3]
        vertices = np.einsum("nij,nj->ni", blend[..., :3], part.vertices) + blend[..., 3]
        normals = None if part.normals is None else np.einsum("nij,nj->ni", blend[..., :3], part.normals)
        return replace(part, vertices=vertices, normals=normals, matrices=np.eye(4)[None])

    def _instances(self, node: Json) -> np.ndarray:
        """The matrices (n, 4, 4) at which a node has its mesh, in its own frame."""
        attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
        return _composed({name.lower(): self.accessors.rows(number) for name, number in attributes.items()})

    def _material(self, material: Json) -> tuple[Look, Json]:
        """Its look, and how its picture is laid on: `texCoord`, `offset`, `rotation` and `scale`."""
        extensions = material.get("extensions", {})
        pbr = extensions.get("KHR_materials_pbrSpecularGlossiness") or material.get("pbrMetallicRoughness", {})
        *colour, opacity = pbr.get("baseColorFactor", pbr.get("diffuseFactor", [1, 1, 1, 1]))
        used = pbr.get("baseColorTexture", pbr.get("diffuseTexture"))
        unlit = "KHR_materials_unlit" in extensions
        if not any(colour) and any(material.get("emissiveFactor", [])):  # as scans and baked scenes often are
            colour, used = material["emissiveFactor"], material.get("emissiveTexture", used)
            unlit = True
        cutoff = {"MASK": material.get("alphaCutoff", 0.5), "BLEND": None}.get(material.get("alphaMode", ""), 0)
        if (clear := extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0)) > 0.5:
            opacity, cutoff = 1 - clear, None
        red, green, blue = _srgb(np.array(colour, float)).tolist()
        look = Look(material.get("name", ""), (red, green, blue), opacity=opacity, cutoff=cutoff, unlit=unlit)
        if not used:
            return look, {}
        texture = self.header["textures"][used["index"]]
        if not (picture := self._picture(texture)):
            return replace(look, colour=Look().colour if min(look.colour) > 0.8 else look.colour), {}
        sampler = self.header["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wrap = WRAPS[sampler.get("wrapS", REPEAT)], WRAPS[sampler.get("wrapT", REPEAT)]
        mapping = used | used.get("extensions", {}).get(COLUMNS, {})
        return replace(look, picture=picture, wrap=wrap), mapping

    def _picture(self, texture: Json) -> Picture | None:
        extensions = texture.get("extensions", {})
        choices = [extensions.get(WEBP, {}), texture, *(extensions.get(name, {}) for name in OTHER_IMAGES)]
        number = next((choice["source"] for choice in choices if "source" in choice), None)
        if number is None:
            return None
        if number not in self._pictures:
            image = self.header["images"][number]
            name = image.get("name") or f"image {number}"
            if "uri" not in image:
                data: bytes | None = bytes(self.accessors.view(image["bufferView"]))
            elif (data := embedded(image["uri"])) is None:
                data = self.files.read_if_there(name := file_name(self.files, image["uri"]))
            self._pictures[number] = self.files.picture(f"{name:.200}", data)
        return self._pictures[number]


def _composed(node: Json) -> np.ndarray:
    """Matrices (n, 4, 4) from any of `translation`, `rotation` and `scale`, each given once or n times."""
    given = {key: np.array(node[key], float, ndmin=2) for key in ("translation", "rotation", "scale") if key in node}
    matrices = np.tile(np.eye(4), (max(map(len, given.values()), default=1), 1, 1))
    if "rotation" in given and given["rotation"].any():
        matrices[:, :3, :3] = scipy.spatial.transform.Rotation.from_quat(given["rotation"]).as_matrix()
    if "scale" in given:
        matrices[:, :3, :3] *= given["scale"][:, None]
    matrices[:, :3, 3] = given.get("translation", 0)
    return matrices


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


def _srgb(linear: np.ndarray) -> np.ndarray:
    linear = linear.clip(0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
