"""`simgen.Scene`: a built world that answers questions about itself, and renders any poses."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shards.fields import FIELDS, check_outputs
from shards.store import Location
from simgen.movers.blocks import place_alike
from simgen.movers.mover import Mover, with_movers
from simgen.movers.own import at_times, own_movers
from simgen.movers.placing import Placer, figures_of
from simgen.movers.settings import MoverSettings, check_keys_are_used
from simgen.movers.surroundings import Surroundings
from simgen.render.anchor import Anchors
from simgen.render.collisions import collides
from simgen.render.cpu.renderer import Renderer
from simgen.render.filming import film, recorded_frames
from simgen.render.ground import Ground
from simgen.render.layout import FROM_NED
from simgen.render.packing import pack
from simgen.render.raycast import raycast
from simgen.render.shot import Shot
from simgen.worlds.catalog import Source, find_world
from simgen.worlds.parameters import Parameters
from simgen.worlds.world import World
from trajectories.camera import Camera
from trajectories.collision import Collision
from trajectories.conditions import Conditions
from trajectories.errors import InputError
from trajectories.projections import Projection
from trajectories.settings import tidy
from trajectories.simulator import Footage
from trajectories.trajectory import Trajectory, checked_coordinates, checked_poses, checked_rays

log = logging.getLogger(__name__)

FAIR_DAY = {"hour": 15, "cloud": 0.3}
SWAP = FROM_NED[:3, :3]

Table = Mapping[str, Any] | None


class Scene:
    """A built-in world, a Python world, a scene file or a `World`, as a seed and its `parameters` make it.

    Points are in metres north, east and down. Poses are camera-to-world matrices (T, 4, 4), whose columns are the
    camera's right, down and forward, and its position. `camera`, `conditions` and `collision` are tables of those keys
    of a configuration, and so is `movers`, which are drawn about whatever poses are rendered.
    One thread may use a scene at a time.
    """

    def __init__(
        self,
        world: Location | World | Source = "neighborhood",
        seed: int = 0,
        parameters: Table = None,
        movers: MoverSettings | Table = None,
    ):
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"A seed is a whole number, 0 or more, not {seed!r}.")
        source = find_world(os.fspath(world)) if isinstance(world, str | os.PathLike) else world
        if not isinstance(source, World | Source):
            raise InputError(f"A world is a name, a file or a World, not {world!r:.60}.")
        kind = Parameters if isinstance(source, World) else source.parameters
        values = kind.parse(parameters or {}).model_dump(mode="json")
        built = source if isinstance(source, World) else source.build(seed, values)
        if not any(map(len, built.floors)):
            raise InputError("The world has no place to stand. Give it one with `world.stand_on(mesh)`.")
        if not isinstance(movers, MoverSettings):
            movers = MoverSettings.parse(movers or {})
            check_keys_are_used([movers])
        self._movers, self._own_movers = movers, own_movers(built)
        spare = [model for one in self._own_movers for model in one.models]
        spare += [model for figure in figures_of(movers).values() for model in figure.models]
        self.seed, self.world = int(seed), pack(built, values["texture_scale"], values["texture_contrast"], spare)
        self._surroundings = Surroundings(self.world)
        self._ground, self._camera, self._collision = Ground(self.world), Camera(), Collision()
        self._anchors = Anchors(self.world)
        self._renderers: dict[Projection, Renderer] = {}

    def render(
        self,
        poses: ArrayLike,
        camera: Camera | Table = None,
        conditions: Table = None,
        outputs: Iterable[str] = (),
        *,
        fixation: ArrayLike | None = None,
    ) -> Footage:
        """`.rgb`, and any of `.depth`, `.flow` and the other outputs that `outputs` names, wherever the poses are.

        Conditions that are left out are those of a fair afternoon. A distribution is drawn with the scene's seed.
        With `camera.eyes`, the poses are the head's, and the eyes converge on `fixation`: one point, or one a frame.
        `.entries["movers"]` describes any movers.
        """
        outputs = [tidy(name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
        check_outputs(outputs)
        shot = self._filled(self._shot(poses, camera, conditions, fixation))
        shot.camera.check_clip(len(shot.trajectory))
        shot.camera.check_effects(len(shot.trajectory), outputs)
        for name in outputs:
            if len(shot.trajectory) <= FIELDS[name].fewer_frames:
                raise InputError(f'The output "{name}" needs 2 poses or more.')
        renderer = self._renderer(shot.camera)
        return film([shot], outputs, renderer, renderer)[0]

    def frames(
        self,
        poses: ArrayLike,
        camera: Camera | Table = None,
        conditions: Table = None,
        *,
        fixation: ArrayLike | None = None,
    ) -> Iterator[np.ndarray]:
        """The frames of `render`, one at a time, in memory that does not grow with their number. Eyes are in a row."""
        shot = self._filled(self._shot(poses, camera, conditions, fixation))
        shot.camera.check_effects(len(shot.trajectory))
        return (np.concatenate(images, axis=1) for images in recorded_frames([shot], self._renderer(shot.camera)))

    def draw_spot(self, rng: np.random.Generator) -> np.ndarray:
        """A random point (north, east, down) on the part of the ground where clips are made."""
        return SWAP @ self._ground.draw_spot(rng)

    def ground(self, north: ArrayLike, east: ArrayLike) -> np.ndarray:
        """The ground's height, which is minus its `down`, under any trees, roofs or things. NaN where there is none."""
        north, east = checked_coordinates(north, east)
        return self._ground.heights(np.column_stack([east.ravel(), north.ravel()])).reshape(north.shape)[()]

    def raycast(self, origins: ArrayLike, directions: ArrayLike) -> np.ndarray:
        """The metres along rays (..., 3) to the first surface that a camera would see, and +inf for the sky."""
        origins, units = checked_rays(origins, directions)
        distances = raycast(self.world.geometry, origins.reshape(-1, 3) @ SWAP, units.reshape(-1, 3) @ SWAP)
        return distances.reshape(origins.shape[:-1])[()]

    def is_clear(
        self,
        poses: ArrayLike,
        camera: Camera | Table = None,
        collision: Table = None,
        *,
        fixation: ArrayLike | None = None,
    ) -> bool:
        """Whether the path through some poses keeps within the world, and passes the collision rule."""
        rule = self._collision if collision is None else Collision.parse(collision)
        return self._admits(self._with_own(self._shot(poses, camera, None, fixation)), rule)

    def for_corpus(self, camera: Camera, collision: Collision, movers: MoverSettings | None = None) -> Self:
        """The same world, with a corpus's camera and collision rule as its defaults, and with its movers."""
        scene = copy.copy(self)
        scene._camera, scene._collision, scene._movers = camera, collision, movers or self._movers
        return scene

    def plan(
        self,
        trajectory: Trajectory,
        conditions: Mapping[str, Any],
        block: Sequence[Trajectory] = (),
        fixation: np.ndarray | None = None,
    ) -> Shot | None:
        """For the generator, whose poses and conditions need no checking: a shot, or None if it is not clear."""
        anchor = self._anchors.find(trajectory, block, self._camera)
        shot = self._with_own(Shot(self.world, self._camera, trajectory, conditions, anchor, fixation))
        return shot if self._admits(shot, self._collision) else None

    def placer(self, shot: Shot, names: Sequence[int | str]) -> Placer:
        """What places the movers that some random streams draw for a shot."""
        return Placer(self._surroundings, self._movers, shot.camera, self._collision.near, shot.trajectory, names)

    def add_movers(self, shot: Shot, placer: Placer) -> Shot:
        """A shot with the movers that were placed, after the world's own. Its path stays as it is."""
        return with_movers(shot, self._own_at(shot.trajectory) + placer.placed, placer.count - len(placer.placed))

    def mover_to_pursue(self, head: Trajectory, names: Sequence[int | str], first_try: int = 0) -> Mover | None:
        """The first mover that is drawn, if it fits in a head's view. If none are drawn, the world's first."""
        if self._movers.wanted:
            placer = Placer(self._surroundings, self._movers, self._camera, self._collision.near, head, names)
            return placer.find(0, first_try)
        if not self._own_movers:
            raise InputError('motion.gaze = "pursue" follows a mover, and this world has none. Set movers.count.')
        return at_times(self._own_movers[0], head.times)

    def _own_at(self, path: Trajectory) -> list[Mover]:
        return [at_times(mover, path.times) for mover in self._own_movers]

    def _with_own(self, shot: Shot) -> Shot:
        return with_movers(shot, self._own_at(shot.trajectory)) if self._own_movers else shot

    def _filled(self, shot: Shot) -> Shot:
        if not self._movers.wanted:
            return self._with_own(shot)
        place_alike([placer := self.placer(shot, [self.seed])], [None])
        shot = self.add_movers(shot, placer)
        if left_out := shot.entries["movers_left_out"]:
            log.warning("%d of the movers found no free location in view, and are left out.", left_out)
        return shot

    def _admits(self, shot: Shot, collision: Collision) -> bool:
        inside = self._ground.contains(shot.trajectory.positions @ SWAP)
        return inside and not collides(shot, collision, self._renderer(shot.camera))

    def _shot(
        self, poses: ArrayLike, camera: Camera | Table, conditions: Table, fixation: ArrayLike | None = None
    ) -> Shot:
        poses = checked_poses(poses)
        if isinstance(camera, Mapping):
            table = {tidy(key): value for key, value in camera.items()}
            if table.get("frames", len(poses)) != len(poses):
                raise InputError(f"camera.frames is {table['frames']}, but there are {len(poses)} poses. Leave it out.")
            camera = Camera.parse(table | {"frames": 1})
        elif not isinstance(camera, Camera | None):
            raise InputError(f'camera is a table of keys, such as {{"width": 224}}, not {camera!r:.60}.')
        if not isinstance(conditions, Mapping | None):
            raise InputError(f'conditions is a table of keys, such as {{"fog": 0.5}}, not {conditions!r:.60}.')
        if (camera := camera or self._camera).min_fov_deg:
            raise InputError("camera.min_fov_deg draws a lens for each clip of a corpus. Here, give only fov_deg.")
        camera = camera.for_clip(self.seed)
        drawn = Conditions.parse(FAIR_DAY | {tidy(key): value for key, value in (conditions or {}).items()})
        points = None if fixation is None else checked_coordinates(fixation, poses[:, :3, 3])[0]
        if points is not None and (np.asarray(fixation).shape not in ((3,), (len(poses), 3)) or not camera.eyes):
            raise InputError("fixation is a point (3,), or one for each pose (T, 3), and needs camera.eyes.")
        return Shot(
            self.world, camera, Trajectory(camera.times_of(len(poses)), poses), drawn.draw(self.seed), None, points
        )

    def _renderer(self, camera: Camera) -> Renderer:
        """Only the last is kept, as a large one holds hundreds of megabytes."""
        if (key := camera.lens) not in self._renderers:
            self._renderers.clear()
            self._renderers[key] = Renderer(camera)
        return self._renderers[key]
