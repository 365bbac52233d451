"""Loading and rendering a scene of 2 million triangles, against OpenGL on llvmpipe: python benchmarks/scene.py

The scene is made here: finely meshed, textured ground with boulders, none of them instanced, as a scan would be.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from render import side_by_side

import simgen
from simgen.render.packing import pack
from simgen.worlds.shapes import grid_triangles
from simgen.worlds.textures import texture

HALF = 50  # metres


def textured(vertices, faces, name):
    material = trimesh.visual.material.PBRMaterial(name, baseColorTexture=Image.fromarray(texture(name).image))
    uv = (vertices[:, [0, 2]] + vertices[:, 1:2]) / 8
    return trimesh.Trimesh(vertices, faces, visual=trimesh.visual.TextureVisuals(uv, material), process=False)


def make_scene(path, triangles):
    def height(x, z):
        return np.sin(x / 9) + np.cos(z / 7) + 0.05 * np.sin(2 * x) * np.sin(3 * z)

    rng, side = np.random.default_rng(0), round((triangles / 4) ** 0.5) + 1
    z, x = np.meshgrid(*[np.linspace(-HALF, HALF, side)] * 2)
    faces = grid_triangles(np.arange(side * side).reshape(side, side, 1))[..., 0]
    meshes = [textured(np.dstack([x, height(x, z), z]).reshape(-1, 3), faces, "grass")]
    ball = trimesh.creation.icosphere(4)
    for x, z in rng.uniform(-HALF, HALF, (-(-(triangles - len(faces)) // len(ball.faces)), 2)):
        lumps = 1 + 0.08 * np.sin(ball.vertices @ rng.normal(0, 4, (3, 4))).sum(axis=1, keepdims=True)
        vertices = ball.vertices * lumps * rng.uniform([0.5, 1, 0.5], [1.5, 4, 1.5]) + [x, height(x, z), z]
        meshes.append(textured(vertices, ball.faces, "rock"))
    trimesh.Scene([meshes[0], trimesh.util.concatenate(meshes[1:])]).export(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scene", nargs="?", type=Path, help="a file of your own, or a new one to keep the made scene in"
    )
    parser.add_argument("--format", default="glb", choices=["glb", "obj"])
    parser.add_argument("--triangles", type=int, default=2_000_000)
    parser.add_argument("--clips", type=int, default=12, help="drawn by both")
    parser.add_argument("--picture", help="write both renderers' frames to this PNG")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.scene or Path(folder) / f"scene.{arguments.format}"
        if not path.exists():
            make_scene(path, arguments.triangles)
        start = time.process_time()
        config = simgen.load_config(world=path)
        world = config.environments[0].build(0)
        pack(world)
        seconds = time.process_time() - start
        print(f"{sum(map(len, world.meshes)):,} triangles: loaded in {seconds:.1f} CPU s")
        if arguments.clips:
            ours, peer, seen = side_by_side(config, arguments.clips, arguments.picture)
            print(f"{seen:,.0f} in view. Clips a CPU second: {ours:.1f}, and llvmpipe {peer:.2f} ({ours / peer:.1f}x)")


if __name__ == "__main__":
    main()
