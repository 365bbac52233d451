"""The arrays of a glTF file, whether plain, interleaved, sparse, quantised, or compressed by meshopt or Draco."""

import base64
from typing import Any
from urllib.parse import unquote

import meshopt
import numpy as np

from simgen.worlds.scenes.parts import MAX_BYTES, MAX_TRIANGLES, Files, fractions
from trajectories.errors import InputError

DRACO, QUANTISED = "KHR_draco_mesh_compression", "KHR_mesh_quantization"
MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
ALWAYS_FRACTIONS = ("COLOR", "WEIGHTS", "NORMAL")

Json = dict[str, Any]


class Accessors:
    def __init__(self, files: Files, header: Json, body: bytes) -> None:
        self.files, self.header = files, header
        self.buffers = [self._buffer(buffer, body) for buffer in header.get("buffers", [])]
        self._views: dict[int, memoryview] = {}
        quantised = QUANTISED in header.get("extensionsUsed", []) + header.get("extensionsRequired", [])
        self._fractions = ALWAYS_FRACTIONS if quantised else (*ALWAYS_FRACTIONS, "TEXCOORD")

    def _buffer(self, buffer: Json, body: bytes) -> bytes:
        if any(buffer.get("extensions", {}).get(name, {}).get("fallback") for name in MESHOPT):
            return b""
        data = body
        if uri := buffer.get("uri"):
            data = embedded(uri) or self.files.read(file_name(self.files, uri), "buffer")
        elif any(name in self.header.get("extensionsRequired", []) for name in MESHOPT):
            return body  # a fallback need not be marked as one
        if len(data) < buffer["byteLength"]:
            name = f"{uri or 'its buffer':.80}"
            raise InputError(
                f"{self.files.scene} is cut short: {name} has {len(data):,} of {buffer['byteLength']:,} bytes."
            )
        return data

    def view(self, number: int) -> memoryview:
        if number not in self._views:
            view = self.header["bufferViews"][number]
            packed = next((view["extensions"][name] for name in MESHOPT if name in view.get("extensions", {})), None)
            source = packed or view
            start = source.get("byteOffset", 0)
            data = memoryview(self.buffers[source["buffer"]])[start : start + source["byteLength"]]
            if packed:
                count, stride = packed["count"], packed["byteStride"]
                if count * stride > MAX_BYTES:
                    raise ValueError(f"a compressed view has {count * stride:,} bytes")
                rows = meshopt.decode_gltf_buffer(bytes(data), count, stride, packed["mode"], packed.get("filter"))
                data = memoryview(rows.tobytes())
            self._views[number] = data
        return self._views[number]

    def rows(self, number: int, meaning: str = "") -> np.ndarray:
        """An accessor's values (count, width). `meaning` is the name of the attribute that it holds."""
        accessor = self.header["accessors"][number]
        shape, kind = (accessor["count"], WIDTHS[accessor["type"]]), accessor["componentType"]
        if shape[0] > 3 * MAX_TRIANGLES:
            raise ValueError(f"an accessor has {shape[0]:,} rows")
        values = self._array(accessor, shape, kind) if "bufferView" in accessor else np.zeros(shape, TYPES[kind])
        if sparse := accessor.get("sparse"):
            rows = self._array(sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"])[:, 0]
            values = values.copy()
            values[rows] = self._array(sparse["values"], (sparse["count"], shape[1]), kind)
        return self._scaled(values, number, meaning)

    def primitive(self, primitive: Json, names: list[str]) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        """Its indices, if it has any, and those of the named attributes that it has."""
        given = {name: primitive["attributes"][name] for name in names if name in primitive["attributes"]}
        indices: np.ndarray | None
        draco, found = primitive.get("extensions", {}).get(DRACO), {}
        if draco and "bufferView" not in self.header["accessors"][given["POSITION"]]:
            mesh = self._decode(bytes(self.view(draco["bufferView"])))
            indices = np.ravel(mesh.faces)
            for name in given.keys() & draco["attributes"].keys():
                values = mesh.get_attribute_by_unique_id(draco["attributes"][name])["data"]
                kind = TYPES[self.header["accessors"][given[name]]["componentType"]]  # DracoPy widens whole numbers
                found[name] = self._scaled(values.astype(kind), given[name], name)
        else:
            indices = self.rows(primitive["indices"])[:, 0] if "indices" in primitive else None
        return indices, found | {name: self.rows(number, name) for name, number in given.items() if name not in found}

    def _decode(self, data: bytes) -> Any:
        try:
            import DracoPy
        except ImportError:
            raise InputError(
                f"{self.files.scene} is compressed with Draco. Install its decoder, the extra [draco]: "
                "pip install DracoPy"
            ) from None
        try:
            return DracoPy.decode(data)
        except Exception as error:  # its errors have no other class in common
            raise ValueError(f"Draco cannot decode a mesh: {error}") from error

    def _array(self, where: Json, shape: tuple[int, int], component: int) -> np.ndarray:
        kind = np.dtype(TYPES[component])
        stride = self.header["bufferViews"][where["bufferView"]].get("byteStride") or shape[1] * kind.itemsize
        return np.ndarray(
            shape, kind, self.view(where["bufferView"]), where.get("byteOffset", 0), (stride, kind.itemsize)
        )

    def _scaled(self, values: np.ndarray, number: int, meaning: str) -> np.ndarray:
        if self.header["accessors"][number].get("normalized") or meaning.startswith(self._fractions):
            return fractions(values)
        return values.astype(np.float32, copy=False) if meaning.startswith(("POSITION", "TEXCOORD")) else values


def embedded(uri: str) -> bytes | None:
    return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else None


def file_name(files: Files, uri: str) -> str:
    return uri if files.find(uri) else unquote(uri)
