"""Shading, as plain functions of one triangle or one fragment.

Nothing here depends on where the camera is but the level of a texture and the haze: light, shadows and clouds are fixed
to the world, since any flicker would be false motion.
"""

import math
from typing import Any

import numpy as np

from simgen.render.jit import inline
from simgen.render.lanes import LANES, any_lane, floor, gather, like, to_float, to_int, where
from simgen.render.layout import (
    COLOUR,
    COLOURS,
    NORMALS,
    PACK,
    SNOW_FROM,
    SOLID,
    TINT,
    TRANSLUCENCY,
    UVS,
    DrawList,
    Geometry,
)
from simgen.render.light import SUN_DISTANCE, Light
from simgen.render.texturing import channels, log2, trilinear
from simgen.render.vectors import Vector, add, affine, cross, dot, mix, move, multiply, scale, subtract, triple, turn

f32 = np.float32
WINTER = 2
SNOW, CLOUDS = 0, 1  # the first two materials of every world
NEAR_MAP = f32(0.96)  # the share of the near shadow map's radius that is used
SHARPEN = f32(0.35)  # levels: a footprint is taken to be this much smaller than its longer side


@inline
def corner(geometry: Geometry, triangle: int, number: int) -> Vector:
    start = (triangle >> 4) * PACK + number * 3 * LANES + (triangle & 15)
    packs = geometry.packs
    return packs[np.uint64(start)], packs[np.uint64(start + LANES)], packs[np.uint64(start + 2 * LANES)]


@inline
def kind_of(geometry: Geometry, triangle: int) -> Any:
    return geometry.packs[np.uint64((triangle >> 4) * PACK + 9 * LANES + (triangle & 15))]


@inline
def find(items: DrawList, number: int) -> tuple[int, int]:
    """The item and the triangle that an id stands for."""
    item = items.owner[np.uint64(number >> 4)]
    return item, items.spans[np.uint64(item), 0] * LANES + number - items.spans[np.uint64(item), 2]


@inline
def from_behind(geometry: Geometry, items: DrawList, number: int, viewpoint: Vector) -> bool:
    """Whether a triangle is of an opaque sheet, whose two sides are lit differently, and shows its back."""
    item, triangle = find(items, number)
    if kind_of(geometry, triangle) == SOLID or geometry.materials[0, geometry.material[triangle], TRANSLUCENCY] != 0:
        return False
    a, ab, ac = _sides(geometry, affine(items.transforms[np.uint64(item)]), triangle)
    return dot(cross(ab, ac), subtract(a, viewpoint)) > 0


@inline
def _sides(geometry: Geometry, matrix: Any, triangle: int) -> tuple[Vector, Vector, Vector]:
    """A triangle's first corner, and the ways from there to the other two."""
    a = move(matrix, corner(geometry, triangle, 0))
    b, c = move(matrix, corner(geometry, triangle, 1)), move(matrix, corner(geometry, triangle, 2))
    return a, subtract(b, a), subtract(c, a)


@inline
def surface(geometry: Geometry, items: DrawList, light: Light, number: int, back: bool) -> Any:
    """What a triangle's front or back looks like, from anywhere.

    14 floats: two planes that give a point's barycentric coordinates, then u and v in terms of those. 4 words: each
    corner's colour and share of sunlight, then the texture.
    """
    item, triangle = find(items, number)
    transform, row = items.transforms[np.uint64(item)], geometry.attributes[np.uint64(triangle)]
    matrix = affine(transform)
    a, ab, ac = _sides(geometry, matrix, triangle)
    normal = cross(ab, ac)
    inverse = f32(1) / dot(normal, normal)
    toward_b, toward_c = scale(cross(ac, normal), inverse), scale(cross(normal, ab), inverse)

    season, index = np.uint64(light.season), np.uint64(geometry.material[np.uint64(triangle)])
    material, texture = geometry.materials[season, index], geometry.textures[season, index]
    tint, translucency = multiply(triple(material, COLOUR), triple(transform, TINT)), material[TRANSLUCENCY]
    side = f32(-1) if back else f32(1)
    normals = _normal(matrix, row, 0, side), _normal(matrix, row, 1, side), _normal(matrix, row, 2, side)
    if season == WINTER and normals[0][2] + normals[1][2] + normals[2][2] > f32(3) * material[SNOW_FROM]:
        tint, texture = triple(geometry.materials[WINTER, SNOW], COLOUR), geometry.textures[WINTER, SNOW]

    u, v = triple(row, UVS), triple(row, UVS + 3)
    planes = (*toward_b, -dot(toward_b, a), *toward_c, -dot(toward_c, a))
    return (*planes, u[0], u[1] - u[0], u[2] - u[0], v[0], v[1] - v[0], v[2] - v[0]), (
        _corner_word(multiply(tint, triple(row, COLOURS)), dot(normals[0], light.sun), translucency),
        _corner_word(multiply(tint, triple(row, COLOURS + 3)), dot(normals[1], light.sun), translucency),
        _corner_word(multiply(tint, triple(row, COLOURS + 6)), dot(normals[2], light.sun), translucency),
        texture,
    )


