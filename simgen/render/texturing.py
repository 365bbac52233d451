"""Reading mip-mapped textures, which are square, a power of two wide, and repeat."""

from typing import Any

from simgen.render.jit import inline
from simgen.render.lanes import bits_of, floor, gather, to_float, to_int
from simgen.render.vectors import Vector, mix


@inline
def log2(x: Any) -> Any:
    """Continuous, rising, and within 0.09 of the real one."""
    return to_float(bits_of(x)) * 2.0**-23 - 127.0


@inline
def channels(word: Any) -> Vector:
    return to_float(word & 255), to_float((word >> 8) & 255), to_float((word >> 16) & 255)


@inline
def _levels(texture: Any, log_footprint: Any) -> Any:
    """log2 of the sides of the two levels whose texels are nearest a footprint in size, and the finer one's share."""
    finest = texture & 15
    ideal = min(max(-log_footprint, 0.0), to_float(finest))
    coarse = to_int(ideal)
    return coarse, min(coarse + 1, finest), ideal - to_float(coarse)


@inline
def _level_start(texture: Any, level: Any) -> Any:
    return ((texture >> 4) & 0x7FFFFFF) + (((1 << (level + level)) - 1) & 0x55555555)  # 1 + 4 + 16 + ...


@inline
def _bilinear(texels: Any, texture: Any, level: Any, u: Any, v: Any) -> Vector:
    side = 1 << level
    x, y = u * to_float(side) - 0.5, v * to_float(side) - 0.5
    left, top = floor(x), floor(y)
    column, row, last, start = to_int(left), to_int(top), side - 1, _level_start(texture, level)
    upper, lower = start + ((row & last) << level), start + (((row + 1) & last) << level)
    first, second = column & last, (column + 1) & last
    return mix(
        mix(channels(gather(texels, upper + first)), channels(gather(texels, upper + second)), x - left),
        mix(channels(gather(texels, lower + first)), channels(gather(texels, lower + second)), x - left),
        y - top,
    )


@inline
def trilinear(texels: Any, texture: Any, u: Any, v: Any, log_footprint: Any) -> Vector:
    """RGB from 0 to 255, averaged over a footprint whose width is given as log2 of a share of the texture's."""
    coarse, fine, share = _levels(texture, log_footprint)
    u, v = _wrap(u), _wrap(v)
    return mix(_bilinear(texels, texture, coarse, u, v), _bilinear(texels, texture, fine, u, v), share)


@inline
def _wrap(u: Any) -> Any:
    return max(u - floor(u), 0.0)


@inline
def _alpha(texels: Any, texture: Any, level: Any, u: Any, v: Any) -> Any:
    side = 1 << level
    column, row = to_int(u * to_float(side)) & (side - 1), to_int(v * to_float(side)) & (side - 1)
    return to_float((gather(texels, _level_start(texture, level) + (row << level) + column) >> 24) & 255)


@inline
def opaque(texels: Any, texture: Any, u: Any, v: Any, log_footprint: Any) -> Any:
    """Whether a cut-out texture is there. Blending two levels lets its outline change smoothly with distance."""
    coarse, fine, share = _levels(texture, log_footprint)
    u, v = _wrap(u), _wrap(v)
    rough = _alpha(texels, texture, coarse, u, v)
    return rough + (_alpha(texels, texture, fine, u, v) - rough) * share > 127.5
