"""Textures, materials, meshes and models: what worlds are made of. Axes are x east, y north, z up, in metres."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from trajectories.errors import InputError, suggest
from trajectories.simulator import CLASSES

LARGEST_TEXTURE = 1024

Colour = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Texture:
    """An image that repeats: uint8 (H, W, 3 or 4), with row 0 at v = 0. Alpha under a half is a hole."""

    image: np.ndarray

    def __post_init__(self) -> None:
        image = self.image
        if image.dtype != np.uint8 or image.shape[2:] not in ((3,), (4,)) or not image.size:
            raise InputError(f"A texture is uint8 (height, width, 3 or 4), not {image.dtype} {image.shape}.")

    @cached_property
    def holed(self) -> bool:
        return self.image.shape[2] == 4 and bool(self.image[..., 3].min() < 128)

    @cached_property
    def clear(self) -> bool:
        """Whether it is all one hole."""
        return self.holed and bool(self.image[..., 3].max() < 128)

    @cached_property
    def mips(self) -> list[np.ndarray]:
        """Square RGBA levels, from a power of two a side down to 1."""
        rgba = self.image if self.image.shape[2] == 4 else cv2.cvtColor(self.image, cv2.COLOR_RGB2RGBA)
        side = min(2 ** math.ceil(math.log2(max(rgba.shape[:2]))), LARGEST_TEXTURE)
        level: np.ndarray = rgba.astype(np.float32)
        alpha = (level[..., 3:] > 127) + np.float32(1e-3) if self.holed else np.float32(1)
        level[..., :3] *= alpha  # so that the colour behind a hole does not bleed in
        level[..., 3:] = alpha
        levels = []
        while side:
            level = cv2.resize(level, (side, side), interpolation=cv2.INTER_AREA)
            solid = level[..., 3:]
            if self.holed:  # keep the share of holes, or far foliage would wither
                solid = solid * 0.501 / np.quantile(solid, 1 - np.mean(alpha > 0.5))
            levels.append(
                np.dstack([level[..., :3] / level[..., 3:], solid * 255]).clip(0, 255).round().astype(np.uint8)
            )
            side //= 2
        return levels


WHITE = Texture(np.full((1, 1, 3), 255, np.uint8))


@dataclass(frozen=True, eq=False)
class Material:
    """A surface's colour, texture, seasonal looks and segmentation class, which is its `category`."""

    category: str = "object"
    """Its segmentation class."""
    colour: Colour = (1.0, 1.0, 1.0)
    """Multiplies the texture. With a mesh's and an instance's tints it should stay under 2."""
    texture: Texture = WHITE
    repeat: float = 1.0
    """Metres that the texture spans, on a mesh that has no texture coordinates of its own."""
    two_sided: bool = False
    """For sheets such as leaves. Other triangles show their anticlockwise side alone, and must enclose solids."""
    translucency: float = 0.0
    """How far sunlight wraps round to the shaded side, from 0 to 1."""
    snow_from: float = 0.6
    """In winter, snow lies where a normal's upward part is greater than this."""
    autumn: "Material | None" = None
    winter: "Material | None" = None
    """What gives its colour and texture in that season."""
    unlit: bool = False
    """Shown in its own colours, which already hold light and shade, as a scan's do. Haze still veils it."""
    twinned: bool = False
    """For sheets that may lie back to back with others. Their backs are drawn 0.008% farther away, so fronts win."""

    def __post_init__(self) -> None:
        if self.category not in CLASSES[1:]:
            raise InputError(f"Unknown category {self.category!r}. {suggest(self.category, CLASSES[1:])}")


@dataclass(frozen=True, eq=False)
class Mesh:
    """Separate triangles. `a + b` joins meshes, and the other methods return changed copies."""

    corners: np.ndarray  # (n, 3, 3)
    normals: np.ndarray  # (n, 3, 3)
    colours: np.ndarray  # (n, 3, 3)
    uv: np.ndarray  # (n, 3, 2)
    material: np.ndarray  # (n,), into `materials`
    materials: tuple[Material, ...]

    @classmethod
    def of(cls, corners: Any, material: Material, *, normals: Any = None, colours: Any = 1.0, uv: Any = None) -> "Mesh":
        """By default triangles are flat, and the texture is laid on each along the level and up the slope."""
        corners = np.asarray(corners, np.float32).reshape(-1, 3, 3)
        flat = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        if uv is None:
            level = unit(np.column_stack([1e-4 - flat[:, 1], flat[:, 0], np.zeros(len(flat), np.float32)]))
            uv = corners @ np.stack([level, np.cross(flat, level)], axis=2) / material.repeat
        given = flat[:, None] if normals is None else normals, colours
        normals, colours = (np.broadcast_to(np.asarray(one, np.float32), corners.shape) for one in given)
        return cls(corners, normals, colours, np.asarray(uv, np.float32), np.zeros(len(corners), np.int32), (material,))

    def __len__(self) -> int:
        return len(self.corners)

    def __add__(self, other: "Mesh") -> "Mesh":
        return join([self, other])

    def __getitem__(self, chosen: Any) -> "Mesh":
        parts = self.corners, self.normals, self.colours, self.uv, self.material
        corners, normals, colours, uv, material = (part[chosen] for part in parts)
        return Mesh(corners, normals, colours, uv, material, self.materials)

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> "Mesh":
        """Shifted by so many metres."""
        return replace(self, corners=self.corners + np.array([x, y, z], np.float32))

    def turned(self, degrees: float) -> "Mesh":
        """Anticlockwise about the z axis, seen from above."""
        matrix = turns(np.array([degrees]))[0].T.astype(np.float32)
        return replace(self, corners=self.corners @ matrix, normals=self.normals @ matrix)

    def tinted(self, colour: Any) -> "Mesh":
        """Multiplied by a number, a colour, or anything else that broadcasts to (n, 3, 3)."""
        return replace(self, colours=self.colours * np.asarray(colour, np.float32))


def join(meshes: Iterable[Mesh]) -> Mesh:
    meshes = list(meshes)
    numbers = {material: n for n, material in enumerate(dict.fromkeys(m for mesh in meshes for m in mesh.materials))}
    material = [np.array([numbers[one] for one in mesh.materials], np.int32)[mesh.material] for mesh in meshes]
    corners, normals, colours, uv = (
        np.concatenate([getattr(mesh, part) for mesh in meshes]) for part in ("corners", "normals", "colours", "uv")
    )
    return Mesh(corners, normals, colours, uv, np.concatenate(material), tuple(numbers))


@dataclass(frozen=True, eq=False)
class Model:
    """A mesh that is placed many times, with simpler stand-ins for when it is far away."""

    mesh: Mesh
    simpler: Sequence[tuple[float, Mesh | None]] = ()
    """By rising threshold: once that many metres cover less than a pixel, this mesh or nothing is drawn instead."""


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-20)


def turns(degrees: np.ndarray) -> np.ndarray:
    """Rotations (n, 3, 3) about the z axis."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrices = np.zeros((len(degrees), 3, 3))
    matrices[:, 0, 0], matrices[:, 0, 1] = cos, -sin
    matrices[:, 1, 0], matrices[:, 1, 1] = sin, cos
    matrices[:, 2, 2] = 1
    return matrices