@inline
def _normal(matrix: Any, row: Any, number: int, side: Any) -> Vector:
    normal = turn(matrix, triple(row, NORMALS + 3 * number))
    return scale(normal, side / math.sqrt(dot(normal, normal) + f32(1e-20)))


@inline
def _byte(value: Any) -> Any:
    return np.int32(min(max(value + f32(0.5), f32(0)), f32(255)))


@inline
def _corner_word(colour: Vector, facing_sun: Any, translucency: Any) -> Any:
    red, green, blue = scale(colour, f32(128))
    lit = _byte(f32(255) * (facing_sun + translucency) / (f32(1) + translucency))
    return np.int32(_byte(red) | (_byte(green) << 8) | (_byte(blue) << 16) | (lit << 24))


@inline
def _ray(camera: Any, x: Any, y: Any) -> Vector:
    """From the eye through a pixel, to depth 1. `camera` maps (x, y, 1) to that, and the origin to the eye."""
    return (
        camera[0][0] * x + camera[0][1] * y + camera[0][2],
        camera[1][0] * x + camera[1][1] * y + camera[1][2],
        camera[2][0] * x + camera[2][1] * y + camera[2][2],
    )


@inline
def shade_surface(
    floats: Any, words: Any, x: Any, y: Any, inverse_depth: Any, camera: Any, light: Light, texels: Any, shadows: Any
) -> Any:
    """The colour, as `display` packs it, of a triangle's point that is seen at pixel (x, y) from the centre."""
    ray, depth = _ray(camera, x, y), 1.0 / inverse_depth
    point = add((camera[0][3], camera[1][3], camera[2][3]), scale(ray, depth))
    toward_b, toward_c = floats[0:3], floats[4:7]
    b, c = dot(toward_b, point) + floats[3], dot(toward_c, point) + floats[7]
    b, c = min(max(b, 0.0), 1.0), min(max(c, 0.0), 1.0)
    normal = cross(toward_b, toward_c)
    normal = scale(normal, 1.0 / math.sqrt(dot(normal, normal)))
    facing = dot(normal, ray)

    along_u = add(scale(toward_b, floats[9]), scale(toward_c, floats[10]))
    along_v = add(scale(toward_b, floats[12]), scale(toward_c, floats[13]))
    across = _footprint((camera[0][0], camera[1][0], camera[2][0]), ray, normal, facing, along_u, along_v)
    down = _footprint((camera[0][1], camera[1][1], camera[2][1]), ray, normal, facing, along_u, along_v)
    u, v = floats[8] + floats[9] * b + floats[10] * c, floats[11] + floats[12] * b + floats[13] * c
    texel = trilinear(texels, words[3], u, v, 0.5 * log2(max(across, down) * depth * depth) - SHARPEN)

    a = 1.0 - b - c
    tint = add(add(scale(channels(words[0]), a), scale(channels(words[1]), b)), scale(channels(words[2]), c))
    sun = dot((_top_byte(words[0]), _top_byte(words[1]), _top_byte(words[2])), (a, b, c)) * (1 / 255)
    albedo = scale(multiply(texel, tint), 1 / (255 * 128))  # colours are stored as their square roots
    openness = 0.8 + where(facing < 0.0, 1.0, -1.0) * (0.2 * normal[2] + 0.12 * dot(normal, light.sun))
    sunlit = sun * _unshadowed(point, normal, light, shadows)
    lit = multiply(multiply(albedo, albedo), add(scale(light.skylight, openness), scale(light.sunlight, sunlit)))
    unlit = words[3] < 0
    if any_lane(unlit):
        own = _untone(albedo[0]), _untone(albedo[1]), _untone(albedo[2])
        lit = where(unlit, own[0], lit[0]), where(unlit, own[1], lit[1]), where(unlit, own[2], lit[2])
    return display(mix(light.horizon, lit, _fade(depth * math.sqrt(dot(ray, ray)) * light.haze)))


@inline
def _top_byte(word: Any) -> Any:
    return to_float((word >> 24) & 255)


@inline
def _footprint(step: Vector, ray: Vector, normal: Vector, facing: Any, along_u: Vector, along_v: Vector) -> Any:
    """The square of how far the texture moves, for each metre of depth, when the ray takes a step of one pixel."""
    on_the_plane = subtract(step, scale(ray, dot(normal, step) / facing))
    du, dv = dot(along_u, on_the_plane), dot(along_v, on_the_plane)
    return du * du + dv * dv


