"""The collision rule, where the geometry is known."""

from itertools import chain

import numpy as np

from simgen.render.clearance import clearance
from simgen.render.cpu.renderer import Renderer
from simgen.render.layout import CENTRE, RADIUS, DrawList
from simgen.render.moving import Moving
from simgen.render.shot import Shot, Stretch
from trajectories.collision import BODY, Collision


def collides(shot: Shot, collision: Collision, renderer: Renderer) -> bool:
    """Whether the path comes too near anything, or an eye sees something too close. Most need no depth image."""
    reach = collision.reach(shot.camera)
    for stretch in chain(shot.stretches(), shot.leaps()):
        clear = stretch.clearance(reach)
        if clear <= collision.near * BODY:
            return True
        if stretch.moving and _touched(stretch, stretch.moving, collision.near * BODY):
            return True
        if clear < reach - 0.005 and any(
            collision.too_close(frame.depth) for frame in renderer.truth(stretch.within(reach))
        ):
            return True
    return False


def _touched(stretch: Stretch, moving: Moving, gap: float) -> bool:
    """Whether a moving part comes so near the eye in some frame, or on the eye's way through it to the next."""
    items, eyes, reach = moving.after(stretch.items), stretch.path.positions.astype(np.float32), np.float32(gap + 1e-3)
    for frame, eye in enumerate(eyes):
        after = min(frame + 1, len(eyes) - 1)
        shifts = (moving.transforms[after] - moving.transforms[frame])[:, CENTRE:RADIUS]
        transforms, spans, owner = moving.pose(items, frame)
        way = eyes[after] - eye - shifts  # of the eye, as each part sees it
        within = np.linalg.norm(transforms[:, CENTRE:RADIUS] - eye, axis=1) - np.linalg.norm(way, axis=1)
        for part in np.flatnonzero(within < transforms[:, RADIUS] + reach):
            points, one = np.array([eye, eye + way[part]]), DrawList(transforms[part, None], spans[part, None], owner)
            box = np.array([points.min(axis=0) - reach, points.max(axis=0) + reach])
            if clearance(stretch.world.geometry, one, points, box, reach) <= gap:
                return True
    return False
