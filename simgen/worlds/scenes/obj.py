"""Wavefront OBJ.

trimesh decodes the meshes. Materials are read here, since it takes only one library, no map's options and no alpha,
and passes over missing files.
"""

import io
import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from simgen.worlds.scenes.parts import Files, Look, Part, Picture, check_size

log = logging.getLogger(__name__)

_OPTION = re.compile(r"-(?:(s|o|t|mm)((?: [-+.\d]+(?= )){1,3})|(\w+) (\S+)) ")

Statements = dict[str, str]
Mapping = dict[str, list[float]]


class Obj:
    def __init__(self, files: Files) -> None:
        self.files, self.text = files, _text(files.main)
        defined: dict[str, Statements] = {}
        for line in dict.fromkeys(re.findall(r"\nmtllib (.*\S)", self.text)):
            line = line.strip('" ')
            several = not files.find(line) and line.lower().count(".mtl") > 1
            for name in line.split() if several else [line]:
                defined |= _library(_text(files.read(name, "material library")), name)
        used = dict.fromkeys(name.strip() for name in re.findall(r"\nusemtl (.*)", self.text))
        self.undefined = [name for name in used if name not in defined] if defined else []
        self.materials = {name: self._material(name, defined.get(name, {})) for name in used}

    def parts(self) -> list[Part]:
        from trimesh.exchange.obj import load_obj

        check_size(self.files.scene, self.text.count("\nf "))
        if self.undefined:
            log.warning("%s: no library defines %s. They are drawn grey.", self.files.scene.name, self.undefined)
        numbers = {name: number for number, name in enumerate(self.materials)}
        text = re.sub(r"\nusemtl (.*)", lambda found: f"\nusemtl {numbers[found[1].strip()]}", self.text)
        if re.search(r"\nf [^\n-]*-", text):
            text = _counted_from_the_start(text)
        library: Any = {"numbers": "".join(f"newmtl {number}\n" for number in numbers.values())}
        loaded = load_obj(io.StringIO(f"mtllib numbers{text}"), library, split_objects=True, split_groups=True)
        materials = {str(number): material for number, material in enumerate(self.materials.values())}
        return [_part(name, mesh, materials) for name, mesh in loaded.get("geometry", {}).items()]

    def _material(self, name: str, statements: Statements) -> tuple[Look, Mapping]:
        picture, mapping = self._map(statements.get("map_kd"), statements)
        mask, _ = self._map(statements.get("map_d"), statements)
        red, green, blue = np.resize(np.array(statements.get("kd", "1" if picture else "0.8").split(), float), 3)
        colour = (1, 1, 1) if picture and not red + green + blue else (red, green, blue)
        opacity = float(statements.get("d", "1").split()[-1])
        look = Look(name, colour, picture, mask, opacity, cutoff=0.5)
        return replace(look, wrap=("clamp", "clamp")) if "clamp" in mapping else look, mapping

    def _map(self, statement: str | None, statements: Statements) -> tuple[Picture | None, Mapping]:
        """The picture that a statement such as `-s 2 2 1 old bricks.png` names, and its options."""
        if not statement:
            return None, {}
        options: Mapping = {}
        while found := _OPTION.match(statement):
            if found[1]:
                options[found[1]] = [float(number) for number in found[2].split()]
            elif found[4] == "on":
                options[found[3]] = []
            statement = statement[found.end() :]
        name = statement.strip('"')
        beside_the_library = statements["folder"] + name
        path = beside_the_library if self.files.find(beside_the_library) else name
        return Picture(name, self.files.read(path, "texture")), options


def _text(data: bytes) -> str:
    """With a statement on each line, a newline before each, and no tabs, indents or comments."""
    text = "\n" + io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read().replace("\t", " ")
    text = text.replace("\\\n", " ")
    for clutter, clean in ((r"\n +", "\n"), (r"\n#.*", ""), (r" # .*", "")):
        text = re.sub(clutter, clean, text)
    return text


def _library(text: str, name: str) -> dict[str, Statements]:
    materials: dict[str, Statements] = {}
    statements: Statements = {}
    for key, value in re.findall(r"\n(\S+) +(.*\S)", text):
        if key.lower() == "newmtl":
            statements = materials[value] = {"folder": re.sub(r"[^/\\]*$", "", name)}
        else:
            statements[key.lower()] = value
    return materials


def _counted_from_the_start(text: str) -> str:
    """A negative index counts back from its own line, but trimesh would count from the end of the file."""
    counts, lines = {"v": 0, "vt": 0, "vn": 0}, text.split("\n")

    def corner(word: str) -> str:
        pairs = zip(word.split("/"), counts.values(), strict=False)
        return "/".join(str(count + 1 + int(index)) if index.startswith("-") else index for index, count in pairs)

    for number, line in enumerate(lines):
        key, _, rest = line.partition(" ")
        if key in counts:
            counts[key] += 1
        elif key == "f":
            lines[number] = " ".join(["f", *map(corner, rest.split())])
    return "\n".join(lines)


def _part(name: str, mesh: dict[str, Any], materials: dict[str, tuple[Look, Mapping]]) -> Part:
    visual, colours, polygons = mesh["visual"], mesh.get("vertex_colors"), mesh["faces"]
    look, mapping = materials.get(visual.material.name if visual else "", (Look(), {}))
    if colours is not None:
        colours = colours / 255 if colours.max() > 2 else colours
        look = replace(look, colour=(1, 1, 1))
    uv = visual.uv if visual else None
    if uv is not None:
        uv = (uv * [*mapping.get("s", []), 1, 1][:2] + [*mapping.get("o", []), 0, 0][:2]) * [1, -1] + [0, 1]
    faces = polygons[:, [[0, k, k + 1] for k in range(1, polygons.shape[1] - 1)]].reshape(-1, 3)
    return Part(name, look, mesh["vertices"], faces, np.eye(4)[None], mesh.get("vertex_normals"), colours, uv)
