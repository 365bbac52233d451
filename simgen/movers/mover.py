"""A mover in one shot, and what its clip's JSON says of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simgen.render.layout import FROM_NED
from simgen.render.moving import Parts
from simgen.render.shot import Shot
from simgen.worlds.mesh import Model
from trajectories.errors import InputError

CAMERA_AXES = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""Takes right, down, forward to a figure's right, forward, up."""
DECIMALS = 6
MAX_MOVERS = 255  # `instances` has 8 bits


class Mover(NamedTuple):
    """Axes are east, north, up."""

    models: Sequence[Model]
    matrices: np.ndarray  # (parts, T, 4, 4)
    tints: np.ndarray  # (parts, 3)
    scale: float
    values: Mapping[str, Any]
    """Its kind and class, and what was drawn for it."""
    footprints: np.ndarray | None = None
    """(T, FOOTPRINT): the room that it takes, which later movers keep out of."""

    @property
    def tries(self) -> int:
        """How many locations it passed over."""
        return int(self.values.get("places_rejected", 0))

    @property
    def points(self) -> np.ndarray:
        """(T, 3): where its middle is, in metres north, east and down."""
        return self.matrices[0, :, :3, 3] @ FROM_NED[:3, :3]


def with_movers(shot: Shot, movers: Sequence[Mover], left_out: int = 0) -> Shot:
    if len(movers) > MAX_MOVERS:
        raise InputError(f"A clip would have {len(movers):,} movers, and the limit is {MAX_MOVERS}.")
    entries = {
        "movers": _describe(movers, shot.trajectory.times),
        "mover_count": len(movers),
        "movers_left_out": left_out,
    }
    if not movers:
        return shot.with_movers(None, entries)
    parts = Parts(
        np.array([shot.world.numbers[model] for mover in movers for model in mover.models]),
        np.concatenate([mover.matrices for mover in movers]),
        np.concatenate([mover.tints for mover in movers]),
        np.array([number for number, mover in enumerate(movers, 1) for _ in mover.models], np.uint8),
    )
    return shot.with_movers(parts, entries)


def _describe(movers: Sequence[Mover], times: np.ndarray) -> list[dict[str, Any]]:
    if not movers:
        return []
    poses = FROM_NED @ np.array([mover.matrices[0] for mover in movers]) @ CAMERA_AXES
    poses[..., :3, :3] /= np.array([mover.scale for mover in movers])[:, None, None, None]
    frames = np.arange(len(times) if len(times) > 1 else 0)
    before, after = np.maximum(frames - 1, 0), np.minimum(frames + 1, len(times) - 1)
    positions = poses[..., :3, 3]
    velocities = (positions[:, after] - positions[:, before]) / (times[after] - times[before])[:, None]
    listed = zip(movers, poses.round(DECIMALS).tolist(), velocities.round(DECIMALS).tolist(), strict=True)
    return [
        {"instance": number, **mover.values, "poses": its_poses, "velocities": its_velocities}
        for number, (mover, its_poses, its_velocities) in enumerate(listed, 1)
    ]
