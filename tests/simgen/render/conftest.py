from types import SimpleNamespace

import pytest

from simgen.render.simulator import EmbeddedSimulator
from trajectories.camera import Camera
from trajectories.collision import Collision


@pytest.fixture(scope="session")
def simulator_in():
    """An embedded simulator, with depth, inside a world that a test has built."""

    def enter(world, near=0.5, **camera):
        if not world.floors:
            world.stand_on(world.meshes[0])
        simulator = EmbeddedSimulator(Camera(**camera), ("depth",))
        parameters = {"texture_scale": 1, "texture_contrast": 1}
        simulator.enter(
            SimpleNamespace(
                world="", seeded=True, parameters=parameters, collision=Collision(near=near), build=lambda _: world
            ),
            0,
        )
        return simulator

    return enter
