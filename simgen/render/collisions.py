"""The collision rule, where the geometry is known."""

import math
from itertools import chain

from simgen.render.cpu.renderer import Renderer
from simgen.render.shot import Shot
from trajectories.collision import BODY, Collision


def collides(shot: Shot, collision: Collision, renderer: Renderer) -> bool:
    """Whether the path comes too near anything, or a frame shows something too close. Most need no depth image."""
    camera = shot.camera
    corner = math.hypot(camera.width / 4 + 1, camera.height / 4 + 1, camera.focal) / camera.focal
    reach = collision.near * corner + 0.01  # to the corner of the view's central half, at the least planar depth
    for stretch in chain(shot.stretches(), shot.leaps()):
        clear = stretch.clearance(reach)
        if clear <= collision.near * BODY:
            return True
        if clear < reach - 0.005 and any(
            collision.too_close(frame.depth) for frame in renderer.truth(stretch.within(reach))
        ):
            return True
    return False
