"""`motion.gaze = "pursue"`: the eye follows the middle of a mover, which is smooth pursuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trajectories.gaze.aim import Head, looking_along, track
from trajectories.labels import LABELS, OMEGA
from trajectories.paths.base import Placement


@dataclass(frozen=True)
class Pursuit:
    gain: float
    names: Sequence[int | str]
    """Of the clip's random streams."""
    first_try: int = 0
    """The mover passes over its locations before this one."""

    def aim(self, placement: Placement, scene: Any) -> Placement | None:
        """The eye in a head that has been placed, or None if the scene's first mover does not fit in its view."""
        frames, head = placement.trajectory, Head.of(placement.with_middle())
        if (mover := scene.mover_to_pursue(frames, self.names, self.first_try)) is None:
            return None
        points = np.column_stack([np.interp(head.times, frames.times, axis) for axis in mover.points.T])
        sights = track(head, points, self.gain, int(np.searchsorted(head.times, 0)))[np.isin(head.times, frames.times)]
        known = {name: value for name, value in placement.known.items() if name not in (*LABELS, *OMEGA)}
        known |= {"fixation_points": mover.points.tolist(), "in_saccade": [False] * len(frames)}
        known["fixation_gain"] = float(self.gain)
        return Placement(
            looking_along(head.at(frames.times), sights), known, fixation_points=mover.points, pursued=mover
        )
