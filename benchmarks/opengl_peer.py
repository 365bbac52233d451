"""The peer for rendering: OpenGL on Mesa's llvmpipe, on one core, with 4x multisampling.

It draws the triangles that our renderer selects for a clip, less the objects that no frame sees, with the same
mip-mapped textures and shadow map. Only drawing and reading the pixels back are timed: transforming and uploading the
triangles, lighting their corners and casting the shadows are all done for it beforehand.
"""

import os
import time

os.environ.update(LP_NUM_THREADS="0", LIBGL_ALWAYS_SOFTWARE="1", EGL_PLATFORM="surfaceless")

import moderngl
import numpy as np

from simgen.render import layout
from simgen.render.cpu.raster import as_image
from simgen.render.light import SUN_DISTANCE

VERTEX = """#version 330
uniform mat4 view;
in vec3 position; in vec2 uv; in vec4 paint;
out vec3 point; out vec2 st; out vec4 tint; out float depth;
void main() { gl_Position = view * vec4(position, 1); point = position; st = uv; tint = paint; depth = gl_Position.w; }
"""
FRAGMENT = """#version 330
uniform sampler2D image; uniform sampler2DShadow shadow; uniform mat4 to_sun;
uniform vec3 sunlight, skylight, horizon; uniform float haze;
in vec3 point; in vec2 st; in vec4 tint; in float depth;
out vec4 colour;
void main() {
    vec3 albedo = texture(image, st).rgb * tint.rgb;
    float sun = tint.a * texture(shadow, (to_sun * vec4(point, 1)).xyz);
    vec3 x = 0.8 * mix(horizon, albedo * albedo * (0.9 * skylight + sun * sunlight), exp(-depth * haze));
    colour = vec4(sqrt(x * (2.51 * x + 0.1) / (x * (2.43 * x + 0.59) + 0.14)), 1);
}
"""
NEAR, FAR, SHADOW_DEPTH = 0.05, 3000.0, 1000.0


