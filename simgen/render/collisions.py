"""The collision rule, where the geometry is known."""

from itertools import chain

from simgen.render.cpu.renderer import Renderer
from simgen.render.shot import Shot
from trajectories.collision import BODY, Collision


def collides(shot: Shot, collision: Collision, renderer: Renderer) -> bool:
    """Whether the path comes too near anything, or an eye sees something too close. Most need no depth image."""
    reach = collision.reach(shot.camera)
    for stretch in chain(shot.stretches(), shot.leaps()):
        clear = stretch.clearance(reach)
        if clear <= collision.near * BODY:
            return True
        if clear < reach - 0.005 and any(
            collision.too_close(frame.depth) for frame in renderer.truth(stretch.within(reach))
        ):
            return True
    return False
