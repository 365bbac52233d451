"""PLY, as text or binary, with colours on its vertices or faces, or with textures as MeshLab names them."""

import codecs
import re
import struct
from dataclasses import dataclass, field, replace

import numpy as np

from simgen.worlds.scenes.parts import Files, Look, Part, check_size, fractions, numbers
from simgen.worlds.scenes.polygons import strip, triangulate
from trajectories.errors import InputError

TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
COLOURS = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
COORDINATES = ("s t", "u v", "texture_u texture_v")

Columns = dict[str, np.ndarray]
"""An element's properties. A list's items are run together, and their counts are under its name and " size"."""


@dataclass
class _Element:
    count: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)
    """Each one's type. A list has two: its size's, and its items'."""


class Ply:
    def __init__(self, files: Files) -> None:
        self.files, data = files, files.main.removeprefix(codecs.BOM_UTF8)
        if not (data.lstrip()[:3].lower() == b"ply" and (end := re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data))):
            raise ValueError("it has no header")
        self.body, self.elements, self.pictures = memoryview(data)[end.end() :], {}, []
        element = _Element(0)
        for line in data[: end.start()].decode(errors="replace").splitlines():
            match line.lower().split():
                case ["format", kind, *_]:
                    self.order = ORDERS[kind]
                case ["element", name, count]:
                    element = self.elements[name] = _Element(int(count))
                case ["property", "list", *kinds, name] | ["property", *kinds, name]:
                    element.properties[name] = [np.dtype(TYPES.get(kind, kind)) for kind in kinds]
                case ["comment", "texturefile", _, *_]:
                    name = line.split(maxsplit=2)[2].strip('" \t')
                    self.pictures.append(files.picture(name, files.read_if_there(name)))

    def parts(self) -> list[Part]:
        counts = [self.elements[name].count for name in ("face", "tristrips") if name in self.elements]
        if not sum(counts):
            raise InputError(
                f"{self.files.scene} has points and no faces, as a point cloud or a Gaussian splat has. Make a mesh of "
                "it, for instance by Poisson reconstruction in MeshLab."
            )
        check_size(self.files.scene, sum(counts))
        elements = self._elements()
        vertex, face = elements["vertex"], elements.get("face", {})
        vertices = np.column_stack([vertex[axis] for axis in "xyz"])
        corners, triangles, polygon = _faces(vertices, elements)
        colours, uv = _colours(vertex), _first_of(vertex, COORDINATES)
        part = Part(self.files.scene.stem, Look(), vertices, corners[triangles], np.eye(4)[None])
        part = replace(part, normals=_first_of(vertex, ("nx ny nz",)), colours=colours, uv=uv)

        face_colours = _colours(face) if colours is None else None
        mapped = "texcoord" in face and np.array_equal(face["texcoord size"], 2 * _indices(face, " size"))
        if mapped or face_colours is not None:
            part = part.unwelded()
            part = replace(part, uv=face["texcoord"].reshape(-1, 2)[triangles.ravel()]) if mapped else part
            part = part if face_colours is None else replace(part, colours=face_colours[polygon].repeat(3, axis=0))
        if part.colours is not None:
            part = replace(part, look=Look(colour=(1, 1, 1), unlit=True))
        if part.uv is None or not any(self.pictures):
            return [replace(part, uv=None)]

        chosen = face["texnumber"][polygon] if "texnumber" in face else np.zeros(len(triangles), int)
        part, parts = replace(part, uv=part.uv * [1, -1] + [0, 1]), []
        for number in np.unique(chosen):
            mine = replace(part, faces=part.faces[chosen == number]).unwelded()
            if number >= 0 and (picture := self.pictures[number]):
                mine = replace(mine, look=Look("", (1, 1, 1), picture, unlit=True), colours=None)
            parts.append(mine)
        return parts

    def _elements(self) -> dict[str, Columns]:
        """Text is turned into doubles, and then read as binary is."""
        text = self.order == "="
        data, start, found = numbers(bytes(self.body), float).view(np.uint8) if text else np.asarray(self.body), 0, {}
        for name, element in self.elements.items():
            stored = {
                key: [np.dtype(float) if text else np.dtype(self.order + kind.char) for kind in kinds]
                for key, kinds in element.properties.items()
            }
            try:
                columns, start = _read(data, start, _Element(element.count, stored), self.order)
            except struct.error:
                raise InputError(f"{self.files.scene} is cut short, in its element {name!r}.") from None
            kinds = {key: kinds[-1] for key, kinds in element.properties.items()}
            found[name] = {key: values.astype(kinds.get(key, int)) for key, values in columns.items()}
        return found


def _read(data: np.ndarray, start: int, element: _Element, order: str) -> tuple[Columns, int]:
    """An element's columns, and where the next begins. In most files all rows are laid out as the first is."""
    first, end = _walk(data, start, replace(element, count=min(element.count, 1)), order)
    if element.count < 2 or end == start:
        return first, end
    if (stop := start + (end - start) * element.count) <= len(data):
        rows = data[start:stop].view([(key, values.dtype, values.shape) for key, values in first.items()])
        if all((rows[key] == first[key]).all() for key in first if key.endswith(" size")):
            return {key: rows[key].ravel() for key in first}, stop
    return _walk(data, start, element, order)


def _walk(data: np.ndarray, start: int, element: _Element, order: str) -> tuple[Columns, int]:
    """Row by row."""
    columns: dict[str, tuple[np.dtype, bytearray]] = {}
    steps, view = [], data.data
    for key, (*size, kind) in element.properties.items():
        if size:
            columns[f"{key} size"] = size[0], bytearray()
        columns[key] = kind, bytearray()
        counter = struct.Struct(order + size[0].char) if size else None
        steps.append((counter, columns[f"{key} size"][1] if size else bytearray(), kind.itemsize, columns[key][1]))
    for _ in range(element.count):
        for counter, sizes, length, items in steps:
            if counter:
                length *= int(counter.unpack_from(view, start)[0])
                sizes += view[start : (start := start + counter.size)]
            if not 0 <= length <= len(view) - start:
                raise struct.error
            items += view[start : (start := start + length)]
    return {key: np.frombuffer(stored, kind) for key, (kind, stored) in columns.items()}, start


def _indices(face: Columns, ending: str = "") -> np.ndarray:
    return face[("vertex_index" if "vertex_index" in face else "vertex_indices") + ending].astype(np.int64)


def _faces(vertices: np.ndarray, elements: dict[str, Columns]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertex at each corner, the corners of each triangle, and the face of each triangle."""
    if "tristrips" not in elements:
        corners = _indices(elements["face"])
        return corners, *triangulate(vertices, corners, _indices(elements["face"], " size"))
    corners = _indices(elements["tristrips"])
    breaks = np.union1d(np.flatnonzero(corners < 0), np.cumsum(_indices(elements["tristrips"], " size")))
    triangles = np.concatenate([strip(run[corners[run] >= 0]) for run in np.split(np.arange(len(corners)), breaks)])
    return corners, triangles, np.zeros(len(triangles), int)


def _first_of(columns: Columns, spellings: tuple[str, ...]) -> np.ndarray | None:
    names = next((names for names in map(str.split, spellings) if set(names) <= columns.keys()), None)
    return np.column_stack([columns[name] for name in names]) if names else None


def _colours(columns: Columns) -> np.ndarray | None:
    if (colours := _first_of(columns, COLOURS)) is None:
        return None
    if colours.dtype == np.uint16 and colours.max() > 255:
        return fractions(colours)
    return colours / np.float32(255 if colours.dtype.kind in "iu" or colours.max() > 2 else 1)
