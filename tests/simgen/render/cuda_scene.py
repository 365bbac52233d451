"""Draws two tiny clips on the CPU and through CUDA, and saves both. `test_cuda.py` runs it in a process of its own."""

import sys
from types import SimpleNamespace

import numpy as np

from simgen.render.cuda.simulator import CudaSimulator
from simgen.render.simulator import EmbeddedSimulator
from simgen.worlds.materials import BRICK, GRASS
from simgen.worlds.mesh import Material, Model, Texture
from simgen.worlds.shapes import box, panel
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.collision import Collision
from trajectories.conditions import Conditions
from trajectories.motion import Motion

holes = np.full((4, 4, 4), 220, np.uint8)
holes[::2, ::2, 3] = 0
world = World()
world.add(box(16, 16, 1, GRASS).moved(z=-1))
world.add(panel(2, 2.5, Material(texture=Texture(holes), repeat=2)).moved(1.5, 2.5))
world.stand_on(world.meshes[0])
world.place(Model(box(1, 1, 2, BRICK)), [[-1.5, 3, 0], [0.3, 6, 0]], turn=[20, 50])
parameters = {"texture_scale": 1, "texture_contrast": 1}
environment = SimpleNamespace(
    world="tiny", seeded=True, parameters=parameters, collision=Collision(), build=lambda seed: world
)
camera = Camera(width=15, height=11, frames=2, fov_deg=100)

frames = {}
for name, simulator in ("cpu", EmbeddedSimulator(camera)), ("cuda", CudaSimulator(camera)):
    simulator.enter(environment, 0)
    clips = [
        simulator.render(Motion(0.3, 0.1, 1, 0.4, 3, 1.5, -0.1).poses(np.zeros(3), yaw, camera.times), drawn).rgb
        for yaw, drawn in ((0.1, Conditions().draw(1)), (-0.3, Conditions(season="winter", fog=0.3).draw(2)))
    ]
    if name == "cuda":
        simulator.finish()
    frames[name] = clips
np.savez(sys.argv[1], **frames)
