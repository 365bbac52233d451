"""From a scene's materials to the renderer's: textures, holes and segmentation classes."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from simgen.worlds.mesh import LARGEST_TEXTURE, WHITE, Mesh, Texture, join
from simgen.worlds.scenes.cutting import cut
from simgen.worlds.scenes.parts import Look, Part, Picture, Wrap
from trajectories.errors import InputError

MAX_TEXELS = 2**26  # of all a scene's textures, which are shrunk to fit
NO_WRAP: tuple[Wrap, Wrap] = ("repeat", "repeat")

WORDS = {
    "vehicle": "vehicle car truck bus van bicycle",
    "furniture": "furniture chair table sofa couch bed desk shelf cabinet wardrobe bench",
    "fence": "fence railing",
    "pole": "pole post streetlight",
    "ceiling": "ceiling",
    "floor": "floor carpet",
    "building": "building house roof chimney facade",
    "wall": "wall",
    "road": "road street asphalt pavement sidewalk",
    "ground": "ground terrain grass lawn soil dirt sand",
    "rock": "rock boulder cliff",
    "foliage": "foliage leaf leave bush hedge plant fern",
    "wood": "wood trunk bark branch",
}
"""By segmentation class, the words that mark it in a name. The first class with a match is taken."""


def category(part: Part, *, holed: bool) -> str:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", f"{part.name} {part.look.name}")}
    words |= {word.removesuffix("s") for word in words}
    named = [name for name, marks in WORDS.items() if words.intersection(marks.split())]
    if "tree" in words:  # a street tree is no road
        return next((name for name in named if name in ("foliage", "wood")), "foliage" if holed else "wood")
    if "road" in named and words & {"lamp", "light", "sign"}:
        return "pole"
    return named[0] if named else "object"


class Textures:
    """Decodes each of a scene's pictures once."""

    def __init__(self, scene: Path, parts: list[Part]) -> None:
        self.scene, self.side = scene, LARGEST_TEXTURE
        self._made: dict[tuple[object, ...], Texture] = {}
        while len({_recipe(part) for part in parts}) * self.side**2 > MAX_TEXELS:
            self.side //= 2

    def of(self, part: Part) -> Texture:
        if not part.look.textured:
            return WHITE
        if (recipe := _recipe(part)) not in self._made:
            image = self._image(part.look)
            for axis, kind in zip((1, 0), _wrap(part), strict=True):  # the renderer's textures can only repeat
                side = image.shape[axis]
                if kind == "mirror":
                    image = np.concatenate([image, np.flip(image, axis)], axis)
                elif kind == "clamp":  # the picture, then its last line drawn out, then its first
                    image = image.take(np.roll(np.arange(2 * side) - side // 2, -(side // 2)), axis, mode="clip")
            self._made[recipe] = Texture(np.asarray(self._shrunk(Image.fromarray(image))))
        return self._made[recipe]

    def _image(self, look: Look) -> np.ndarray:
        """RGB, or RGBA with an alpha that passes a half where the material's passes its cutoff."""
        image = self._decode(look.picture or look.mask)
        rgb = np.asarray(self._shrunk(image.convert("RGB")))
        if not look.picture:
            rgb = np.full_like(rgb, 255)
        mask = self._decode(look.mask) if look.mask and look.picture else image
        if not look.cutoff or not (look.mask or mask.has_transparency_data):
            return rgb
        alpha = mask.convert("RGBA").getchannel("A")
        if look.mask and look.mask != look.picture and np.asarray(alpha).min() == 255:
            alpha = mask.convert("L")
        shares = np.asarray(alpha.resize(rgb.shape[1::-1], Image.Resampling.BOX)) / 255 * look.opacity
        return np.dstack([rgb, (shares >= look.cutoff) * np.uint8(255)])

    def _decode(self, picture: Picture | None) -> Image.Image:
        assert picture
        try:
            image: Image.Image = Image.open(
                io.BytesIO(picture.data), formats=("PNG", "JPEG", "WEBP", "BMP", "TGA", "TIFF", "GIF", "DDS")
            )
            image.load()
        except (OSError, ValueError, Image.DecompressionBombError):
            raise InputError(
                f"{self.scene} has the texture {picture.name!r}, which cannot be decoded. Save it as PNG or JPEG, "
                "at most 8,192 pixels a side."
            ) from None
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image

    def _shrunk(self, image: Image.Image) -> Image.Image:
        return image.resize((min(image.width, self.side), min(image.height, self.side)), Image.Resampling.BOX)


def wrapped(mesh: Mesh, part: Part) -> Mesh:
    """A part's mesh, with its coordinates in the texture that `Textures` makes for it.

    Clamping bends them, so triangles are cut where it begins. That is a little outside the picture, so that filters do
    not reach round to the other edge.
    """
    for axis, kind in enumerate(_wrap(part)):
        if kind == "repeat":
            continue
        low, high = (-0.25, 1.25) if kind == "clamp" else (-np.inf, np.inf)
        if kind == "clamp":
            for edge in low, high:
                mesh = join(cut(mesh, mesh.uv[..., axis] - edge))
        uv = mesh.uv.copy()
        uv[..., axis] = uv[..., axis].clip(low, high) / 2
        mesh = replace(mesh, uv=uv)
    return mesh


def _recipe(part: Part) -> tuple[object, ...]:
    look = part.look
    return look.picture, look.mask, look.cutoff and (look.cutoff, look.opacity), _wrap(part)


def _wrap(part: Part) -> tuple[Wrap, Wrap]:
    """How a part's texture wraps, if its coordinates leave the picture at all."""
    if part.uv is None or part.look.wrap == NO_WRAP or np.abs(part.uv - 0.5).max() < 0.51:
        return NO_WRAP
    return part.look.wrap
