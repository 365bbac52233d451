"""What a scene file holds, whatever its format, and the files that it is read from."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Literal, Protocol, Self

import numpy as np

from simgen.worlds.mesh import Colour
from trajectories.errors import InputError

MAX_BYTES = 4 * 2**30  # of one file, as in GLB
MAX_TRIANGLES = 10_000_000
MAX_PLACED = 200_000_000  # triangles, counted once for each instance
KTX = b"\xabKTX "  # how both versions of that format begin

Wrap = Literal["repeat", "mirror", "clamp"]


@dataclass(frozen=True)
class Picture:
    """An image that is still encoded."""

    name: str
    data: bytes


@dataclass(frozen=True)
class Look:
    """A material. Its colours are sRGB."""

    name: str = ""
    colour: Colour = (0.8, 0.8, 0.8)
    picture: Picture | None = None
    mask: Picture | None = None
    """What gives the alpha, if the picture does not."""
    opacity: float = 1.0
    cutoff: float | None = 0.0
    """Where alpha times opacity is under this, there is a hole. None is for a blend, whose cutoff the user sets."""
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    unlit: bool = False

    @property
    def textured(self) -> bool:
        return bool(self.picture or (self.mask and self.cutoff))


@dataclass(frozen=True)
class Part:
    """A mesh of one material, and every location where the scene has it."""

    name: str
    look: Look
    vertices: np.ndarray  # (v, 3)
    faces: np.ndarray  # (n, 3)
    matrices: np.ndarray  # (instances, 4, 4)
    normals: np.ndarray | None = None
    colours: np.ndarray | None = None  # (v, 3) in sRGB, or (v, 4) with alpha
    uv: np.ndarray | None = None  # (v, 2), with v = 0 at the picture's top

    @property
    def placed(self) -> int:
        return len(self.faces) * len(self.matrices)

    def solidity(self) -> np.ndarray:
        """By how much the opacity passes the cutoff: at each vertex if they have an alpha, and otherwise once."""
        alpha = self.colours[:, 3] if self.colours is not None and self.colours.shape[1] == 4 else np.ones(1)
        return alpha * self.look.opacity - self.look.cutoff if self.look.cutoff else np.ones(1)

    def unwelded(self) -> Self:
        """With a vertex for each corner of each face."""
        corners = self.faces.ravel()
        normals, colours, uv = (None if one is None else one[corners] for one in (self.normals, self.colours, self.uv))
        faces = np.arange(len(corners)).reshape(-1, 3)
        return replace(self, vertices=self.vertices[corners], faces=faces, normals=normals, colours=colours, uv=uv)


class Files:
    """Reads a scene's file and those that it refers to, and keeps the SHA-256 of each."""

    def __init__(self, scene: Path) -> None:
        self.scene = scene
        self.sha256: dict[str, str] = {}
        self.missing: list[str] = []
        """The textures and material libraries that the scene goes without."""
        self.remarks: list[str] = []
        """What else a user should know of how it was read."""
        self.main = self._read(scene, scene.name)

    def find(self, name: str) -> Path | None:
        """A file as Windows would find it. One that is not at its path is looked for beside the scene."""
        written = PureWindowsPath(name)
        folder, homeless = self.scene.parent, [(written.name,), ("textures", written.name)]
        for steps in homeless if written.anchor else [written.parts, *homeless]:
            path = folder
            for step in steps:
                alike = sorted(path.iterdir()) if path.is_dir() and not (path / step).exists() else []
                path = next((one for one in alike if one.name.casefold() == step.casefold()), path / step)
            if path.is_file():
                return path
        return None

    def read(self, name: str, kind: str) -> bytes:
        path = self.find(name)
        if path is None:
            raise InputError(
                f"{self.scene} needs the {kind} {name!r}, which is missing. Put it in {self.scene.parent}, or export "
                "the scene as one .glb file."
            )
        return self._read(path, path.relative_to(self.scene.parent).as_posix())

    def read_if_there(self, name: str) -> bytes | None:
        if self.find(name):
            return self.read(name, "file")
        self.missing.append(name)
        return None

    def picture(self, name: str, data: bytes | None) -> Picture | None:
        if data and data.startswith(KTX):
            self.missing.append(f"{name} (KTX textures cannot be decoded)")
            return None
        return None if data is None else Picture(name, data)

    def _read(self, path: Path, name: str) -> bytes:
        try:
            if (size := path.stat().st_size) > MAX_BYTES:
                raise InputError(f"{path} has {size:,} bytes, and the limit is {MAX_BYTES:,}. Simplify the scene.")
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        if data.startswith(b"version https://git-lfs"):
            raise InputError(f"{path} is only a Git LFS pointer. Fetch the file with `git lfs pull`.")
        self.sha256[name] = hashlib.sha256(data).hexdigest()
        return data


class Reader(Protocol):
    """Opening one reads all of a scene's files, which is quick. `parts` decodes them."""

    files: Files

    def parts(self) -> list[Part]: ...


def numbers(text: bytes, kind: type, count: int | None = None) -> np.ndarray:
    """All the numbers in a text that has nothing else but white space."""
    values: np.ndarray | None
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # which is how NumPy before 2.3 says that it stopped early
        try:
            values = np.fromstring(text, kind, sep=" ") if text.strip() else np.zeros(0, kind)
        except (ValueError, DeprecationWarning):
            values = None
    if values is None or count not in (None, len(values)):
        raise ValueError("it has something else where a number should be")
    return values


def fractions(values: np.ndarray) -> np.ndarray:
    """Whole numbers as shares of the largest that their type holds."""
    return np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1) if values.dtype.kind in "iu" else values


def check_size(scene: Path, stored: int, placed: int = 0) -> None:
    if stored > MAX_TRIANGLES or placed > MAX_PLACED:
        found = f"{stored:,} triangles" if stored > MAX_TRIANGLES else f"{placed:,} triangles in its instances"
        raise InputError(
            f"{scene} has {found}. The limits are {MAX_TRIANGLES:,}, and {MAX_PLACED:,} counting every instance. "
            "Decimate it, or export a part of it."
        )