class OpenGLPeer:
    def __init__(self, camera):
        self.camera, self.size = camera, (camera.width, camera.height)
        self.gl = gl = moderngl.create_standalone_context(backend="egl")
        self.name = gl.info["GL_RENDERER"]
        assert "llvmpipe" in self.name, self.name
        self.program = gl.program(VERTEX, FRAGMENT)
        self.samples = gl.framebuffer(
            gl.renderbuffer(self.size, samples=4), gl.depth_renderbuffer(self.size, samples=4)
        )
        self.pixels = gl.simple_framebuffer(self.size)
        self.world, self.textures = None, {}
        self.triangles = 0
        """In the last clip drawn."""

    def draw(self, renderer, lit):
        """The frames of a lit stretch, and the CPU seconds that they took."""
        shot, light = lit.stretch, lit.light
        vertices, batches = self._triangles(shot, light)
        buffer = self.gl.buffer(vertices)
        array = self.gl.vertex_array(self.program, [(buffer, "3f 2f 4f", "position", "uv", "paint")])
        shadow = self._set_light(renderer, lit)
        half = np.array([[2 / self.camera.width], [2 / self.camera.height]])
        frames, start = [], time.process_time()
        for view in shot.views.reshape(-1, 3, 4):
            depth = (view[2] * (FAR + NEAR) - [0, 0, 0, 2 * FAR * NEAR]) / (FAR - NEAR)
            self.program["view"].write(np.vstack([view[:2] * half, depth, view[2]]).T.astype("f4").tobytes())
            self.samples.use()
            self.samples.clear(0.65, 0.76, 0.88)
            for texture, solid, first, count in batches:
                self.gl.enable_only(moderngl.DEPTH_TEST | (moderngl.CULL_FACE if solid else 0))
                texture.use(0)
                array.render(first=first, vertices=count)
            self.gl.copy_framebuffer(self.pixels, self.samples)
            frames.append(np.frombuffer(self.pixels.read(), np.uint8).reshape(*self.size[::-1], 3))
        seconds = time.process_time() - start
        for resource in array, buffer, shadow:
            resource.release()
        return np.stack(frames), seconds

    def _set_light(self, renderer, lit):
        light, target = lit.light, renderer.shadow_map._replace(inverse_depth=renderer.shadows(lit).reshape(2, -1)[1])
        with np.errstate(divide="ignore"):
            depth = np.clip((1 / as_image(target, target.inverse_depth) - SUN_DISTANCE + 1) / SHADOW_DEPTH + 0.5, 0, 1)
        shadow = self.gl.depth_texture(depth.shape, depth.astype("f4").tobytes())
        shadow.use(1)
        to_sun = np.eye(4)
        to_sun[:3, :3] = np.array([light.sun_right, light.sun_down, light.sun])
        to_sun[:3] /= [[2 * light.far_radius], [2 * light.far_radius], [-SHADOW_DEPTH]]
        to_sun[:3, 3] = 0.5
        self.program["to_sun"].write(to_sun.T.astype("f4").tobytes())
        self.program["shadow"], self.gl.front_face = 1, "cw"
        for name in "sunlight", "skylight", "horizon", "haze":
            self.program[name] = getattr(light, name)
        return shadow

    def _triangles(self, shot, light):
        """Vertices, nearest object first within each batch, and batches of one texture and sidedness."""
        geometry, (places, spans, owner), camera = shot.world.geometry, shot.items, self.camera
        views = shot.views.reshape(-1, 3, 4)
        x, y, w = (views[:, :, :3] @ places[:, layout.CENTRE : layout.RADIUS].T + views[:, :, 3:]).swapaxes(0, 1)
        seen = w > -places[:, layout.RADIUS]
        for offset, half in (x, camera.width / 2), (y, camera.height / 2):
            seen &= np.abs(offset) - w * half < places[:, layout.RADIUS] * np.hypot(camera.focal, half)
        kept = np.flatnonzero(seen.any(axis=0)[owner])
        packs = kept + (spans[:, 0] - spans[:, 2] // 16)[owner[kept]]
        rows = geometry.packs.reshape(-1, layout.PACK_ROWS, 16)[packs].swapaxes(1, 2).reshape(-1, layout.PACK_ROWS)
        real = (rows[:, :3] != rows[:, 3:6]).any(axis=1)  # not a pack's padding
        rows, triangle = rows[real], (packs[:, None] * 16 + np.arange(16)).ravel()[real]
        place, attributes = places[owner[kept].repeat(16)[real]], geometry.attributes[triangle]
        matrix, season, material = place[:, :12].reshape(-1, 3, 4), int(light.season), geometry.material[triangle]
        corners = rows[:, :9].reshape(-1, 3, 3) @ matrix[:, :, :3].swapaxes(1, 2) + matrix[:, None, :, 3]
        normals = attributes[:, : layout.COLOURS].reshape(-1, 3, 3) @ matrix[:, :, :3].swapaxes(1, 2)
        sun = (normals @ light.sun / (np.linalg.norm(normals, axis=2) + 1e-9)).clip(0, 1)
        tint = geometry.materials[season, material, :3] * place[:, layout.TINT : layout.SIZE]
        colours = attributes[:, layout.COLOURS : layout.UVS].reshape(-1, 3, 3) * tint[:, None]
        uv = attributes[:, layout.UVS : layout.DENSITY].reshape(-1, 2, 3).swapaxes(1, 2)
        keys = geometry.textures[season, material].astype(np.int64) * 2 + (rows[:, 9] == layout.SOLID)
        order = np.argsort(keys, kind="stable")
        batches = [
            (self._texture(shot.world, int(key) // 2), key % 2, 3 * int(first), 3 * int(count))
            for key, first, count in zip(*np.unique(keys[order], return_index=True, return_counts=True), strict=True)
        ]
        self.triangles = len(order)
        return np.dstack([corners, uv, colours, sun])[order].astype("f4"), batches

    def _texture(self, world, word):
        if world is not self.world:
            for texture in self.textures.values():
                texture.release()
            self.world, self.textures = world, {}
        if word not in self.textures:
            side = 1 << (word & 15)
            finest = world.geometry.texels[(word >> 4) + (side * side - 1) // 3 :][: side * side]
            self.textures[word] = self.gl.texture((side, side), 4, finest.tobytes())
            self.textures[word].build_mipmaps()
        return self.textures[word]
