"""The material libraries of Wavefront OBJ."""

import codecs
import re
from dataclasses import replace

import numpy as np

from simgen.worlds.scenes.parts import Files, Look, Picture

_OPTION = re.compile(r"-(?:(s|o|t|mm)((?: +[-+.\d]+(?= )){1,3})|(\w+) +(\S+)) +")

Statements = dict[str, str]
TextureOptions = dict[str, list[float]]


def clean(data: bytes) -> bytes:
    """With a statement on each line, a newline before each, and no tabs, indents or trailing comments."""
    text = b"\n" + data.removeprefix(codecs.BOM_UTF8)
    for clutter, plain in (b"\r\n", b"\n"), (b"\r", b"\n"), (b"\t", b" "), (b"\\\n", b" "):
        text = text.replace(clutter, plain) if clutter[:1] in text else text
    return re.sub(rb" # .*", b"", re.sub(rb"\n +", b"\n", text))


def read_library(files: Files, name: str) -> dict[str, Statements]:
    materials: dict[str, Statements] = {}
    statements: Statements = {}
    for key, value in re.findall(r"\n(\S+) +(.*\S)", clean(files.read_if_there(name) or b"").decode(errors="replace")):
        if key.lower() == "newmtl":
            statements = materials[value] = {"folder": re.sub(r"[^/\\]*$", "", name)}
        else:
            statements[key.lower()] = value
    if all(_number(one, "tr", 0) == 1 for one in materials.values()):  # as MeshLab writes for what is opaque
        for one in materials.values():
            del one["tr"]
    return materials


def read_material(files: Files, name: str, statements: Statements) -> tuple[Look, TextureOptions]:
    """Its look, and the options of its picture."""
    picture, mapping = _map(files, statements, "map_kd")
    mask, _ = _map(files, statements, "map_d")
    red, green, blue = np.resize(np.array(statements.get("kd", "1").split(), float), 3)
    colour = (1, 1, 1) if "map_kd" in statements and not red + green + blue else (red, green, blue)
    if not picture and ("kd" not in statements or "map_kd" in statements):
        colour = Look().colour if min(colour) > 0.8 else colour
    opacity = _number(statements, "d", 1 - _number(statements, "tr", 0))
    unlit = bool(picture) and statements.get("illum") == "0"
    look = Look(name, colour, picture, mask, opacity, cutoff=None if mask or opacity < 1 else 0, unlit=unlit)
    return replace(look, wrap=("clamp", "clamp")) if "clamp" in mapping else look, mapping


def _number(statements: Statements, key: str, default: float) -> float:
    return float(statements[key].split()[-1]) if key in statements else default


def _map(files: Files, statements: Statements, key: str) -> tuple[Picture | None, TextureOptions]:
    """The picture that a statement such as `-s 2 2 1 old bricks.png` names, and its options."""
    if not (statement := statements.get(key)):
        return None, {}
    options: TextureOptions = {}
    while found := _OPTION.match(statement):
        if found[1]:
            options[found[1]] = [float(number) for number in found[2].split()]
        elif found[4] == "on":
            options[found[3]] = []
        statement = statement[found.end() :]
    name = statement.strip('"')
    beside_the_library = statements["folder"] + name
    path = beside_the_library if files.find(beside_the_library) else name
    return files.picture(name, files.read_if_there(path)), options
