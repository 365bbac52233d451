"""Textures made from noise. As in natural images, they have detail at every scale."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import scipy

from simgen.worlds.mesh import Texture
from trajectories.distributions import stream
from trajectories.errors import InputError, suggest


def noise(name: str, side: int, slope: float = 1.0, lowest: float = 1.0, stretch: float = 1.0) -> np.ndarray:
    """A repeating field of SD 1, whose amplitude falls as frequency^-slope from `lowest` cycles a side.

    `stretch` draws it out along its columns.
    """
    fft = scipy.fft
    cycles = np.hypot(fft.fftfreq(side, 1 / side)[:, None] * stretch, fft.rfftfreq(side, 1 / side)).astype(np.float32)
    amplitude = cycles**2 / (cycles**2 + lowest**2) ** (1 + slope / 2)
    white = stream(name).standard_normal((*cycles.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = fft.irfft2(white * amplitude)
    return field / field.std()


def _blend(a: Any, b: Any, field: np.ndarray, start: float, end: float) -> np.ndarray:
    share = np.clip((field - start) / (end - start), 0, 1)[..., None]
    return np.float32(a) * (1 - share) + np.float32(b) * share


def _shaded(colour: Any, field: np.ndarray) -> np.ndarray:
    return np.float32(colour) * (1 + field[..., None])


def _rows(side: int, count: int) -> np.ndarray:
    """How far, from 0 to 1, each row of texels is through one of `count` bands."""
    return np.broadcast_to((np.arange(side) * count / side % 1)[:, None], (side, side))


def _tiles(name: str, side: int, rows: int, columns: int, joint: float) -> tuple[np.ndarray, np.ndarray]:
    """Staggered tiles: a random number for each, and where the joints are."""
    y, x = np.mgrid[:side, :side] / side
    y, x = y * rows, x * columns + (y * rows).astype(int) % 2 / 2
    values = stream(name).standard_normal((rows, columns))[y.astype(int), x.astype(int) % columns]
    return values, (y % 1 < joint) | (x % 1 < joint * columns / rows)


def _grass() -> np.ndarray:
    lawn = _blend((0.27, 0.40, 0.19), (0.52, 0.56, 0.32), noise("dry", 512, 1.2, 3), -1.4, 1.6)
    lawn = _blend(lawn, (0.44, 0.36, 0.25), noise("bare", 512, 1.1, 6), 1.5, 2.3)
    return _shaded(lawn, 0.24 * noise("blades", 512, 1.35, 11))


def _litter() -> np.ndarray:
    soil = _blend((0.30, 0.24, 0.17), (0.29, 0.38, 0.17), noise("moss", 512, 1.3, 2), 0.1, 1.0)
    soil = _blend(soil, (0.58, 0.45, 0.27), noise("litter", 512, 2.0, 16), 0.2, 1.2)
    return _shaded(soil, 0.26 * noise("soil", 512, 1.3, 8))


def _snow() -> np.ndarray:
    """Trodden, with dead grass showing through."""
    drifts = _blend((0.47, 0.51, 0.60), (0.92, 0.93, 0.95), noise("snow", 512, 1.15, 6), -2.2, 1.3)
    thin = noise("stalks", 512, 1.6, 30) + 0.6 * noise("thaw", 512, 1.5, 4)
    return _blend(drifts, (0.33, 0.30, 0.24), thin, 1.2, 2.0)


def _fallen(ground: str) -> Callable[[], np.ndarray]:
    def make() -> np.ndarray:
        leaves = _blend((0.62, 0.27, 0.11), (0.78, 0.60, 0.20), noise("turned", 512, 1.0, 30), -1, 1)
        under = texture(ground).image / np.float32(255) * np.array((1.05, 0.95, 0.9), np.float32)
        under = np.kron(under, np.ones((512 // len(under), 512 // len(under), 1), np.float32))
        drifts = noise("leaves", 512, 2.0, 45) + 0.6 * noise("drifts", 512, 1.5, 3)
        return _blend(under, leaves, drifts, *((1.2, 1.5) if ground == "asphalt" else (0.4, 0.7)))

    return make


def _asphalt() -> np.ndarray:
    cracks = np.clip(1 - np.abs(noise("cracks", 512, 2.2, 3)) * 16, 0, 1) * (noise("worn", 512, 2, 2) > 0)
    patches = np.clip(noise("patches", 512, 2.0, 3) * 4 - 4, 0, 1)
    return _shaded((0.35, 0.36, 0.38), 0.18 * noise("grit", 512, 1.25, 6) - 0.45 * cracks - 0.2 * patches)


def _tiled(name: str, rows: int, columns: int, joint: float, spread: float, gap: float) -> Callable[[], np.ndarray]:
    def make() -> np.ndarray:
        values, joints = _tiles(name, 256, rows, columns, joint)
        return _shaded((0.6, 0.6, 0.6), np.where(joints, gap, spread * values) + 0.1 * noise(name, 256, 1.0, 2))

    return make


def _grey(name: str, contrast: float, slope: float, lowest: float, stretch: float = 1) -> Callable[[], np.ndarray]:
    return lambda: _shaded((0.6, 0.6, 0.6), contrast * noise(name, 256, slope, lowest, stretch))


def _daubs(name: str) -> np.ndarray:
    return noise(f"daubs {name}", 128, 2.2, 5) * (0.5 if name == "all" else 0.25)


def _clouds() -> np.ndarray:
    """Red is the density, evenly distributed, and green the shading."""
    billows = noise("clouds", 256, 1.55, 5)
    shading = 0.6 + 0.2 * (billows - np.roll(billows, 3, axis=0)) - 0.1 * billows
    return np.dstack([0.5 + 0.5 * np.tanh(0.85 * billows), shading, shading])


_RECIPES: dict[str, Callable[[], np.ndarray]] = {
    "grass": _grass,
    "litter": _litter,
    "asphalt": _asphalt,
    "clouds": _clouds,
    **{f"autumn {ground}": _fallen(ground) for ground in ("grass", "litter", "asphalt")},
    "snow": _snow,
    "rock": lambda: _shaded((0.52, 0.50, 0.47), 0.2 * noise("rock", 512, 1.15, 2)),
    "siding": lambda: _shaded((0.6, 0.6, 0.6), 0.24 * (_rows(256, 16) < 0.75) - 0.18 + 0.1 * noise("wear", 256, 1.1)),
    "bricks": _tiled("bricks", 24, 10, 0.2, 0.15, 0.3),
    "shingles": _tiled("shingles", 12, 10, 0.15, 0.13, -0.35),
    "slabs": _tiled("slabs", 4, 4, 0.04, 0.08, -0.4),
    "boards": _tiled("boards", 20, 3, 0.1, 0.14, -0.4),
    "panels": _tiled("panels", 4, 4, 0.04, 0.03, -0.25),
    "paper": lambda: _shaded((0.6, 0.6, 0.6), 0.16 * (_rows(256, 6).T < 0.5) - 0.08 + 0.07 * noise("paper", 256, 1, 4)),
    "painting": lambda: 0.5 + 0.3 * np.tanh(2 * np.dstack([_daubs(part) + _daubs("all") for part in "rgb"])),
    "concrete": _grey("concrete", 0.14, 1.1, 2),
    "blocks": _tiled("blocks", 8, 4, 0.07, 0.13, -0.4),
    "flags": _tiled("flags", 6, 6, 0.06, 0.17, -0.45),
    "woods": lambda: _blend((0.14, 0.23, 0.14), (0.36, 0.44, 0.23), noise("woods", 256, 1.1, 6), -0.9, 0.9),
    "crags": _grey("crags", 0.28, 1.1, 4),
    "bark": _grey("bark", 0.3, 1.4, 6, 3),
    "leaves": _grey("foliage", 0.22, 1.6, 6),
    "plaster": _grey("plaster", 0.09, 1.1, 2),
    "cloth": _grey("cloth", 0.2, 1.6, 9),
}


class _FromRecipe(Texture):
    """Its image is made when first used, so a process that only reads a configuration makes none."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def image(self) -> np.ndarray:
        return (np.clip(_RECIPES[self.name](), 0, 1) * 255 + 0.5).astype(np.uint8)


@cache
def texture(name: str) -> Texture:
    if name not in _RECIPES:
        raise InputError(f"Unknown texture {name!r}. {suggest(name, _RECIPES)}")
    return _FromRecipe(name)
