import pytest

from simgen import Scene
from trajectories.camera import Camera
from trajectories.collision import Collision


@pytest.fixture(scope="session")
def scene_of():
    """The scene of a world that a test has built, with a camera as its default."""

    def build(world, **camera):
        if not world.floors:
            world.stand_on(world.meshes[0])
        return Scene(world).for_corpus(Camera(**camera), Collision())

    return build
