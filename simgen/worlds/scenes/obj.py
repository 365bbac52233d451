"""Wavefront OBJ. Each kind of statement is parsed for the whole file at once, as scans have millions of lines."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simgen.worlds.scenes.mtl import Statements, TextureOptions, clean, read_library, read_material
from simgen.worlds.scenes.parts import Files, Look, Part, check_size, numbers
from simgen.worlds.scenes.polygons import triangulate

NEWLINE, SPACE, SLASH = b"\n /"


class Obj:
    def __init__(self, files: Files) -> None:
        self.files, self.text = files, clean(files.main)
        defined: dict[str, Statements] = {}
        for name in self._libraries():
            defined |= read_library(files, name)
        used = list(dict.fromkeys(_name(found) for found in re.findall(rb"\nusemtl (.*)", self.text)))
        self.materials = {name: read_material(files, name, defined[name]) for name in used if name in defined}
        if not used and len(defined) == 1:
            self.materials[""] = read_material(files, *defined.popitem())
        elif not used and defined:
            files.remarks.append(f"no `usemtl` line chooses among {', '.join(defined):.300}, so they are unused")
        elif defined and (undefined := [name for name in used if name not in defined]):
            files.remarks.append(f"no library defines {', '.join(undefined):.300}, so they are drawn grey")

    def _libraries(self) -> Iterator[str]:
        namesake = f"{self.files.scene.stem}.mtl"
        for line in dict.fromkeys(_name(found).strip('"') for found in re.findall(rb"\nmtllib (.*\S)", self.text)):
            if self.files.find(line):
                yield line
            elif line.lower().count(".mtl") > 1:
                yield from (name.strip('" ') for name in re.findall(r"(?i).+?\.mtl", line))
            else:
                yield namesake if self.files.find(namesake) else line  # the pair was renamed

    def parts(self) -> list[Part]:
        lines = _Lines(self.text)
        faces = lines.of(b"f ")
        check_size(self.files.scene, len(faces))
        points, uv, normals = lines.table(b"v ", 3, 6), lines.table(b"vt ", 1, 2), lines.table(b"vn ", 3, 3)
        corners, sizes = lines.corners()
        if (corners[1:].max(axis=1, initial=-1) >= [len(uv), len(normals)]).any():
            unlisted = np.array([[False], [not len(uv)], [not len(normals)]])
            corners = np.where(unlisted, -1, corners)
        triangles, polygon = triangulate(points[:, :3], corners[0], sizes)
        labels, label = lines.labels(faces)
        unmapped = (corners[1][triangles] < 0).any(axis=1)
        group = label[polygon] * 2 + unmapped
        order = np.argsort(group, kind="stable")
        groups, starts = np.unique(group[order], return_index=True)
        colours = None if np.isnan(points[:, 5]).all() else points[:, 3:] / (255 if np.nanmax(points[:, 3:]) > 2 else 1)
        normals = np.vstack([normals, np.zeros(3)])  # for corners with none, whose faces are drawn flat

        parts = []
        for number, mine in zip(groups, np.split(order, starts[1:]), strict=False):
            name, material = labels[number // 2]
            look, mapping = self.materials.get(material, (Look(material), {}))
            (v, vt, vn), indices = _welded(corners[:, triangles[mine].ravel()])
            part = Part(name or self.files.scene.stem, look, points[v, :3], indices.reshape(-1, 3), np.eye(4)[None])
            if colours is not None and not np.isnan(colours[v, 2]).all():
                look = replace(look, colour=(1, 1, 1), unlit=look.unlit or material not in self.materials)
                part = replace(part, look=look, colours=np.nan_to_num(colours[v], nan=0.8))
            mapped = None if number % 2 else _mapped(np.nan_to_num(uv[vt]), mapping)
            parts.append(replace(part, uv=mapped, normals=normals[vn] if vn.max() >= 0 else None))
        return parts


class _Lines:
    """A cleaned file's lines, each with the newline before it."""

    def __init__(self, text: bytes) -> None:
        self.text, self.bytes = text, np.frombuffer(text, np.uint8)
        self.starts = np.flatnonzero(self.bytes == NEWLINE)
        self.lengths = np.diff(self.starts, append=len(text))

    def of(self, key: bytes) -> np.ndarray:
        """The numbers of the lines that begin so."""
        found = np.flatnonzero(self.lengths > len(key))
        for index, byte in enumerate(key, 1):
            found = found[self.bytes[self.starts[found] + index] == byte]
        return found

    def table(self, key: bytes, least: int, width: int) -> np.ndarray:
        """The first numbers of those lines, and NaN where one has no more."""
        text, _, sizes = self._words(key)
        values = numbers(text, float, sizes.sum())
        if (sizes < least).any():
            raise ValueError(f"line {self.of(key)[sizes.argmin()] + 1} has too few numbers")
        indices = (np.cumsum(sizes) - sizes)[:, None] + np.arange(width)
        return np.where(np.arange(width) < sizes[:, None], values.take(indices, mode="clip"), np.nan)

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The v, vt and vn (3, n) of the faces' corners, from 0 or as -1 for none, and how many each face has."""
        text, words, sizes = self._words(b"f ")
        slashes = np.flatnonzero(np.frombuffer(text, np.uint8) == SLASH)
        fields = 1 + np.diff(np.searchsorted(slashes, words), append=len(slashes))
        text = (text + b" ").replace(b"/", b" 0").replace(b"0-", b"-")  # so that an empty field is 0
        values, first = numbers(text, np.int64, fields.sum()), np.cumsum(fields) - fields
        corners = np.array([values.take(first + k, mode="clip") * (fields > k) for k in range(3)])
        for row, key in zip(corners, (b"v ", b"vt ", b"vn "), strict=True):
            if (backward := row < 0).any():  # these count back from their own line
                row += backward * (1 + np.repeat(np.searchsorted(self.of(key), self.of(b"f ")), sizes))
                if row[backward].min() < 1:
                    raise ValueError("a face has a vertex that does not exist")
        return corners - 1, sizes

    def labels(self, faces: np.ndarray) -> tuple[list[tuple[str, str]], np.ndarray]:
        """Each distinct name and material, and which of them each face's line falls under."""
        state = {b"o": "", b"g": "", b"usemtl": ""}
        lines = np.sort(np.concatenate([self.of(key + b" ") for key in state]))
        labels, chosen = {("", ""): 0}, [0]
        for start, length in zip(self.starts[lines], self.lengths[lines], strict=True):
            key, _, value = self.text[start + 1 : start + length].partition(b" ")
            state |= {key: _name(value)} | ({b"g": ""} if key == b"o" else {})
            chosen.append(labels.setdefault((f"{state[b'o']} {state[b'g']}".strip(), state[b"usemtl"]), len(labels)))
        return list(labels), np.array(chosen)[np.searchsorted(lines, faces)]

    def _words(self, key: bytes) -> tuple[bytes, np.ndarray, np.ndarray]:
        """Those lines without their key, where each word starts, and how many words each line has."""
        chosen = np.zeros(len(self.starts), bool)
        chosen[self.of(key)] = True
        text = self.bytes[np.repeat(chosen, self.lengths)].tobytes().replace(b"\n" + key, b"\n")
        text = re.sub(rb"#.*", b"", text)
        data = np.frombuffer(text, np.uint8)
        words = 1 + np.flatnonzero((data[:-1] <= SPACE) & (data[1:] > SPACE))
        return text, words, np.diff(np.searchsorted(words, np.flatnonzero(data == NEWLINE)), append=len(words))


def _name(text: bytes) -> str:
    return text.decode(errors="replace").strip()


def _welded(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners (3, n) with no repeats, and which of those each is. Where a vertex has a seam, all are kept."""
    low = corners[0].min()
    if corners[0].max() - low < corners.shape[1]:
        last = np.zeros(corners[0].max() - low + 1, np.int64)
        last[corners[0] - low] = np.arange(corners.shape[1])
        if all(np.array_equal(row[last][corners[0] - low], row) for row in corners[1:]):
            return corners[:, last], corners[0] - low
    return corners, np.arange(corners.shape[1])


def _mapped(uv: np.ndarray, mapping: TextureOptions) -> np.ndarray:
    return (uv * [*mapping.get("s", []), 1, 1][:2] + [*mapping.get("o", []), 0, 0][:2]) * [1, -1] + [0, 1]
