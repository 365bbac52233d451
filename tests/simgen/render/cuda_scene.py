"""Draws tiny clips on the CPU and through CUDA, and saves both. `test_cuda.py` runs it in a process of its own."""

import sys

import numpy as np

from simgen import Scene
from simgen.render import shot
from simgen.render.cpu import renderer
from simgen.render.cuda import painter
from simgen.render.moving import Parts
from simgen.render.shot import Shot
from simgen.simulator import EmbeddedSimulator
from simgen.worlds.materials import BRICK, GRASS
from simgen.worlds.mesh import Material, Mesh, Model, Texture, turns
from simgen.worlds.shapes import box, panel
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.conditions import Conditions
from trajectories.paths.straight import Glide
from trajectories.trajectory import Trajectory

SIDE = 20  # of the shadow maps, since the simulator starts a Python thread for each texel
for module in shot, renderer, painter:
    module.shadow_side = lambda _: SIDE
painter.THREADS = 32

holes = np.full((4, 4, 4), 220, np.uint8)
holes[::2, ::2, 3] = 0
world = World()
world.add(box(16, 16, 1, GRASS).moved(z=-1))
world.add(panel(2, 2.5, Material(texture=Texture(holes), repeat=2)).moved(1.5, 2.5))
world.stand_on(world.meshes[0])
world.add(panel(2, 2.5, Material(two_sided=True)).moved(2.5, 1.2))
twin = panel(1.5, 2, Material(colour=(1, 0.2, 0.2), two_sided=True, twinned=True, unlit=True)).moved(-0.5, 2)
world.add(twin + Mesh.of(twin.corners[:, ::-1], Material(colour=(0.2, 0.2, 1), two_sided=True, twinned=True)))
world.place(Model(box(1, 1, 2, BRICK)), [[-1.5, 3, 0], [0.3, 6, 0]], turn=[20, 50])
camera = Camera(width=15, height=11, frames=2, fov_deg=100)
scene, times = Scene(world), np.array([-0.02, 0.02])
curve = Glide(0, 0, 0.8, 0, 1.1, 1.5, -0.1, roll_rate=0.3, curvature=0.3)  # behind the sheet, and through a fade
paths = [
    (Glide(0.3, 0.1, 1, 0.4, 3, 1.5, -0.1), times, Conditions().draw(1)),
    (curve, np.array([0, 2.5, 4.2]), Conditions(season="winter", fog=0.3).draw(2)),
]
shots = [
    Shot(scene.world, camera, Trajectory(times, motion.poses(np.zeros(3), 0.1, times)), drawn)
    for motion, times, drawn in paths
]
crate, matrices = scene.world.numbers[world.placed[0][0]], np.tile(np.eye(4), (2, 3, 1, 1))
matrices[..., :3, :3] = 0.7 * turns(np.array([0, 30, 60]))
matrices[..., :3, 3] = [[[-1, 1.8, 0], [0, 2.5, 0], [4, 5, 0]], [[1, 2, 0], [4, 4, 0], [6, 3, 0.5]]]
parts = Parts(np.array([crate, crate]), matrices, np.array([[1, 0.2, 0.2], [0.2, 0.2, 1]]), np.uint8([1, 2]))
shots += [shots[0].with_movers(parts._replace(matrices=matrices[:, :2]), {}), shots[1].with_movers(parts, {})]
painter.BATCH_TEXELS = 3 * 2 * SIDE**2  # so that the frames are shaded three at a time
assert [len(list(one.lit_stretches())) for one in shots] == [1, 2, 1, 2]
films = {device: EmbeddedSimulator(camera, (), device).film(shots) for device in ("cpu", "cuda")}
eyes = [{"name": "left", "position": [-0.2, 0, 0], "yaw_deg": -30}, {"name": "right", "position": [0.2, 0, 0]}]
wide = Camera(width=8, height=8, frames=2, projection="fisheye", eyes=eyes)
around = Shot(scene.world, wide, shots[0].trajectory, shots[0].conditions).with_movers(shots[2].parts, {})
painter.BATCH_TEXELS = 2 * SIDE**2  # a frame at a time
for device, film in films.items():
    film += EmbeddedSimulator(wide, (), device).film([around])
np.savez(sys.argv[1], **{key: np.concatenate([one.rgb.reshape(-1, 3) for one in film]) for key, film in films.items()})