@inline
def _fade(x: Any) -> Any:
    """Nearly exp(-x)."""
    return 1.0 / (1.0 + x * (1.0 + x * (0.5 + x * 0.25)))


@inline
def _unshadowed(point: Vector, normal: Vector, light: Light, shadows: Any) -> Any:
    """How much of the sun a point sees: four depth comparisons in the finer of the two maps that holds it."""
    side = light.shadow_side
    reach = max(abs(dot(point, light.sun_right)), abs(dot(point, light.sun_down)))
    close = reach < light.near_radius * NEAR_MAP
    texel = where(close, light.near_radius, light.far_radius) * (2.0 / side)
    point = add(point, scale(normal, where(dot(normal, light.sun) < 0.0, -1.3, 1.3) * texel))
    depth = SUN_DISTANCE - dot(point, light.sun)
    zoom = SUN_DISTANCE / (depth * texel)
    x = min(max(dot(point, light.sun_right) * zoom + (side * 0.5 - 0.5), 0.0), side - 1.001)
    y = min(max(dot(point, light.sun_down) * zoom + (side * 0.5 - 0.5), 0.0), side - 1.001)
    left, top = floor(x), floor(y)
    column, row, lines = to_int(left), to_int(top) + where(close, 0, np.int32(side)), np.int32(side) * 4
    first, second = in_blocks(column, 16, 1), in_blocks(column + 1, 16, 1)
    upper, lower = in_blocks(row, lines, 4), in_blocks(row + 1, lines, 4)
    limit = 1.0 / (depth - texel)
    above = _compare(shadows, upper + first, upper + second, limit, x - left)
    below = _compare(shadows, lower + first, lower + second, limit, x - left)
    return max(above + (below - above) * (y - top), min((reach / light.far_radius - 0.88) * 10.0, 1.0))


@inline
def in_blocks(position: Any, block_stride: Any, stride: int) -> Any:
    """A row's or a column's part of a texel's index, in a map that is stored in blocks of 4x4."""
    return (position >> 2) * block_stride + (position & 3) * stride


@inline
def _compare(shadows: Any, first: Any, second: Any, limit: Any, share: Any) -> Any:
    return where(gather(shadows, first) < limit, 1.0 - share, 0.0) + where(gather(shadows, second) < limit, share, 0.0)


@inline
def shade_sky(x: Any, y: Any, camera: Any, light: Light, texels: Any, texture: Any) -> Any:
    """The colour of the sky, which is infinitely far away: a gradient, a glow about the sun, and clouds."""
    ray = _ray(camera, x, y)
    shrink = 1.0 / math.sqrt(dot(ray, ray))
    ray = scale(ray, shrink)
    up = max(ray[2], 0.0)
    glow = 1.0 / (1.0 + 40.0 * (1.0 - dot(ray, light.sun)))
    colour = add(
        mix(light.zenith, light.horizon, _fade(up * 3.5)), scale(light.sunlight, 0.8 * glow * glow + 0.2 * glow)
    )

    zoom = 0.1 / (up + 0.25)
    step = camera[0][0], camera[1][0], camera[2][0]
    footprint = math.sqrt(dot(step, step)) * shrink * zoom * (0.5 + 4.0 * zoom)
    u, v = ray[0] * zoom + light.drift, ray[1] * zoom + light.drift * 5.0
    density, shade, _ = trilinear(texels, like(up, texture), u, v, log2(footprint))
    thickness = min(max((density * (1 / 255) + light.cover * 1.15 - 1.0) * 3.0, 0.0), 1.0)
    colour = mix(colour, scale(light.clouds, 0.35 + shade * (0.9 / 255)), thickness * 0.92)
    return display(mix(light.horizon, colour, min(up * 9.0, 1.0) * _fade(light.haze * 18.0 / (up + 0.1))))


@inline
def _tone(value: Any) -> Any:
    """Narkowicz's fit to the ACES filmic curve, then a gamma of 2."""
    value = max(value, 0.0) * 0.8
    filmic = value * (2.51 * value + 0.1) / (value * (2.43 * value + 0.59) + 0.14)
    return to_int(math.sqrt(min(filmic, 1.0)) * 255.0 + 0.5)


@inline
def _untone(shown: Any) -> Any:
    """The light that `_tone` turns into a share of white."""
    filmic = min(shown * shown, 1.0)
    a, b = 2.51 - 2.43 * filmic, 0.1 - 0.59 * filmic
    return (math.sqrt(b * b + 0.56 * a * filmic) - b) / (1.6 * a)


@inline
def display(colour: Vector) -> Any:
    """8-bit RGB in fields of 10 bits, so that the words of a pixel's four samples can be added."""
    return _tone(colour[0]) | (_tone(colour[1]) << 10) | (_tone(colour[2]) << 20)
