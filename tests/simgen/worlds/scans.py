"""Furnished rooms as a scanner makes them: one rough, rounded sheet with holes, no undersides, and stray fragments."""

import numpy as np
import trimesh
from scipy import ndimage

FURNITURE = [  # width, depth, bottom, top
    (1.6, 2.1, 0, 0.5),  # bed
    (1.5, 0.6, 0, 1.95),  # wardrobe
    (1.2, 0.7, 0.65, 0.78),  # table top
    (0.5, 0.5, 0, 0.9),
    (0.5, 0.4, 0, 0.25),
    (1.9, 0.9, 0, 0.45),
    (0.9, 0.4, 0, 1.2),
]


def scan(seed, size=(2.7, 3.7, 2.5), things=5, ceiling=True, holes=0.1, rough=0.008, yaw=0.0, cell=0.07):
    """A mesh with z up and its floor at 0, which spans from the origin to `size` before it is turned by `yaw`."""
    rng, size = np.random.default_rng(seed), np.array(size)
    at = np.stack(np.meshgrid(*(np.arange(-0.2, side + 0.2, cell) for side in size), indexing="ij"), axis=-1)

    def outside(low, high):
        return np.maximum(low - at, at - high).max(axis=-1)

    def noise(metres):
        field = ndimage.gaussian_filter(rng.normal(size=at.shape[:3]), metres / cell, mode="wrap")
        return field / field.std()

    free = -outside(0, size)
    for number in range(things):
        *plan, bottom, top = FURNITURE[number % len(FURNITURE)]
        plan = np.minimum(rng.permutation(plan), size[:2] - 0.6)
        share = rng.random(2)
        share[rng.integers(2)] = rng.integers(2)  # against a wall
        corner = share * (size[:2] - plan + 0.2) - 0.1
        free = np.minimum(free, outside([*corner, bottom or -1], [*corner + plan, top]))
    vertices, faces = _surface(free + rough * (noise(0.05) + noise(0.4)), at)
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    middles = mesh.triangles_center
    lost = noise(0.2)
    seen = lost[tuple(((middles + 0.2) / cell).astype(int).T)] > np.quantile(lost, holes)
    top = middles[:, 2] > size[2] - 0.15
    mesh.update_faces(seen & np.where(top, ceiling, mesh.face_normals[:, 2] > -0.5))
    strays = [trimesh.creation.icosphere(0, 0.04).apply_translation(rng.uniform(-0.5, size + 0.5)) for _ in range(6)]
    mesh = trimesh.util.concatenate([mesh, *strays])
    shade = 0.5 + 0.25 * np.sin(mesh.vertices @ rng.normal(0, 5, (3, 3))) + rng.normal(0, 0.06, (len(mesh.vertices), 1))
    mesh.visual.vertex_colors = (255 * shade.clip(0, 1)).astype(np.uint8)
    return mesh.apply_transform(trimesh.transformations.rotation_matrix(yaw, [0, 0, 1]))


def _surface(field, at):
    """Surface nets: a vertex in each cell that the zero level crosses, and a quad across each edge that it does."""
    slope = np.stack(np.gradient(field), axis=-1)
    mean, slope, middle = (ndimage.uniform_filter(one, 2, axes=(0, 1, 2), origin=-1) for one in (field, slope, at))
    step = (mean[..., None] * slope / (np.square(slope).sum(axis=-1, keepdims=True) + 1e-9)).clip(-0.5, 0.5)
    vertices = (middle - step * (at[1, 0, 0, 0] - at[0, 0, 0, 0])).reshape(-1, 3)
    number, quads = np.arange(field.size).reshape(field.shape), []
    for axis in range(3):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        ring = [np.roll(number, shift, (first, second)) for shift in ((1, 1), (0, 1), (0, 0), (1, 0))]
        here, next_ = field > 0, np.roll(field, -1, axis) > 0
        quads += [np.stack(ring, axis=-1)[~here & next_], np.stack(ring[::-1], axis=-1)[here & ~next_]]
    used, quads = np.unique(np.concatenate(quads), return_inverse=True)
    return vertices[used], quads.reshape(-1, 4)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
